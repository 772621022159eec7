//! The tracer's side of a table that maps original addresses to translated ones.

use reprise_abi::Address;
use reprise_translator::layout::Table;
use rustc_hash::FxHashMap;

use crate::shared::Shared;

const FIRST_LEN: u64 = 1 << 12;

pub struct Targets {
    table: Table,
    /// The slot and the value of each key. A removed key keeps its slot, with a null value.
    slots: FxHashMap<Address, (u64, Address)>,
    /// Which slots have a key.
    taken: Vec<bool>,
}

impl Targets {
    pub fn new(table: Table, shared: &mut Shared) -> Self {
        let mut targets = Self {
            table,
            slots: FxHashMap::default(),
            taken: Vec::new(),
        };
        targets.forget_cached(shared, Address::NULL);
        targets.rebuild(shared, FIRST_LEN);
        targets
    }

    /// Whether there may not be room for the entries of one more unit.
    pub fn is_nearly_full(&self) -> bool {
        self.slots.len() as u64 > Table::MAX_PAIRS / 2
    }

    pub fn get(&self, key: Address) -> Option<Address> {
        let &(_, value) = self.slots.get(&key)?;
        (!value.is_null()).then_some(value)
    }

    pub fn set(&mut self, shared: &mut Shared, key: Address, value: Address) {
        let len = self.taken.len() as u64;
        if self.slots.len() as u64 >= len / 2 && len < Table::MAX_PAIRS {
            self.rebuild(shared, 4 * len);
        }
        let slot = match self.slots.get(&key) {
            Some(&(slot, _)) => {
                self.forget_cached(shared, key);
                slot
            }
            None => self.free_slot(key),
        };
        self.slots.insert(key, (slot, value));
        shared.set_words(self.table.pairs + 16 * slot, [key.0, value.0]);
    }

    pub fn remove(&mut self, shared: &mut Shared, key: Address) {
        self.set(shared, key, Address::NULL);
    }

    pub fn clear(&mut self, shared: &mut Shared) {
        for key in std::mem::take(&mut self.slots).into_keys() {
            self.forget_cached(shared, key);
        }
        self.rebuild(shared, FIRST_LEN);
    }

    fn free_slot(&mut self, key: Address) -> u64 {
        let mask = self.taken.len() as u64 - 1;
        let mut slot = (key.0.wrapping_mul(Table::MULTIPLIER) >> 32) & mask;
        while std::mem::replace(&mut self.taken[slot as usize], true) {
            slot = (slot + 1) & mask;
        }
        slot
    }

    /// Stores a key whose low bits belong to another entry, so that nothing matches it.
    fn forget_cached(&self, shared: &mut Shared, key: Address) {
        let index = key.0 % Table::CACHED;
        shared.set_word(self.table.keys + 8 * index, (index + 1).wrapping_neg());
    }

    fn rebuild(&mut self, shared: &mut Shared, len: u64) {
        let used = 16 * self.taken.len();
        shared.bytes_mut(self.table.pairs, used).fill(0);
        shared.set_word(self.table.mask, len - 1);
        self.taken = vec![false; len as usize];
        for (key, (_, value)) in std::mem::take(&mut self.slots) {
            if !value.is_null() {
                self.set(shared, key, value);
            }
        }
    }
}
