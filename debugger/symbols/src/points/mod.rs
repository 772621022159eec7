//! Chooses the addresses at which each line of a function is *hit*: once for each time that the
//! line runs, and before it does.
//!
//! A line's code is scattered: a statement over several lines returns to its first, a call comes
//! back, an overflow check has a block of its own. Of the places where control enters the line,
//! [`Chooser::entries`] keeps those that can be reached without having passed another.

pub(crate) mod code;
mod copies;
mod exits;
mod flow;
mod graph;
mod resumption;

use std::cmp::Ordering;

use reprise_runtimes::libtest;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::code::{Listing, decode};
pub use self::exits::{Exits, ResultRegisters};
pub use self::flow::Touched;
use self::graph::{reach_back, reach_on};
use crate::Module;
use crate::dwarf::{Function, Point, Run, ScopeIndex, SourceLine, Unit};

/// Whose lines are wanted. Most lines of an optimised function are the standard library's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lines {
    User,
    All,
}

impl Lines {
    pub fn may_be_in(self, unit: Unit<'_>) -> bool {
        self == Self::All || unit.has_user_files()
    }
}

impl Function {
    /// Sorted by address; at one address, outer frames and earlier lines first.
    pub fn points(&self, module: &Module, unit: Unit<'_>, lines: Lines) -> &[Point] {
        let choose = || Chooser::new(module, unit, self).points(lines);
        match lines {
            Lines::User => self.points.user.get_or_init(|| {
                match self.has_user_code(unit) && !self.is_test_wrapper(module, unit) {
                    true => choose(),
                    false => Vec::new(),
                }
            }),
            Lines::All => self.points.all.get_or_init(choose),
        }
    }

    /// Whether this is the closure that `#[test]` puts around a test. A `next` from there would
    /// pass over all of the test.
    fn is_test_wrapper(&self, module: &Module, unit: Unit<'_>) -> bool {
        let name = || unit.entry(self.root().offset)?.name();
        let mut code = (self.root().ranges.iter()).flat_map(|it| decode(&module.elf, it.clone()));
        self.scopes().count() == 1
            && name().is_some_and(|name| name == "{closure#0}")
            && code.any(|instruction| {
                let callee = (instruction.is_call_near())
                    .then(|| module.symbol_at(instruction.near_branch_target()));
                callee
                    .flatten()
                    .is_some_and(|it| it.starts_with(libtest::CHECK_RESULT))
            })
    }
}

/// A line as one frame runs it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Line<'a> {
    frame: ScopeIndex,
    source: &'a SourceLine,
}

/// Whether a run of code is part of a given line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Relation {
    Inside,
    Outside,
    /// The run belongs to no line: spills, reloads and jumps.
    Neutral,
}

struct Chooser<'a> {
    unit: Unit<'a>,
    function: &'a Function,
    runs: Vec<Run>,
}

impl<'a> Chooser<'a> {
    fn new(module: &Module, unit: Unit<'a>, function: &'a Function) -> Self {
        let mut chooser = Self {
            unit,
            function,
            runs: graph::runs(module, unit, function),
        };
        chooser.discount_early_constants();
        chooser
    }

