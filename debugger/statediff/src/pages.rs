//! Memory that is fetched once, and that gives an address to variables which have none.

use std::cell::RefCell;

use reprise_abi::{Address, Memory, PAGE_SIZE, Unreadable};
use reprise_symbols::Program;
use reprise_symbols::registers::Known;
use reprise_values::value::Context;
use reprise_values::variables::Home;
use rustc_hash::FxHashMap;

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
    memory: &'a dyn Memory,
    scattered: &'a Scattered,
    known: RefCell<FxHashMap<Address, Option<Vec<u8>>>>,
}

impl<'a> Pages<'a> {
    pub fn new(memory: &'a dyn Memory, scattered: &'a Scattered) -> Self {
        Self {
            memory,
            scattered,
            known: RefCell::default(),
        }
    }

    /// Everything has an address here, so no register is needed.
    pub fn context(&'a self, program: &'a Program) -> Context<'a> {
        Context::new(program, Known::NONE, self)
    }

    /// Some bytes, with zeros for any that the optimiser has dropped.
    pub fn lenient(&self, address: Address, len: u64) -> Option<Vec<u8>> {
        let byte = |offset| {
            self.scattered
                .byte(address + offset)
                .map_or(0, |(byte, _)| byte)
        };
        match Scattered::holds(address) {
            true => Some((0..len).map(byte).collect()),
            false => self.read_vec(address, len).ok(),
        }
    }
}

impl Memory for Pages<'_> {
    fn read(&self, mut address: Address, mut buffer: &mut [u8]) -> Result<(), Unreadable> {
        if Scattered::holds(address) {
            for (offset, byte) in (0..).zip(buffer) {
                *byte = self
                    .scattered
                    .byte(address + offset)
                    .ok_or(Unreadable(address))?
                    .0;
            }
            return Ok(());
        }
        if buffer.len() as u64 > PAGE_SIZE {
            return self.memory.read(address, buffer);
        }
        let mut known = self.known.borrow_mut();
        while !buffer.is_empty() {
            let start = address.page_floor();
            let fetch = || self.memory.read_vec(start, PAGE_SIZE).ok();
            let page = known.entry(start).or_insert_with(fetch).as_ref();
            let rest = &page.ok_or(Unreadable(address))?[(address - start) as usize..];
            let (part, later) = buffer.split_at_mut(rest.len().min(buffer.len()));
            part.copy_from_slice(&rest[..part.len()]);
            (address, buffer) = (start + PAGE_SIZE, later);
        }
        Ok(())
    }
}
