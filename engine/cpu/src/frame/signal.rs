//! The kernel's structures that describe a signal and its handler.

use reprise_abi::{Address, Memory, Pid, Unreadable};
use serde::{Deserialize, Serialize};

use crate::bytes::{put_u32, put_u64, u32_at, u64_at};

/// A set of signals, as the kernel keeps it: signal 1 is the lowest bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignalSet(pub u64);

impl SignalSet {
    /// The set of `signal` alone. It is empty if there is no such signal.
    pub const fn of(signal: i32) -> Self {
        match signal {
            1..=64 => Self(1 << (signal - 1)),
            _ => Self(0),
        }
    }

    /// Whether `signal` is in the set.
    pub const fn contains(self, signal: i32) -> bool {
        self.0 & Self::of(signal).0 != 0
    }

    /// The signals of either set.
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The signals that are not in `other`.
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The set without the two signals that cannot be blocked.
    pub const fn blockable(self) -> Self {
        self.without(Self::of(libc::SIGKILL).union(Self::of(libc::SIGSTOP)))
    }
}

/// What a process does about a signal. The default value is `SIG_DFL`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    pub const SIZE: usize = 32;

    /// Reads the structure that `rt_sigaction` takes.
    pub fn read(memory: &dyn Memory, address: Address) -> Result<Self, Unreadable> {
        let mut bytes = [0; Self::SIZE];
        memory.read(address, &mut bytes)?;
        Ok(Self {
            handler: Address(u64_at(&bytes, 0)),
            flags: u64_at(&bytes, 8),
            restorer: Address(u64_at(&bytes, 16)),
            mask: SignalSet(u64_at(&bytes, 24)).blockable(),
        })
    }

    /// The structure that `rt_sigaction` gives back.
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let words = [self.handler.0, self.flags, self.restorer.0, self.mask.0];
        for (index, word) in words.into_iter().enumerate() {
            put_u64(&mut bytes, 8 * index, word);
        }
        bytes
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

/// A `siginfo_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Info(pub [u8; 128]);

impl Info {
    const SIGNAL: usize = 0;
    const CODE: usize = 8;
    const DETAILS: usize = 16;

    /// What the kernel reports of a fault.
    pub fn for_fault(signal: i32, code: i32, address: Address) -> Self {
        let mut bytes = [0; 128];
        put_u32(&mut bytes, Self::SIGNAL, signal as u32);
        put_u32(&mut bytes, Self::CODE, code as u32);
        put_u64(&mut bytes, Self::DETAILS, address.0);
        Self(bytes)
    }

    /// `si_signo`.
    pub fn signal(&self) -> i32 {
        u32_at(&self.0, Self::SIGNAL) as i32
    }

    /// `si_code`, which is positive if the kernel raised the signal.
    pub fn code(&self) -> i32 {
        u32_at(&self.0, Self::CODE) as i32
    }

    /// `si_addr`, which has a meaning for faults only.
    pub fn address(&self) -> Address {
        Address(u64_at(&self.0, Self::DETAILS))
    }

    /// `si_pid`, which has a meaning for `SIGCHLD` and for signals that a process sent.
    pub fn sender(&self) -> Pid {
        Pid(u32_at(&self.0, Self::DETAILS) as i32)
    }
}
