//! The walk along one path: through the instructions that only moved a value, to where it was made.
//!
//! `?` and the methods of `Option` and `Result` move a variant by testing it and making it anew. So
//! there the path goes on from the test, and a demand with a detour is one on the way to that.

use super::{Now, Walk};
use crate::Demand;
use crate::code::{Flow, Place, Role};
use crate::shadow::Span;

impl Walk {
    pub(super) fn trace_move(&mut self, now: &Now<'_>, flow: &Flow, spans: &[Span]) {
        self.progress.relevant += 1;
        let is_store = flow.to.iter().any(|it| matches!(it, Place::Memory(_)));
        if is_store {
            self.path.push(now.instance());
        }
        for &span in spans {
            let is_tested = span.demand.detour > 0 && !is_store;
            let demand = Demand {
                detour: is_tested.into(),
                ..span.demand
            };
            match flow.is_move() || is_tested {
                true => self.pass_on(now, flow, Span { demand, ..span }),
                // A conditional move is followed by its other flow.
                false if !flow.overwrites => {}
                false => self.trace_making(now, demand),
            }
        }
    }

    /// Goes on from an instruction that makes the value, if it only passes on a variant.
    pub(super) fn trace_making(&mut self, now: &Now<'_>, demand: Demand) {
        let (frames, test) = (&self.thread.frames, demand.via(1));
        let residual = frames
            .iter()
            .rposition(|it| it.function.role == Role::Residual);
        if let Some(caller) = residual.and_then(|it| it.checked_sub(1)) {
            let region = frames[caller].function.flow().region_at(frames[caller].pc);
            self.wait_in(caller, region, test);
        } else if self.is_in_adapter(now) && now.op.flows.iter().all(|it| it.from.is_empty()) {
            self.wait_for_branch(now.op, test);
        }
    }

    pub(super) fn trace_test(&mut self, now: &Now<'_>, demand: Demand) {
        if demand.is_some() {
            self.progress.relevant += 1;
            self.demand_inputs(now, demand);
        }
    }
}
