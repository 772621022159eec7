//! Walks the stack.

use std::rc::Rc;

use gimli::{CfaRule, RegisterRule, X86_64};
use reprise_abi::{Address, Gpr, Memory, Registers, VectorState};

use crate::machine::{Bytecode, Machine};
use crate::registers::{self, GprSet, Known};
use crate::{Place, Program, ScopeId};

/// A stack overflow has more frames than this, but nobody reads them.
const MOST_FRAMES: usize = 1 << 18;

/// One call in progress, be it real or inlined.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Where the frame goes on: for a caller, the return address.
    pub pc: Address,
    /// An address in the instruction that the frame is at: for a caller, within the call.
    pub lookup_pc: Address,
    /// The stack pointer before the call that made the frame. Inlined frames share their host's.
    pub cfa: Option<Address>,
    /// Where it is in the source.
    pub place: Place,
    /// Whether it was inlined into the next frame.
    pub is_inlined: bool,
    /// Which function, or which inlined copy.
    pub scope: ScopeId,
    state: Rc<State>,
}

/// The registers of a real frame.
#[derive(Clone, Debug)]
struct State {
    values: Registers,
    valid: GprSet,
    vectors: Option<VectorState>,
    /// Whether `values.pc` is a return address, rather than an instruction about to run.
    is_calling: bool,
    is_innermost: bool,
}

impl Frame {
    /// The value of a register in this frame, unless a callee may have overwritten it.
    pub fn register(&self, register: Gpr) -> Option<u64> {
        self.registers().gpr(register)
    }

    /// Whether its registers are the thread's own, and not what unwinding has recovered.
    pub fn is_innermost(&self) -> bool {
        self.state.is_innermost
    }

    pub fn registers(&self) -> Known<'_> {
        self.state.known()
    }
}

impl State {
    /// A frame that has stopped between two instructions, and so has all its registers.
    fn stopped(values: Registers, vectors: Option<VectorState>, is_innermost: bool) -> Self {
        Self {
            values,
            valid: GprSet::ALL,
            vectors,
            is_calling: false,
            is_innermost,
        }
    }

    fn known(&self) -> Known<'_> {
        Known {
            values: &self.values,
            valid: self.valid,
            vectors: self.vectors.as_ref(),
        }
    }

    fn lookup_pc(&self) -> Address {
        self.values.pc - u64::from(self.is_calling)
    }

    /// The caller, before any saved register is restored.
    fn caller(&self, cfa: Address, pc: Address, valid: GprSet) -> Self {
        let mut values = Registers { pc, ..self.values };
        values[Gpr::Rsp] = cfa.0;
        Self {
            values,
            valid: self.valid.intersect(valid),
            vectors: None,
            is_calling: true,
            is_innermost: false,
        }
    }

    fn restore(&mut self, register: Gpr, value: Option<u64>) {
        self.values[register] = value.unwrap_or(0);
        self.valid.set(register, value.is_some());
    }
}

/// What unwinding one frame finds.
#[derive(Default)]
struct Step {
    cfa: Option<Address>,
    caller: Option<State>,
}

impl Program {
    /// The innermost real frame, after the frames inlined into it.
    pub fn innermost_frames(
        &self,
        registers: &Registers,
        vectors: Option<&VectorState>,
        memory: &dyn Memory,
    ) -> Vec<Frame> {
        self.real_frames(registers, vectors, memory)
            .next()
            .unwrap_or_default()
    }

