//! What each thread did when.
