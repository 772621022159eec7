//! The schedule and the cause of a failing run, stored in its trace so that it can be made again, live.
//!
//! They are a hint: a release that cannot read them, or no longer finds the same sites, hunts afresh.

use std::path::Path;
use std::time::Duration;

use reprise_abi::Address;
use reprise_symbols::Place;
use reprise_trace::{Ending, FileKind, Trace};
use serde::{Deserialize, Serialize};

use crate::cause::Explanation;
use crate::executor::{Executor, Timing};
use crate::knowledge::{Knowledge, Site};
use crate::random::{Draws, Reuse};
use crate::report::clock_caveat;
use crate::scheduler::History;
use crate::step::{Conditions, Hold, Schedule};
use crate::variation::{Deviation, VariationId};
use crate::{CauseKind, Recording, Result, Verdict};

/// No mapped file has a relative path.
const NAME: &str = "[schedule]";

/// What the trace of a hunt says of how its run came to fail.
#[derive(Debug, Serialize, Deserialize)]
pub struct SavedCause {
    pub(crate) conditions: Conditions,
    pub(crate) racy: Vec<Address>,
    pub(crate) schedule: Schedule,
    draws: Draws,
    pub(crate) kind: CauseKind,
    /// The function and the line of each place. Unlike a site, those outlast a change to the program.
    pub(crate) places: Vec<(String, u32)>,
    pub(crate) hold: Option<Hold>,
    /// The random bytes that the failure needs and the program can bear twice.
    pub(crate) reuse: Reuse,
    /// The clock and the variations under which the hunt itself was found to fail no run.
    pub(crate) timing: Timing,
    pub(crate) refuted: Vec<VariationId>,
    /// The hunt's own limit on the time of a run.
    pub timeout: Option<Duration>,
    /// If it has hung, the [times of the runs that passed](crate::PassTimes), by which that was told.
    pub(crate) pass_times: Option<(Duration, Duration)>,
    /// Whether the program is still the one that failed, so that its addresses mean the same.
    #[serde(skip)]
    pub is_same_build: bool,
}

/// The recordings of a failure and of its passing run. The first gets what it takes to make it again.
pub fn attach(found: Explanation, executor: &Executor) -> Result<(Recording, Option<Recording>)> {
    let (mut recording, history) = (found.fail.recording, found.fail.history);
    let verdict = Verdict {
        cause: found.cause.clone(),
        caveats: Vec::from_iter(clock_caveat(&history)),
    };
    verdict.store_in(&mut recording)?;
    // The other places are where the lateness shows, and a fix may well remove those.
    let count = match found.cause.kind {
        CauseKind::Order | CauseKind::TaskOrder => 2,
        _ => 1,
    };
    let places = found.cause.sites.into_iter().take(count);
    let saved = SavedCause {
        conditions: history.conditions,
        racy: executor.knowledge().racy.clone(),
        schedule: history.schedule,
        draws: history.draws,
        kind: found.cause.kind,
        places: places.filter_map(|it| it.function.zip(it.line)).collect(),
        hold: found.hold,
        reuse: executor.reuse,
        timing: executor.timing,
        refuted: executor.knowledge().refuted.iter().copied().collect(),
        timeout: executor.hang_limit.timeout,
        pass_times: (executor.hang_limit.pass_times.get())
            .filter(|_| recording.ending() == Ending::Timeout),
        is_same_build: true,
    };
    if found.fail.is_directed
        && let Ok(bytes) = postcard::to_stdvec(&saved)
    {
        (recording.trace).file(FileKind::Data, Path::new(NAME), bytes.into())?;
    }
    Ok((recording, found.pass.map(|run| run.recording)))
}

impl SavedCause {
    /// That of a trace, if a hunt has directed its run.
    pub fn of(trace: &Trace) -> Option<Self> {
        let file = trace.find(FileKind::Data, Path::new(NAME))?;
        postcard::from_bytes(&trace.contents(file).ok()?).ok()
    }

    /// As much of the run's history as it takes to make it again.
    pub(crate) fn history(&self) -> History {
        History {
            conditions: self.conditions,
            schedule: self.schedule.clone(),
            draws: self.draws,
            ..History::default()
        }
    }

    /// The run's deviation, if that is its cause and has not just come along.
    pub(crate) fn deviation(&self) -> Option<Deviation> {
        (self.conditions.deviation).filter(|it| it.variation.create().kind() == self.kind)
    }

    /// How many lines a site is from one of the cause's places in the same function.
    pub(crate) fn distance(&self, site: &Site) -> Option<u32> {
        let lines = |place: &Place| {
            let places = self.places.iter();
            let same = places.filter(|(function, _)| place.function.as_deref() == Some(function));
            same.filter_map(|(_, line)| Some(line.abs_diff(place.line?)))
                .min()
        };
        site.places().filter_map(lines).min()
    }

    /// Whether the runs have come to each function of the cause. `None` if it has no place.
    pub(crate) fn is_reached(&self, known: &Knowledge) -> Option<bool> {
        let taken = known.sites.values().filter(|it| it.most_visits > 0);
        let seen = taken
            .flat_map(Site::places)
            .chain(known.opportunities.values());
        let is_seen = |(function, _): &(String, u32)| {
            seen.clone()
                .any(|it| it.function.as_deref() == Some(function))
        };
        (!self.places.is_empty()).then(|| self.places.iter().all(is_seen))
    }
}
