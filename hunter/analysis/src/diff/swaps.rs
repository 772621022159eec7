//! Lines of different threads that ran in another order.
//!
//! Two schedules differ in thousands of such pairs. A pair is likely to matter if its lines mention
//! the same memory or the same file, and more so if one of them found something else there.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use reprise_abi::AddressRange;

use super::Value;
use crate::alignment::{Alignment, LastStep, ThreadPair};
use crate::{Both, Progress, Result, Runs, Side, Spot, caveats, limits};

const MOST_SWAPS: usize = 3;
/// When a line ran, in a run that ended before it could.
const NEVER: u32 = u32::MAX;

/// Two lines that ran in one order in the first run, and in the other in the second.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Swap {
    /// The line that came first in the first run. The second run may have ended before it.
    pub first: Both<Option<Spot>>,
    /// The line that came first in the second run. The first run may have ended before it.
    pub second: Both<Option<Spot>>,
    /// What both lines use, as one of them names it. Without it, they may be unrelated.
    pub shared: Option<String>,
    /// What one of the lines found there, if that differs.
    pub seen: Option<Value>,
}

/// One hit of a line, timed by the indexes of steps.
#[derive(Clone, Copy)]
struct Event {
    start: Both<u32>,
    /// When its thread began the next line. Another thread may cut into a line.
    end: Both<u32>,
    /// Whether it calls none of the user's functions.
    is_leaf: bool,
}

type Clock = fn(&Event) -> Both<u32>;
const CLOCKS: [Clock; 2] = [|event| event.start, |event| event.end];

/// All the hits of one line in one thread pair.
#[derive(Default)]
struct Line {
    thread_pair: usize,
    events: Vec<Event>,
    /// The first that has changed places with any other event.
    sample: Option<Event>,
    uses: Both<Vec<Use>>,
}

/// Something that a line mentions.
struct Use {
    expression: String,
    text: String,
    memory: Vec<AddressRange>,
}

impl Use {
    fn meets(&self, other: &Self) -> bool {
        let is_path = self.text.starts_with('"')
            && self.text.contains(['/', '.'])
            && !self.text.contains(' ');
        is_path && self.text == other.text
            || (self.memory.iter()).any(|own| other.memory.iter().any(|it| it.overlaps(*own)))
    }
}

impl Runs {
    /// `failure` is the last step before the second run failed.
    pub(super) fn swaps(
        &mut self,
        alignment: &Alignment,
        failure: Option<LastStep>,
    ) -> Result<Vec<Swap>> {
        if alignment.thread_pairs.len() < 2 {
            return Ok(Vec::new());
        }
        let mut lines = displaced_lines(alignment, failure);
        if lines.len() > limits::DISPLACED_LINES {
            self.caveats.push(caveats::limit(format_args!(
                "of {} lines that ran in another order, the {} nearest to the failure are looked into",
                lines.len(),
                limits::DISPLACED_LINES
            )));
            lines.truncate(limits::DISPLACED_LINES);
        }
        Side::ALL
            .into_iter()
            .try_for_each(|side| self.find_uses(alignment, side, &mut lines))?;
        let is_on_the_way = |line: &Line, event: &Event| {
            failure
                .is_some_and(|it| line.thread_pair == it.thread_pair && event.start.fail <= it.step)
        };
        let mut found = Vec::new();
        for (first, second) in lines
            .iter()
            .flat_map(|first| lines.iter().map(move |second| (first, second)))
        {
            let Some((clock, events)) = crossing(first, second) else {
                continue;
            };
            let (shared, seen) = self.evidence([first, second]).unzip();
            let seen = seen.flatten();
            let leads_on = is_on_the_way(first, &events[0]) || is_on_the_way(second, &events[1]);
            let leaves = events.iter().filter(|event| event.is_leaf).count();
            let time = events[1].start.fail;
            // With evidence, the earliest swap is the root of the others. Without, the nearest is
            // the best guess.
            let gap = events[1].start.pass.abs_diff(events[0].start.pass);
            let tie = if shared.is_some() {
                (time, gap)
            } else {
                (NEVER - time, gap)
            };
            let rank = (
                Reverse((shared.is_some(), seen.is_some(), leads_on, leaves)),
                clock,
                tie,
            );
            let spots = |event: Event| {
                Both::new(|side| {
                    (event.start[side] != NEVER).then(|| alignment.spot(side, event.start[side]))
                })
            };
            let swap = Swap {
                first: spots(events[0]),
                second: spots(events[1]),
                shared,
                seen,
            };
            found.push((
                rank,
                [
                    first.thread_pair.min(second.thread_pair),
                    first.thread_pair.max(second.thread_pair),
                ],
                swap,
            ));
        }
        found.sort_by_key(|(rank, ..)| *rank);
        Ok(best(
            found
                .into_iter()
                .map(|(_, thread_pairs, swap)| (thread_pairs, swap)),
        ))
    }

