//! The system call table, checked against the kernel that runs the tests.

mod bench;
mod files;
mod plans;
mod process;
mod sockets;
mod waits;
