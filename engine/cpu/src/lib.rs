//! The processor that a recorded program sees.
//!
//! Most instructions run on the real one. [`Cpu`] carries out the few whose result would otherwise
//! depend on the core, the time or the translation, and [`frame`] stands in for the kernel when a
//! signal handler is entered and left. Nothing here touches another process: memory comes in
//! through [`reprise_abi::Memory`], and goes out as bytes for the caller to write.

mod bytes;
mod cpuid;
mod execute;
mod fault;
mod features;
pub mod frame;
mod host;
mod xsave;

pub use execute::{Cpu, Outcome};
pub use fault::Fault;
