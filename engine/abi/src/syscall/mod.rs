//! What is known of each x86-64 Linux system call: above all, what it does to its caller's memory.
//!
//! A table gives each call a line of rules. A [`Plan`] is those rules applied to the arguments of
//! one call. Nothing here makes a call or writes memory: it only says what to write.

mod buffer;
mod buffered;
mod call;
pub mod classes;
mod inputs;
mod irregular;
mod operands;
mod outside;
mod plan;
mod refusal;
mod requests;
mod rule;
mod scratch;
mod setting;
mod table;
mod vectors;

pub use buffer::Written;
pub use buffered::{ACTION_LEN, BUFFERED, Buffered, Check, Reach, VIRTUAL_READING, Writes};
pub use call::{Call, ERESTART_RESTARTBLOCK, ERESTARTNOINTR, ERESTARTSYS, is_restart};
pub use inputs::{offered, paths, received, sent, sent_descriptors};
pub use operands::{Awaited, PathEffect};
pub use outside::Contact;
pub use plan::{Blocking, Plan};
pub use refusal::Refusal;
pub use scratch::SECTOR;
pub use setting::Setting;
pub use syscalls::Sysno;
