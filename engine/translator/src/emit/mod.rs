//! Laying a unit out: its entry, each instruction in turn, then the code that seldom runs.

mod copy;
mod hooks;
mod inline;
mod log;
mod transfer;
mod watch;

use std::ops::Range;
use std::rc::Rc;

use iced_x86::Encoder;
use reprise_abi::{Address, AddressRange, Gpr};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::hooks::Hooks;
use crate::asm::{Assembler, Condition, Label, Operand};
use crate::body::{Body, Flow, Step, Target};
use crate::convention::{BUDGET, LINK, TARGET};
use crate::inline::{Callees, Inlinable};
use crate::layout::{AT_SYSCALL, Exit, vector};
use crate::translation::{Entrance, Link, Phase, Resume, Site, SiteState, Translation};
use crate::{Convention, Options, Source, flags};

/// An entry opens with the store that puts a call's original return address on the stack. A jump
/// enters this many bytes on.
pub const JUMP_ENTRY_OFFSET: u64 = 4;

const TOP_OF_STACK: Operand = Operand::Based(Gpr::Rsp, 0);

/// How control reaches an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arrival {
    /// By a call or a jump.
    Jump,
    /// By a return.
    Return,
}

/// Translates the code around `pc` to run at `origin`. `None` if no instruction stands at `pc`.
pub fn translate(
    source: &mut dyn Source,
    pc: Address,
    origin: Address,
    options: Options,
) -> Option<Translation> {
    let mut body = Body::around(source, pc, options)?;
    hooks::close_unchecked_entrances(&mut body);
    let convention = Convention::for_instructions(body.steps.iter().map(|step| &step.instruction));
    let mut emitter = Emitter::new(source, origin, convention, options);
    emitter.unit.stability = body.stability;
    emitter.unit.entrances.reserve(body.steps.len());
    emitter.unit.sites.reserve(body.steps.len());

    emitter.asm.store(TOP_OF_STACK, LINK);
    emitter.flag_coverage();
    // Every endless run passes a loop's back edge, or the entry of a unit that leads to another.
    if leads_elsewhere(&body) {
        emitter.check_budget(Some(&body), body.range.start);
    }
    convention.enter(&mut emitter.asm);
    emitter.callees = std::mem::take(emitter.source.callees());
    emitter.body(&body, None);
    emitter.callees.trim();
    *emitter.source.callees() = std::mem::take(&mut emitter.callees);
    let unit = emitter.finish();
    if unit.resume(pc, Phase::Arrived).is_none() {
        // It lies in an epilogue whose return relies on the instructions before it.
        let options = Options {
            functions: false,
            ..options
        };
        return translate(source, pc, origin, options);
    }
    Some(unit)
}

/// Code for `origin` that enters the unit at `unit` in the middle, at original address `pc`.
pub fn entry_stub(
    source: &mut dyn Source,
    pc: Address,
    arrival: Arrival,
    (unit, resume): (Address, Resume),
    origin: Address,
    options: Options,
) -> Vec<u8> {
    let mut emitter = Emitter::new(source, origin, resume.convention, options);
    match arrival {
        Arrival::Jump => emitter.asm.store(TOP_OF_STACK, LINK),
        Arrival::Return => emitter.finish_return(),
    }
    emitter.flag_coverage();
    emitter.check_budget(None, pc);
    if emitter.source.logs_instructions() {
        emitter.log_entry(pc);
    }
    resume.convention.enter(&mut emitter.asm);
    emitter.asm.jump_to(unit + u64::from(resume.offset));
    emitter.finish().code
}

fn leads_elsewhere(body: &Body) -> bool {
    let stays = |step: &Step| match step.flow {
        Flow::Plain | Flow::Return | Flow::Syscall | Flow::Special => true,
        _ => step.jump_target().is_some_and(|to| body.range.contains(to)),
    };
    !body.steps.iter().all(stays) || body.steps.last().is_some_and(Step::falls_through)
}

/// Code to emit after the rest, out of the way of what usually runs.
type Deferred<'a> = Box<dyn FnOnce(&mut Emitter<'a>) + 'a>;

