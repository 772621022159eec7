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
use crate::step::{Conditions, Schedule};
use crate::{Recording, Result};

/// No mapped file has a relative path.
const NAME: &str = "[schedule]";

#[derive(Serialize, Deserialize)]
pub struct Script {
    pub conditions: Conditions,
    pub racy: Vec<Address>,
    pub schedule: Schedule,
    pub draws: Draws,
}

/// The recording of a run, with its script if it was directed.
pub fn attach(run: Run, known: &Knowledge) -> Result<Recording> {
    let mut recording = run.recording;
    let script = run.conditions.map(|conditions| Script {
        conditions,
        racy: known.racy.clone(),
        schedule: run.history.schedule,
        draws: run.history.draws,
    });
    if let Some(Ok(bytes)) = script.map(|script| postcard::to_stdvec(&script)) {
        recording
            .trace
            .file(FileKind::Data, Path::new(NAME), bytes.into())?;
    }
    Ok(recording)
}

pub fn read(trace: &Trace) -> Option<Script> {
    let file = trace.find(FileKind::Data, Path::new(NAME))?;
    postcard::from_bytes(&trace.contents(file).ok()?).ok()
}
