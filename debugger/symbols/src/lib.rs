//! What a binary says about its code: lines, functions and frames.
//!
//! This crate knows no process. It is given the bytes of ELF files, and for each question the
//! [`Registers`](reprise_abi::Registers) and [`Memory`](reprise_abi::Memory) to answer it from.
//!
//! - A [`Module`] is one file. Its DWARF is read a unit at a time, when a question needs it.
//! - A [`Program`] is the modules of one address space. It turns a [`Location`] into
//!   [`LinePoint`]s, an address into [`Place`]s, and registers into [`Frame`]s.
//!
//! The public modules are for the crates that read types and variables from the same files.

#![forbid(unsafe_code)]
#![expect(
    missing_docs,
    reason = "an item that DWARF defines has the standard's name"
)]

pub mod accesses;
mod async_blocks;
mod crates;
mod demanded_bits;
pub mod dwarf;
pub mod elf;
mod error;
mod freshness;
mod function_symbols;
mod json;
mod location;
pub mod machine;
mod module;
pub mod names;
pub mod points;
pub mod program;
pub mod registers;
mod resolve;
mod source;
mod stand_ins;
pub mod transfers;
mod unwind;

pub use error::{AtLines, Error, Result, Suggestions, Unavailable};
pub use function_symbols::FunctionSymbols;
pub use location::Location;
pub use module::Module;
pub use program::{LinePoint, Place, Program, ScopeId};
pub use resolve::Resolved;
pub use source::{is_downloaded, normalize};
pub use stand_ins::StandIns;
pub use unwind::Frame;
