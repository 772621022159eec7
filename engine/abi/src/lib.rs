//! The types that every other part shares: addresses, registers, moments and system calls.

#![forbid(unsafe_code)]

mod address;
mod memory;
mod moment;
mod registers;
mod signal;
pub mod stand_in;
pub mod syscall;
pub mod timespec;

pub use address::{Address, AddressRange, PAGE_SIZE};
pub use memory::{Memory, Paged, Protection, Unreadable};
pub use moment::{BadMoment, Moment, Pid, StreamId, ThreadId, Ticks};
pub use registers::{Gpr, Registers, VectorState, host_registers};
pub use signal::{SignalInfo, SignalSet};