    fn find_uses(&mut self, alignment: &Alignment, side: Side, lines: &mut [Line]) -> Result<()> {
        lines.sort_by_key(|line| line.sample.map(|event| event.start[side]));
        for line in lines {
            let Some(step) = line
                .sample
                .map(|event| event.start[side])
                .filter(|&it| it != NEVER)
            else {
                continue;
            };
            let spot = alignment.spot(side, step);
            let mut mentions = self.mentions(&spot.place);
            mentions.retain(|mention| !mention.is_handed_on);
            if !mentions.is_empty() {
                self.report(Progress::Comparing(&spot.place))?;
                self.sessions[side].goto(spot.position)?;
            }
            let session = &self.sessions[side];
            let uses = mentions.iter().filter_map(|mention| {
                let (expression, text) = mention.evaluate(session)?;
                let memory = session.footprint(expression.trim_end_matches(".len()"));
                Some(Use {
                    expression: expression.into(),
                    text,
                    memory,
                })
            });
            line.uses[side] = uses.collect();
        }
        Ok(())
    }

    /// What two lines share, and what one of them found there if that differs.
    fn evidence(&self, lines: [&Line; 2]) -> Option<(String, Option<Value>)> {
        let mut shared = None;
        for (own, other) in [(lines[1], lines[0]), (lines[0], lines[1])] {
            for side in Side::ALL {
                for used in own.uses[side]
                    .iter()
                    .filter(|it| other.uses[side].iter().any(|other| it.meets(other)))
                {
                    let text = |side: Side| {
                        own.uses[side]
                            .iter()
                            .find(|it| it.expression == used.expression)
                            .map(|it| it.text.clone())
                    };
                    let value = Both::new(text)
                        .transpose()
                        .map(|texts| self.value(&used.expression, texts));
                    if let Some(value) = value.filter(|value| value.is_different) {
                        return Some((used.expression.clone(), Some(value)));
                    }
                    shared.get_or_insert_with(|| (used.expression.clone(), None));
                }
            }
        }
        shared
    }
}

/// The first of some ranked swaps, and those with as good evidence that are about other things.
fn best(ranked: impl Iterator<Item = ([usize; 2], Swap)>) -> Vec<Swap> {
    let mut kept = Vec::<([usize; 2], Swap)>::new();
    for (thread_pairs, swap) in ranked {
        let is_as_good = |(_, best): &(_, Swap)| {
            swap.shared.is_some() && swap.seen.is_some() == best.seen.is_some()
        };
        if kept.len() == MOST_SWAPS || !kept.first().is_none_or(is_as_good) {
            break;
        }
        if !kept
            .iter()
            .any(|(others, other)| *others == thread_pairs || other.shared == swap.shared)
        {
            kept.push((thread_pairs, swap));
        }
    }
    kept.into_iter().map(|(_, swap)| swap).collect()
}

