//! The tests in whose company another one fails.
//!
//! [`search`] finds the fewest of them, by runs that its caller makes. [`Footprints`] then reads
//! from recordings what they and the victim share.

mod footprints;
mod search;
mod statics;
mod threads;

pub use footprints::{Footprints, Medium, Shared, Touch};
pub use search::{Arrangement, Finding, Rate, search};
