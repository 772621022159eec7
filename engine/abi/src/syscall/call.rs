//! A system call as the program asks for it.

use std::fmt;

use syscalls::Sysno;

use crate::{Address, AddressRange, Gpr, Registers};

/// The kernel's private results for an interrupted call. This one restarts it if the handler has
/// `SA_RESTART`.
pub const ERESTARTSYS: i64 = -512;
/// Restart whatever the handler.
pub const ERESTARTNOINTR: i64 = -513;
/// Restart only without a handler, and then by `restart_syscall`.
pub const ERESTART_RESTARTBLOCK: i64 = -516;

/// Whether a result is one of the kernel's private ways to say "interrupted; try again".
pub fn is_restart(result: i64) -> bool {
    (ERESTART_RESTARTBLOCK..=ERESTARTSYS).contains(&result)
}

/// A system call's number and arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Call {
    /// What `rax` holds, which need not name a call.
    pub number: u64,
    /// All six argument registers, whether the call reads them or not.
    pub args: [u64; 6],
}

impl Call {
    /// A call with its first arguments. The others are zero.
    pub fn new<const N: usize>(sysno: Sysno, first: [u64; N]) -> Self {
        const { assert!(N <= 6, "a system call takes at most six arguments") };
        let mut args = [0; 6];
        args[..N].copy_from_slice(&first);
        let number = sysno.id() as u64;
        Self { number, args }
    }

    /// An `mmap` of `range`.
    pub fn mmap(range: AddressRange, rights: i32, flags: i32, file: u64, offset: u64) -> Self {
        let (rights, flags) = (rights as u64, flags as u64);
        let arguments = [range.start.0, range.len(), rights, flags, file, offset];
        Self::new(Sysno::mmap, arguments)
    }

    /// An `madvise` of `range`.
    pub fn madvise(range: AddressRange, advice: i32) -> Self {
        Self::new(Sysno::madvise, [range.start.0, range.len(), advice as u64])
    }

    /// The call that a `syscall` instruction would make with these registers.
    pub fn from_registers(registers: &Registers) -> Self {
        Self {
            number: registers[Gpr::Rax],
            args: Gpr::SYSCALL_ARGUMENTS.map(|register| registers[register]),
        }
    }

    /// Which call this is, if the number has a name.
    pub fn sysno(&self) -> Option<Sysno> {
        Sysno::new(self.number as usize)
    }

    /// An argument that is an address.
    pub fn pointer(&self, arg: usize) -> Address {
        Address(self.args[arg])
    }

    /// An argument of type `int`. The upper half of its register may hold anything.
    pub fn int(&self, arg: usize) -> i32 {
        self.args[arg] as i32
    }

    /// An argument of type `int` that counts something.
    pub(super) fn count(&self, arg: usize) -> u64 {
        int_count(self.args[arg] as u32)
    }
}

/// What an `int` counts. The kernel rejects a negative one, so that counts nothing.
pub(super) fn int_count(word: u32) -> u64 {
    (word as i32).max(0) as u64
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sysno() {
            Some(sysno) => f.pad(sysno.name()),
            None => f.pad(&format!("system call {}", self.number)),
        }
    }
}
