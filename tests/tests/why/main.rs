//! `reprise why`: the backward slice from a failure.

mod generated;
mod generator;
mod interpreter;
mod prelude;
mod syntax;
