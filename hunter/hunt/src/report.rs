//! What a hunt has found.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use reprise_debugger::{Caveat, CaveatKind};
use reprise_trace::Ending;
use reprise_words as words;
use serde::Serialize;

use crate::executor::Run;
use crate::scheduler::History;
use crate::{Cause, Failure, Frontier, Line, Method, Recording};

/// What hunters have learnt besides a failure. All those of a hunt add to the same.
#[derive(Default)]
pub struct Statistics {
    /// How far each `bounded` search has come.
    pub frontiers: Vec<Frontier>,
    /// For `feedback`: each line that writes, with one that reads the same memory on another
    /// thread, and whether that read has seen that write in any run.
    pub coverage: BTreeMap<(Line, Line), bool>,
    /// The files that one run has written and a later one has read.
    pub leftovers: BTreeSet<PathBuf>,
    /// Whether a run failed only because its waits were skipped, so that later ones waited.
    pub had_to_wait: bool,
    /// Whether a run failed for meeting a hash seed again, so that later ones got new seeds.
    pub had_to_reseed: bool,
    /// How many runs have failed by the hunt's own doing.
    pub dismissed: u64,
    /// How those have failed that went by the machine's clock. Such a run cannot be made again
    /// exactly, so a rerun that passes does not prove that the hunt was to blame.
    pub unrepeated: BTreeSet<String>,
    /// How often the program has run, with the reruns that look into a failure.
    pub executions: u64,
    /// How many runs have failed without the text that was asked for, by where or how they did.
    pub unmatched: BTreeMap<String, u64>,
    /// Sentences on what the program depends on that was not varied.
    pub hints: BTreeSet<String>,
    /// Whether the runs have come to the place of the cause that was rechecked, if that has one.
    pub is_reached: Option<bool>,
}

/// A run that failed, and the one most like it that passed.
pub struct Finding {
    /// How it failed.
    pub report: Report,
    /// The run that failed.
    pub fail: Recording,
    /// The run that passed, if any did.
    pub pass: Option<Recording>,
}

/// The description of a failure.
#[derive(Serialize)]
pub struct Report {
    /// Its kind.
    pub kind: Failure,
    /// What it needs.
    pub cause: Cause,
    /// The strategy that found it.
    pub strategy: Method,
    /// How many preemptions it has, if its run was directed.
    pub preemptions: Option<usize>,
    /// How many seconds passed in it while a thread was held back.
    pub delay: f64,
    /// How its run ended.
    #[serde(skip)]
    pub ending: Ending,
    /// How long that took, if it was ended with no run that passed to measure it by.
    #[serde(skip)]
    pub unfinished: Option<Duration>,
    /// What makes it less sure.
    #[serde(skip)]
    pub caveats: Vec<Caveat>,
}

impl Report {
    pub(crate) fn new(
        kind: Failure,
        cause: Cause,
        strategy: Method,
        fail: &Run,
        pass: Option<&Recording>,
    ) -> Self {
        let unfinished = match pass.map(|it| words::duration(it.duration())) {
            Some(time) => format!("another run passed in {time}, so this one has probably hung"),
            None => "no run came to its end, so the program hangs or is slow; if it is slow, raise --time".into(),
        };
        let caveats = [
            (fail.is_unfinished).then(|| Caveat::new(CaveatKind::Unfinished, unfinished)),
            clock_caveat(&fail.history),
        ];
        Self {
            kind,
            cause,
            strategy,
            preemptions: fail.is_directed.then(|| fail.preemptions()),
            delay: fail.history.delay.as_secs_f64(),
            ending: fail.recording.ending(),
            unfinished: fail.is_unfinished.then(|| fail.recording.duration()),
            caveats: caveats.into_iter().flatten().collect(),
        }
    }
}

pub(crate) fn clock_caveat(history: &History) -> Option<Caveat> {
    let hurried = "the clock of this trace jumps over waits, and its schedule was not seen to fail with real ones";
    (history.has_skipped_time && !history.fails_waiting)
        .then(|| Caveat::new(CaveatKind::Clock, hurried))
}

impl Statistics {
    /// The most preemptions up to which every schedule has been run.
    pub fn bound(&self) -> Option<u32> {
        let open = self.frontiers.iter().filter(|it| !it.is_complete);
        let highest = || self.frontiers.iter().map(|it| it.bound).max();
        open.map(|it| it.bound).min().or_else(highest).flatten()
    }

    /// The ways in which a hunt without a failure, or its [`Self::bound`], is less than it seems.
    pub fn caveats(&self) -> Vec<Caveat> {
        let sampled = "the run is so long that only some of its switch points were tried";
        let unsteady =
            "the program does not always do the same under the same schedule, so some were missed";
        let texts = [
            (self.frontiers.iter().any(|it| it.is_sampled)).then_some(sampled),
            (self.frontiers.iter().any(|it| it.is_unsteady)).then_some(unsteady),
        ];
        let unrepeated = self.unrepeated.iter().map(|failure| {
            format!(
                "a run on the machine's clock failed ({}), and passed when it was made again, so \
                 the hunt may only have slowed it down; a shorter run would tell",
                words::printable(failure)
            )
        });
        let texts = texts
            .into_iter()
            .flatten()
            .map(String::from)
            .chain(unrepeated);
        texts.map(|it| Caveat::new(CaveatKind::Limit, it)).collect()
    }
}
