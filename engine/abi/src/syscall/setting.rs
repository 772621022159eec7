//! Rare settings, after which calls can wait that otherwise never do.

use syscalls::Sysno;

use super::rule::Rule;
use super::{Call, table};

/// Something that a program sets on a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// `SO_LINGER`: closing the socket waits until the peer has taken what was sent.
    Linger,
    /// `F_SETLEASE`: opening or truncating the file waits until the lease is given up.
    Lease,
}

impl Setting {
    /// The calls that can wait because of it.
    pub fn delayed_calls(self) -> impl Iterator<Item = Sysno> {
        Sysno::iter().filter(move |&sysno| {
            let mut rules = table::rules(&Call::new(sysno, [])).into_iter().flatten();
            rules.any(|rule| matches!(*rule, Rule::WaitsAfter(setting) if setting == self))
        })
    }
}
