//! The rows in the log of passed switch points. Each has what a stop there would have shown of the
//! thread: its registers and its stack. The constants are byte offsets.

/// The sixteen general registers.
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
