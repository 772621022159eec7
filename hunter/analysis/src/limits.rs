//! The limits that can change an answer. Each counts work, not time, and adds a caveat when reached.

/// Up to this many hits, the state is compared at each. After that, the steps double.
pub const DENSE_HITS: usize = 128;
/// How many lines that changed places are looked into, from the failure back.
pub const DISPLACED_LINES: usize = 250;
/// How many experiments one place gets.
pub const EXPERIMENTS: usize = 250;
/// After this many places, no round of bisection begins.
pub const PLACES: usize = 120;
