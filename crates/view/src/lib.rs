//! The browser view of a recording.

#![forbid(unsafe_code)]
