//! The walk along one path: through the instructions that only moved a value, to where it was made.
//!
//! `?` and the methods of `Option` and `Result` move a variant by testing it and making it anew. So
//! there the path goes on from the test. A demand with a detour is one on what such a test computes.

use super::{Follow, Now, Walk};
use crate::code::{Flow, Place, Role, UNCONDITIONAL};
use crate::shadow::Span;
use crate::{Demand, Instance, LineId};

/// The moves of a value on one line.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    /// `None` where no code of the user's is on the stack.
    pub line: Option<LineId>,
    /// The first store there, or the input.
    pub instance: Instance,
}

impl Walk {
    pub(super) fn trace_move(&mut self, now: &Now<'_>, flow: &Flow, spans: &[Span]) {
        self.progress.relevant += 1;
        let owner = self.owner(now.op);
        let is_store = flow.to.iter().any(|it| matches!(it, Place::Memory(_)));
        self.extend_path(owner.map(|it| it.line), now.instance(), is_store);
        let is_in_test = self.is_in_adapter(now)
            || self.tested.is_some_and(|test| {
                self.thread
                    .frames
                    .last()
                    .is_some_and(|it| it.cfa == test.frame)
                    && owner.is_none_or(|it| it.line == test.line)
            });
        for &span in spans {
            let is_tested = span.demand.detour() > 0 && is_in_test;
            let demand = span.demand.direct().via(is_tested.into());
            if self.is_move(now, flow) || is_tested && !flow.from.is_empty() {
                self.pass_on(now, flow, Span { demand, ..span });
            } else if flow.overwrites {
                self.trace_making(now, demand);
            }
        }
    }

    pub(super) fn extend_path(&mut self, line: Option<LineId>, instance: Instance, is_write: bool) {
        let is_users = (self.thread.frames.last()).is_some_and(|it| it.is_within_user);
        match self.path.last_mut() {
            // The compiler's own moves, such as those of a prologue, are no part of the story.
            Some(_) if line.is_none() && is_users => {}
            Some(last) if last.line == line && is_write => last.instance = instance,
            Some(last) if last.line == line => {}
            _ => self.path.push(Move { line, instance }),
        }
    }

    /// Goes on from an instruction that makes the value, if it only passes on a variant.
    pub(super) fn trace_making(&mut self, now: &Now<'_>, demand: Demand) {
        let frames = &self.thread.frames;
        let residual = frames
            .iter()
            .rposition(|it| it.function.role == Role::Residual);
        let is_adapted = self.follow == Follow::Variant
            && self.is_in_adapter(now)
            && now.op.flows.iter().all(|it| it.from.is_empty());
        let (frame, pc) = match residual.and_then(|it| it.checked_sub(1)) {
            Some(caller) => (caller, frames[caller].pc),
            None if is_adapted && !frames.is_empty() => (frames.len() - 1, now.op.pc),
            None => return,
        };
        let region = frames[frame].function.flow().region_at(pc);
        if region != UNCONDITIONAL {
            self.wait_in(frame, region, demand.via(1));
        }
    }

    pub(super) fn trace_test(&mut self, now: &Now<'_>, demand: Demand) {
        if demand.is_some() {
            self.progress.relevant += 1;
            // What is tested is a variant, whatever was made of it.
            (self.tested, self.follow) = (self.owner(now.op), Follow::Variant);
            self.demand_inputs(now, demand);
        }
    }
}
