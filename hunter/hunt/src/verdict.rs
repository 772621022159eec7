//! What a hunt has said of a failure, stored in its trace for whoever opens that later.

use std::path::Path;

use reprise_debugger::Caveat;
use reprise_trace::{FileKind, Trace};
use serde::{Deserialize, Serialize};

use crate::{Cause, Recording, Result};

/// No mapped file has a relative path.
const NAME: &str = "[cause]";

/// The cause of a hunted run's failure, with the hunt's doubts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    /// What the failure needs.
    pub cause: Cause,
    /// What makes that less sure.
    pub caveats: Vec<Caveat>,
}

impl Verdict {
    /// That of a trace, if it is the failing run of a hunt.
    pub fn of(trace: &Trace) -> Option<Self> {
        let file = trace.find(FileKind::Data, Path::new(NAME))?;
        serde_json::from_slice(&trace.contents(file).ok()?).ok()
    }

    pub(crate) fn store_in(&self, run: &mut Recording) -> Result<()> {
        let bytes = serde_json::to_vec(self).expect("its maps have no keys but text");
        (run.trace).file(FileKind::Data, Path::new(NAME), bytes.into())?;
        Ok(())
    }
}
