//! Driving a walk back through one process: which stretches to log, and which to pass over.
//!
//! Logging and walking a stretch costs many times as much as running it. So after one that added
//! nothing, watches and probes find the last moment that can. And once enough work is done, the rounds
//! of a loop that run no new code are left out, with a caveat.

use std::rc::Rc;

use reprise_abi::{AddressRange, Moment, ThreadId, Ticks};
use reprise_replayer::{Logger, Probes, Run, Stop};
use reprise_slicer::{Code, Interest, Progress, Surroundings, Walk};
use reprise_trace::{Backing, Kind};

use super::cancelled::Cancelled;
use crate::events::each_event;
use crate::process::{Filter, Next, Process, Scan};
use crate::{CaveatKind, Error, Result, limits, lines};

/// The length of the first stretch after a skip, and of the longest, in ticks.
const SHORTEST: u64 = 1 << 13;
const LONGEST: u64 = 1 << 17;
/// More ticks than a run overshoots its bound by.
const MARGIN: u64 = 64;
/// Logging this many ticks costs about as much as translating all code twice, as a skip does.
const WORTH_SKIPPING: u64 = 1 << 18;
/// What a skip counts as, in instructions.
const SKIP_WORK: u64 = 1 << 19;
/// How many instructions that are not in the slice cost as much as one that is.
const IDLE_PER_RELEVANT: u64 = 4;
/// The runtime goes through its list of watches for each store that may hit one.
const MOST_WATCHES: usize = 128;

/// The work that a question has taken, over all its processes.
#[derive(Default)]
pub struct Effort {
    instructions: u64,
    /// Whether something that is demanded has been given up, or guessed at.
    pub is_cut: bool,
}

pub struct Search<'a> {
    pub process: &'a mut Process,
    pub code: &'a Rc<Code>,
    pub walk: &'a mut Walk,
    pub effort: &'a mut Effort,
    pub cancelled: &'a mut Cancelled,
}

