//! Questions about two recorded runs of one program: where they part, and why one of them fails.
//!
//! [`Runs`] holds the two. It aligns them by thread, call and loop iteration, and all its answers
//! rest on that: [`Runs::diff`], [`Runs::prints`], [`Runs::state`] and [`Runs::explain`].
//!
//! ```no_run
//! use std::rc::Rc;
//! use reprise_analysis::{Both, Options, Run, Runs};
//! use reprise_trace::Trace;
//!
//! let open = |path: &str| Trace::open(path.as_ref()).map(|trace| Run::from(Rc::new(trace)));
//! let mut runs = Runs::open(Both {
//!     pass: open("pass.trace")?,
//!     fail: open("fail.trace")?,
//! })?;
//! for link in runs.explain(&Options::default())?.chain {
//!     for cause in &link.causes {
//!         println!("at line {:?}, {cause}", link.at.fail.place.line);
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod align;
mod alignment;
mod both;
mod counterpart;
pub mod delta;
mod diff;
mod error;
mod explain;
mod limits;
mod line_traces;
mod noise;
mod parting;
mod runs;
mod spot;

pub use both::{Both, Side};
pub use counterpart::{LineMap, corresponding_file};
pub use diff::{Branch, Diff, InputDifference, Row, StateDiff, Swap, Value, Variable};
pub use error::{Error, Result};
pub use explain::{Explanation, Link, Options, Tally, Transition};
pub use reprise_debugger::{Caveat, CaveatKind};
pub use runs::{Progress, Run, Runs};
pub use spot::Spot;
