//! What each thread and process did when, and values as trees: what a graphical front end draws.

mod outline;
