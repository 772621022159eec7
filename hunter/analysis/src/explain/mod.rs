//! The chain of causes and effects that makes a run fail, found by experiment.
//!
//! After Zeller, "Isolating Cause-Effect Chains from Computer Programs" (FSE 2002), and Cleve and
//! Zeller, "Locating Causes of Program Failures" (ICSE 2005). Where the two runs are at the same
//! line, some of the differences in their state are given to a what-if of the passing run. The
//! fewest that make it fail in the same way are the cause there. A search over time then finds the
//! lines where one variable stops being the cause and another starts.

mod cause;
mod cause_search;
mod chain;
mod oracle;
mod reading;
mod search;

use std::time::{Duration, Instant};

use reprise_debugger::state::Symptom;
use reprise_debugger::{Failure, is_failure};
use reprise_symbols::{Location, Place};
use rustc_hash::FxHashSet;
use serde::Serialize;

use self::cause_search::CauseSearch;
use self::oracle::Target;
pub use self::reading::Transition;
use crate::alignment::Alignment;
use crate::{Both, Caveat, Error, InputDifference, Result, Runs, Side, Spot, Variable};

/// How many lines are kept at either end of a long transition.
const TRANSITION_END: usize = 3;

/// How to look for the chain.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where to compare the state. If there are none, the search picks the places.
    pub locations: Vec<Location>,
    /// After this long it starts no more experiments, and tells what it has found.
    pub time: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            locations: Vec::new(),
            time: Duration::from_secs(40),
        }
    }
}

/// Why a run failed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The inputs that differ.
    pub inputs: Vec<InputDifference>,
    /// In the order of time. It is empty if no cause was isolated.
    pub chain: Vec<Link>,
    /// The links that were left out of it, as repeats or to keep it short.
    #[serde(skip)]
    pub left_out: Vec<Link>,
    /// The last line at which the last link was still the cause.
    #[serde(serialize_with = "crate::spot::if_any")]
    pub decided_at: Option<Both<Spot>>,
    /// What it leads to.
    #[serde(skip)]
    pub failure: Failure,
    /// If that is an exit status, the last line that the run wrote to stderr.
    #[serde(skip)]
    pub complaint: Option<String>,
    /// And where.
    #[serde(skip)]
    pub failed_at: Spot,
    /// How many experiments were run.
    pub experiments: usize,
    /// What came of them.
    #[serde(skip)]
    pub tally: Tally,
    /// If there are none, the search was whole.
    pub caveats: Vec<Caveat>,
}

/// A place, and the differences there that are enough to make the passing run fail.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Link {
    /// The first line at which they were found to be the cause.
    #[serde(flatten, serialize_with = "crate::spot::in_both")]
    pub at: Both<Spot>,
    /// They are needed together.
    pub causes: Vec<Variable>,
    /// The last line at which something else was the cause. What ran from there up to `at` is a
    /// cause transition, and so a likely place for the defect.
    #[serde(serialize_with = "crate::spot::if_any")]
    pub after: Option<Both<Spot>>,
    /// The lines of that transition in the failing run, with both its ends. Of many, only those
    /// near the ends.
    pub transition: Vec<Place>,
}

/// How a search went.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Tally {
    /// At how many places the state was compared.
    pub places: usize,
    /// At how many of them something differed that could be changed.
    pub different: usize,
    /// How many experiments passed.
    pub passed: usize,
    /// How many failed in the same way.
    pub failed: usize,
    /// How many did neither.
    pub unresolved: usize,
    /// What became of the first of those.
    pub obstacle: Option<String>,
    /// How long they all took.
    pub elapsed: Duration,
    /// Whether the time ran out.
    pub is_cut_short: bool,
    /// How many links were left out of the chain, as repeats or to keep it short.
    pub left_out: usize,
    /// Whether the failure is in a function that the passing run never enters.
    pub is_out_of_reach: bool,
    /// Whether the state was too large to be read in full at some place.
    pub is_partial: bool,
    /// Whether the program is a debug build, which hides no variable.
    pub is_debug_build: bool,
}

impl Tally {
    fn experiments(&self) -> usize {
        self.passed + self.failed + self.unresolved
    }

    /// Whether there is time for more. If not, that is noted.
    fn has_time(&mut self, deadline: Option<Instant>) -> bool {
        self.is_cut_short |= deadline.is_some_and(|deadline| Instant::now() > deadline);
        !self.is_cut_short
    }
}

