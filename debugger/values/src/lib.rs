//! A program's types and variables: where a value is, what its bytes mean, and how it prints.
//!
//! - A [`Scope`](variables::Scope) has the variables that can be named at one instruction.
//! - An [`Object`](value::Object) is a [`Type`](types::Type) at some place. It is decoded into a
//!   [`Value`](value::Value) one level at a time, so that no more is read than is shown.
//! - A [`Printer`](print::Printer) writes a value as `std::fmt` would.
//! - A [`View`](view::View) says what a type of some other crate than std shows and holds.

#![forbid(unsafe_code)]
#![expect(
    missing_docs,
    reason = "a field or a variant is documented where its name does not do"
)]

mod change;
pub mod layout;
pub mod print;
pub mod scalar;
pub mod types;
pub mod value;
pub mod variables;
pub mod view;

pub use change::Change;
pub use print::Style;
