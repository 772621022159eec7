//! What the adapter keeps about the open trace from one request to the next.

use std::collections::BTreeMap;
use std::path::PathBuf;

use reprise_debugger::command::Command;
use reprise_debugger::types::{Outline, ThreadId};
use reprise_debugger::{BreakpointId, Failure, Selection, Session};

use super::editor::Editor;
use super::handles::Handles;
use super::logpoints::Logpoints;
use super::sources::Sources;

/// The trace that is open.
pub struct Debuggee {
    pub editor: Editor,
    pub session: Session,
    pub sources: Sources,
    pub breakpoints: Breakpoints,
    pub frames: Handles<Selection>,
    pub containers: Handles<Container>,
    pub stops_on_entry: bool,
    /// Whether the user has chosen to run without debugging.
    pub only_runs: bool,
    pub has_started: bool,
    /// The failure that it has last stopped for, until it moves on.
    pub failure: Option<Failure>,
    /// What the call returned that it has last stepped out of, and the frame that this has led to.
    pub returned: Option<(Selection, Outline)>,
    /// What is left to do once the request has its answer.
    pub pending: Option<FollowUp>,
}

/// Work that comes after the answer to a request, as the protocol wants.
pub enum FollowUp {
    Greet,
    Start,
    Travel(Command),
    /// A command in the console has taken the session from this thread, or changed what it shows.
    Moved(ThreadId),
    Quit,
}

/// The breakpoints that the editor has set. The console may set others.
#[derive(Default)]
pub struct Breakpoints {
    pub by_file: BTreeMap<PathBuf, Vec<BreakpointId>>,
    pub on_functions: Vec<BreakpointId>,
    pub by_data_id: BTreeMap<String, BreakpointId>,
    pub logpoints: Logpoints,
    /// Whether the exception filter for the failure is off.
    pub passes_failure: bool,
}

/// What stands behind a `variablesReference`.
#[derive(Clone)]
pub struct Container {
    pub frame: Selection,
    /// `None` for the frame's own variables.
    pub parent: Option<Outline>,
    /// How many of the children to leave out.
    pub skipped: u64,
}