    fn points(&self, lines: Lines) -> Vec<Point> {
        let mut numbers = FxHashMap::default();
        let mut runs_by_line: Vec<(Line<'_>, Vec<usize>)> = Vec::new();
        for run in 0..self.runs.len() {
            for line in self
                .lines_of(run)
                .filter(|line| lines == Lines::All || line.source.file.is_user)
            {
                let number = *numbers.entry(line).or_insert(runs_by_line.len());
                if number == runs_by_line.len() {
                    runs_by_line.push((line, Vec::new()));
                }
                runs_by_line[number].1.push(run);
            }
        }
        let mut shells = FxHashMap::default();
        let mut points = Vec::new();
        let mut started = FxHashSet::default();
        for (line, runs) in runs_by_line {
            let scope = &self.function[line.frame];
            if *shells
                .entry(line.frame)
                .or_insert_with(|| scope.is_async_shell(self.unit))
            {
                continue;
            }
            for run in self.entries(line, &runs) {
                let hit = self.after_bindings(line, self.after_earlier_lines(line, run));
                points.push(Point {
                    address: self.runs[hit].address,
                    source: line.source.clone(),
                    frame: line.frame,
                    is_first: started.insert(line.frame),
                });
            }
        }
        points.sort_by_key(|point| (point.address, point.frame, point.source.line));
        points.dedup_by(|a, b| (a.address, a.frame, &a.source) == (b.address, b.frame, &b.source));
        points
    }

    /// The line that `run` is on in each frame, innermost first.
    fn lines_of(&self, run: usize) -> impl Iterator<Item = Line<'_>> {
        let run = &self.runs[run];
        let mut source = run.source.as_ref();
        let frames = self.function.frames(run.scope).filter(|_| !run.is_setup);
        frames.filter_map(move |frame| {
            let source = std::mem::replace(&mut source, self.function[frame].call())?;
            Some(Line { frame, source })
        })
    }

    fn relation(&self, run: usize, line: Line<'_>) -> Relation {
        match self.lines_of(run).find(|other| other.frame == line.frame) {
            Some(other) if other == line => Relation::Inside,
            None if self.runs[run].source.is_none() => Relation::Neutral,
            _ => Relation::Outside,
        }
    }

    /// The runs at which `line` is hit, out of all its `runs`.
    fn entries(&self, line: Line<'_>, runs: &[usize]) -> Vec<usize> {
        let mut chosen = Vec::new();
        for &run in runs {
            let Run {
                is_statement,
                scope,
                ref predecessors,
                ..
            } = self.runs[run];
            let is_call = self.function[scope].frame != line.frame;
            let is_inside = |&from: &usize| {
                self.runs[from].is_statement && self.relation(from, line) == Relation::Inside
            };
            let is_start = predecessors.is_empty() || !predecessors.iter().all(is_inside);
            let is_new = || {
                self.is_way_in(run, line, &chosen)
                    || self.is_side_way_in(run, line, &chosen)
                    || self.is_next_round(run, line, &chosen)
            };
            if (is_statement || is_call)
                && !self.is_resumption(run, line)
                && (chosen.is_empty() || is_start && is_new())
            {
                chosen.push(run);
            }
        }
        // The head of a `for` sets up the iterator and then runs into the loop's own entry.
        let mut at = 0;
        while at < chosen.len() && chosen.len() > 1 {
            match self.runs_into_another(chosen[at], line, &chosen) {
                true => drop(chosen.remove(at)),
                false => at += 1,
            }
        }
        chosen
    }

    /// Whether control can come to `run` afresh without passing any of `chosen`: from the start of
    /// the function, or around a loop that holds another line.
    fn is_way_in(&self, run: usize, line: Line<'_>, chosen: &[usize]) -> bool {
        let before = reach_back(&self.runs, run, |other| !chosen.contains(&other));
        let loop_has_another_line = || {
            let around = reach_on(&self.runs, run, |other| before.contains(&other));
            around
                .iter()
                .any(|&other| self.relation(other, line) == Relation::Outside)
        };
        before.contains(&0) || before.contains(&run) && loop_has_another_line()
    }

    /// Whether every path from `run` comes to another of `chosen` before it leaves the line.
    fn runs_into_another(&self, run: usize, line: Line<'_>, chosen: &[usize]) -> bool {
        let mut arrives = false;
        let mut seen = FxHashSet::from_iter([run]);
        let mut pending = vec![run];
        while let Some(from) = pending.pop() {
            for &to in &self.runs[from].successors {
                if to != run && chosen.contains(&to) {
                    arrives = true;
                } else if self.relation(to, line) == Relation::Outside {
                    return false;
                } else if seen.insert(to) {
                    pending.push(to);
                }
            }
        }
        arrives
    }

