//! Control dependence: the branches and calls that let an instruction run, or kept a store from running.

use reprise_abi::{Address, AddressRange, Gpr};
use reprise_replayer::InstructionLog;

use super::{Follow, Now, Walk};
use crate::code::{Attribution, Block, BlockId, Bytes, LOGGED_ARGUMENTS, Op, UNCONDITIONAL};
use crate::demand::cost;
use crate::shadow::Span;
use crate::{Cause, Demand, LineId};

/// How many runs of one branch are searched for a skipped store. A loop's other rounds add no line.
const MOST_CHECKS: u32 = 1 << 10;
/// The bytes below the stack pointer that a function may use.
const RED_ZONE: u64 = 128;

impl Walk {
    /// Has the top frame wait for the branch or the call that led to an instruction.
    pub(super) fn wait_for_branch(&mut self, op: &Op, demand: Demand) {
        let Some(top) = self.thread.frames.last() else {
            return;
        };
        let region = match top.is_scheduling {
            true => UNCONDITIONAL,
            false => *op
                .region
                .get_or_init(|| top.function.flow().region_at(op.pc)),
        };
        self.wait_in(self.thread.frames.len() - 1, region, demand);
    }

    pub(super) fn wait_in(&mut self, frame: usize, region: BlockId, demand: Demand) {
        let waiting = &mut self.thread.frames[frame].waiting;
        match waiting.iter_mut().rfind(|(other, _)| *other == region) {
            Some((_, earlier)) => *earlier = self.slice.sets.merge(*earlier, demand),
            None => waiting.push((region, demand)),
        }
    }

    /// Undoes a branch that went to `way`.
    pub(super) fn undo_branch(&mut self, now: &Now<'_>, way: Address) {
        let Some(top) = self.thread.frames.last_mut() else {
            return;
        };
        let mut demand = Demand::NONE;
        top.waiting.retain(|&mut (region, waiting)| {
            let is_met = region != UNCONDITIONAL && top.function.flow().controls(now.op.pc, region);
            if is_met {
                demand = self.slice.sets.merge(demand, waiting);
            }
            !is_met
        });
        if self.follow != Follow::Everything {
            return self.trace_test(now, demand);
        }
        let skipped = self.skipped_store(now, way);
        if !demand.is_some() && skipped.is_none() {
            return;
        }
        let is_users = self.attribution(now.op) != Attribution::Library;
        let edge = is_users.then_some((now.op.pc, way));
        let mut statement = self.statement(now, Cause::Branch { edge });
        if let Some((missed, line)) = skipped {
            if !demand.is_some() || missed.total() < demand.total() {
                statement = statement.map(|it| it.with(|run| run.skipped = line));
            }
            demand = self.slice.sets.merge(demand, missed);
        }
        let demand = self.meet(statement, now.op.pc, demand);
        self.demand_inputs(now, demand);
        self.wait_for_branch(now.op, demand.via(cost::CONTROL));
    }

    /// Demands all that an instruction reads.
    pub(super) fn demand_inputs(&mut self, now: &Now<'_>, demand: Demand) {
        for flow in &now.op.flows {
            let (offset, len) = (0, u32::MAX.into());
            self.pass_on(
                now,
                flow,
                Span {
                    offset,
                    len,
                    demand,
                },
            );
            if self.follow == Follow::Everything {
                self.demand_pointers(now, flow, demand);
            }
        }
    }

    /// The demand on the memory that a branch has kept from being written, and the line that would have.
    fn skipped_store(&mut self, now: &Now<'_>, way: Address) -> Option<(Demand, Option<LineId>)> {
        let (skipped, first_slot) = now.op.skipped.as_ref()?;
        (now.op.checks.get() < MOST_CHECKS).then_some(())?;
        now.op.checks.update(|it| it + 1);
        let (mut all, mut nearest) = (Demand::NONE, None);
        for (store, range) in skipped.stores(way, now.operands, *first_slot) {
            self.found.clear();
            self.memory.find(range, false, &mut self.found);
            let cost = if store.is_possible {
                cost::SKIPPED_CALL
            } else {
                cost::SKIPPED_STORE
            };
            for demand in self.found.iter().map(|it| it.demand.via(cost)) {
                if !all.is_some() || demand.total() < all.total() {
                    nearest = Some(store.pc);
                }
                all = self.slice.sets.merge(all, demand);
            }
        }
        let function = &self.thread.frames.last()?.function;
        match self.code.attribution(function, nearest?) {
            Attribution::Line { id, .. } => Some((all, Some(id))),
            _ => Some((all, None)),
        }
    }