/// The first hits of two lines of which `first`'s came first in the passing run only, and by which clock.
fn crossing(first: &Line, second: &Line) -> Option<(usize, [Event; 2])> {
    /// Lines that cross at all mostly do so soon after they are first displaced.
    const MOST_TRIED: usize = 1 << 10;
    let from = first
        .sample
        .filter(|_| first.thread_pair != second.thread_pair)?
        .start;
    let skipped = first
        .events
        .partition_point(|it| (it.start.pass, it.start.fail) < (from.pass, from.fail));
    CLOCKS.iter().enumerate().find_map(|(index, clock)| {
        first.events[skipped..]
            .iter()
            .take(MOST_TRIED)
            .find_map(|early| {
                let next = second
                    .events
                    .partition_point(|it| clock(it).pass <= clock(early).pass);
                let late = second
                    .events
                    .get(next)
                    .filter(|it| clock(it).fail < clock(early).fail)?;
                Some((index, [*early, *late]))
            })
    })
}

/// The hits that both runs have, and those that one has because the other ended too soon.
fn events(alignment: &Alignment, thread_pair: &ThreadPair, has_failed: bool) -> Vec<Event> {
    let last = thread_pair.pairs.last();
    let tails = Both::new(|side| {
        let steps = &thread_pair.steps[side];
        &steps[last.map_or(0, |last| steps.partition_point(|&it| it <= last[side]))..]
    });
    let cut = Side::ALL
        .into_iter()
        .filter(|&side| tails[side.other()].is_empty() && !has_failed);
    let lone = cut.flat_map(|side| {
        tails[side]
            .iter()
            .map(move |&step| Both::new(|it| if it == side { step } else { NEVER }))
    });
    let event = |start: Both<u32>| {
        let next = Both::new(|side| {
            let steps = &thread_pair.steps[side];
            steps
                .get(steps.partition_point(|&it| it <= start[side]))
                .copied()
        });
        let calls = |side: Side| {
            next[side].is_some_and(|it| {
                alignment.line_hit(side, it).level > alignment.line_hit(side, start[side]).level
            })
        };
        Event {
            end: Both::new(|side| next[side].unwrap_or(start[side])),
            is_leaf: !Side::ALL.into_iter().any(calls),
            start,
        }
    };
    thread_pair
        .pairs
        .iter()
        .copied()
        .chain(lone)
        .map(event)
        .collect()
}

/// The lines that have changed places with any other.
fn displaced_lines(alignment: &Alignment, failure: Option<LastStep>) -> Vec<Line> {
    let (mut lines, mut all) = (BTreeMap::<(usize, u32), Line>::new(), Vec::new());
    for (index, thread_pair) in alignment.thread_pairs.iter().enumerate() {
        for event in events(
            alignment,
            thread_pair,
            failure.is_some_and(|it| it.thread_pair == index),
        ) {
            let side = if event.start.pass == NEVER {
                Side::Fail
            } else {
                Side::Pass
            };
            let key = (index, alignment.line_hit(side, event.start[side]).line);
            lines
                .entry(key)
                .or_insert_with(|| Line {
                    thread_pair: index,
                    ..Line::default()
                })
                .events
                .push(event);
            all.push((key, event));
        }
    }
    for clock in CLOCKS {
        all.sort_by_key(|(_, event)| (clock(event).pass, clock(event).fail));
        let mut earliest_after = vec![NEVER; all.len() + 1];
        for (index, (_, event)) in all.iter().enumerate().rev() {
            earliest_after[index] = earliest_after[index + 1].min(clock(event).fail);
        }
        let mut latest_before = 0;
        for ((key, event), &earliest_after) in all.iter().zip(&earliest_after[1..]) {
            let time = clock(event).fail;
            if let Some(line) = lines
                .get_mut(key)
                .filter(|_| latest_before > time || earliest_after < time)
            {
                line.sample.get_or_insert(*event);
            }
            latest_before = latest_before.max(time);
        }
    }
    let mut lines: Vec<_> = lines
        .into_values()
        .filter(|line| line.sample.is_some())
        .collect();
    let end = alignment.trails.fail.steps.len() as u32;
    let anchor = failure.map_or(0, |it| it.step);
    lines.sort_by_key(|line| {
        line.sample
            .map(|event| event.start.fail.min(end).abs_diff(anchor))
    });
    lines
}
