//! A replay behind the Debug Adapter Protocol, for editors.
//!
//! One thread reads the editor's requests, and deals at once with those that cannot wait. The other
//! owns the session, and takes the rest in order.

#![forbid(unsafe_code)]

mod adapter;
mod breakpoints;
mod evaluate;
mod handles;
mod inbox;
mod launch;
mod logpoints;
mod motion;
mod progress;
mod protocol;
mod sources;
mod stack;
mod variables;
mod wire;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use reprise_debugger::Session;
use reprise_debugger::types::{Pid, Trace};

use self::adapter::Adapter;
use self::inbox::Inbox;
use self::wire::Outbox;

/// Where traces are kept, and what they are called.
pub trait Store {
    /// Opens a trace by its path or its name, or else the newest. The session stands in the process
    /// that had this id, or else in the user's own.
    fn open(&self, trace: Option<&Path>, pid: Option<Pid>) -> Result<Session>;

    /// A line that says what a trace is.
    fn headline(&self, trace: &Trace) -> String;

    /// Has `record` write a new trace of `program`, and gives its path unless none came of that.
    fn add(&self, program: &Path, record: &dyn Fn(&Path) -> Result<()>) -> Result<Option<PathBuf>>;
}

/// Talks to an editor on stdin and stdout, until it leaves.
pub fn serve(store: Box<dyn Store>) -> Result<()> {
    let outbox = Outbox::new(io::stdout());
    let inbox = Inbox::open(io::stdin(), outbox.clone());
    let mut adapter = Adapter::new(outbox, inbox.desk(), store);
    while let Some(request) = inbox.next()? {
        adapter.serve(&request);
        if request.command == "disconnect" {
            break;
        }
    }
    Ok(())
}
