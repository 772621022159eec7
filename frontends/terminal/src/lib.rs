//! What the command line and the prompt share: styles, messages, excerpts of source, and Ctrl-C.

#![forbid(unsafe_code)]

pub mod excerpt;
pub mod say;
pub mod signals;
