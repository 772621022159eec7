//! Compares the model with the processor and the kernel that the tests run on.

mod frames;
mod instructions;

use reprise_abi::{Address, Memory, Unreadable};

/// One stretch of memory, with nothing around it.
struct Bytes {
    start: Address,
    bytes: Vec<u8>,
}

impl Bytes {
    fn filled(start: u64, len: usize, byte: u8) -> Self {
        Self {
            start: Address(start),
            bytes: vec![byte; len],
        }
    }

    fn write(&mut self, address: Address, bytes: &[u8]) {
        self.bytes[(address - self.start) as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

impl Memory for Bytes {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let rest = self.bytes.get((address - self.start) as usize..);
        let held = rest.and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(held.ok_or(Unreadable(address))?);
        Ok(())
    }
}
