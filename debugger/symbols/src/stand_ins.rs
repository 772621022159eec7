//! Telling when a number that is shown may have been computed from a
//! [stand-in](reprise_abi::stand_in) for an environment value.

use std::cell::Cell;

use reprise_abi::Address;

use crate::Program;

/// What has been shown of programs that may hold stand-ins, since it was last taken.
#[derive(Debug, Default)]
pub struct StandIns {
    /// Whether any number has been shown.
    pub has_number: Cell<bool>,
    /// Whether the recorder's check of the user's variables does not cover something that was.
    pub has_unchecked: Cell<bool>,
    /// The last instruction that was looked up.
    last_pc: Cell<Address>,
}

impl StandIns {
    /// Gives the two flags, and clears them.
    pub fn take(&self) -> (bool, bool) {
        self.last_pc.take();
        (self.has_number.take(), self.has_unchecked.take())
    }
}

impl Program {
    /// Notes that a number is shown in a frame at `pc`, and whether it looks like part of a stand-in.
    pub fn note_number(&self, pc: Address, is_piece: impl FnOnce() -> bool) {
        let Some(shown) = &self.stand_ins else {
            return;
        };
        shown.has_number.set(true);
        let is_library = || !self.describe(pc).iter().any(|place| place.is_user);
        if is_piece() || !pc.is_null() && shown.last_pc.replace(pc) != pc && is_library() {
            shown.has_unchecked.set(true);
        }
    }

    /// Notes that some of its code runs as it did not in the recording, and may read stand-ins.
    pub fn note_experiment(&self) {
        self.note_number(Address::NULL, || true);
    }
}
