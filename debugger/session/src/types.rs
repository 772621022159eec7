//! The types of the lower crates that appear in this crate's answers, so that a front end needs to
//! depend on this crate alone.

pub use reprise_abi::syscall::Call;
pub use reprise_abi::{
    Address, AddressRange, Gpr, PAGE_SIZE, Pid, Registers, StreamId, ThreadId, VectorState,
};
pub use reprise_expr::outline::{Branch, Outline};
pub use reprise_expr::{Expression, Format, PreparedFormat};
pub use reprise_runtimes::stdlib::is_source as is_std_source;
pub use reprise_symbols::{Error as DebugInfoError, Frame, Location, Place, Program};
pub use reprise_trace::{Backing, Channel, Ending, FileId, FileInfo, FileKind, StreamInfo, Trace};
pub use reprise_values::Style;
