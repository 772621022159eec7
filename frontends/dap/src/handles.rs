//! Numbers by which the editor refers to things that hold only until the next move.

use anyhow::{Context, Result};

/// No number is used twice, so a stale one is an error and never another thing.
pub struct Handles<T> {
    first: usize,
    items: Vec<T>,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self {
            first: 1,
            items: Vec::new(),
        }
    }
}

impl<T: Clone> Handles<T> {
    pub fn add(&mut self, item: T) -> usize {
        self.items.push(item);
        self.first + self.items.len() - 1
    }

    pub fn get(&self, handle: usize) -> Result<T> {
        let index = handle.checked_sub(self.first);
        let item = index.and_then(|index| self.items.get(index).cloned());
        item.with_context(|| format!("nothing has the reference {handle} at this moment"))
    }

    pub fn expire(&mut self) {
        self.first += self.items.len();
        self.items.clear();
    }
}
