//! Data dependence: handing the demands on an instruction's results to its inputs.

use reprise_abi::{AddressRange, Gpr};

use super::{Follow, Frame, Now, Walk};
use crate::code::{Attribution, Bytes, Flow, Mapping, Place, Role};
use crate::demand::cost;
use crate::shadow::Span;
use crate::{Cause, Demand};

impl Walk {
    /// Appends the demands on a place to `self.found`.
    pub(super) fn find(&mut self, place: &Place, now: &Now<'_>, takes: bool) {
        match place {
            Place::Register(bytes) => self.thread.registers.find(*bytes, takes, &mut self.found),
            Place::Memory(it) => {
                (self.memory).find(it.range(&now.operands), takes, &mut self.found)
            }
        }
    }

    /// Undoes an instruction that may have written something that is demanded.
    pub(super) fn undo(&mut self, now: &Now<'_>) {
        let mut ends = [0; 2];
        self.found.clear();
        for (flow, end) in now.op.flows.iter().zip(&mut ends) {
            if (flow.condition).is_none_or(|it| now.operands.word(it) as u8 != 0) {
                (flow.to.iter()).for_each(|it| self.find(it, now, flow.overwrites));
            }
            *end = self.found.len();
        }
        if self.found.is_empty() {
            return self.name_value(now);
        }
        let found = std::mem::take(&mut self.found);
        let (first, second) = found.split_at(ends[0]);
        let demanded = now.op.flows.iter().zip([first, second]);
        let demanded = demanded.filter(|(_, spans)| !spans.is_empty());
        match self.follow {
            Follow::Everything => self.explain(now, demanded),
            _ => demanded.for_each(|(flow, spans)| self.trace_move(now, flow, spans)),
        }
        self.found = found;
    }

    /// Unoptimised code may store a value in its variable, and then go on to use the register. The
    /// line of that store is still one that the value has gone through.
    fn name_value(&mut self, now: &Now<'_>) {
        let [flow] = &now.op.flows[..] else {
            return;
        };
        let ([Place::Memory(to)], &[Place::Register(from)]) = (&flow.to[..], &flow.from[..]) else {
            return;
        };
        let is_users = |it: &Frame| it.function.user.as_ref().is_some_and(|it| !it.is_optimised);
        if self.thread.registers.live & from.bit() == 0
            || !(flow.is_move() && to.is_on_stack() && self.follow == Follow::Everything)
            || !self.thread.frames.last().is_some_and(is_users)
            || self.owner(now.op).is_none()
        {
            return;
        }
        let (statement, mut found) = (self.statement(now, Cause::Value), Vec::new());
        self.thread.registers.find(from, true, &mut found);
        for span in found {
            let demand = self.meet(statement, now.op.pc, span.demand);
            self.demand_register(now, from.part(span.offset, span.len), demand);
        }
    }