struct Emitter<'a> {
    source: &'a mut dyn Source,
    options: Options,
    convention: Convention,
    asm: Assembler,
    encoder: Option<Encoder>,
    /// The source's, while a body is emitted.
    callees: Callees,
    /// The exit that stands in for each target until it is linked, as `(call, jump)` labels.
    unlinked: FxHashMap<Address, (Label, Label)>,
    /// If the unit copies its own head, the step after that, and the entry that leads to it.
    own_rest: Option<(Address, Label)>,
    /// How many words the instruction log has taken since its last entry.
    logged_words: usize,
    deferred: Vec<(Label, Deferred<'a>)>,
    unit: Translation,
}

/// A body being emitted.
struct Scope<'b> {
    body: &'b Body,
    /// The label of its first step. Those of the others follow.
    labels: Label,
    copy: Option<&'b Copy>,
    /// For the steps that have one, the label of the tick that leads into them.
    loop_heads: Vec<(Address, Label)>,
    hooks: Hooks,
}

/// A function being copied into its caller.
struct Copy {
    callee: Rc<Inlinable>,
    return_address: Address,
    /// Whether the caller can do without the flags that the function returns with.
    flags_dead_after: bool,
    done: Label,
}

impl Scope<'_> {
    fn emits(&self, index: usize) -> bool {
        self.copy.is_none_or(|copy| copy.callee.returns[index])
    }

    /// Whether the code for `pc` comes right after that for the step at `index`.
    fn follows(&self, index: usize, pc: Address) -> bool {
        let next = (index + 1..self.body.steps.len()).find(|&next| self.emits(next));
        next.is_some_and(|next| self.body.steps[next].pc() == pc)
    }

    fn loop_head(&self, pc: Address) -> Option<Label> {
        let index = self.loop_heads.binary_search_by_key(&pc, |&(head, _)| head);
        Some(self.loop_heads[index.ok()?].1)
    }

    fn label(&self, pc: Address) -> Option<Label> {
        let index = self.body.index_of(pc).filter(|&index| self.emits(index))?;
        Some(self.labels.nth(index))
    }
}

impl<'a> Emitter<'a> {
    fn new(
        source: &'a mut dyn Source,
        origin: Address,
        convention: Convention,
        options: Options,
    ) -> Self {
        Self {
            source,
            options,
            convention,
            asm: Assembler::new(origin),
            encoder: None,
            callees: Callees::default(),
            unlinked: FxHashMap::default(),
            own_rest: None,
            logged_words: 0,
            deferred: Vec::new(),
            unit: Translation::default(),
        }
    }

    fn finish(mut self) -> Translation {
        while let Some((label, code)) = self.deferred.pop() {
            self.asm.bind(label);
            code(&mut self);
        }
        self.asm.align(16);
        self.unit.relocations = std::mem::take(&mut self.asm.relocations);
        self.unit.code = self.asm.finish();
        self.unit.convention = self.convention;
        self.unit
    }

    fn defer(&mut self, code: impl FnOnce(&mut Self) + 'a) -> Label {
        let label = self.asm.label();
        self.deferred.push((label, Box::new(code)));
        label
    }

    fn body(&mut self, body: &Body, copy: Option<&Copy>) {
        let scope = Scope {
            body,
            labels: self.asm.labels(body.steps.len()),
            copy,
            loop_heads: self.loop_heads(body),
            hooks: self.hooks(body.range),
        };
        if copy.is_none() {
            self.own_rest = self.rest_of_recursion(&scope);
        }
        let guarded_returns = self.returns_that_may_use_flags(&scope);
        for (index, step) in body.steps.iter().enumerate() {
            if !scope.emits(index) {
                continue;
            }
            if let Some(copy) = copy.filter(|copy| copy.callee.rest == Some(index)) {
                self.asm.bind(scope.labels.nth(index));
                self.call_rest(step.pc(), copy);
                self.leave_copy(&scope, index, copy);
                continue;
            }
            if copy.is_none() {
                self.return_by_epilogue(&scope, index);
                self.enter_rest(body, step.pc());
            }
            if let Some(tick) = scope.loop_head(step.pc()) {
                self.tick_into(step.pc(), tick, scope.copy.is_none());
            }
            self.asm.bind(scope.labels.nth(index));
            let offsets = self.before_instruction(body, index, &scope.hooks);
            let is_inside = |it: &Range<usize>| it.start < index && index < it.end;
            let in_epilogue = guarded_returns.iter().any(is_inside);
            if copy.is_none() && step.enterable && !in_epilogue {
                let pc = step.pc();
                self.unit.entrances.push(Entrance { pc, offsets });
            }
            let next_is_here = index + 1 < body.steps.len() && scope.emits(index + 1);
            if let Flow::Branch(to) = step.flow
                && !next_is_here
                && scope.follows(index, to)
            {
                self.branch_around(step);
                continue;
            }
            self.instruction(&scope, index);
            if step.falls_through() && !next_is_here {
                self.jump_out(step.next_pc(), false);
            }
        }
    }

