//! Whether the variable that a target lies in has a value. When it has none, its bytes are another's.

use std::ops::RangeInclusive;

use reprise_abi::{AddressRange, ThreadId};
use reprise_symbols::{Frame, ScopeId};
use reprise_values::value::Context;
use reprise_values::variables::Scope;

use super::target::Target;
use crate::CaveatKind;
use crate::process::Process;

/// The variable that a target lies in.
#[derive(Clone, Debug)]
pub(crate) struct Holder {
    function: ScopeId,
    /// From its declaration to the line that its frame is at.
    lines: RangeInclusive<u32>,
    size: u64,
    /// Whether it is moved into its future, and so gets its value before its function runs.
    is_captured: bool,
    /// Whether unrelated variables may have its bytes at other times, as in a future. If not, any
    /// variable there is the same value, moved or borrowed.
    is_shared: bool,
    is_optimised: bool,
}

/// What a variable has at some moment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Content {
    /// It is out of scope, or has yet to be assigned.
    Nothing,
    /// It has been moved from or dropped.
    Gone,
    Value,
}

impl Holder {
    fn is_like(&self, other: &Self) -> bool {
        !self.is_shared
            || (self.function, self.lines.start()) == (other.function, other.lines.start())
    }
}

impl Target {
    /// The variable that it lies in now, as `thread` sees it.
    pub fn find_variable(&self, process: &Process, thread: ThreadId) -> Option<Holder> {
        let holders = self.variables(process, thread).map(|(holder, _)| holder);
        holders.min_by_key(|it| (!it.is_shared, it.size))
    }

    /// The frame whose own statement gives its variable a first value.
    pub(super) fn declaring_frame(&self, frames: &[Frame]) -> Option<usize> {
        match &self.variable {
            Some(own) if own.is_shared => frames.iter().position(|it| it.scope == own.function),
            _ => self.owning_frame(frames),
        }
    }

    /// What its variable has now. Any other memory counts as having a value.
    pub fn content(&self, process: &Process, thread: ThreadId) -> Content {
        let Some(own) = &self.variable else {
            return Content::Value;
        };
        let mut most = Content::Nothing;
        for (_, content) in (self.variables(process, thread)).filter(|(it, _)| own.is_like(it)) {
            most = most.max(content);
            if most == Content::Value {
                break;
            }
        }
        most
    }

    /// Whether the running thread is where its variable may be given a first value.
    pub(super) fn may_be_declared(&self, process: &Process) -> bool {
        let Some(own) = self.variable.as_ref().filter(|it| it.is_shared) else {
            return true;
        };
        if own.is_captured {
            return process.replay.moment() < self.asked_at;
        }
        let is_there = |frame: Frame| {
            frame.scope == own.function
                && frame.place.line.is_some_and(|it| own.lines.contains(&it))
        };
        self.frames(process, process.replay.thread()).any(is_there)
    }

    /// Warns of a variable whose memory need not keep up with the source.
    pub fn add_caveat_if_optimised(&self, process: &Process) {
        if self.variable.as_ref().is_some_and(|it| it.is_optimised) {
            let text = "optimised code leaves out stores and reuses a variable's memory, so some of \
                        these may be no values of its own";
            process.add_caveat(CaveatKind::Optimised, text);
        }
    }

    /// The user's frames on `thread`, and on the one whose stack this is.
    fn frames(&self, process: &Process, thread: ThreadId) -> impl Iterator<Item = Frame> {
        let owner = self.owner.iter().map(|it| it.thread);
        let threads = [thread]
            .into_iter()
            .chain(owner.filter(move |&it| it != thread));
        let frames = threads.flat_map(|it| process.frames(it).unwrap_or_default());
        frames.filter(|it| it.place.is_user)
    }

    /// The variables of those frames that take in this memory, each with what it has now.
    fn variables(
        &self,
        process: &Process,
        thread: ThreadId,
    ) -> impl Iterator<Item = (Holder, Content)> {
        (self.frames(process, thread)).flat_map(|frame| self.variables_in(process, &frame))
    }

    fn variables_in(&self, process: &Process, frame: &Frame) -> Vec<(Holder, Content)> {
        let (program, memory) = (process.program(), process.replay.memory());
        let scope = Scope::in_frame(program, frame);
        let cx = Context::new(program, frame.registers(), memory);
        let found = scope.all().iter().rev().filter_map(|local| {
            let variable = scope.variable(local)?;
            let (start, object) = (variable.storage.at(&cx.machine), variable.object(&cx));
            let bytes = AddressRange::sized(start.address()?, object.size());
            let is_captured = scope.is_moved_into_future(local);
            let is_borrowed = !is_captured && scope.is_captured(local);
            // A closure may have borrowed any part of the heap, which has a value without it too.
            if !bytes.covers(self.range()) || is_borrowed && self.owner.is_none() {
                return None;
            }
            let holder = Holder {
                function: frame.scope,
                lines: local.line().unwrap_or(0)..=frame.place.line.unwrap_or(u32::MAX),
                size: bytes.len(),
                is_captured,
                is_shared: !is_borrowed && (scope.is_optimised() || scope.future(&cx).is_some()),
                is_optimised: scope.is_optimised(),
            };
            Some((
                holder,
                (object.at.address()).map_or(Content::Gone, |_| Content::Value),
            ))
        });
        found.collect()
    }
}
