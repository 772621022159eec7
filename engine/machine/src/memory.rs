//! The memory of a traced process.

use std::fs::File;
use std::os::unix::fs::FileExt;

use reprise_abi::{Address, Memory, Pid, Unreadable};

use crate::{Doing, Result};

/// An address space, whichever of its threads are alive. It ignores the rights of private pages.
#[derive(Debug)]
pub struct ProcessMemory(File);

impl ProcessMemory {
    /// The address space that thread `tid` has now.
    pub fn of(tid: Pid) -> Result<Self> {
        let path = format!("/proc/{tid}/mem");
        let file = File::options().read(true).write(true).open(path);
        (file.map(Self)).doing("open the traced process's memory in /proc")
    }

    /// Writes all of `bytes`.
    pub fn write(&self, address: Address, bytes: &[u8]) -> Result<()> {
        let written = self.0.write_all_at(bytes, address.0);
        written.doing("write the traced process's memory")
    }

    /// Reads as much as there is, and says how much that was.
    pub fn read_some(&self, address: Address, buffer: &mut [u8]) -> usize {
        self.0.read_at(buffer, address.0).unwrap_or(0)
    }
}

impl Memory for ProcessMemory {
    fn read(&self, address: Address, buffer: &mut [u8]) -> std::result::Result<(), Unreadable> {
        let read = self.0.read_exact_at(buffer, address.0);
        read.map_err(|_| Unreadable(address))
    }
}
