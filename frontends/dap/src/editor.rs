//! The adapter's surroundings: the editor, and the store of traces.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use reprise_debugger::Session;
use reprise_debugger::types::Pid;
use reprise_hunt::Verdict;

use super::job_queue::JobQueue;
use super::progress::Progress;

/// The connection to the editor, and its settings.
#[derive(Clone)]
pub struct Editor {
    pub job_queue: Arc<JobQueue>,
    pub store: Rc<dyn Store>,
    pub progress: Rc<Progress>,
    /// The editor's numbers for the first line and the first column: 0 or 1.
    pub first_line: u32,
    pub first_column: u32,
}

impl Editor {
    /// The editor's number for a line that is counted from 1.
    pub fn line(&self, line: u32) -> u32 {
        line.saturating_sub(1) + self.first_line
    }
}

/// Where traces are kept, and what they are called.
pub trait Store {
    /// Opens a trace by its path or its name, or else the newest. The session stands in the process
    /// that had this id, or else in the user's own.
    fn open(&self, trace: Option<&Path>, pid: Option<Pid>) -> Result<Session>;

    /// A line that says what a session's trace is.
    fn headline(&self, session: &Session) -> String;

    /// What the hunt that made a session's trace has said of its failure.
    fn verdict(&self, session: &Session) -> Option<Verdict>;

    /// Has `record` write a new trace of `program`, and gives its path unless none came of that.
    fn add(&self, program: &Path, record: &dyn Fn(&Path) -> Result<()>) -> Result<Option<PathBuf>>;
}
