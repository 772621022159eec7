//! What may stand before an instruction: a check that it is still there, a breakpoint, a switch point,
//! a look at its access to memory, a probe, and its part of the instruction log.

use iced_x86::{InstructionInfoFactory, Register};
use reprise_abi::{Address, AddressRange, Gpr};

use super::Emitter;
use crate::asm::{Condition, Operand};
use crate::body::{self, Body, Flow};
use crate::convention::{LINK, TARGET};
use crate::layout::{AT_POINT, Exit, vector};
use crate::{Access, Probe, Stability, Watching};

/// The breakpoints and probes of one body.
pub(super) struct Hooks {
    breakpoints: Vec<Address>,
    probes: Vec<Probe>,
    /// Whether nothing at all can stand before its instructions, as in most recordings.
    pub is_bare: bool,
}

/// Volatile code is compared with what was translated at the start of each stretch in which
/// nothing can have changed it. Only there may it be entered.
pub(super) fn close_unchecked_entrances(body: &mut Body) {
    if body.stability == Stability::Fixed {
        return;
    }
    let mut factory = InstructionInfoFactory::new();
    for index in 1..body.steps.len() {
        let before = body.steps[index - 1];
        let may_have_written = matches!(before.flow, Flow::Call(_) | Flow::Syscall)
            || body::stores(&mut factory, &before.instruction)
                .any(|store| store.base() != Register::RSP);
        let step = &mut body.steps[index];
        step.enterable = step.is_label || may_have_written;
    }
}

impl Emitter<'_> {
    pub(super) fn hooks(&mut self, range: AddressRange) -> Hooks {
        self.covers(range);
        let mut probes = self.source.probes(range);
        probes.sort_by_key(|probe| probe.address);
        let (breakpoints, source) = (self.source.breakpoints(range), &*self.source);
        let looks_at_accesses = source.watching() != Watching::Nothing
            || source.has_switch_points()
            || source.logs_instructions();
        Hooks {
            is_bare: breakpoints.is_empty() && probes.is_empty() && !looks_at_accesses,
            breakpoints,
            probes,
        }
    }

    /// Returns the offset of each [`Phase`](crate::Phase).
    pub(super) fn before_instruction(
        &mut self,
        body: &Body,
        index: usize,
        hooks: &Hooks,
    ) -> [u32; 3] {
        let step = &body.steps[index];
        let arrived = self.asm.offset();
        if hooks.is_bare && body.stability == Stability::Fixed {
            return [arrived; 3];
        }
        if body.stability == Stability::Volatile && step.enterable {
            let next = body.steps[index + 1..].iter().find(|step| step.enterable);
            let end = next.map_or(body.range.end, |step| step.pc());
            self.check_unchanged(step.pc(), body.bytes(AddressRange::new(step.pc(), end)));
        }
        if hooks.breakpoints.contains(&step.pc()) {
            self.breakpoint(body, step.pc());
        }
        if self.source.is_switch_point(&step.instruction) {
            self.call_runtime(AT_POINT, step.pc(), &[]);
        }
        let past_breakpoint = self.asm.offset();
        if self.source.logs_accesses()
            && let Some(access) = Access::of(&step.instruction)
        {
            self.log_access(step.pc(), access);
        }
        let probe = hooks.probes.binary_search_by_key(&step.pc(), |p| p.address);
        let store = self.source.watching().checked(&step.instruction);
        if let Some(store) = store.filter(|_| step.flow == Flow::Plain) {
            self.check_store(body, step.pc(), store, probe.is_ok());
        }
        if let Ok(found) = probe {
            self.call_runtime(vector::PROBE, step.pc(), &hooks.probes[found].encode());
        }
        let past_probe = self.asm.offset();
        if self.source.logs_instructions() {
            self.log_instruction(body, index);
        }
        [arrived, past_breakpoint, past_probe]
    }

    fn breakpoint(&mut self, body: &Body, pc: Address) {
        if !self.flags_dead(Some(body), pc) {
            return self.call_runtime(vector::BREAKPOINT, pc, &[]);
        }
        let closed = self.defer(move |this| this.exit_from_inside(Exit::Breakpoint, pc));
        self.asm.compare_with_zero(self.convention.budget());
        self.asm.branch(Condition::NOT_POSITIVE, closed);
    }

    /// Hands the routine a pointer to `data`. It comes back to just after that.
    pub(super) fn call_runtime(&mut self, routine: Address, pc: Address, data: &[u8]) {
        let after = self.asm.label();
        self.convention.leave(&mut self.asm);
        self.asm.constant(TARGET, pc);
        self.asm.lea(LINK, Operand::At(after));
        self.asm.jump_through(routine);
        self.asm.bind(after);
        self.asm.bytes(data);
        self.convention.enter(&mut self.asm);
    }

    fn check_unchanged(&mut self, pc: Address, expected: &[u8]) {
        let restore = |this: &mut Self| {
            this.asm.flags_from_rax();
            this.asm.load(Gpr::Rax, LINK);
        };
        let stale = self.defer(move |this| {
            restore(this);
            this.exit(Exit::Stale, pc);
        });
        self.convention.leave(&mut self.asm);
        self.asm.load(LINK, Gpr::Rax);
        self.asm.flags_to_rax();
        self.asm.constant(TARGET, pc);
        let width = if expected.len() < 4 { 1 } else { 4 };
        for start in (0..expected.len()).step_by(width) {
            // The last piece overlaps the one before, so that nothing past the end is read.
            let start = start.min(expected.len() - width);
            let piece = Operand::Based(TARGET, start as i32);
            self.asm
                .compare_bytes(piece, &expected[start..start + width]);
            self.asm.branch(Condition::NOT_ZERO, stale);
        }
        restore(self);
        self.convention.enter(&mut self.asm);
    }
}
