//! Lines of different threads that ran in another order.
//!
//! Two schedules differ in thousands of such pairs. A pair is likely to matter if its lines mention
//! the same memory or the same file, and more so if one of them found something else there.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use reprise_abi::{AddressRange, Moment};

use super::Value;
use crate::alignment::{Alignment, LastStep};
use crate::{Both, Progress, Result, Runs, Side, Spot, limits};

const MOST_SWAPS: usize = 3;
/// When a line ran, in a run that ended before it could.
const NEVER: u32 = u32::MAX;

/// Two lines that ran in one order in the first run, and in the other in the second.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Swap {
    /// The line that came first in the first run. The second run may have ended before it.
    #[serde(serialize_with = "crate::spot::in_either")]
    pub first: Both<Option<Spot>>,
    /// The line that came first in the second run. The first run may have ended before it.
    #[serde(serialize_with = "crate::spot::in_either")]
    pub second: Both<Option<Spot>>,
    /// What both lines use, as one of them names it. Without it, they may be unrelated.
    pub shared: Option<String>,
    /// What one of the lines found there, if that differs.
    pub seen: Option<Value>,
    /// The moments by which `first` and `second` are in that order. They are the ends of the two
    /// lines if one thread has cut into the other's, and else their starts.
    #[serde(skip)]
    pub moments: [Both<Option<Moment>>; 2],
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

impl Event {
    /// Its step in one run, unless that ended first.
    fn step(&self, side: Side) -> Option<u32> {
        Some(self.start[side]).filter(|&step| step != NEVER)
    }
}

type Clock = fn(&Event) -> Both<u32>;
const CLOCKS: [Clock; 2] = [|event| event.start, |event| event.end];