    fn instruction(&mut self, scope: &Scope<'_>, index: usize) {
        let step = &scope.body.steps[index];
        match step.flow {
            Flow::Plain => {
                self.copy(scope.body, step);
                self.hide_x87_pointers(step);
            }
            Flow::Jump(Target::Direct(to)) if scope.follows(index, to) => {}
            Flow::Jump(target) => self.jump(scope, step, target),
            Flow::Call(target) => self.call(scope, step, target),
            Flow::Branch(to) => self.branch(scope, step, to),
            Flow::CountedBranch(to) => self.counted_branch(scope, step, to),
            Flow::Return => self.ret(scope, index),
            Flow::Syscall if step.instruction.len() == 2 => {
                self.call_runtime(AT_SYSCALL, step.pc(), &[])
            }
            Flow::Syscall => self.exit_from_inside(Exit::Syscall, step.pc()),
            Flow::Special => self.exit_from_inside(Exit::Special, step.pc()),
        }
    }

    fn site(&mut self, pc: Address, state: SiteState) {
        let offset = self.asm.offset();
        self.unit.sites.push(Site { offset, pc, state });
    }

    fn covers(&mut self, range: AddressRange) {
        if !self.unit.covers.contains(&range) {
            self.unit.covers.push(range);
        }
    }

    fn flags_dead(&mut self, body: Option<&Body>, pc: Address) -> bool {
        self.options.clobber_dead_flags && flags::dead_at(self.source, body, pc)
    }

    fn exit(&mut self, why: Exit, pc: Address) {
        self.asm.constant(TARGET, pc);
        self.asm.constant_u8(LINK, why as u8);
        self.asm.jump_through(vector::EXIT);
    }

    fn exit_from_inside(&mut self, why: Exit, pc: Address) {
        self.convention.leave(&mut self.asm);
        self.exit(why, pc);
    }

    fn flag_coverage(&mut self) {
        if let Some(flag) = self.source.coverage_flag() {
            self.asm.store_u8(flag, 1);
        }
    }

    /// Counts a tick, between units. The next entry or back edge checks the count.
    fn tick(&mut self) {
        self.asm.lea(BUDGET, Operand::Based(BUDGET, -1));
    }

    /// Stops at `pc` if the budget is overspent. For use between units.
    fn check_budget(&mut self, body: Option<&Body>, pc: Address) {
        if self.flags_dead(body, pc) {
            let spent = self.defer(move |this| this.exit(Exit::Budget, pc));
            self.asm.compare_with_zero(BUDGET.into());
            return self.asm.branch(Condition::NEGATIVE, spent);
        }
        self.asm.load(LINK, Gpr::Rcx);
        self.asm.load(Gpr::Rcx, BUDGET);
        self.asm.keep_sign_of_rcx();
        let unspent = self.asm.short_jump_if_rcx_is_zero();
        self.asm.load(Gpr::Rcx, LINK);
        self.exit(Exit::Budget, pc);
        self.asm.land(unspent);
        self.asm.load(Gpr::Rcx, LINK);
    }

    /// A direct call or jump to another unit. For use between units.
    fn link(&mut self, target: Address, is_call: bool) {
        let (call, jump) = self.unlinked.get(&target).copied().unwrap_or_else(|| {
            let jump = self.asm.label();
            let call = self.defer(move |this| {
                this.asm.store(TOP_OF_STACK, LINK);
                this.asm.bind(jump);
                this.exit(Exit::MissingJump, target);
            });
            self.unlinked.insert(target, (call, jump));
            (call, jump)
        });
        if is_call {
            self.asm.call(call);
        } else {
            self.asm.jump(jump);
        }
        let offset = self.asm.offset() - 4;
        self.unit.links.push(Link {
            target,
            offset,
            is_call,
        });
    }
}
