//! The whole state and the path of a run, for comparing it with another.
