//! Every access is under the lock, and still two buyers can get the same goods.

use std::collections::HashMap;
use std::sync::RwLock;

#[derive(Default)]
pub struct Stock {
    counts: RwLock<HashMap<String, u32>>,
}

impl Stock {
    pub fn add(&self, item: &str, count: u32) {
        *self.counts.write().unwrap().entry(item.into()).or_default() += count;
    }

    /// Takes `wanted` of an item, if there are that many. Says how many it took.
    pub fn reserve(&self, item: &str, wanted: u32) -> u32 {
        let have = self.counts.read().unwrap()[item];
        if have < wanted {
            return 0;
        }
        let mut counts = self.counts.write().unwrap();
        counts.insert(item.into(), have - wanted);
        wanted
    }
}
