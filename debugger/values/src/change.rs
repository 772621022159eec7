//! The writes that an assignment comes to.

use reprise_abi::{Address, Gpr};

/// One write to a thread's state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// These bytes go to this address.
    Memory(Address, Vec<u8>),
    /// The register gets this value.
    Register(Gpr, u64),
}