    /// The run that always follows `run`, and nothing else.
    fn next(&self, run: usize) -> Option<usize> {
        let &[next] = &self.runs[run].successors[..] else {
            return None;
        };
        (next > run && self.runs[next].predecessors.len() == 1).then_some(next)
    }

    /// How many variables `scope` declares on `line`.
    fn declared_on(&self, scope: ScopeIndex, line: u32) -> usize {
        let variables = self.function[scope]
            .variables
            .iter()
            .filter_map(|&at| self.unit.entry(at));
        variables
            .filter(|variable| variable.declared_line() == Some(line))
            .count()
    }

    /// The scheduler starts loading for a line while earlier lines are still at work. This moves the
    /// hit past them, for as long as the line has only copied data.
    fn after_earlier_lines(&self, line: Line<'_>, start: usize) -> usize {
        let (mut hit, mut has_passed_earlier) = (start, false);
        for at in std::iter::successors(Some(start), |&run| self.next(run)) {
            match self
                .line_beside(at, line)
                .map(|other| other.cmp(&line.source.line))
            {
                Some(Ordering::Less) => has_passed_earlier = true,
                Some(Ordering::Equal) => {
                    if std::mem::take(&mut has_passed_earlier) {
                        hit = at;
                    }
                    if !self.runs[at].work.is_empty() || self.runs[at].stores {
                        break;
                    }
                }
                _ if !self.runs[at].work.is_empty() => break,
                _ => {}
            }
        }
        hit
    }

    /// Moves a hit of `Some(n) => n + 1` or `|&n| n + 1` past the code that binds `n`.
    ///
    /// That code only copies, has a column for each variable, and is followed by code further
    /// right in the variables' block. A macro's own variables fail the test: all of it has one column.
    fn after_bindings(&self, line: Line<'_>, start: usize) -> usize {
        let outer = self.runs[start].scope;
        let mut columns = Vec::new();
        for at in std::iter::successors(Some(start), |&run| self.next(run)) {
            let run = &self.runs[at];
            match self.relation(at, line) {
                Relation::Outside => break,
                Relation::Neutral => {}
                Relation::Inside if run.scope == outer => columns.push(run.column),
                Relation::Inside => {
                    columns.sort_unstable();
                    columns.dedup();
                    let opened = self
                        .function
                        .ancestors(run.scope)
                        .take_while(|&scope| scope > outer);
                    let blocks = opened.filter(|&scope| self.function[scope].frame == line.frame);
                    let bound: usize = blocks
                        .map(|block| self.declared_on(block, line.source.line))
                        .sum();
                    let is_call = self.function[run.scope].frame != line.frame;
                    let is_right = is_call || columns.last() < Some(&run.column);
                    return if is_right && (1..=bound).contains(&columns.len()) {
                        at
                    } else {
                        start
                    };
                }
            }
            if !run.only_moves {
                break;
            }
        }
        start
    }

    /// rustc stores the value of each `let n = 5;` at the top of the function, wherever the
    /// statement is. Such a store is no hit of its line, unless the line is at the top too.
    fn discount_early_constants(&mut self) {
        let mut constants = Vec::new();
        let first = (!self.runs.is_empty()).then_some(0);
        let mut top = std::iter::successors(first, |&run| self.next(run));
        let first_real_line = top.find_map(|at| {
            let run = &self.runs[at];
            let line = self.lines_of(at).last()?.source.line;
            let is_block = self.function[run.scope].frame != run.scope;
            let own_line = run.source.as_ref().map_or(0, |source| source.line);
            if run.only_moves && is_block && self.declared_on(run.scope, own_line) > 0 {
                constants.push((at, line));
                return None;
            }
            Some(line)
        });
        for (at, line) in constants {
            self.runs[at].is_setup |= first_real_line.is_some_and(|first| line > first);
        }
    }
}
