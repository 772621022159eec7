//! Reruns a command to catch a failure, and to make it smaller.

#![forbid(unsafe_code)]

pub mod company;
