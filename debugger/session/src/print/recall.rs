//! Notes the values that optimised code is about to lose, for the print points that come after.

use std::rc::Rc;

use reprise_abi::{Address, ThreadId};
use reprise_values::value::Context;
use reprise_values::variables::LostVariable;
use rustc_hash::FxHashMap;

/// A call that is under way: its thread, and the address of its frame.
pub(super) type Activation = (ThreadId, Address);

/// The latest values of some lost variables, in a run that only goes forward.
#[derive(Default)]
pub(super) struct Recall {
    latest: FxHashMap<(Activation, *const LostVariable), Option<u128>>,
    /// How many more values have been noted than the hits so far are worth.
    debt: u64,
}

impl Recall {
    /// Takes a variable's value at one of the instructions at which it is last known.
    pub fn note(&mut self, call: Activation, lost: &Rc<LostVariable>, cx: &Context<'_>) {
        let value = lost.read(cx.machine.registers.values.pc, cx);
        self.latest.insert((call, Rc::as_ptr(lost)), value);
        self.debt += 1;
    }

    /// The value that a variable has at a hit.
    pub fn get(&mut self, call: Activation, lost: &Rc<LostVariable>) -> Option<u128> {
        self.debt = self.debt.saturating_sub(crate::limits::NOTES_PER_HIT);
        *self.latest.get(&(call, Rc::as_ptr(lost)))?
    }

    /// Whether it has come to cost far more than the print points themselves.
    pub fn is_too_costly(&self) -> bool {
        self.debt > crate::limits::SPARE_NOTES
    }
}
