//! Rust expressions and formats over a program's variables.
//!
//! An [`Inspector`] evaluates an [`Expression`] or a [`Format`] in one frame. For a line that is hit
//! many times, a [`PreparedCondition`] or a [`PreparedFormat`] looks the names up once.
//! What the debug info lacks comes from [`Rules`] and from the program's [`Sources`].

#![forbid(unsafe_code)]

mod assign;
mod call;
mod constants;
pub mod declaration;
mod expression;
mod footprint;
mod format;
mod inspect;
pub mod outline;
mod parameters;
mod prepared;
mod returned;
mod rules;
mod signature;
mod supplement;
mod uses;

pub use call::Call;
pub use expression::{Expression, Requirement, members_at};
pub use footprint::{Footprint, Observed};
pub use format::Format;
pub use inspect::{Inspector, Local, Located, Printed};
pub use parameters::PreparedArguments;
pub use prepared::{PreparedCondition, PreparedFormat};
pub use returned::{CallStart, Outcome, PreparedResult};
pub use rules::Rules;
pub use supplement::{Sources, supplement};