/// All the hits of one line in one thread pair.
#[derive(Default)]
struct Line {
    thread_pair: usize,
    /// Which line it is, among those of the alignment.
    number: u32,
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
    fn overlaps(&self, other: &Self) -> bool {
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
            self.caveats.limit(format_args!(
                "of {} lines that ran in another order, the {} nearest to the failure are looked into",
                lines.len(),
                limits::DISPLACED_LINES
            ));
            lines.truncate(limits::DISPLACED_LINES);
        }
        Both::try_new(|side| self.find_uses(alignment, side, &mut lines))?;
        let is_on_the_way = |line: &Line, event: &Event| {
            failure
                .is_some_and(|it| line.thread_pair == it.thread_pair && event.start.fail <= it.step)
        };
        let pairs = lines.iter().flat_map(|a| lines.iter().map(move |b| (a, b)));
        let mut found = Vec::new();
        for (first, second) in pairs {
            let Some((clock, events)) = crossing(first, second) else {
                continue;
            };
            let (shared, seen) = self.evidence([first, second]).unzip();
            let seen = seen.flatten();
            // Two threads at one line may come in either order, unless one has found something else.
            let is_one_line = first.number == second.number;
            if is_one_line && seen.is_none() {
                continue;
            }
            let leads_on = is_on_the_way(first, &events[0]) || is_on_the_way(second, &events[1]);
            let leaves = events.iter().filter(|event| event.is_leaf).count();
            let time = events[1].start.fail;
            // With evidence, the earliest swap is the root of the others. Without, the nearest is
            // the best guess.
            let gap = events[1].start.pass.abs_diff(events[0].start.pass);
            let order = if shared.is_some() { time } else { NEVER - time };
            let evidence = (
                shared.is_some(),
                seen.is_some(),
                !is_one_line,
                leads_on,
                leaves,
            );
            let spots =
                |event: Event| Both::new(|side| Some(alignment.spot(side, event.step(side)?)));
            let moments = |event: Event| {
                let steps = CLOCKS[clock](&event);
                Both::new(|side| {
                    (steps[side] != NEVER).then(|| alignment.moment(side, steps[side]))
                })
            };
            let swap = Swap {
                moments: events.map(moments),
                first: spots(events[0]),
                second: spots(events[1]),
                shared,
                seen,
            };
            let (a, b) = (first.thread_pair, second.thread_pair);
            found.push((
                (Reverse(evidence), clock, order, gap),
                ([a.min(b), a.max(b)], swap),
            ));
        }
        found.sort_by_key(|(rank, _)| *rank);
        let best = best(found.into_iter().map(|(_, swap)| swap));
        let is_busy = |line: &Line| line.events.len() > limits::DISPLACED_HITS;
        if lines.iter().any(is_busy) && best.iter().all(|swap| swap.seen.is_none()) {
            (self.caveats)
                .limit("of the busiest lines, only the first hits were checked for another order");
        }
        Ok(best)
    }

    fn find_uses(&mut self, alignment: &Alignment, side: Side, lines: &mut [Line]) -> Result<()> {
        lines.sort_by_key(|line| line.sample.map(|event| event.start[side]));
        for line in lines {
            let Some(step) = line.sample.and_then(|event| event.step(side)) else {
                continue;
            };
            let spot = alignment.spot(side, step);
            let mut mentions = self.mentions(&spot.place);
            // A closure on one line has a hit of its own there, which is the first of its call.
            let may_be_closure = alignment.line_hit(side, step).is_first;
            mentions.retain(|it| !it.is_handed_on && (may_be_closure || !it.is_captured));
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
                let is_shared = |own: &&Use| other.uses[side].iter().any(|it| own.overlaps(it));
                for used in own.uses[side].iter().filter(is_shared) {
                    let text = |uses: &Vec<Use>| {
                        let same = uses.iter().find(|it| it.expression == used.expression);
                        Some(same?.text.clone())
                    };
                    let texts = own.uses.as_ref().map(text).transpose();
                    let value = texts.map(|texts| self.value(&used.expression, texts));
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
        if !(kept.iter()).any(|it| it.0 == thread_pairs || it.1.shared == swap.shared) {
            kept.push((thread_pairs, swap));
        }
    }
    kept.into_iter().map(|(_, swap)| swap).collect()
}

/// The first hits of two lines of which `first`'s came first in the passing run only, and by which clock.
fn crossing(first: &Line, second: &Line) -> Option<(usize, [Event; 2])> {
    let key = |event: &Event| (event.start.pass, event.start.fail);
    let sample = (first.sample).filter(|_| first.thread_pair != second.thread_pair)?;
    let skipped = first.events.partition_point(|it| key(it) < key(&sample));
    CLOCKS.iter().enumerate().find_map(|(index, clock)| {
        let mut tried = first.events[skipped..].iter().take(limits::DISPLACED_HITS);
        tried.find_map(|early| {
            let next = (second.events).partition_point(|it| clock(it).pass <= clock(early).pass);
            let late = second.events.get(next)?;
            (clock(late).fail < clock(early).fail).then_some((index, [*early, *late]))
        })
    })
}

/// The hits that both runs have, and those that one has because the other ended or failed too soon.
fn events(alignment: &Alignment, index: usize, failure: Option<LastStep>) -> Vec<Event> {
    let thread_pair = &alignment.thread_pairs[index];
    let has_failed = failure.is_some_and(|it| it.thread_pair == index);
    let last = thread_pair.pairs.last();
    let tails = Both::new(|side| {
        let steps = &thread_pair.steps[side];
        &steps[last.map_or(0, |last| steps.partition_point(|&it| it <= last[side]))..]
    });
    let mut starts = thread_pair.pairs.clone();
    for side in Side::ALL {
        // What a thread does after the failure, such as dropping its task, is no other way of its own.
        let is_late = |&step: &u32| side == Side::Pass && failure.is_some_and(|it| it.step < step);
        if tails[side.other()].iter().all(is_late) && !has_failed {
            let alone = |&step| Both::new(|it| if it == side { step } else { NEVER });
            starts.extend(tails[side].iter().map(alone));
        }
    }
    let event = |start: Both<u32>| {
        let next = Both::new(|side| {
            let steps = &thread_pair.steps[side];
            let index = steps.partition_point(|&it| it <= start[side]);
            steps.get(index).copied()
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
    starts.into_iter().map(event).collect()
}

/// The lines that have changed places with any other.
fn displaced_lines(alignment: &Alignment, failure: Option<LastStep>) -> Vec<Line> {
    let (mut lines, mut all) = (BTreeMap::<(usize, u32), Line>::new(), Vec::new());
    for index in 0..alignment.thread_pairs.len() {
        for event in events(alignment, index, failure) {
            let side = event.step(Side::Pass).map_or(Side::Fail, |_| Side::Pass);
            let key = (index, alignment.line_hit(side, event.start[side]).line);
            let line = lines.entry(key).or_default();
            (line.thread_pair, line.number) = key;
            line.events.push(event);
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
            if latest_before > time || earliest_after < time {
                lines.entry(*key).or_default().sample.get_or_insert(*event);
            }
            latest_before = latest_before.max(time);
        }
    }
    let mut lines = Vec::from_iter(lines.into_values().filter(|line| line.sample.is_some()));
    let end = alignment.traces.fail.steps.len() as u32;
    let anchor = failure.map_or(0, |it| it.step);
    lines.sort_by_key(|line| Some(line.sample?.start.fail.min(end).abs_diff(anchor)));
    lines
}
