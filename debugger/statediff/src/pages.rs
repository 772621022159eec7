//! Memory that is fetched once, and that gives an address to variables which have none.

use reprise_abi::{Address, Memory, Paged, Unreadable};
use reprise_symbols::Program;
use reprise_symbols::registers::Known;
use reprise_values::value::Context;
use reprise_values::variables::Home;

/// The bytes of the variables that are in registers or in pieces, laid end to end where no program
/// has memory.
#[derive(Default)]
pub(super) struct Scattered(Vec<Option<(u8, Home)>>);

impl Scattered {
    const START: Address = Address(0xffff_8000_0000_0000);

    pub fn add(&mut self, bytes: impl Iterator<Item = Option<(u8, Home)>>) -> Address {
        self.0.resize((self.0.len() + 1).next_multiple_of(16), None);
        let start = Self::START + self.0.len() as u64;
        self.0.extend(bytes);
        start
    }

    pub fn holds(address: Address) -> bool {
        address >= Self::START
    }

    pub fn byte(&self, address: Address) -> Option<(u8, Home)> {
        *self.0.get((address - Self::START) as usize)?
    }

    fn value(&self, address: Address) -> Option<u8> {
        self.byte(address).map(|(value, _)| value)
    }

    /// Puts the true reason where a printed value has a byte of ours as unreadable.
    pub fn reword(text: String) -> String {
        let mut pieces = text.split("<unreadable 0xffff8000");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |text, piece| {
            text + "<optimized out>" + piece.split_once('>').map_or("", |(_, rest)| rest)
        })
    }
}

pub(super) struct Pages<'a> {
    memory: Paged<'a>,
    scattered: &'a Scattered,
}

impl<'a> Pages<'a> {
    pub fn new(memory: &'a dyn Memory, scattered: &'a Scattered) -> Self {
        let memory = Paged::new(memory);
        Self { memory, scattered }
    }

    /// Everything has an address here, so no register is needed.
    pub fn context(&'a self, program: &'a Program) -> Context<'a> {
        Context::new(program, Known::NONE, self)
    }

    /// Some bytes, with zeros for any that the optimiser has dropped.
    pub fn lenient(&self, address: Address, len: u64) -> Option<Vec<u8>> {
        let byte = |offset| self.scattered.value(address + offset).unwrap_or(0);
        match Scattered::holds(address) {
            true => Some((0..len).map(byte).collect()),
            false => self.read_vec(address, len).ok(),
        }
    }
}

impl Memory for Pages<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        if !Scattered::holds(address) {
            return self.memory.read(address, buffer);
        }
        for (offset, byte) in (0..).zip(buffer) {
            let value = self.scattered.value(address + offset);
            *byte = value.ok_or(Unreadable(address))?;
        }
        Ok(())
    }
}
