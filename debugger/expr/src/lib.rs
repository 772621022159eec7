//! Rust expressions and formats over a program's variables.
//!
//! An [`Inspector`] evaluates an [`Expression`] or a [`Format`] in one frame. For a line that is hit
//! many times, a [`PreparedCondition`] or a [`PreparedFormat`] looks the names up once.

#![forbid(unsafe_code)]

mod assign;
mod call;
mod expression;
mod format;
mod inspect;
pub mod outline;
mod prepared;

pub use call::{Argument, Call, Fragment};
pub use expression::{Expression, Requirement};
pub use format::Format;
pub use inspect::{Inspector, Local, Located, Printed};
pub use prepared::{PreparedCondition, PreparedFormat};
