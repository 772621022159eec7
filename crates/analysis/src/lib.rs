//! Questions about two recorded runs.

#![forbid(unsafe_code)]

pub mod delta;
