//! The limits that can change an answer. Each counts work, not time, and adds a caveat when reached.

/// How many writes to a lock's word are looked through for its holders.
pub const LOCK_WRITES: usize = 500;
/// How many polls back a task is searched for a line of the user's.
pub const POLLS: usize = 32;
/// How many parts of one task's future are looked at.
pub const FUTURE_PARTS: usize = 1 << 20;
/// How deep they may nest. An `.await` in a `Box` takes about five levels.
pub const FUTURE_DEPTH: usize = 1000;
/// How many of the futures that a task polls side by side are shown, and of its spans and spawners.
pub const BRANCHES: usize = 10;
/// How many holders of one async lock are listed.
pub const HOLDERS: usize = 20;
/// How many waits are.
pub const WAITS: usize = 200;
/// How many of the last cancellations `why` looks at.
pub const SLICE_CANCELLATIONS: usize = 32;
/// How many cancellations are listed.
pub const CANCELLATIONS: usize = 10_000;
/// How many bytes of a process's input are kept for a comparison.
pub const INPUT_BYTES: usize = 256 << 20;
/// How far back a value that optimised code has lost is looked for: about a second of the run.
pub const RECOVERY_TICKS: u64 = 1 << 29;
/// How many such values a print point may note on the way to each of its hits.
pub const NOTES_PER_HIT: u64 = 64;
/// How many more it may note in all: about a second's worth.
pub const SPARE_NOTES: u64 = 1 << 23;
/// How many instructions `why` follows before it leaves out the rounds of a loop that are alike.
pub const EXACT_INSTRUCTIONS: u64 = 6 << 20;
/// How many it follows in all, unless one for every 16 ticks of the run is more.
pub const SLICE_INSTRUCTIONS: u64 = 16 << 20;
/// How much memory it takes for what it has yet to explain.
pub const SLICE_BYTES: usize = 512 << 20;
/// How often it goes on from the bytes that were read to the process that wrote them.
pub const SLICE_HOPS: usize = 32;
/// How much it keeps of what is read and written, to match the two.
pub const SLICE_COMPARED_BYTES: u64 = 128 << 20;
/// How many of its steps have their values read. Any other is one `hit` away.
pub const STEPS_WITH_VALUES: usize = 100;
/// How many tasks have a lane on a timeline.
pub const TASK_LANES: usize = 1000;
