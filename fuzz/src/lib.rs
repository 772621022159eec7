//! What the fuzzers run. Each function takes any bytes, panics if reprise has gone wrong on them,
//! and says how far it got, so that a test can tell that it is not idle.

pub mod expression;
pub mod trace;
pub mod translator;
