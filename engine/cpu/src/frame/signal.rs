//! The kernel's description of a signal's handler.

use reprise_abi::syscall::ACTION_LEN;
use reprise_abi::{Address, Memory, SignalSet, Unreadable};

use crate::bytes::u64_at;

/// What a process does about a signal. The default value is `SIG_DFL`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Action {
    /// The handler, or `SIG_DFL` or `SIG_IGN`.
    pub handler: Address,
    /// The `SA_*` bits.
    pub flags: u64,
    /// Where the handler returns to.
    pub restorer: Address,
    /// What is blocked while the handler runs.
    pub mask: SignalSet,
}

impl Action {
    /// The size of the structure that `rt_sigaction` takes.
    pub const SIZE: usize = ACTION_LEN;

    /// Reads the structure that `rt_sigaction` takes.
    pub fn read(memory: &dyn Memory, address: Address) -> Result<Self, Unreadable> {
        let mut bytes = [0; Self::SIZE];
        memory.read(address, &mut bytes)?;
        Ok(Self::from_bytes(&bytes))
    }

    /// Likewise, from a copy of it.
    pub fn from_bytes(bytes: &[u8; Self::SIZE]) -> Self {
        Self {
            handler: Address(u64_at(bytes, 0)),
            flags: u64_at(bytes, 8),
            restorer: Address(u64_at(bytes, 16)),
            mask: SignalSet(u64_at(bytes, 24)).blockable(),
        }
    }

    /// That structure.
    pub fn to_bytes(self) -> Vec<u8> {
        let words = [self.handler.0, self.flags, self.restorer.0, self.mask.0];
        words.map(u64::to_le_bytes).concat()
    }

    /// Whether this is `SIG_DFL`.
    pub const fn is_default(self) -> bool {
        self.handler.0 == libc::SIG_DFL as u64
    }

    /// Whether this is `SIG_IGN`.
    pub const fn is_ignore(self) -> bool {
        self.handler.0 == libc::SIG_IGN as u64
    }

    /// Whether one of the `SA_*` bits is set.
    pub const fn has(self, flag: i32) -> bool {
        self.flags & flag as u32 as u64 != 0
    }

    /// What is blocked in the handler of `signal`, if `blocked` was when it arrived.
    pub const fn mask_in_handler(self, signal: i32, blocked: SignalSet) -> SignalSet {
        let mask = blocked.union(self.mask);
        if self.has(libc::SA_NODEFER) {
            mask
        } else {
            mask.union(SignalSet::of(signal))
        }
    }
}
