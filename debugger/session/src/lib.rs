//! Source-level questions about a recorded run. Every front end calls this one API.
//!
//! A [`Session`] stands at a [`Position`] in one process of a trace. It moves by [`Motion`]s in
//! either [`Direction`], shows threads, frames and values, and asks things of the whole run: what a
//! [`PrintPoint`] would have printed, what the program wrote, and where it failed.
//!
//! All of it rests on probes, which note the program's passes without stopping it. Going backward
//! is running an earlier stretch forward, and returning to the last pass that was noted.

#![forbid(unsafe_code)]

mod attribution;
mod binaries;
mod breakpoint;
mod breakpoint_id;
mod calls;
mod caveat;
pub mod command;
mod command_state;
mod connections;
mod descriptors;
mod epochs;
mod error;
mod events;
mod failure;
mod hang;
mod inputs;
mod limits;
mod lines;
mod log;
mod motion;
mod panics;
mod position;
mod print;
mod process;
mod recording;
mod recover;
pub mod remote;
mod routes;
mod rules;
mod runtimes;
mod session;
mod stack;
mod stack_summary;
pub mod state;
mod tasks;
mod thread_names;
pub mod timeline;
pub mod types;
mod values;
mod waits;
mod watch;
mod watcher;
mod what_if;
mod whole_run;
mod why;
pub mod withholding;

pub use attribution::ThreadName;
pub use binaries::Binaries;
pub use breakpoint::{Breakpoint, Trigger};
pub use breakpoint_id::BreakpointId;
pub use calls::FunctionCall;
pub use caveat::{Answer, Caveat, CaveatKind};
pub use error::{Error, Result};
pub use failure::{Failure, is_failure};
pub use hang::{Hang, HungThread};
pub use inputs::{Access, Caller, Input, InputKind, StaticUse, inputs, inputs_by_thread};
pub use log::Log;
use log::Undecided;
pub use motion::{Motion, StopReason};
pub use panics::{FailedTest, Panic};
pub use position::{Direction, Position};
pub use print::{Hit, PrintPoint, Site};
pub use recording::most_relevant_trace;
pub use reprise_replayer::Fate;
pub use session::{Selection, Session, Thread};
pub use stack_summary::StackSummary;
pub use tasks::{
    Cancellation, CancellationCause, Locks, Span, Spawn, Task, TaskFrame, TaskKind, TaskLane,
    TaskLanes, TaskState, name as task_name,
};
pub use waits::{Holder, Reason, Wait};
pub use watch::{HeldValue, Move, Origin, Writer};
pub use watcher::Change;
pub use what_if::{Called, Reach};
pub use whole_run::{OutputLine, ThreadEvent};
pub use why::{Explanation, Source, Step, StepKind};