impl Search<'_> {
    /// Walks back from `end`, until nothing is demanded or the process begins.
    pub fn run(&mut self, end: Moment) -> Result<()> {
        self.process.jump(end)?;
        let logger = self.code.load(self.process.program());
        let outcome = self.run_with(&logger, end);
        self.process.replay.set_logger(None);
        outcome
    }

    fn run_with(&mut self, logger: &Logger, mut end: Moment) -> Result<()> {
        let first = self.process.replay.first_moment();
        let most = limits::SLICE_INSTRUCTIONS.max(end.ticks.since(first.ticks) / 16);
        let epoch = self.process.lines.epoch.get();
        let (mut reach, mut switches, mut novelty) = (SHORTEST, None, None);
        self.walk.skip();
        loop {
            if self.walk.is_idle() {
                let Some(seed) = self.walk.seeds.last() else {
                    return Ok(());
                };
                end = end.min(seed.moment);
                self.walk.skip();
            }
            self.cancelled.pass(end, || self.walk.interest().memory);
            if end <= first {
                return Ok(());
            }
            if self.effort.instructions > most || self.walk.size() > limits::SLICE_BYTES {
                return self.give_up(end, "there was too much to follow");
            }
            if self.process.lines.epochs.at(end) != epoch {
                return self.give_up(end, "other libraries were loaded then");
            }
            let progress;
            // A stretch ends just before a cancellation, to see what is demanded there.
            let gap = self
                .cancelled
                .next(end)
                .map(|it| end.ticks.since(it.ticks) + MARGIN);
            (end, progress) = self.walk_stretch(logger, end, reach.min(gap.unwrap_or(reach)))?;
            self.effort.instructions +=
                progress.relevant + progress.instructions / IDLE_PER_RELEVANT;
            reach = LONGEST.min(4 * reach);
            novelty = novelty.filter(|&at| at < end && progress.novel == 0);
            if end.ticks.since(first.ticks) < WORTH_SKIPPING
                || reach < LONGEST
                || self.walk.is_idle()
            {
                continue;
            }
            let mut earlier = None;
            if progress.relevant == 0 {
                earlier = self.last_of_interest(end, &mut switches)?;
            }
            if earlier.is_none()
                && progress.novel == 0
                && self.effort.instructions > limits::EXACT_INSTRUCTIONS
            {
                earlier = self.first_like_round(end, &mut novelty)?;
            }
            if let Some(earlier) = earlier {
                self.walk.skip();
                (end, reach) = (earlier, SHORTEST);
            }
        }
    }

    fn give_up(&mut self, at: Moment, reason: &str) -> Result<()> {
        let text = format!("nothing before {at} was looked at, since {reason}");
        self.process.add_caveat(CaveatKind::Limit, text);
        self.effort.is_cut = true;
        self.walk.take_demands();
        self.walk.seeds.clear();
        Ok(())
    }

    /// Logs and walks about `reach` ticks up to `end`, and says where they began.
    fn walk_stretch(
        &mut self,
        logger: &Logger,
        end: Moment,
        reach: u64,
    ) -> Result<(Moment, Progress)> {
        let process = &mut *self.process;
        let bound = process.at(Ticks(end.ticks.0.saturating_sub(reach)));
        let bound = bound.max(process.replay.first_moment());
        process.clear_hooks();
        process.replay.prepare_seek(bound)?;
        // A long way is quicker without the log, even if that means translating again.
        if bound.ticks.since(process.replay.moment().ticks) > 8 * WORTH_SKIPPING {
            process.replay.set_logger(None);
        }
        if process.replay.run(Run::quietly(Some(bound)))? == Stop::Interrupted {
            return Err(Error::Interrupted);
        }
        let start = process.replay.moment();
        process.replay.set_logger(Some(logger.clone()));
        let logged = process.replay.run_logged(end)?;
        process.report();

        let (process, replay) = (&*process, &process.replay);
        let modules = Vec::from_iter(replay.modules().iter().map(|it| it.file));
        let constants = replay.regions().filter(|region| {
            region.is_fixed()
                && matches!(region.backing, Backing::File(it, _) if modules.contains(&it))
        });
        let unwind = |thread| {
            let view = replay.threads().into_iter().find(|it| it.id == thread)?;
            Some((process.frames(thread)?, view.registers.fs_base))
        };
        let surroundings = Surroundings {
            thread: replay.thread(),
            unwind: &unwind,
            constants: constants.map(|it| it.range).collect(),
            modules,
        };
        let progress = self.walk.run(&logged, replay.moment(), &surroundings);
        tracing::debug!(%start, %end, ?progress, "walked");
        Ok((start, progress))
    }

    /// A moment just after the last that can add to the slice, if that is far from `end`.
    fn last_of_interest(
        &mut self,
        end: Moment,
        switches: &mut Option<Switches>,
    ) -> Result<Option<Moment>> {
        let Interest {
            memory,
            landmarks,
            threads,
        } = self.walk.interest();
        let process = &mut *self.process;
        let mut floor =
            (self.walk.seeds.last()).map_or(process.replay.first_moment(), |it| it.moment);
        if !threads.is_empty() {
            let switches = match switches {
                Some(known) => known,
                None => switches.insert(Switches::of(process)?),
            };
            floor = floor.max(switches.last_run(&threads, end).unwrap_or(floor));
        }
        let is_far = |it: &Moment| end.ticks.since(it.ticks) > WORTH_SKIPPING;
        if !is_far(&floor) {
            return Ok(None);
        }
        self.effort.instructions += SKIP_WORK;
        let filter = Filter {
            watches: coarsened(&memory),
            ..Filter::at(landmarks.iter().map(|it| it.pc))
        };
        let is_demanded = |range: AddressRange| {
            let next = memory.get(memory.partition_point(|it| it.end <= range.start));
            next.is_some_and(|it| it.overlaps(range))
        };
        process.replay.set_logger(None);
        process.seek(end)?;
        let found = process.scan_backward(filter.only_probes(), |process, until| {
            let (start, mut last) = (process.replay.moment(), None);
            process.scan_all(Scan::until(until), &filter, |process| {
                let writes = process.replay.writes().filter(|it| is_demanded(it.range));
                let hits = process.replay.hits().filter(|hit| {
                    let (pc, sp) = (hit.moment.pc, hit.registers().sp());
                    (landmarks.iter())
                        .any(|it| (it.pc, it.thread) == (pc, hit.thread) && it.sp <= sp)
                });
                let moments = writes.map(|it| it.moment).chain(hits.map(|it| it.moment));
                last = last.max(moments.filter(|&it| it < end).max());
            })?;
            Ok(last.or((start <= floor).then_some(floor)))
        })?;
        let last = found.map_or(floor, |it| it.max(floor));
        tracing::debug!(%end, %last, watches = memory.len(), "skipped");
        Ok((end.ticks.since(last.ticks) > SHORTEST).then(|| process.at(last.ticks + 2)))
    }

    /// In a loop: the same place as at `end`, in the earliest round since any code ran that has not been
    /// walked. What is demanded at `end` is taken to be demanded there.
    fn first_like_round(
        &mut self,
        end: Moment,
        novelty: &mut Option<Moment>,
    ) -> Result<Option<Moment>> {
        let (process, code) = (&mut *self.process, self.code.clone());
        let is_far = |it: &Moment| end.ticks.since(it.ticks) > 2 * LONGEST;
        if novelty.is_some_and(|it| !is_far(&it)) {
            return Ok(None);
        }
        self.effort.instructions += SKIP_WORK;
        process.replay.set_logger(None);
        process.seek(end)?;
        let (thread, sp) = (process.replay.thread(), process.replay.registers().sp());
        if novelty.is_none() {
            let probes: Probes = Rc::new(move |range| {
                (code.unseen_blocks(range).into_iter())
                    .map(|it| lines::probe(it, None))
                    .collect()
            });
            let filter = Filter::new(probes);
            *novelty = process.scan_backward(filter.only_probes(), |process, until| {
                let mut last = None;
                process.scan_hits(Scan::until(until), &filter, |hit| {
                    last = last.max(Some(hit.moment).filter(|&it| it < end));
                })?;
                Ok(last)
            })?;
        }
        let from = novelty.unwrap_or(process.replay.first_moment());
        let from = (self.walk.seeds.last()).map_or(from, |it| it.moment.max(from));
        if !is_far(&from) {
            return Ok(None);
        }
        let (scan, filter) = (Scan::until(end).from(from), Filter::at([end.pc]).on(thread));
        let round = process.scan(scan, &filter, |process, _| {
            let mut hits = process.replay.hits();
            Ok(Next::from(
                hits.find(|it| it.registers().sp() == sp)
                    .map(|it| it.moment),
            ))
        })?;
        let round = round.filter(is_far);
        if round.is_some() {
            let text = "the middle rounds of a long loop were only searched for code that the others \
                do not run, so what they read is missing, and so are they from the counts";
            process.add_caveat(CaveatKind::Limit, text);
            self.effort.is_cut = true;
        }
        tracing::debug!(%end, ?round, "rounds left out");
        Ok(round)
    }
}

