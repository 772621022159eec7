//! The internal breakpoints that stop the program at exact moments, and how long each stays.
//!
//! A breakpoint slows its code down, but putting it in or taking it out means translating that code
//! again. So it stays for a term after its last use, and the term doubles whenever it turns out too
//! short.

use std::collections::HashMap;

use reprise_abi::Address;
use reprise_machine::Machine;

/// In ticks. Passing a breakpoint all this while costs more than translating a function twice.
const FIRST_TERM: u64 = 1 << 23;

struct Lease {
    term: u64,
    /// `None` once the breakpoint is gone.
    ends: Option<u64>,
}

#[derive(Default)]
pub struct Breakpoints {
    leases: HashMap<Address, Lease>,
    /// All the ticks that have been run, in any part of the stream.
    clock: u64,
    next_review: u64,
}

impl Breakpoints {
    /// Makes sure of a breakpoint at `pc` for the next run.
    pub fn need(&mut self, machine: &mut Machine, pc: Address) {
        let lease = self.leases.entry(pc).or_insert(Lease {
            term: FIRST_TERM / 2,
            ends: None,
        });
        if lease.ends.is_none() {
            lease.term = lease.term.saturating_mul(2);
            machine.cache.add_breakpoint(pc);
        }
        lease.ends = Some(self.clock.saturating_add(lease.term));
    }

    /// Counts a run's ticks, and removes the breakpoints that were not needed for it nor for long
    /// before.
    pub fn age(&mut self, machine: &mut Machine, ticks: u64) {
        let began = self.clock;
        self.clock = began.saturating_add(ticks);
        if began >= self.next_review {
            self.next_review = began.saturating_add(FIRST_TERM);
            for (&pc, lease) in &mut self.leases {
                if lease.ends.take_if(|ends| *ends < began).is_some() {
                    machine.cache.remove_breakpoint(pc);
                }
            }
        }
    }
}
