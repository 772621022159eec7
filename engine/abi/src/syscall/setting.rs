//! Rare settings, after which calls can wait that otherwise never do.

/// Something that a program sets on a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// `SO_LINGER`: closing the socket waits until the peer has taken what was sent.
    Linger,
    /// `F_SETLEASE`: opening or truncating the file waits until the lease is given up.
    Lease,
}
