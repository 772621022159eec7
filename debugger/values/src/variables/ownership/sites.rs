//! Looks back from an instruction for where a variable got its value, or lost it.

use std::collections::BTreeSet;
use std::ops::Range;

use reprise_symbols::accesses::AccessKind;
use reprise_symbols::{AtLines, Unavailable};
use rustc_hash::FxHashSet;

use super::Analysis;
use super::flow::{Event, Flow, State, flag_store};

/// One of the ways in which a part may have come to be gone.
pub(super) struct Site {
    cause: Cause,
    line: Option<u32>,
    /// The bytes of the variable that are gone with it.
    bytes: Vec<Range<u64>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    NeverAssigned,
    Moved,
    Dropped,
}

impl Site {
    fn never_assigned() -> Self {
        Self {
            cause: Cause::NeverAssigned,
            line: None,
            bytes: std::iter::once(0..u64::MAX).collect(),
        }
    }

    pub fn covers(&self, offset: u64) -> bool {
        self.bytes.iter().any(|it| it.contains(&offset))
    }
}

/// What to show for a part that is gone by one of `sites`.
pub(super) fn describe(sites: &[Site]) -> Unavailable {
    let lines: Option<BTreeSet<_>> = sites.iter().map(|it| it.line).collect();
    let mut at = AtLines::default();
    if let Some(lines) = lines.filter(|lines| lines.len() <= at.0.len()) {
        at.0.iter_mut()
            .zip(lines)
            .for_each(|(slot, line)| *slot = line);
    }
    let are_all = |cause| sites.iter().all(|it| it.cause == cause);
    match () {
        () if are_all(Cause::NeverAssigned) => Unavailable::Uninitialized,
        () if are_all(Cause::Dropped) => Unavailable::Dropped(at),
        () if sites.iter().any(|it| it.cause == Cause::NeverAssigned) => {
            Unavailable::MovedOrUninitialized
        }
        () => Unavailable::Moved(at),
    }
}

impl Analysis<'_, '_> {
    /// Whether there is a way here on which nothing is stored in the variable.
    pub fn may_be_unassigned(&self) -> bool {
        let is_stored = |at| {
            self.accesses(at)
                .any(|(_, kind)| !matches!(kind, AccessKind::Compare))
        };
        self.last_steps(is_stored).contains(&None)
    }

    /// Whether one statement copies all of it, as only a move does. That of a `Box` may just use it.
    pub(super) fn is_copied_whole(&self) -> bool {
        const WIDE_POINTER: u64 = 16;
        let copied = |at: usize| {
            let is_sized = self.code.steps[at]
                .accesses
                .iter()
                .all(|it| it.size.is_some());
            let is_copy = move |(bytes, kind): &(Range<u64>, _)| {
                is_sized && *kind == AccessKind::Use && bytes.end <= self.ty.size
            };
            self.accesses(at)
                .filter(is_copy)
                .map(|(it, _)| it.end - it.start)
        };
        let mut copies = (0..self.code.steps.len()).filter(|&at| copied(at).next().is_some());
        self.ty.size > WIDE_POINTER
            && copies.any(|at| self.statement(at).flat_map(copied).sum::<u64>() >= self.ty.size)
    }

