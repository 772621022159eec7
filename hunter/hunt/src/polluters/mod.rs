//! Polluters: the tests that make another one, the victim, fail.
//!
//! [`search`] finds the fewest of them, by runs that its caller makes. A [`ResourceLog`] then reads
//! from recordings what they and the victim share.

mod resources;
mod search;
mod threads;

pub use resources::{Resource, ResourceLog, ResourceUse, Shared};
pub use search::{Arrangement, Finding, Rate, search};
