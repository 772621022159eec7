//! Further copies of a line in optimised code, which the way in from the entry does not show:
//! those of an unrolled loop, and those that only a resumed future or a caught panic comes to.

use std::cmp::Ordering;

use rustc_hash::FxHashSet;

use super::graph::{reach_back, reach_on};
use super::{Chooser, Line, Relation};
use crate::dwarf::{ScopeIndex, SourceLine, Work};
use crate::names::AWAITEE;

/// An instruction, and the exact place in the source that it is from.
type Mark<'a> = (Work, ScopeIndex, Option<&'a SourceLine>, u32);

impl Chooser<'_> {
    /// The line that `run` is on in the frame of `line`.
    pub(super) fn line_beside(&self, run: usize, line: Line<'_>) -> Option<u32> {
        let other = self.lines_of(run).find(|other| other.frame == line.frame)?;
        (other.source.file == line.source.file).then_some(other.source.line)
    }

    fn marks(
        &self,
        runs: &FxHashSet<usize>,
        is_wanted: impl Fn(usize) -> bool,
    ) -> FxHashSet<Mark<'_>> {
        let mut marks = FxHashSet::default();
        for &run in runs.iter().filter(|&&run| is_wanted(run)) {
            let run = &self.runs[run];
            let mark = |&work| (work, run.scope, run.source.as_ref(), run.column);
            marks.extend(run.work.iter().map(mark));
        }
        marks
    }

    /// Whether `run` starts the line's next round in an unrolled loop.
    ///
    /// The scheduler also leaves a line and comes back, but to do the rest of its work. A new round
    /// does the same work again, after an earlier line or after another line that repeats too.
    pub(super) fn is_next_round(&self, run: usize, line: Line<'_>, chosen: &[usize]) -> bool {
        let is_own = |other| self.relation(other, line) == Relation::Inside;
        let order = |other| Some(self.line_beside(other, line)?.cmp(&line.source.line));
        let is_earlier = |other| order(other) == Some(Ordering::Less);
        let is_later = |other| order(other) == Some(Ordering::Greater);

        let mut behind = reach_back(&self.runs, run, |other| {
            other < run && !chosen.contains(&other)
        });
        let is_on_way = |next: &usize| *next == run || behind.contains(next);
        let leads_in = |start: &&usize| self.runs[**start].successors.iter().any(is_on_way);
        let starts: Vec<_> = chosen.iter().filter(leads_in).collect();
        behind.extend(starts);
        let done = self.marks(&behind, is_own);
        if done.is_empty() {
            return false;
        }
        let mut ahead = reach_on(&self.runs, run, |other| other > run && !is_earlier(other));
        ahead.insert(run);
        let first = ahead
            .iter()
            .copied()
            .filter(|&other| is_own(other) && !self.runs[other].work.is_empty())
            .min();
        if self
            .marks(&ahead, |other| Some(other) == first)
            .is_disjoint(&done)
        {
            return false;
        }
        let to_do = self.marks(&ahead, is_own);
        let shares_a_call = |a: &FxHashSet<Mark<'_>>, b: &FxHashSet<Mark<'_>>| {
            a.iter()
                .any(|mark| mark.0 == Work::Call && b.contains(mark))
        };
        (done == to_do || shares_a_call(&done, &to_do))
            && (behind.iter().any(|&other| is_earlier(other))
                || shares_a_call(
                    &self.marks(&behind, is_later),
                    &self.marks(&ahead, is_later),
                ))
    }

    /// Whether `run` only takes up a future's work again. Such code is put on its first line.
    pub(super) fn is_resumption(&self, run: usize, line: Line<'_>) -> bool {
        let scope = &self.function[line.frame];
        self.runs[run].is_aside
            && scope.is_coroutine(self.unit)
            && scope.declared_line(self.unit) == Some(line.source.line)
    }

    /// Whether control can come to `run` from a side entrance, and not just to finish the line.
    pub(super) fn is_side_way_in(&self, run: usize, line: Line<'_>, chosen: &[usize]) -> bool {
        if !self.runs[run].is_aside {
            return false;
        }
        let mut behind = reach_back(&self.runs, run, |other| !chosen.contains(&other));
        behind.insert(run);
        let is_entrance = |run: &&usize| self.runs[**run].is_entrance;
        let mut entrances = behind.iter().filter(is_entrance).copied().peekable();
        if entrances.peek().is_none() {
            return false;
        }
        let scope = &self.function[line.frame];
        let Some(frame) = self.unit.entry(scope.offset) else {
            return false;
        };
        let head = frame.declared_line();
        let is_earlier = |&other: &usize| {
            self.line_beside(other, line)
                .is_some_and(|other| other < line.source.line && Some(other) != head)
        };
        if behind.iter().any(is_earlier) {
            return true;
        }
        if !scope.is_coroutine(self.unit) {
            let first_line = |entrance| {
                let mut straight = std::iter::successors(Some(entrance), |&run| self.next(run));
                straight.find_map(|run| self.line_beside(run, line))
            };
            return entrances.any(|entrance| {
                first_line(entrance).is_some_and(|first| first != line.source.line)
            });
        }
        let original = frame.follow(gimli::DW_AT_abstract_origin).unwrap_or(frame);
        let mut on_line = original
            .descendants()
            .filter(|(_, entry)| entry.declared_line() == Some(line.source.line));
        !on_line.any(|(_, entry)| entry.name().as_deref() == Some(AWAITEE))
    }
}
