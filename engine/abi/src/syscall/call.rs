//! A system call as the program asks for it.

use std::fmt;

use serde::{Deserialize, Serialize};
use syscalls::Sysno;

use crate::{Address, Gpr, Registers};

/// A system call's number and arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

    pub(super) fn pointer(&self, arg: usize) -> Address {
        Address(self.args[arg])
    }

    /// An argument of type `int`. The upper half of its register may hold anything.
    pub(super) fn int(&self, arg: usize) -> i32 {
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
