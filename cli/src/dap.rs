//! `reprise dap`: a replay in an editor.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use reprise_abi::Pid;
use reprise_debugger::Session;
use reprise_hunt::Verdict;
use reprise_trace::Trace;

use crate::record::Destination;
use crate::{info, replay};

pub fn run() -> Result<ExitCode> {
    reprise_dap::serve(Box::new(UsersStore)).map(|()| ExitCode::SUCCESS)
}

struct UsersStore;

impl reprise_dap::Store for UsersStore {
    fn open(&self, trace: Option<&Path>, pid: Option<Pid>) -> Result<Session> {
        replay::open_in_users_process(trace, pid)
    }

    fn headline(&self, session: &Session) -> String {
        info::headline(session.trace())
    }

    fn verdict(&self, session: &Session) -> Option<Verdict> {
        Verdict::of(session.trace())
    }

    fn add(&self, program: &Path, record: &dyn Fn(&Path) -> Result<()>) -> Result<Option<PathBuf>> {
        let destination = Destination::choose(None, program)?;
        record(destination.draft())?;
        let is_written = Trace::open(destination.draft()).is_ok();
        is_written.then(|| destination.keep()).transpose()
    }
}
