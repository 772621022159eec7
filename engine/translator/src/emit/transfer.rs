//! Jumps, calls and returns: where ticks are counted and addresses are looked up.
//!
//! Each call stays a `call` and each return a `ret`, so that the processor's return predictor keeps
//! working. The callee's entry swaps the pushed address for the original one. A return points the
//! stack pointer at the table entry that holds its landing, and the landing points it back.

use std::ops::Range;

use iced_x86::Code;
use reprise_abi::{Address, Gpr};

use super::{Emitter, JUMP_ENTRY_OFFSET, Scope, TOP_OF_STACK};
use crate::Stability;
use crate::asm::{Condition, Label, Operand};
use crate::body::{Body, Flow, Step, Target};
use crate::convention::{LINK, TARGET};
use crate::flags::{self, Epilogue};
use crate::layout::{Exit, JUMPS, RETURNS, Table, vector};
use crate::translation::SiteState;

pub(super) const SHORT_JUMP: u8 = 0xeb;
const LOOP_ALIGNMENT: u64 = 16;

pub(super) fn condition_of(branch: &Step) -> Condition {
    // iced numbers the conditions as the opcodes do, from 1.
    Condition(branch.instruction.condition_code() as u8 - 1)
}

impl Emitter<'_> {
    pub(super) fn jump(&mut self, scope: &Scope<'_>, step: &Step, target: Target) {
        match target {
            Target::Direct(to) => self.edge(scope, step, to),
            Target::Bound(to) => self.jump_out(to, true),
            Target::Unknown => {
                self.convention.leave(&mut self.asm);
                self.load_target(step);
                self.jump_to_target();
            }
        }
    }

    /// The targets of backward branches that get a tick in front of them, so that a branch can
    /// stay one instruction. Falling into one then takes a jump, so it must be rare: either
    /// impossible, or the way into a loop, whose head compilers align.
    pub(super) fn loop_heads(&mut self, body: &Body) -> Vec<(Address, Label)> {
        let backward = |step: &Step| match step.flow {
            Flow::Branch(to) if to <= step.pc() => body.index_of(to),
            _ => None,
        };
        let mut heads: Vec<_> = body.steps.iter().filter_map(backward).collect();
        heads.sort_unstable();
        heads.dedup();
        let mut labelled = Vec::new();
        for index in heads {
            let pc = body.steps[index].pc();
            let is_fallen_into = body.steps[..index].last().is_none_or(Step::falls_through);
            if (pc.0.is_multiple_of(LOOP_ALIGNMENT) || !is_fallen_into)
                && self.flags_dead(Some(body), pc)
            {
                labelled.push((pc, self.asm.label()));
            }
        }
        labelled
    }

    /// The tick in front of a loop head.
    pub(super) fn tick_into(&mut self, pc: Address, tick: Label, may_align: bool) {
        let spent = self.defer(move |this| this.exit_from_inside(Exit::Budget, pc));
        let fallen_into = self.asm.short_jump(&[SHORT_JUMP]);
        if may_align && pc.0.is_multiple_of(LOOP_ALIGNMENT) {
            self.asm.align(2 * LOOP_ALIGNMENT);
        }
        self.asm.bind(tick);
        self.asm.decrement(self.convention.budget());
        self.asm.branch(Condition::NEGATIVE, spent);
        self.asm.land(fallen_into);
    }

    pub(super) fn branch(&mut self, scope: &Scope<'_>, step: &Step, to: Address) {
        let condition = condition_of(step);
        let is_forward = to > step.pc();
        let tick = scope.loop_head(to).filter(|_| !is_forward);
        match scope.label(to) {
            Some(label) if is_forward || tick.is_some() => {
                self.asm.branch(condition, tick.unwrap_or(label))
            }
            None if is_forward => {
                let taken = self.defer(move |this| this.jump_out(to, false));
                self.asm.branch(condition, taken);
            }
            _ => {
                let not_taken = self.asm.short_jump_if(condition.inverse());
                self.edge(scope, step, to);
                self.asm.land(not_taken);
            }
        }
    }

    /// A branch over code that is left out, as the way to a panic is. It becomes one that is not taken.
    pub(super) fn branch_around(&mut self, step: &Step) {
        let left_out = step.next_pc();
        let rare = self.defer(move |this| this.jump_out(left_out, false));
        self.asm.branch(condition_of(step).inverse(), rare);
    }

    pub(super) fn counted_branch(&mut self, scope: &Scope<'_>, step: &Step, to: Address) {
        let bytes = scope.body.bytes_of(step);
        let taken = self.asm.short_jump(&bytes[..bytes.len() - 1]);
        let not_taken = self.asm.short_jump(&[SHORT_JUMP]);
        self.asm.land(taken);
        self.edge(scope, step, to);
        self.asm.land(not_taken);
    }

    /// A direct jump, once it is known to be taken.
    fn edge(&mut self, scope: &Scope<'_>, step: &Step, to: Address) {
        let ticks = Target::Direct(to).ticks(step.pc());
        match scope.label(to) {
            Some(label) if !ticks => self.asm.jump(label),
            Some(label) if self.flags_dead(Some(scope.body), to) => {
                let spent = self.defer(move |this| this.exit_from_inside(Exit::Budget, to));
                self.asm.decrement(self.convention.budget());
                self.asm.branch(Condition::NOT_NEGATIVE, label);
                self.asm.jump(spent);
            }
            Some(label) => {
                self.convention.leave(&mut self.asm);
                self.tick();
                self.check_budget(Some(scope.body), to);
                self.convention.enter(&mut self.asm);
                self.asm.jump(label);
            }
            None => self.jump_out(to, ticks),
        }
    }

    /// A direct jump to another unit.
    pub(super) fn jump_out(&mut self, to: Address, ticks: bool) {
        self.convention.leave(&mut self.asm);
        if ticks {
            self.tick();
        }
        self.link(to, false);
    }

    pub(super) fn call(&mut self, scope: &Scope<'_>, step: &Step, target: Target) {
        if let Some(callee) = self.inlinable(scope, target) {
            return self.call_inline(scope, step, target, callee);
        }
        self.convention.leave(&mut self.asm);
        if target == Target::Unknown {
            self.load_target(step);
            self.look_up_target();
        }
        self.prepare_push(step, target);
        match target.address() {
            Some(to) => self.link(to, true),
            None => self.asm.call_through(TARGET),
        }
        self.landing(step.next_pc());
    }

    /// What follows a call that returns to `pc`.
    pub(super) fn landing(&mut self, pc: Address) {
        self.unit.returns.push((pc, self.asm.offset()));
        self.finish_return();
        self.flag_coverage();
        self.convention.enter(&mut self.asm);
    }

    /// Everything of a call up to the push of [`LINK`], which faults if the stack has overflowed.
    pub(super) fn prepare_push(&mut self, step: &Step, target: Target) {
        self.asm.constant(LINK, step.next_pc());
        if target.ticks(step.pc()) {
            self.tick();
            self.site(step.pc(), SiteState::Ticked);
        } else {
            self.site(step.pc(), SiteState::Between);
        }
    }

    pub(super) fn finish_return(&mut self) {
        self.asm.lea(Gpr::Rsp, Operand::Based(LINK, 8));
    }

    /// The steps from each `add rsp` to its return, where that return will remake the flags. One that
    /// is also jumped to does not count, since it has a second form.
    pub(super) fn returns_that_may_use_flags(&self, scope: &Scope<'_>) -> Vec<Range<usize>> {
        let guarded = |(index, step): (usize, &Step)| {
            Some(self.epilogue(scope, index)?.0..index + usize::from(!step.is_label))
        };
        let steps = scope.body.steps.iter().enumerate();
        steps.filter_map(guarded).collect()
    }

    fn epilogue(&self, scope: &Scope<'_>, index: usize) -> Option<(usize, Epilogue)> {
        let step = &scope.body.steps[index];
        let allowed = step.flow == Flow::Return
            && self.options.clobber_dead_flags
            && scope.body.stability == Stability::Fixed
            // A hook stands before only one of the two forms.
            && (scope.hooks.is_bare || !step.is_label);
        allowed.then(|| flags::epilogue(scope.body, index))?
    }

    /// A function's easy case may jump past its epilogue, straight to the return. The other case then
    /// gets a return of its own, in front of that one.
    pub(super) fn return_by_epilogue(&mut self, scope: &Scope<'_>, index: usize) {
        let step = &scope.body.steps[index];
        if step.is_label
            && let Some((_, epilogue)) = self.epilogue(scope, index)
        {
            self.return_by_table(step, Some(epilogue));
        }
    }

    pub(super) fn ret(&mut self, scope: &Scope<'_>, index: usize) {
        let step = &scope.body.steps[index];
        if let Some(copy) = scope.copy {
            self.return_inline(step, copy);
            return self.leave_copy(scope, index, copy);
        }
        let epilogue = self.epilogue(scope, index).filter(|_| !step.is_label);
        self.return_by_table(step, epilogue.map(|(_, epilogue)| epilogue));
    }

    fn return_by_table(&mut self, step: &Step, epilogue: Option<Epilogue>) {
        self.convention.leave(&mut self.asm);
        self.site(step.pc(), SiteState::Between);
        self.asm.load(TARGET, TOP_OF_STACK);
        if step.instruction.code() == Code::Retnq_imm16 {
            let popped = 8 + i32::from(step.instruction.immediate16());
            self.asm.lea(Gpr::Rsp, Operand::Based(Gpr::Rsp, popped));
            return self.jump_to_target();
        }
        self.tick();
        if let Some(epilogue) = epilogue {
            let miss = self.defer(move |this| {
                this.remake_flags(epilogue);
                this.asm.jump_through(vector::RETURN_MISS);
            });
            self.asm.load_u16(LINK, TARGET);
            self.asm.add(TARGET, Operand::Element(RETURNS.keys, LINK));
            self.asm.branch(Condition::NOT_ZERO, miss);
            self.remake_flags(epilogue);
        } else {
            self.probe_cache(RETURNS, |this| this.asm.jump_through(vector::RETURN_MISS));
        }
        self.asm.lea(LINK, Operand::Element(RETURNS.values, LINK));
        self.asm.exchange(LINK, Gpr::Rsp);
        self.asm.ret();
    }

    fn remake_flags(&mut self, epilogue: Epilogue) {
        self.asm
            .lea(TARGET, Operand::Based(Gpr::Rsp, -epilogue.below));
        self.asm.add_constant(TARGET, epilogue.added);
    }

    /// Jumps to the original address in [`TARGET`].
    pub(super) fn jump_to_target(&mut self) {
        self.look_up_target();
        self.tick();
        self.asm
            .lea(TARGET, Operand::Based(TARGET, JUMP_ENTRY_OFFSET as i32));
        self.asm.jump_through(TARGET);
    }

    /// Replaces the original address in [`TARGET`] with an entry that leads to it.
    fn look_up_target(&mut self) {
        let found = self.asm.label();
        self.probe_cache(JUMPS, |this| {
            this.asm.lea(LINK, Operand::At(found));
            this.asm.jump_through(vector::JUMP_MISS);
        });
        self.asm.load(TARGET, Operand::Element(JUMPS.values, LINK));
        self.asm.bind(found);
    }

    /// Looks [`TARGET`] up without touching the flags. A hit leaves its index in [`LINK`].
    fn probe_cache(&mut self, table: Table, miss: impl FnOnce(&mut Self)) {
        self.asm.load(LINK, Gpr::Rcx);
        self.asm.load_u16(Gpr::Rcx, TARGET);
        self.asm
            .load(Gpr::Rcx, Operand::Element(table.keys, Gpr::Rcx));
        self.asm.lea(Gpr::Rcx, Operand::Sum(Gpr::Rcx, TARGET));
        let hit = self.asm.short_jump_if_rcx_is_zero();
        self.asm.load(Gpr::Rcx, LINK);
        miss(self);
        self.asm.land(hit);
        self.asm.load(Gpr::Rcx, LINK);
        self.asm.load_u16(LINK, TARGET);
    }
}
