//! Slots: where the runtime finds the state of the threads that it runs, and leaves it again.
//!
//! The running thread has only its vector registers and segment bases in its slot, and only while it
//! is stopped. The constants are byte offsets.

/// The x87 and vector registers, as `xsave` writes them.
pub const VECTORS: u64 = 0;
/// Room for all the [`VECTOR_PARTS`].
pub const VECTORS_LEN: u64 = 2752;
/// All that a process has without asking the kernel: from x87 to AVX-512, protection keys, and APX.
pub(crate) const VECTOR_PARTS: u64 = 0x8_02ff;
/// The sixteen general registers.
pub const REGISTERS: u64 = VECTORS + VECTORS_LEN;
/// The flags.
pub const FLAGS: u64 = REGISTERS + 128;
/// The next instruction.
pub const PC: u64 = FLAGS + 8;
/// The bases of `fs` and `gs`.
pub const BASES: u64 = PC + 8;
/// Whether the thread has begun that instruction, a system call.
pub const IN_CALL: u64 = BASES + 16;
/// In a recording, the address of the [count](crate::journal::WaiterCount::woken) that it waits for.
pub const WOKEN: u64 = IN_CALL + 8;
/// It can run once that count is above this. It is -1 for a thread that does not wait.
pub const TICKET: u64 = WOKEN + 8;
/// The `timespec` of that wait, if it has one.
pub const TIMEOUT: u64 = TICKET + 8;

/// The size of a slot. `xsave` needs that alignment.
pub const LEN: u64 = (TIMEOUT + 16).next_multiple_of(64);
/// How many there are.
pub const COUNT: u64 = 128;