    fn explain<'a>(
        &mut self,
        now: &Now<'_>,
        demanded: impl Iterator<Item = (&'a Flow, &'a [Span])>,
    ) {
        if self.thread.frames.last().is_some_and(|it| it.is_allocating) {
            // A block that is reallocated keeps its values.
            for (flow, spans) in demanded.filter(|(flow, _)| flow.is_move()) {
                spans.iter().for_each(|&it| self.pass_on(now, flow, it));
            }
            return;
        }
        let statement = self.statement(now, Cause::Value);
        let (mut all, mut is_constant) = (Demand::NONE, true);
        for (flow, spans) in demanded {
            let computes = !flow.from.is_empty() && !self.is_move(now, flow);
            for &span in spans {
                let mut demand = self.meet(statement, now.op.pc, span.demand);
                if computes {
                    demand = demand.computed();
                }
                self.pass_on(now, flow, Span { demand, ..span });
                all = self.slice.sets.merge(all, demand);
            }
            is_constant &= flow.from.is_empty();
            self.demand_pointers(now, flow, all);
        }
        // A variant that is only passed on comes from the one that was tested.
        let is_passed_on = is_constant && self.is_in_adapter(now);
        self.wait_for_branch(
            now.op,
            all.via(if is_passed_on { 0 } else { cost::CONTROL }),
        );
    }

    /// Whether a flow leaves a value as it is.
    pub(super) fn is_move(&self, now: &Now<'_>, flow: &Flow) -> bool {
        flow.is_move()
            || flow.mapping == Mapping::LowBit
                && !matches!(
                    self.attribution(now.op),
                    Attribution::Line { has_and: true, .. }
                )
    }

    pub(super) fn is_in_adapter(&self, now: &Now<'_>) -> bool {
        let role = self.thread.frames.last().map(|it| it.function.role);
        matches!(role, Some(Role::Adapter | Role::Residual))
            || matches!(
                self.attribution(now.op),
                Attribution::Line {
                    is_adapter: true,
                    ..
                }
            )
    }

    /// Demands the bytes of a flow's sources that a span of its destination came from.
    pub(super) fn pass_on(&mut self, now: &Now<'_>, flow: &Flow, span: Span) {
        for source in &flow.from {
            let len = match source {
                Place::Register(bytes) => bytes.len.into(),
                Place::Memory(it) => it.range(&now.operands).len(),
            };
            let (start, end) = (span.offset, span.offset + span.len);
            let shifted = |it: u64, by: i8| it.saturating_add_signed(by.into());
            let (start, end, demand) = match flow.mapping {
                Mapping::Copy(by) => (shifted(start, by), shifted(end, by), span.demand),
                Mapping::SignExtend => (start.min(len.saturating_sub(1)), end, span.demand),
                Mapping::Bytewise => (start, end, span.demand),
                Mapping::LowBit => (start, 1, span.demand),
                Mapping::Whole => (0, len, span.demand),
                Mapping::Select => (0, len, span.demand.via(1)),
            };
            if start < end.min(len) {
                self.demand(now, source, start, end.min(len) - start, demand);
            }
        }
    }

    fn demand(&mut self, now: &Now<'_>, place: &Place, offset: u64, len: u64, demand: Demand) {
        let operand = match place {
            Place::Register(bytes) => {
                return self.demand_register(now, bytes.part(offset, len), demand);
            }
            Place::Memory(operand) => operand,
        };
        let range = AddressRange::sized(operand.range(&now.operands).start + offset, len);
        let sets = &mut self.slice.sets;
        if operand.is_on_stack() {
            self.memory.add(range, demand, sets);
        } else if self.constants.iter().any(|it| it.covers(range)) {
            // What is read from a table or a literal was made by choosing where to read.
            if self.follow == Follow::Everything {
                let pointers = operand.pointers.into_iter().flatten();
                pointers.for_each(|it| self.demand_register(now, it, demand));
            }
        } else if let Some(operands) = self.thread.frames.last().and_then(|it| it.compared) {
            let parts = operands.into_iter().filter_map(|it| it.intersect(range));
            parts.for_each(|part| self.memory.add(part, demand, sets));
        } else {
            self.memory.add(range, demand, sets);
        }
    }

    pub(super) fn demand_register(&mut self, now: &Now<'_>, bytes: Bytes, demand: Demand) {
        let is_frame_pointer = bytes.register == Gpr::Rbp as u8
            && *(now.op.has_frame_pointer).get_or_init(|| self.code.has_frame_pointer(now.op.pc));
        if !is_frame_pointer {
            (self.thread.registers).add(bytes, demand, &mut self.slice.sets);
        }
    }

    /// Demands the registers that say where a flow reads and writes.
    pub(super) fn demand_pointers(&mut self, now: &Now<'_>, flow: &Flow, demand: Demand) {
        if (self.thread.frames.last()).is_some_and(|it| it.is_scheduling) {
            return;
        }
        for &pointer in &flow.pointers {
            self.demand_register(now, pointer, demand.via(cost::POINTER));
        }
    }
}
