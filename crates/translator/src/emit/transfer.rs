//! Jumps, calls and returns: where ticks are counted and addresses are looked up.
//!
//! Each call stays a `call` and each return a `ret`, so that the processor's return predictor keeps
//! working. The callee's entry swaps the pushed address for the original one. A return points the
//! stack pointer at the table entry that holds its landing, and the landing points it back.

use std::ops::Range;
use std::rc::Rc;

use iced_x86::Code;
use reprise_abi::{Address, Gpr};

use super::{Copy, Emitter, JUMP_ENTRY_OFFSET, Scope, TOP_OF_STACK};
use crate::asm::{Condition, Label, Operand};
use crate::body::{Body, Flow, Step, Target};
use crate::convention::{LINK, TARGET};
use crate::flags::{self, Epilogue};
use crate::inline::Inlinable;
use crate::layout::{Exit, JUMPS, RETURNS, Table, vector};
use crate::translation::SiteState;
use crate::{Convention, Stability};

const SHORT_JUMP: u8 = 0xeb;
const LOOP_ALIGNMENT: u64 = 16;

fn condition_of(branch: &Step) -> Condition {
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
        let fallen_into = self.asm.hop(&[SHORT_JUMP]);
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
                let not_taken = self.asm.hop_if(condition.inverse());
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
        let taken = self.asm.hop(&bytes[..bytes.len() - 1]);
        let not_taken = self.asm.hop(&[SHORT_JUMP]);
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

    /// Makes a real call out of one that has been copied so far, to go on at `pc`.
    pub(super) fn call_rest(&mut self, pc: Address, copy: &Copy) {
        self.asm.pop(LINK);
        self.link(pc, true);
        self.landing(copy.return_address);
    }

    /// What follows a call that returns to `pc`.
    fn landing(&mut self, pc: Address) {
        self.unit.returns.push((pc, self.asm.offset()));
        self.finish_return();
        self.flag_visit();
        self.convention.enter(&mut self.asm);
    }

    /// Everything of a call up to the push of [`LINK`], which faults if the stack has overflowed.
    fn prepare_push(&mut self, step: &Step, target: Target) {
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

    fn inlinable(&mut self, scope: &Scope<'_>, target: Target) -> Option<Rc<Inlinable>> {
        let allowed = self.options.inline
            && self.convention == Convention::BETWEEN
            && scope.body.stability == Stability::Fixed;
        let entry = target.address().filter(|_| allowed)?;
        let callee = self.callees.callee(self.source, entry, self.options);
        // In a copy, a landing would be one of several for the same address.
        callee.filter(|callee| callee.rest.is_none() || scope.copy.is_none())
    }

    fn call_inline(
        &mut self,
        scope: &Scope<'_>,
        step: &Step,
        target: Target,
        callee: Rc<Inlinable>,
    ) {
        self.prepare_push(step, target);
        self.asm.push(LINK);
        let copy = Copy {
            return_address: step.next_pc(),
            flags_dead_after: callee.writes_anywhere
                && self.flags_dead(Some(scope.body), step.next_pc()),
            done: self.asm.label(),
            callee,
        };
        self.body(&copy.callee.body, Some(&copy));
        self.asm.bind(copy.done);
    }

    /// The steps from each `add rsp` to its return, where that return will remake the flags.
    pub(super) fn returns_that_may_use_flags(&self, scope: &Scope<'_>) -> Vec<Range<usize>> {
        let steps = scope.body.steps.iter().enumerate();
        steps
            .filter(|(_, step)| step.flow == Flow::Return)
            .filter_map(|(index, _)| Some(self.epilogue(scope, index)?.0..index + 1))
            .collect()
    }

    fn epilogue(&self, scope: &Scope<'_>, index: usize) -> Option<(usize, Epilogue)> {
        let allowed = self.options.clobber_dead_flags && scope.body.stability == Stability::Fixed;
        flags::epilogue(scope.body, index).filter(|_| allowed)
    }

    pub(super) fn ret(&mut self, scope: &Scope<'_>, index: usize) {
        let step = &scope.body.steps[index];
        if let Some(copy) = scope.copy {
            self.return_inline(step, copy);
            return self.leave_copy(scope, index, copy);
        }
        self.convention.leave(&mut self.asm);
        self.site(step.pc(), SiteState::Between);
        self.asm.load(TARGET, TOP_OF_STACK);
        if step.instruction.code() == Code::Retnq_imm16 {
            let popped = 8 + i32::from(step.instruction.immediate16());
            self.asm.lea(Gpr::Rsp, Operand::Based(Gpr::Rsp, popped));
            return self.jump_to_target();
        }
        self.tick();
        if let Some((_, epilogue)) = self.epilogue(scope, index) {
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

    /// Goes on in the caller, after the step at `index`.
    pub(super) fn leave_copy(&mut self, scope: &Scope<'_>, index: usize, copy: &Copy) {
        if (index + 1..scope.body.steps.len()).any(|later| scope.emits(later)) {
            self.asm.jump(copy.done);
        }
    }

    fn remake_flags(&mut self, epilogue: Epilogue) {
        self.asm
            .lea(TARGET, Operand::Based(Gpr::Rsp, -epilogue.below));
        self.asm.add_constant(TARGET, epilogue.added);
    }

    fn return_inline(&mut self, step: &Step, copy: &Copy) {
        let pc = step.pc();
        if copy.flags_dead_after {
            // Only a wild store brings us there, and then the flags mean nothing.
            let smashed = self.defer(move |this| this.jump_through_stack());
            self.asm.constant(LINK, copy.return_address);
            self.asm.compare(LINK, TOP_OF_STACK);
            self.asm.branch(Condition::NOT_ZERO, smashed);
        } else if copy.callee.writes_anywhere {
            self.asm.load(LINK, Gpr::Rcx);
            self.asm.load(TARGET, TOP_OF_STACK);
            self.asm.negated_constant(Gpr::Rcx, copy.return_address);
            self.asm.lea(Gpr::Rcx, Operand::Sum(Gpr::Rcx, TARGET));
            let intact = self.asm.hop_if_rcx_is_zero();
            let smashed = self.defer(move |this| {
                this.asm.load(Gpr::Rcx, LINK);
                this.jump_through_stack();
            });
            self.asm.jump(smashed);
            self.asm.land(intact);
            self.asm.load(Gpr::Rcx, LINK);
        }
        self.site(pc, SiteState::Between);
        self.asm.pop(LINK);
        self.tick();
    }

    /// A return without the return table.
    fn jump_through_stack(&mut self) {
        self.asm.pop(TARGET);
        self.jump_to_target();
    }

    /// Jumps to the original address in [`TARGET`].
    fn jump_to_target(&mut self) {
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
        let hit = self.asm.hop_if_rcx_is_zero();
        self.asm.load(Gpr::Rcx, LINK);
        miss(self);
        self.asm.land(hit);
        self.asm.load(Gpr::Rcx, LINK);
        self.asm.load_u16(LINK, TARGET);
    }
}