    /// The frames of a thread, innermost first. Each is unwound only when it is asked for.
    pub fn frames<'a>(
        &'a self,
        registers: &Registers,
        vectors: Option<&VectorState>,
        memory: &'a dyn Memory,
    ) -> impl Iterator<Item = Frame> + use<'a> {
        self.real_frames(registers, vectors, memory)
            .flatten()
            .take(MOST_FRAMES)
    }

    fn real_frames<'a>(
        &'a self,
        registers: &Registers,
        vectors: Option<&VectorState>,
        memory: &'a dyn Memory,
    ) -> impl Iterator<Item = Vec<Frame>> + use<'a> {
        let mut next = Some(State::stopped(*registers, vectors.cloned(), true));
        std::iter::from_fn(move || {
            let state = Rc::new(next.take()?);
            let Step { cfa, caller } = self.step(&state, memory);
            // Stacks grow down, but a signal handler may run on a stack of its own.
            next = caller.filter(|caller| match caller.is_calling {
                true => {
                    !caller.values.pc.is_null() && caller.values.sp() > state.values.sp()
                        || !state.is_calling && caller.values.sp() == state.values.sp()
                }
                false => caller.values.sp() != state.values.sp(),
            });
            let frame = |(scope, place): (ScopeId, Place)| Frame {
                pc: state.values.pc,
                lookup_pc: state.lookup_pc(),
                is_inlined: scope.depth() > 0,
                state: state.clone(),
                cfa,
                place,
                scope,
            };
            let scopes = self.scopes_at(state.lookup_pc());
            Some(scopes.into_iter().map(frame).collect())
        })
    }

    fn step(&self, state: &State, memory: &dyn Memory) -> Step {
        if self.is_sigreturn(state.values.pc) {
            return Step {
                cfa: Some(state.values.sp()),
                caller: interrupted(state, memory),
            };
        }
        (self.step_by_rules(state, memory))
            .or_else(|| self.step_from_wild_call(state, memory))
            .or_else(|| step_by_frame_pointer(state, memory))
            .unwrap_or_default()
    }

    /// Where a frame has put its caller's registers.
    pub fn saved_registers(&self, frame: &Frame) -> Vec<(gimli::Register, Address)> {
        let find = || {
            let (image, cfa) = (self.image_at(frame.lookup_pc)?, frame.cfa?);
            let rules = (image.module.elf.call_frames()).rules_at(image.linked(frame.lookup_pc))?;
            let saved = rules
                .row
                .registers()
                .filter_map(|(register, rule)| match *rule {
                    RegisterRule::Offset(offset) => Some((*register, cfa.offset(offset))),
                    _ => None,
                });
            Some(saved.collect())
        };
        find().unwrap_or_default()
    }

    /// Whether `pc` is at `mov rax, 15; syscall`, which every C library has handlers return to.
    fn is_sigreturn(&self, pc: Address) -> bool {
        const CODE: &[u8] = b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
        let Some(image) = self.image_at(pc) else {
            return false;
        };
        let code = image.module.elf.bytes_at(image.linked(pc));
        code.starts_with(CODE)
    }

    fn step_by_rules(&self, state: &State, memory: &dyn Memory) -> Option<Step> {
        let image = self.image_at(state.lookup_pc())?;
        let call_frames = image.module.elf.call_frames();
        let rules = call_frames.rules_at(image.linked(state.lookup_pc()))?;
        let machine = Machine {
            registers: state.known(),
            memory,
        };
        let evaluate = |expression: &_, cfa| {
            Bytecode::for_unwinding(rules.expression(expression)?)
                .run(&machine, cfa)
                .ok()
        };
        let cfa = Address(match rules.row.cfa() {
            &CfaRule::RegisterAndOffset { register, offset } => {
                (state.known().get(register)? as u64).wrapping_add_signed(offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        });
        let recover = |register, rule: &RegisterRule<usize>| match rule {
            RegisterRule::SameValue => Some(state.known().get(register)? as u64),
            &RegisterRule::Register(other) => Some(state.known().get(other)? as u64),
            &RegisterRule::Offset(offset) => memory.read_u64(cfa.offset(offset)).ok(),
            &RegisterRule::ValOffset(offset) => Some(cfa.offset(offset).0),
            RegisterRule::Expression(at) => {
                memory.read_u64(Address(evaluate(at, Some(cfa.0))?)).ok()
            }
            RegisterRule::ValExpression(value) => evaluate(value, Some(cfa.0)),
            _ => None,
        };
        let mut caller = state.caller(cfa, Address::NULL, GprSet::PRESERVED);
        caller.is_calling = !rules.is_signal_trampoline;
        for (register, rule) in rules.row.registers() {
            if let Some(gpr) = registers::gpr(*register) {
                caller.restore(gpr, recover(*register, rule));
            }
        }
        // The outermost frame says that it has no return address.
        let pc = rules
            .row
            .register(X86_64::RA)
            .and_then(|rule| recover(X86_64::RA, &rule));
        caller.values.pc = Address(pc.unwrap_or(0));
        Some(Step {
            cfa: Some(cfa),
            caller: pc.map(|_| caller),
        })
    }

    /// After a call through a bad pointer, or into a stub, the return address is on top.
    fn step_from_wild_call(&self, state: &State, memory: &dyn Memory) -> Option<Step> {
        if state.is_calling {
            return None;
        }
        let top = Address(memory.read_u64(state.values.sp()).ok()?);
        self.call_before(top)?;
        let cfa = state.values.sp() + 8;
        Some(Step {
            cfa: Some(cfa),
            caller: Some(state.caller(cfa, top, GprSet::PRESERVED)),
        })
    }
}

fn step_by_frame_pointer(state: &State, memory: &dyn Memory) -> Option<Step> {
    let base = Address(state.known().gpr(Gpr::Rbp)?);
    (base >= state.values.sp() && base.0.is_multiple_of(8)).then_some(())?;
    let pc = Address(memory.read_u64(base + 8).ok()?);
    let mut caller = state.caller(base + 16, pc, GprSet::of(&[Gpr::Rsp]));
    caller.restore(Gpr::Rbp, memory.read_u64(base).ok());
    Some(Step {
        cfa: Some(base + 16),
        caller: Some(caller),
    })
}

/// Reads the `ucontext_t` that the kernel left on top of the stack for `sigreturn`.
fn interrupted(state: &State, memory: &dyn Memory) -> Option<State> {
    use Gpr::*;
    const SAVED: [Gpr; 16] = [
        R8, R9, R10, R11, R12, R13, R14, R15, Rdi, Rsi, Rbp, Rbx, Rdx, Rax, Rcx, Rsp,
    ];
    const MCONTEXT: u64 = 40;
    const RIP: u64 = 16;
    const FLAGS: u64 = 17;
    const FPSTATE: u64 = 23;
    const FXSAVE_SIZE: u64 = 512;
    let context = state.values.sp() + MCONTEXT;
    let word = |index: u64| memory.read_u64(context + 8 * index).ok();
    let mut values = Registers {
        pc: Address(word(RIP)?),
        flags: word(FLAGS)?,
        ..state.values
    };
    for (index, register) in (0..).zip(SAVED) {
        values[register] = word(index)?;
    }
    let vectors = memory.read_vec(Address(word(FPSTATE)?), FXSAVE_SIZE);
    Some(State::stopped(values, vectors.ok().map(VectorState), false))
}
