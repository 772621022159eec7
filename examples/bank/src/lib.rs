//! A bank that should never create or lose money. It has one bug.

mod bank;

pub use bank::{Account, AccountId, Bank, Refusal};
