//! The chain of causes and effects that makes a run fail, found by experiment.
//!
//! After Zeller, "Isolating Cause-Effect Chains from Computer Programs" (FSE 2002), and Cleve and
//! Zeller, "Locating Causes of Program Failures" (ICSE 2005). Where the two runs are at the same
//! line, some of the differences in their state are given to a what-if of the passing run. The
//! fewest that make it fail in the same way are the cause there. A search over time then finds the
//! lines where one variable stops being the cause and another starts.

mod cause;
mod chain;
mod judge;
mod search;

use std::time::{Duration, Instant};

use reprise_abi::Moment;
use reprise_debugger::state::Tripwires;
use reprise_debugger::{Failure, is_failure};
use reprise_debuginfo::Location;

use self::cause::Cause;
use self::judge::Judge;
use crate::course::Course;
use crate::{Both, Error, InputDifference, Result, Runs, Side, Spot, Variable};

/// A chain of no more links than this is followed into libraries and other threads.
const SHORT_CHAIN: usize = 4;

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
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The inputs that differ.
    pub inputs: Vec<InputDifference>,
    /// In the order of time. It is empty if no cause was isolated.
    pub chain: Vec<Link>,
    /// What it leads to.
    pub failure: Failure,
    /// And where.
    pub failed_at: Spot,
    /// How many experiments were run.
    pub experiments: usize,
    /// What came of them.
    pub tally: Tally,
}

/// A place, and the differences there that are enough to make the passing run fail.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Link {
    /// The first line at which they were found to be the cause.
    pub at: Both<Spot>,
    /// They are needed together.
    pub causes: Vec<Variable>,
    /// The last line at which something else was the cause. What ran from there up to `at` is a
    /// cause transition, and so a likely place for the defect.
    pub after: Option<Both<Spot>>,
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
}

/// A search that is under way.
struct Inquiry<'a> {
    runs: &'a mut Runs,
    judge: Judge,
    tripwires: Tripwires,
    deadline: Option<Instant>,
    tally: Tally,
    /// In the order in which they were found.
    causes: Vec<Cause>,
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
        if !self.is_whole() {
            return Err(Error::NotWhole);
        }
        let (symptom, failed_at) =
            match (self.endings().pass.is_some_and(is_failure), self.failure()?) {
                (false, Some(failure)) => failure,
                (false, None) => return Err(Error::BothPass),
                (true, Some(_)) => return Err(Error::BothFail),
                (true, None) => return Err(Error::Reversed),
            };
        let end = failed_at.position.moment;
        let process = self
            .processes
            .iter()
            .position(|it| it.fail == end.stream)
            .unwrap_or(0);
        let output = self.sessions.fail.output()?;
        self.enter(Side::Pass, process)?;
        let mut inquiry = Inquiry {
            judge: Judge::new(symptom.clone(), end, output),
            tripwires: self.sessions.pass.tripwires(),
            tally: Tally::default(),
            causes: Vec::new(),
            runs: self,
            deadline,
        };
        let chain = match &options.locations[..] {
            [] => inquiry.everywhere(process, &failed_at)?,
            locations => inquiry.at(locations, end)?,
        };
        let tally = inquiry.tally;
        Ok(Explanation {
            inputs: self.inputs()?.0,
            experiments: tally.passed + tally.failed + tally.unresolved,
            failure: symptom.failure,
            chain,
            failed_at,
            tally,
        })
    }
}

