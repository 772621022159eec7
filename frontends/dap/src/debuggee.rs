//! What the adapter keeps about the open trace from one request to the next.

use std::collections::BTreeMap;
use std::path::PathBuf;

use reprise_debugger::types::{Outline, ThreadId};
use reprise_debugger::{BreakpointId, Direction, Failure, Motion, Position, Session};
use reprise_repl::Console;

use super::editor::Editor;
use super::handles::Handles;
use super::logpoints::Logpoints;
use super::sources::Sources;

/// The trace that is open.
pub struct Debuggee {
    pub editor: Editor,
    pub console: Console,
    pub sources: Sources,
    pub breakpoints: Breakpoints,
    pub stop_policy: StopPolicy,
    pub frames: Handles<FrameKey>,
    pub containers: Handles<Container>,
    /// What is left to do once the request has its answer.
    pub pending: Option<FollowUp>,
}

impl Debuggee {
    pub fn session(&self) -> &Session {
        self.console.session()
    }

    pub fn session_mut(&mut self) -> &mut Session {
        self.console.session_mut()
    }
}

/// Work that comes after the answer to a request, as the protocol wants.
pub enum FollowUp {
    Greet,
    Start,
    Travel(Motion, Direction),
    /// A command in the console has taken the session from this thread, or changed what it shows.
    Moved(ThreadId),
    Quit,
}

/// What decides where a run stops, besides the breakpoints.
pub struct StopPolicy {
    pub stops_on_entry: bool,
    pub stops_at_failure: bool,
    pub has_started: bool,
    /// Where the run failed and how, once the editor has been there.
    pub failure: Option<(Position, Failure)>,
}

impl StopPolicy {
    pub fn new(stops_on_entry: bool) -> Self {
        Self {
            stops_on_entry,
            stops_at_failure: true,
            has_started: false,
            failure: None,
        }
    }
}

/// The breakpoints that the editor has set. The console may set others.
#[derive(Default)]
pub struct Breakpoints {
    pub by_file: BTreeMap<PathBuf, Vec<BreakpointId>>,
    pub on_functions: Vec<BreakpointId>,
    pub by_data_id: BTreeMap<String, BreakpointId>,
    pub logpoints: Logpoints,
}

impl Breakpoints {
    /// The protocol's reason for a stop at this breakpoint.
    pub fn reason(&self, id: BreakpointId) -> &'static str {
        match self.on_functions.contains(&id) {
            true => "function breakpoint",
            false => "breakpoint",
        }
    }
}

/// A frame of the present moment.
#[derive(Clone, Copy)]
pub struct FrameKey {
    pub thread: ThreadId,
    pub index: usize,
}

/// What stands behind a `variablesReference`.
#[derive(Clone)]
pub struct Container {
    pub frame: FrameKey,
    /// `None` for the frame's own variables.
    pub parent: Option<Outline>,
    /// How many of the children to leave out.
    pub skipped: u64,
}
