//! The program as a machine-level debugger sees it.