impl Runs {
    /// Finds the chain of differences in state that leads to the failure of the second run.
    ///
    /// The experiments are what-ifs of the first run, and never touch the world outside.
    ///
    /// # Errors
    ///
    /// Unless the first run passed and the second failed; or if one of them does not come to one
    /// of the locations.
    pub fn explain(&mut self, options: &Options) -> Result<Explanation> {
        let deadline = Instant::now().checked_add(options.time);
        let (symptom, failed_at) = self.failure_to_explain()?;
        let end = failed_at.position.moment;
        let process = self.process_of(end.stream).unwrap_or(0);
        let output = self.sessions.fail.output()?;
        self.enter(Side::Pass, process)?;
        let mut cause_search = CauseSearch {
            target: Target::new(symptom.clone(), end, output),
            panic_probes: self.sessions.pass.panic_probes(),
            tally: Tally::default(),
            causes: Vec::new(),
            is_strict: true,
            runs: self,
            deadline,
        };
        let mut chain = match &options.locations[..] {
            [] => cause_search.everywhere(process, &failed_at)?,
            locations => cause_search.at(locations, end)?,
        };
        let complaint = cause_search.target.complaint().map(|it| it.text.clone());
        let (mut tally, alignment) = (cause_search.tally, self.alignment(process)?);
        for link in &mut chain.links {
            link.transition = self.transition(&alignment, link);
        }
        let mut passing = alignment.traces.pass.places.iter();
        tally.is_out_of_reach = !passing.any(|it| it.function == failed_at.place.function);
        tally.is_debug_build = self.sessions.fail.is_debug_build();
        tally.left_out = chain.left_out.len();
        if tally.left_out > 0 {
            let links = reprise_words::count(tally.left_out, "minor link");
            let names = reading::names_of_links(&chain.left_out);
            (self.caveats).limit(format_args!("the chain leaves out {links}: {names}"));
        }
        if tally.is_cut_short {
            let text = "the time ran out; `--time` allows more, and `--state` narrows the search";
            self.caveats.limit(text);
        }
        Ok(Explanation {
            inputs: self.inputs()?.0,
            chain: chain.links,
            left_out: chain.left_out,
            decided_at: chain.last,
            failure: symptom.failure,
            complaint,
            failed_at,
            experiments: tally.experiments(),
            tally,
            caveats: self.take_caveats(),
        })
    }

    /// Fails as [`Self::explain`] would, if the runs are not one that passed and one that failed.
    pub fn check_explainable(&mut self) -> Result<()> {
        self.failure_to_explain().map(drop)
    }

    fn failure_to_explain(&mut self) -> Result<(Symptom, Spot)> {
        if !self.is_whole() {
            return Err(Error::NotWhole);
        }
        match (self.endings().pass.is_some_and(is_failure), self.failure()?) {
            (false, Some(failure)) => Ok(failure),
            (false, None) if Side::ALL.iter().any(|&it| self.is_cut(it)) => Err(Error::CutShort),
            (false, None) => Err(Error::BothPass),
            (true, Some(_)) => Err(Error::BothFail),
            (true, None) => Err(Error::Reversed),
        }
    }

    fn transition(&self, alignment: &Alignment, link: &Link) -> Vec<Place> {
        let (Some(from), to) = (link.after.as_ref().map(|it| &it.fail), &link.at.fail) else {
            return Vec::new();
        };
        let trace = &alignment.traces.fail;
        let [start, end] = [from, to].map(|it| trace.step_from(it.position.moment));
        // A value that is being returned has no name, so what made it comes before the last brace.
        let is_brace = (self.source_line(&from.place)).is_some_and(|text| text.trim() == "}");
        let own = |steps: std::ops::Range<usize>| {
            let steps = trace.steps[steps]
                .iter()
                .filter(|it| it.thread == from.thread);
            steps.map(|it| &trace.places[it.place as usize])
        };
        let maker = own(0..start).rfind(|_| from.place.is_user && is_brace);
        let places = maker.into_iter().chain([&from.place]);
        let (mut lines, mut seen) = (Vec::new(), FxHashSet::default());
        for place in places.chain(own(start..end.max(start))).chain([&to.place]) {
            lines.extend(
                seen.insert((&place.file, place.line))
                    .then(|| place.clone()),
            );
        }
        if lines.len() > 2 * TRANSITION_END {
            lines.drain(TRANSITION_END..lines.len() - TRANSITION_END);
        }
        lines
    }
}
