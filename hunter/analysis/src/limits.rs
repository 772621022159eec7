//! The limits that can change an answer. Each counts work, not time, and adds a caveat when reached.

use reprise_debugger::{Caveat, CaveatKind};

/// Up to this many hits, the state is compared at each. After that, the steps double.
pub const DENSE_HITS: usize = 128;
/// How many full line traces of two long runs are compared, in search of their first branch.
pub const PIECES: usize = 16;
/// How many lines of two inputs are searched for the place where they agree again.
pub const INPUT_LINES: usize = 2000;
/// How many lines that changed places are looked into, from the failure back.
pub const DISPLACED_LINES: usize = 250;
/// How many hits of such a line are tried. Lines that cross at all mostly do so early.
pub const DISPLACED_HITS: usize = 1 << 10;
/// How many experiments one place gets.
pub const EXPERIMENTS: usize = 250;
/// A cause of more parts than this explains nothing.
pub const CAUSE_PARTS: usize = 8;
/// After this many places, no round of bisection begins.
pub const PLACES: usize = 120;
/// Of a longer chain, the middle is left out, and first what lies in libraries.
pub const LINKS: usize = 10;

/// The text of the caveat for a state that has met the limits of its comparison.
pub const LARGE_STATE: &str = "the state is too large to be compared in full";

/// The caveats of the answer that is being worked out, each once.
#[derive(Default)]
pub struct Caveats(pub Vec<Caveat>);

impl Caveats {
    pub fn add(&mut self, caveat: Caveat) {
        if !self.0.contains(&caveat) {
            self.0.push(caveat);
        }
    }

    /// Adds one for a limit that has been reached.
    pub fn limit(&mut self, text: impl std::fmt::Display) {
        self.add(Caveat::new(CaveatKind::Limit, text));
    }
}
