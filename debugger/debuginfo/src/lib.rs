//! What a binary says about itself: lines, frames, types and values.
//!
//! This crate knows no process. It is given the bytes of ELF files, and for each question the
//! [`Registers`](reprise_abi::Registers) and [`Memory`](reprise_abi::Memory) to answer it from.
//!
//! - A [`Module`] is one file. Its DWARF is read a unit at a time, when a question needs it.
//! - A [`Program`] is the modules of one address space. It turns a [`Location`] into
//!   [`LinePoint`]s, an address into [`Place`]s, and registers into [`Frame`]s.
//! - An [`Expression`] or a [`Format`] is evaluated in a frame, or prepared once for a point and
//!   then evaluated at each hit.

#![forbid(unsafe_code)]

mod assign;
mod async_blocks;
mod call;
mod change;
mod dwarf;
mod elf;
mod error;
mod expression;
mod format;
mod freshness;
pub mod graph;
mod inspect;
mod json;
mod layout;
mod location;
mod machine;
mod module;
mod names;
pub mod outline;
mod points;
mod prepared;
mod program;
mod registers;
mod resolve;
mod scalar;
mod source;
mod types;
mod unwind;
mod value;
mod variables;

pub use call::{Argument, Call, Fragment};
pub use change::Change;
pub use error::{Error, Result, Suggestions, Unavailable};
pub use expression::Expression;
pub use expression::Requirement;
pub use format::{Format, Style};
pub use inspect::{Local, Located, Printed};
pub use location::Location;
pub use module::Module;
pub use prepared::{PreparedCondition, PreparedFormat, Reads};
pub use program::{LinePoint, Place, Program, ScopeId};
pub use resolve::Resolved;
pub use source::is_downloaded;
pub use unwind::Frame;
