//! All the variables at one moment, and the heap that they reach.
