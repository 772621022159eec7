//! The names that the binary of `tests/workloads` takes.

/// Single-threaded work with almost no system calls.
pub const COMPUTE: [&str; 5] = ["calls", "collections", "json", "regex", "deflate"];

/// Work that leans on the kernel.
pub const SYSTEM: [&str; 9] = [
    "files",
    "clock",
    "channels",
    "rayon",
    "echo",
    "handoff",
    "yields",
    "lines",
    "processes",
];
