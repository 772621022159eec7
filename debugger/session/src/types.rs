//! The types of the lower crates that appear in this crate's answers, so that a front end needs to
//! depend on this crate alone.
