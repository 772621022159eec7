//! The tests in whose company another one fails.