/// Each switch of threads: when, and to which.
struct Switches(Vec<(Moment, ThreadId)>);

impl Switches {
    fn of(process: &Process) -> Result<Self> {
        let (stream, mut all) = (process.stream(), Vec::new());
        each_event(process.replay.trace(), stream, |event| {
            if let Kind::Switch { to: thread, .. } | Kind::Start { thread, .. } = event.kind {
                all.push((event.moment(stream), thread));
            }
        })?;
        Ok(Self(all))
    }

    /// The last moment up to `end` at which any of these threads ran.
    fn last_run(&self, threads: &[ThreadId], end: Moment) -> Option<Moment> {
        let past = &self.0[..self.0.partition_point(|(at, _)| *at < end)];
        let turn = past.iter().rposition(|(_, it)| threads.contains(it))?;
        Some(past.get(turn + 1).map_or(end, |(at, _)| *at))
    }
}

/// At most [`MOST_WATCHES`] ranges that cover some sorted ones. The narrowest gaps are closed.
fn coarsened(ranges: &[AddressRange]) -> Vec<AddressRange> {
    let mut gaps = Vec::from_iter(ranges.windows(2).map(|it| it[1].start - it[0].end));
    gaps.sort_unstable_by(|a, b| b.cmp(a));
    let widest_closed = gaps.get(MOST_WATCHES - 1).copied().unwrap_or(0);
    let mut ranges = ranges.to_vec();
    ranges.dedup_by(|next, kept| {
        let closes = next.start - kept.end <= widest_closed;
        if closes {
            kept.end = next.end;
        }
        closes
    });
    ranges
}

#[cfg(test)]
mod tests {
    use reprise_abi::Address;

    use super::*;

    #[test]
    fn too_many_watches_are_joined_where_they_are_closest() {
        let range = |index: u64| AddressRange::sized(Address(index * index * 16), 8);
        let ranges = Vec::from_iter((0..1000).map(range));
        let coarse = coarsened(&ranges);
        assert_eq!(coarse.len(), MOST_WATCHES);
        assert!(
            ranges
                .iter()
                .all(|&it| coarse.iter().any(|wide| wide.covers(it)))
        );
        assert_eq!(coarse.last(), ranges.last());
        assert_eq!(coarsened(&ranges[..9]), ranges[..9]);
    }
}
