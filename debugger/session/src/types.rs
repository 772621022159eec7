//! The plain data of the lower crates that appears in this crate's answers, so that a front end needs to
//! depend on this crate alone.

pub use reprise_abi::{
    Address, AddressRange, Gpr, Pid, Registers, StreamId, ThreadId, VectorState,
};
pub use reprise_expr::declaration;
pub use reprise_expr::outline::{Branch, Outline};
pub use reprise_expr::{Local, Printed};
pub use reprise_symbols::{Frame, Location, Place};
pub use reprise_trace::{Channel, Ending};
pub use reprise_values::Style;