impl Inquiry<'_> {
    /// Tries each location's last hit before the failure, and if that gives nothing, its first.
    fn at(&mut self, locations: &[Location], end: Moment) -> Result<Vec<Link>> {
        let all: Result<Vec<_>> = locations.iter().map(|it| self.runs.meetings(it)).collect();
        for mut meetings in all? {
            meetings.retain(|it| {
                it.fail.position.moment.stream == end.stream && it.fail.position.moment <= end
            });
            let ends = meetings
                .last()
                .into_iter()
                .chain(meetings.first().filter(|_| meetings.len() > 1));
            'location: for meeting in ends {
                let at = self.runs.meet(meeting)?;
                for is_strict in [true, false] {
                    if (is_strict || self.judge.was_picky())
                        && let Some(cause) = self.cause_at(&at, is_strict)?
                    {
                        self.causes.push(cause);
                        break 'location;
                    }
                }
            }
        }
        Ok(chain::of_each(&mut self.causes))
    }

    fn everywhere(&mut self, process: usize, failed_at: &Spot) -> Result<Vec<Link>> {
        let (course, end) = (self.runs.course(process)?, failed_at.position.moment);
        let own = course
            .last_by(end, failed_at.thread)
            .map(|(_, strand)| strand);
        let own = own.filter(|&strand| !course.strands[strand].pairs.is_empty());
        let pairs = pairs_before(&course, own, end);
        for is_strict in [true, false] {
            if self.causes.is_empty() && (is_strict || self.judge.was_picky()) {
                self.search(&course, &pairs, is_strict)?;
                self.look_closer(pairs.last().map(|&last| course.spots(last)), end, is_strict)?;
            }
        }
        let (chain, left_out) = chain::of_transitions(&mut self.causes);
        self.tally.left_out = left_out;
        Ok(chain)
    }

    fn search(&mut self, course: &Course, pairs: &[Both<u32>], is_strict: bool) -> Result<()> {
        let probe = |index: usize| match self.has_time() {
            true => self.cause_at(&course.spots(pairs[index]), is_strict),
            false => Ok(None),
        };
        let found = search::transitions(pairs.len(), probe, Cause::is_same)?;
        self.causes.extend(found);
        Ok(())
    }

    /// A short chain hides its steps in calls to libraries, or in what other threads do meanwhile.
    /// So each of its gaps is searched again, with their lines too.
    fn look_closer(
        &mut self,
        last: Option<Both<Spot>>,
        end: Moment,
        is_strict: bool,
    ) -> Result<()> {
        let (chain, _) = chain::of_transitions(&mut self.causes);
        let moments = |spots: &Both<Spot>| Both::new(|side| spots[side].position.moment);
        let last = self
            .causes
            .last()
            .map(|cause| &cause.at)
            .or(last.as_ref())
            .map(moments);
        let to_the_end = last.map(|last| {
            [
                last,
                Both {
                    pass: self.runs.sessions.pass.last_moment(),
                    fail: end,
                },
            ]
        });
        let transitions = chain
            .iter()
            .filter_map(|link| Some([moments(link.after.as_ref()?), moments(&link.at)]));
        for [from, to] in to_the_end
            .into_iter()
            .chain(transitions)
            .filter(|_| chain.len() <= SHORT_CHAIN)
        {
            if self.has_time() && from.pass < to.pass && from.fail < to.fail {
                let course = self
                    .runs
                    .trace_out(Both::new(|side| [from[side], to[side]]), true)?;
                let mut pairs = pairs_before(&course, None, end);
                pairs.retain(|pair| course.moment(Side::Fail, pair.fail) < to.fail);
                self.search(&course, &pairs, is_strict)?;
            }
        }
        Ok(())
    }

    fn has_time(&mut self) -> bool {
        self.tally.is_cut_short |= self
            .deadline
            .is_some_and(|deadline| Instant::now() > deadline);
        !self.tally.is_cut_short
    }
}

/// The corresponding steps of one strand, or of all, up to a moment of the failing run and in its order.
fn pairs_before(course: &Course, only: Option<usize>, end: Moment) -> Vec<Both<u32>> {
    let strands = course.strands.iter().enumerate();
    let strands = strands.filter(|&(index, _)| only.is_none_or(|only| only == index));
    let mut pairs: Vec<_> = strands
        .flat_map(|(_, strand)| &strand.pairs)
        .copied()
        .collect();
    pairs.retain(|pair| course.moment(Side::Fail, pair.fail) <= end);
    pairs.sort_by_key(|pair| pair.fail);
    pairs
}
