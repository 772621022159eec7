//! Chooses the places at which to look for a cause.

use std::time::Instant;

use reprise_abi::Moment;
use reprise_debugger::state::{PanicProbes, Span};
use reprise_symbols::Location;

use super::cause::Cause;
use super::chain::{self, Chain};
use super::oracle::Target;
use super::{Tally, search};
use crate::alignment::Alignment;
use crate::{Both, Result, Runs, Side, Spot};

/// A chain of no more links than this is followed into libraries and other threads.
const SHORT_CHAIN: usize = 4;

/// A search that is under way.
pub struct CauseSearch<'a> {
    pub runs: &'a mut Runs,
    pub target: Target,
    pub panic_probes: PanicProbes,
    /// Whether an experiment's message must have the words of the real one.
    pub is_strict: bool,
    pub deadline: Option<Instant>,
    pub tally: Tally,
    /// In the order in which they were found.
    pub causes: Vec<Cause>,
}

impl CauseSearch<'_> {
    /// Tries each location's last hit before the failure, and if that gives nothing, its first.
    pub fn at(&mut self, locations: &[Location], end: Moment) -> Result<Chain> {
        let all: Result<Vec<_>> = locations
            .iter()
            .map(|it| self.runs.shared_hits(it))
            .collect();
        for mut shared_hits in all? {
            shared_hits.retain(|it| {
                it.fail.position.moment.stream == end.stream && it.fail.position.moment <= end
            });
            let first = shared_hits.first().filter(|_| shared_hits.len() > 1);
            'location: for hit in shared_hits.last().into_iter().chain(first) {
                let at = self.runs.goto_hit(hit)?;
                for is_strict in [true, false] {
                    if self.set_strict(is_strict)
                        && let Some(cause) = self.cause_at(&at)?
                    {
                        self.causes.push(cause);
                        break 'location;
                    }
                }
            }
        }
        Ok(chain::of_each(&mut self.causes))
    }

    pub fn everywhere(&mut self, process: usize, failed_at: &Spot) -> Result<Chain> {
        let (alignment, end) = (self.runs.alignment(process)?, failed_at.position.moment);
        let own = (alignment.last_by(end, failed_at.thread)).map(|last| last.thread_pair);
        let own = own.filter(|&thread_pair| !alignment.thread_pairs[thread_pair].pairs.is_empty());
        if !alignment.filter.excluded.is_empty() {
            (self.runs.caveats).limit("some lines ran too often to be searched for a cause");
        }
        let pairs = pairs_before(&alignment, own, end);
        for is_strict in [true, false] {
            if self.causes.is_empty() && self.set_strict(is_strict) {
                self.search(&alignment, &pairs)?;
                self.search_other_threads(&alignment, own, end)?;
                let last = pairs.last().map(|&last| alignment.spots(last));
                self.search_gaps(last, end)?;
            }
        }
        Ok(chain::of_transitions(&mut self.causes))
    }

    fn search(&mut self, alignment: &Alignment, pairs: &[Both<u32>]) -> Result<()> {
        let probe = |index: usize| match self.has_time() {
            true => self.cause_at(&alignment.spots(pairs[index])),
            false => Ok(None),
        };
        let (found, is_finished) = search::transitions(pairs.len(), probe, Cause::is_same)?;
        if !is_finished {
            let text = "the search stopped before it had narrowed each transition down to a line";
            self.runs.caveats.limit(text);
        }
        self.causes.extend(found);
        Ok(())
    }

    /// What the failing thread was handed may have gone wrong in another. So those are searched
    /// too, up to its first cause.
    fn search_other_threads(
        &mut self,
        alignment: &Alignment,
        own: Option<usize>,
        end: Moment,
    ) -> Result<()> {
        let Some(own) = own else {
            return Ok(());
        };
        let moments = self.causes.iter().map(|it| it.at.fail.position.moment);
        let mut pairs = pairs_before(alignment, None, moments.min().unwrap_or(end));
        let steps = &alignment.thread_pairs[own].steps.fail;
        pairs.retain(|pair| steps.binary_search(&pair.fail).is_err());
        self.search(alignment, &pairs)
    }

    /// A short chain hides its steps in calls to libraries, or in what other threads do meanwhile.
    /// So each of its gaps is searched again, with their lines too.
    fn search_gaps(&mut self, last: Option<Both<Spot>>, end: Moment) -> Result<()> {
        let chain = chain::of_transitions(&mut self.causes);
        if chain.links.len() > SHORT_CHAIN {
            return Ok(());
        }
        let moments = |spots: &Both<Spot>| Both::new(|side| spots[side].position.moment);
        let ends = Both::from([self.runs.sessions.pass.last_moment(), end]);
        let to_the_end = chain.last.or(last).map(|last| [moments(&last), ends]);
        let transitions = chain
            .links
            .iter()
            .filter_map(|link| Some([moments(link.after.as_ref()?), moments(&link.at)]));
        for [from, to] in to_the_end.into_iter().chain(transitions) {
            if self.has_time() && from.pass < to.pass && from.fail < to.fail {
                let spans = Both::new(|side| Span {
                    after: from[side],
                    until: to[side],
                });
                let alignment = self.runs.align_spans(spans, true)?;
                let mut pairs = pairs_before(&alignment, None, end);
                pairs.retain(|pair| alignment.moment(Side::Fail, pair.fail) < to.fail);
                self.search(&alignment, &pairs)?;
            }
        }
        Ok(())
    }

    /// Says whether to search so. A lenient search is of use only if a strict one has rejected something.
    fn set_strict(&mut self, is_strict: bool) -> bool {
        self.is_strict = is_strict;
        is_strict || self.target.has_rejected_wording.get()
    }

    fn has_time(&mut self) -> bool {
        self.tally.has_time(self.deadline)
    }
}

/// The corresponding steps of one thread pair, or of all, up to a moment of the failing run and in its order.
fn pairs_before(alignment: &Alignment, only: Option<usize>, end: Moment) -> Vec<Both<u32>> {
    let thread_pairs = alignment.thread_pairs.iter().enumerate();
    let thread_pairs = thread_pairs.filter(|&(index, _)| only.is_none_or(|only| only == index));
    let mut pairs = Vec::from_iter(thread_pairs.flat_map(|(_, it)| &it.pairs).copied());
    pairs.retain(|pair| alignment.moment(Side::Fail, pair.fail) <= end);
    pairs.sort_by_key(|pair| pair.fail);
    pairs
}
