//! The schedule of a failing run, stored in its trace so that the run can be made again, live.
//!
//! It is a hint: a release that cannot read it, or no longer finds the same sites, hunts afresh.

use std::path::Path;

use reprise_abi::Address;
use reprise_trace::{FileKind, Trace};
use serde::{Deserialize, Serialize};

use crate::executor::Run;
use crate::knowledge::Knowledge;
use crate::random::Draws;
use crate::scheduler::History;
use crate::step::{Conditions, Schedule};
use crate::{Recording, Result};

/// No mapped file has a relative path.
const NAME: &str = "[schedule]";

#[derive(Serialize, Deserialize)]
struct SavedSchedule {
    conditions: Conditions,
    racy: Vec<Address>,
    schedule: Schedule,
    draws: Draws,
}

/// The recording of a run, with its schedule if it was directed.
pub fn attach(run: Run, known: &Knowledge) -> Result<Recording> {
    let mut recording = run.recording;
    let saved = SavedSchedule {
        conditions: run.history.conditions,
        racy: known.racy.clone(),
        schedule: run.history.schedule,
        draws: run.history.draws,
    };
    if run.is_directed
        && let Ok(bytes) = postcard::to_stdvec(&saved)
    {
        (recording.trace).file(FileKind::Data, Path::new(NAME), bytes.into())?;
    }
    Ok(recording)
}

/// As much of the run's history as it takes to make it again, and the accesses that race.
pub fn read(trace: &Trace) -> Option<(History, Vec<Address>)> {
    let file = trace.find(FileKind::Data, Path::new(NAME))?;
    let saved: SavedSchedule = postcard::from_bytes(&trace.contents(file).ok()?).ok()?;
    let history = History {
        conditions: saved.conditions,
        schedule: saved.schedule,
        draws: saved.draws,
        ..History::default()
    };
    Some((history, saved.racy))
}
