//! The calls and returns of a function that is [copied into its caller](crate::inline).

use std::rc::Rc;

use reprise_abi::{Address, Gpr};

use super::transfer::SHORT_JUMP;
use super::{Copy, Emitter, Scope, TOP_OF_STACK};
use crate::asm::{Condition, Label, Operand};
use crate::body::{Body, Flow, Step, Target};
use crate::convention::{LINK, TARGET};
use crate::inline::Inlinable;
use crate::translation::SiteState;
use crate::{Convention, Stability};

impl Emitter<'_> {
    pub(super) fn inlinable(&mut self, scope: &Scope<'_>, target: Target) -> Option<Rc<Inlinable>> {
        let allowed = self.options.inline
            && !self.source.logs_instructions()
            && self.convention == Convention::BETWEEN
            && scope.body.stability == Stability::Fixed;
        let entry = target.address().filter(|_| allowed)?;
        let callee = self.callees.callee(self.source, entry, self.options);
        // In a copy, a landing would be one of several for the same address.
        callee.filter(|callee| callee.rest.is_none() || scope.copy.is_none())
    }

    pub(super) fn call_inline(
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

    /// Makes a real call out of one that has been copied so far, to go on at `pc`.
    pub(super) fn call_rest(&mut self, pc: Address, copy: &Copy) {
        self.asm.pop(LINK);
        match self.own_rest {
            Some((rest, entry)) if rest == pc => self.asm.call(entry),
            _ => self.link(pc, true),
        }
        self.landing(copy.return_address);
    }

    /// Where a function that calls itself goes on after its head. It gets an entry right there, which
    /// spares each such call the jump from a stub.
    pub(super) fn rest_of_recursion(&mut self, scope: &Scope<'_>) -> Option<(Address, Label)> {
        let is_own = |target: &Target| target.address() == Some(scope.body.range.start);
        let own = scope.body.steps.iter().find_map(|step| match step.flow {
            Flow::Call(target) => Some(target).filter(is_own),
            _ => None,
        })?;
        let head = self.inlinable(scope, own)?;
        let rest = head.body.steps[head.rest?].pc();
        scope.label(rest).map(|_| (rest, self.asm.label()))
    }

    /// That entry, if it belongs before `pc`.
    pub(super) fn enter_rest(&mut self, body: &Body, pc: Address) {
        if let Some((_, entry)) = self.own_rest.filter(|&(rest, _)| rest == pc) {
            let fallen_into = self.asm.short_jump(&[SHORT_JUMP]);
            self.asm.bind(entry);
            self.asm.store(TOP_OF_STACK, LINK);
            self.check_budget(Some(body), pc);
            self.asm.land(fallen_into);
        }
    }

    /// Goes on in the caller, after the step at `index`.
    pub(super) fn leave_copy(&mut self, scope: &Scope<'_>, index: usize, copy: &Copy) {
        if (index + 1..scope.body.steps.len()).any(|later| scope.emits(later)) {
            self.asm.jump(copy.done);
        }
    }

    pub(super) fn return_inline(&mut self, step: &Step, copy: &Copy) {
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
            let intact = self.asm.short_jump_if_rcx_is_zero();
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
}