    /// On each way here, the last instruction that `is_wanted`, or `None` if there is none.
    fn last_steps(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<Option<usize>> {
        let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
        let mut pending = match self.is_calling() {
            true => vec![self.here],
            false => self.code.predecessors[self.here].to_vec(),
        };
        while let Some(at) = pending.pop() {
            match () {
                () if !seen.insert(at) => {}
                () if is_wanted(at) => found.push(Some(at)),
                () if at == 0 => found.push(None),
                () => pending.extend(&self.code.predecessors[at]),
            }
        }
        found
    }

    pub(super) fn sites(&self, flow: &Flow, state: State, part: &Range<u64>) -> Vec<Site> {
        let step = |at: usize| &self.code.steps[at];
        let is_compare = |at| {
            self.accesses(at)
                .any(|(_, kind)| kind == AccessKind::Compare)
        };
        let last = self.last_steps(|at| match (state, flow.events[at]) {
            (State::Flagged(_), _) => flag_store(step(at), state).is_some(),
            (_, Some(Event::Assign | Event::Declare | Event::Drop)) => true,
            // The address of one field stands for those after it too, which may be long gone.
            (_, event) => (event.is_some() || is_compare(at)) && flow.before[at] != State::Gone,
        });
        let is_coroutine = self.frame.function.root().is_coroutine(self.frame.unit);
        let is_resumed = is_coroutine && last.iter().any(Option::is_some);
        let site = |at: Option<usize>| match (at, state) {
            (None, _) => (!is_resumed).then(Site::never_assigned),
            (Some(at), State::Flagged(_)) => match flag_store(step(at), state) {
                Some(Some(0)) if self.is_in_scope(at) && self.is_moving(at) => {
                    Some(self.site_at(at))
                }
                Some(Some(0)) => Some(Site::never_assigned()),
                _ => None,
            },
            (Some(at), _) => Some(match flow.events[at] {
                // It has been moved from a register, or is a variant that the enum is not.
                Some(Event::Assign | Event::Declare) | None => Site {
                    cause: Cause::Moved,
                    line: None,
                    bytes: Vec::new(),
                },
                // A future keeps variables whose lives do not overlap in the same bytes.
                _ if self.is_above(at) => Site::never_assigned(),
                // That was its life in the last round of a loop.
                _ if !self.has_initialiser() && self.is_declared_since(at) => {
                    Site::never_assigned()
                }
                _ => self.site_at(self.copy_before(at, part).unwrap_or(at)),
            }),
        };
        let sites: Vec<_> = last.into_iter().filter_map(site).collect();
        match sites.is_empty() {
            true => vec![Site {
                cause: Cause::Moved,
                line: None,
                bytes: Vec::new(),
            }],
            false => sites,
        }
    }

    /// A call may only seem to take the part, by an address that is left in a register. Then the move
    /// is the copy that comes just before.
    fn copy_before(&self, call: usize, part: &Range<u64>) -> Option<usize> {
        let steps = &self.code.steps;
        let is_straight =
            |&at: &usize| !steps[at].is_call && self.code.predecessors[at + 1][..] == [at];
        let copies_start = |&at: &usize| {
            let is_sized = steps[at].accesses.iter().any(|it| it.size.is_some());
            is_sized
                && self
                    .accesses(at)
                    .any(|(bytes, kind)| kind == AccessKind::Use && bytes.contains(&part.start))
        };
        let is_drop = self
            .accesses(call)
            .any(|(_, kind)| matches!(kind, AccessKind::Drop(_)));
        let copy = (0..call).rev().take_while(is_straight).find(copies_start);
        copy.filter(|&at| steps[call].is_call && !is_drop && self.site_at(at).covers(part.end - 1))
    }

    /// Whether the store to a drop flag is part of a move, and does not just reset it.
    fn is_moving(&self, at: usize) -> bool {
        self.statement(at)
            .any(|at| self.accesses(at).next().is_some())
    }

    /// Whether an instruction is of a line above the variable's declaration.
    fn is_above(&self, at: usize) -> bool {
        let declared = self
            .frame
            .unit
            .dwarf
            .entry(self.entry)
            .and_then(|it| it.declared_line());
        !self.is_in_scope(at) && self.line(at).is_some_and(|line| Some(line) < declared)
    }

    /// Whether every way from an instruction to here has such a call.
    fn is_declared_since(&self, from: usize) -> bool {
        let is_end = |at: usize| at == from || self.code.steps[at].is_call && self.is_above(at);
        !self.last_steps(is_end).contains(&Some(from))
    }

    fn site_at(&self, at: usize) -> Site {
        let accesses = || self.statement(at).flat_map(|at| self.accesses(at));
        // A value is copied for `drop(value)` first.
        let mut rest = (at..).map_while(|at| Some((at, self.code.steps.get(at)?)));
        let next_call = rest.find(|(at, step)| step.is_call || step.successors[..] != [at + 1]);
        let is_dropped = accesses().any(|(_, kind)| matches!(kind, AccessKind::Drop(_)))
            || next_call
                .is_some_and(|(call, step)| step.is_drop && self.line(call) == self.line(at));
        let moved = accesses()
            .filter(|(_, kind)| !matches!(kind, AccessKind::Compare | AccessKind::Store(_)));
        Site {
            cause: if is_dropped {
                Cause::Dropped
            } else {
                Cause::Moved
            },
            line: self.line(at),
            bytes: moved.map(|(bytes, _)| bytes).collect(),
        }
    }

    /// The instructions around one that come from the same line and column.
    fn statement(&self, at: usize) -> Range<usize> {
        let place = |at: usize| {
            let row = self
                .frame
                .function
                .row_at(self.frame.unit, self.code.steps[at].address);
            row.map(|row| (row.file, row.line, row.column))
        };
        let start = (0..at).rev().find(|&other| place(other) != place(at));
        let end = (at..self.code.steps.len()).find(|&other| place(other) != place(at));
        start.map_or(0, |start| start + 1)..end.unwrap_or(self.code.steps.len())
    }

    /// The line that an instruction is on in the variable's own frame and file.
    fn line(&self, at: usize) -> Option<u32> {
        let (function, unit) = (self.frame.function, self.frame.unit);
        let source = function.line_in(unit, self.frame.index, self.code.steps[at].address)?;
        let file = unit.dwarf.entry(self.entry)?.declared_file()?;
        (source.file == *file).then_some(source.line)
    }
}
