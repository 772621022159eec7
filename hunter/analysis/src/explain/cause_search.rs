//! Chooses the places at which to look for a cause.

use std::time::Instant;

use reprise_abi::Moment;
use reprise_debugger::state::Tripwires;
use reprise_symbols::Location;

use super::cause::Cause;
use super::chain::{self, Chain};
use super::judge::Judge;
use super::{Tally, search};
use crate::alignment::Alignment;
use crate::trails::Span;
use crate::{Both, Result, Runs, Side, Spot};

/// A chain of no more links than this is followed into libraries and other threads.
const SHORT_CHAIN: usize = 4;

/// A search that is under way.
pub struct CauseSearch<'a> {
    pub runs: &'a mut Runs,
    pub judge: Judge,
    pub tripwires: Tripwires,
    pub deadline: Option<Instant>,
    pub tally: Tally,
    /// In the order in which they were found.
    pub causes: Vec<Cause>,
}

impl CauseSearch<'_> {
    /// Tries each location's last hit before the failure, and if that gives nothing, its first.
    pub fn at(&mut self, locations: &[Location], end: Moment) -> Result<Chain> {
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

    pub fn everywhere(&mut self, process: usize, failed_at: &Spot) -> Result<Chain> {
        let (alignment, end) = (self.runs.alignment(process)?, failed_at.position.moment);
        let own = alignment
            .last_by(end, failed_at.thread)
            .map(|last| last.thread_pair);
        let own = own.filter(|&thread_pair| !alignment.thread_pairs[thread_pair].pairs.is_empty());
        let pairs = pairs_before(&alignment, own, end);
        for is_strict in [true, false] {
            if self.causes.is_empty() && (is_strict || self.judge.was_picky()) {
                self.search(&alignment, &pairs, is_strict)?;
                self.look_aside(&alignment, own, end, is_strict)?;
                self.look_closer(
                    pairs.last().map(|&last| alignment.spots(last)),
                    end,
                    is_strict,
                )?;
            }
        }
        Ok(chain::of_transitions(&mut self.causes))
    }

    fn search(
        &mut self,
        alignment: &Alignment,
        pairs: &[Both<u32>],
        is_strict: bool,
    ) -> Result<()> {
        let probe = |index: usize| match self.has_time() {
            true => self.cause_at(&alignment.spots(pairs[index]), is_strict),
            false => Ok(None),
        };
        let (found, is_finished) = search::transitions(pairs.len(), probe, Cause::is_same)?;
        self.tally.is_out_of_places |= !is_finished;
        self.causes.extend(found);
        Ok(())
    }

    /// What the failing thread was handed may have gone wrong in another. So those are searched
    /// too, up to its first cause.
    fn look_aside(
        &mut self,
        alignment: &Alignment,
        own: Option<usize>,
        end: Moment,
        is_strict: bool,
    ) -> Result<()> {
        let Some(own) = own else {
            return Ok(());
        };
        let moments = self.causes.iter().map(|it| it.at.fail.position.moment);
        let mut pairs = pairs_before(alignment, None, moments.min().unwrap_or(end));
        pairs.retain(|pair| {
            alignment.thread_pairs[own]
                .steps
                .fail
                .binary_search(&pair.fail)
                .is_err()
        });
        self.search(alignment, &pairs, is_strict)
    }

    /// A short chain hides its steps in calls to libraries, or in what other threads do meanwhile.
    /// So each of its gaps is searched again, with their lines too.
    fn look_closer(
        &mut self,
        last: Option<Both<Spot>>,
        end: Moment,
        is_strict: bool,
    ) -> Result<()> {
        let chain = chain::of_transitions(&mut self.causes);
        if chain.links.len() > SHORT_CHAIN {
            return Ok(());
        }
        let moments = |spots: &Both<Spot>| Both::new(|side| spots[side].position.moment);
        let ends = Both {
            pass: self.runs.sessions.pass.last_moment(),
            fail: end,
        };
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
                let alignment = self.runs.trace_out(spans, true)?;
                let mut pairs = pairs_before(&alignment, None, end);
                pairs.retain(|pair| alignment.moment(Side::Fail, pair.fail) < to.fail);
                self.search(&alignment, &pairs, is_strict)?;
            }
        }
        Ok(())
    }

    fn has_time(&mut self) -> bool {
        self.tally.has_time(self.deadline)
    }
}

/// The corresponding steps of one thread pair, or of all, up to a moment of the failing run and in its order.
fn pairs_before(alignment: &Alignment, only: Option<usize>, end: Moment) -> Vec<Both<u32>> {
    let thread_pairs = alignment.thread_pairs.iter().enumerate();
    let thread_pairs = thread_pairs.filter(|&(index, _)| only.is_none_or(|only| only == index));
    let mut pairs: Vec<_> = thread_pairs
        .flat_map(|(_, thread_pair)| &thread_pair.pairs)
        .copied()
        .collect();
    pairs.retain(|pair| alignment.moment(Side::Fail, pair.fail) <= end);
    pairs.sort_by_key(|pair| pair.fail);
    pairs
}
