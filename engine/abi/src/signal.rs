//! Sets of signals, and the kernel's description of one.

use crate::{Address, Pid};

/// A set of signals, as the kernel keeps it: signal 1 is the lowest bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    /// Every signal.
    pub const ALL: Self = Self(u64::MAX);
    /// The signals that an instruction can raise.
    pub const FAULTS: Self = Self::of(libc::SIGSEGV)
        .union(Self::of(libc::SIGBUS))
        .union(Self::of(libc::SIGFPE))
        .union(Self::of(libc::SIGILL))
        .union(Self::of(libc::SIGTRAP));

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

/// A `siginfo_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalInfo(pub [u8; 128]);

impl SignalInfo {
    /// What the kernel reports of a fault.
    pub fn for_fault(signal: i32, code: i32, address: Address) -> Self {
        let mut bytes = [0; 128];
        let words = [signal as u64, u64::from(code as u32), address.0];
        bytes[..24].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        Self(bytes)
    }

    fn int(&self, index: usize) -> i32 {
        i32::from_le_bytes(self.0.as_chunks().0[index])
    }

    /// `si_signo`.
    pub fn signal(&self) -> i32 {
        self.int(0)
    }

    /// `si_code`, which is positive if the kernel raised the signal.
    pub fn code(&self) -> i32 {
        self.int(2)
    }

    /// `si_addr`, which has a meaning for faults only.
    pub fn address(&self) -> Address {
        Address(u64::from_le_bytes(self.0.as_chunks().0[2]))
    }

    /// `si_pid`, which has a meaning for `SIGCHLD` and for signals that a process sent.
    pub fn sender(&self) -> Pid {
        Pid(self.int(4))
    }

    /// Whether its default action stops the process.
    pub fn is_stop(&self) -> bool {
        (libc::SIGSTOP..=libc::SIGTTOU).contains(&self.signal())
    }

    /// Whether an instruction raised it.
    pub fn is_fault(&self) -> bool {
        SignalSet::FAULTS.contains(self.signal()) && self.code() > 0
    }
}
