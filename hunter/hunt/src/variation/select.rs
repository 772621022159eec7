//! The branch at which tokio's `select!` begins, which it draws from the same seed as hash tables do.
//!
//! Other seeds already vary it. So this is only tried on a failure, to tell a `select!` from a table.
//! It changes no system call, so the scheduler carries it out.

use std::ops::Range;

use super::Variation;
use crate::CauseKind;

/// What to draw from in place of the number of branches. The macro takes the remainder, so 1 begins
/// at the top, and each other at some other random branch. Later draws stay as they were.
pub const BOUNDS: [u32; 8] = [1, 1009, 2003, 3001, 4001, 5003, 6007, 7001];

pub struct Select;

impl Variation for Select {
    fn kind(&self) -> CauseKind {
        CauseKind::Random
    }

    fn remedies(&self) -> Range<u8> {
        0..BOUNDS.len() as u8
    }

    fn fault(&self, remedy: u8, at: &str) -> String {
        self.condition(remedy, at)
    }

    fn condition(&self, _: u8, at: &str) -> String {
        format!(
            "the `select!`{at} polls its branches in a certain order, which tokio picks at random"
        )
    }
}
