//! Other addresses for new mappings, and so for the stacks and heaps of threads. All runs are forks of
//! one process, where Linux would choose anew for each.

use std::ops::Range;

use reprise_abi::PAGE_SIZE;
use reprise_recorder::directed::Execution;

use super::Variation;
use crate::CauseKind;

/// Mappings move down by up to this much. A thread's heap is aligned to 64 MB.
const MOST_PAGES: u64 = (64 << 30) / PAGE_SIZE;

pub struct Addresses;

impl Variation for Addresses {
    fn kind(&self) -> CauseKind {
        CauseKind::Random
    }

    fn values(&self) -> u8 {
        4
    }

    fn changes_calls(&self) -> bool {
        false
    }

    fn remedies(&self) -> Range<u8> {
        0..8
    }

    fn fault(&self, remedy: u8, at: &str) -> String {
        self.condition(remedy, at)
    }

    fn prepare(&mut self, execution: &mut Execution<'_>, seed: u64) {
        execution.move_new_mappings((1 + seed % MOST_PAGES) * PAGE_SIZE);
    }

    fn condition(&self, _: u8, _: &str) -> String {
        "its memory lies at certain addresses, as when pointers are hashed".into()
    }
}
