//! One trace on show, and the sessions that answer for it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use reprise_debugger::is_failure;
use reprise_debugger::timeline::Timeline;
use reprise_debugger::types::Ending;
use reprise_hunt::Verdict;

use crate::worker::Worker;

/// A trace to show.
#[derive(Clone, Debug)]
pub struct Recording {
    /// Its file.
    pub path: PathBuf,
    /// What to call it.
    pub name: String,
    /// What the hunt that made it has said of its failure.
    pub verdict: Option<Verdict>,
}

/// One trace, with four sessions on it.
///
/// A question about the whole run takes as long as the run. With several sessions, a step never waits
/// for one, nor does a print point wait for what the page asks by itself.
pub struct Run {
    pub recording: Recording,
    pub ending: Option<Ending>,
    pub timeline: Arc<Timeline>,
    /// Moves, and reads values.
    pub stepper: Arc<Worker>,
    /// Finds the hits of print points, and histories.
    pub lister: Arc<Worker>,
    /// Finds output, panics, line counts, tasks and the reasons for waits.
    pub annotator: Arc<Worker>,
    /// Answers `why`.
    pub slicer: Arc<Worker>,
}

impl Run {
    pub fn open(recording: Recording) -> Result<Self> {
        let worker = || Worker::for_trace(recording.path.clone()).map(Arc::new);
        let stepper = worker()?;
        // A trace that cannot be replayed is better refused in the terminal than on the page.
        let (ending, timeline) = stepper.ask(|it| Ok((it.run_ending(), it.timeline()?)))?;
        Ok(Self {
            ending,
            timeline: timeline.into(),
            stepper,
            lister: worker()?,
            annotator: worker()?,
            slicer: worker()?,
            recording,
        })
    }

    pub fn has_failed(&self) -> bool {
        self.ending.is_some_and(is_failure)
    }
}
