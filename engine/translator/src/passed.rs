//! The rows in the log of passed switch points. Each has what a stop there would have shown of the
//! thread: its registers and its stack. The first constants are byte offsets.

/// The sixteen general registers. They come first.
pub const REGISTERS: u64 = 0;
/// The instruction.
pub const PC: u64 = 128;
/// The stream's ticks.
pub const TICKS: u64 = PC + 8;
/// How many bytes of the stack follow.
pub const STACK_LEN: u64 = TICKS + 8;
/// Those bytes, from the stack pointer up.
pub const STACK: u64 = STACK_LEN + 8;

/// The most bytes of a stack that are kept.
pub const MOST_STACK: u64 = 68 << 10;

/// A call takes about as long as this many ticks, and so takes them from a thread's turn.
pub const CALL_TICKS: u64 = 4_000;
/// What a call adds to a virtual clock, to which a tick adds one nanosecond.
pub const CALL_NANOS: u64 = 2_000;