    /// Undoes a call: closes the callee's frame, and hands what waited there to the caller.
    pub(super) fn undo_call(&mut self, now: &Now<'_>, caller: &Block) {
        let (sp, mut demand) = (now.operands.sp, Demand::NONE);
        while let Some(callee) = self.thread.frames.pop_if(|it| it.cfa <= sp) {
            for (_, waiting) in callee.waiting {
                demand = self.slice.sets.merge(demand, waiting);
            }
            // What the callee read there without writing it was never initialised.
            let frame = AddressRange::new(callee.lowest - RED_ZONE, callee.cfa);
            self.memory.find(frame, true, &mut self.found);
            self.found.clear();
        }
        self.thread.enter(&self.code, &caller.function, sp);
        // Why the runtime started the user's code is no question about that code.
        let is_runtime = |it: &super::Frame| it.is_scheduling && !it.is_within_user;
        if !demand.is_some()
            || self.follow != Follow::Everything
            || self.thread.frames.last().is_some_and(is_runtime)
        {
            return;
        }
        let statement = self.statement(now, Cause::Call);
        let is_own = statement.is_none_or(|it| it.has(demand));
        let demand = self.meet(statement, now.op.pc, demand);
        self.demand_inputs(now, demand.via(cost::POINTER));
        self.wait_for_branch(now.op, demand.via(if is_own { 0 } else { cost::CONTROL }));
    }

    /// Undoes the return that ends the block of entry `index`: opens its frame.
    pub(super) fn undo_return(
        &mut self,
        now: &Now<'_>,
        callee: &Block,
        log: &InstructionLog,
        index: usize,
    ) {
        let (sp, landing) = (now.operands.sp, log.entries[index + 1].pc);
        let (mut was_allocating, mut is_comparison) = (false, false);
        if let Some(caller) = self.thread.frames.last_mut() {
            (caller.pc, was_allocating) = (landing - 1, caller.is_allocating);
            is_comparison = caller.function.is_apart_from(&callee.function)
                && caller.function.compares_before(landing);
        }
        self.thread.push(&self.code, &callee.function, sp + 8, sp);
        let Some(top) = self.thread.frames.last_mut() else {
            return;
        };
        if is_comparison {
            top.compared = compared(log, index, top.cfa);
        }
        if top.is_allocating && !was_allocating {
            self.found.clear();
            (self.thread.registers).find(Bytes::gpr(Gpr::Rax), true, &mut self.found);
            for span in std::mem::take(&mut self.found) {
                self.allocate(now, span.demand);
            }
        }
    }

    /// Meets a demand on the address that an allocator returns.
    fn allocate(&mut self, now: &Now<'_>, demand: Demand) {
        if self.follow != Follow::Everything {
            return self.trace_making(now, demand);
        }
        let statement = self.statement(now, Cause::Value);
        self.meet(statement, now.op.pc, demand);
    }
}

/// The operands of the call of `memcmp` whose frame is at `cfa`, unless that came before the log.
fn compared(log: &InstructionLog, index: usize, cfa: Address) -> Option<[AddressRange; 2]> {
    let call = log.entries[..index]
        .iter()
        .rposition(|it| it.sp == cfa && !it.is_stop)?;
    let words = &log.words[..log.entries[call + 1].first_word as usize];
    let &[one, other, len]: &[u64; LOGGED_ARGUMENTS.len()] = words.last_chunk()?;
    Some([one, other].map(|start| AddressRange::sized(Address(start), len)))
}
