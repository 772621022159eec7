//! What a session remembers from one command to the next.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use reprise_abi::{Moment, StreamId};
use rustc_hash::FxHashMap;

use crate::Position;
use crate::attribution::TestThreads;
use crate::command::Displays;

/// What the commands remember between them.
#[derive(Default)]
pub struct CommandState {
    pub detail: Detail,
    pub bookmarks: Bookmarks,
    /// Those of the recording, while a what-if has its own. Its moments are not the recording's.
    pub recording_bookmarks: Bookmarks,
    /// What a bare `list` goes on from.
    pub page: Option<Page>,
    pub displays: Displays,
    /// For each process that has been asked about.
    pub test_threads: FxHashMap<StreamId, Rc<TestThreads>>,
}

/// The positions that commands can name.
#[derive(Default)]
pub struct Bookmarks {
    /// What `hit N` chooses from.
    pub hits: Vec<Position>,
    /// What `why N` chooses from.
    pub steps: Vec<Moment>,
    pub marks: BTreeMap<String, Position>,
    /// Where each move began.
    pub undo: Vec<Position>,
    /// The failure, once a `continue` has stopped there.
    pub failure: Option<Moment>,
}

/// The last lines that `list` has shown.
pub struct Page {
    pub file: Arc<Path>,
    pub first: u32,
}

/// How much of a large value the commands show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// A few lines, for a tooltip.
    Brief,
    /// About a screenful, for a person.
    #[default]
    Screenful,
    /// All of it, for a script.
    Whole,
}
