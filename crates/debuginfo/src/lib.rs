//! What a binary says about itself: lines, frames, types and values.
//!
//! This crate knows no process. It is given the bytes of ELF files, and for each question the
//! [`Registers`](reprise_abi::Registers) and [`Memory`](reprise_abi::Memory) to answer it from.
//!
//! - A [`Module`] is one file. Its DWARF is read a unit at a time, when a question needs it.
//! - A [`Program`] is the modules of one address space. It turns a [`Location`] into
//!   [`LinePoint`]s, an address into [`Place`]s, and registers into [`Frame`]s.

#![forbid(unsafe_code)]
#![allow(dead_code, unused_imports, unused_macros)]

mod dwarf;
mod elf;
mod error;
mod location;
mod machine;
mod module;
mod names;
mod points;
mod program;
mod registers;
mod resolve;
mod source;
mod types;
mod unwind;

pub use error::{Error, Result, Suggestions, Unavailable};
pub use location::Location;
pub use module::Module;
pub use program::{LinePoint, Place, Program, ScopeId};
pub use resolve::Resolved;
pub use unwind::Frame;
