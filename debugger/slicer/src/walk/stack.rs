//! A thread as the walk sees it: its demanded registers, and the calls that it is in.
//!
//! Going backward, a return opens a frame and a call closes it. Frames are told apart by their place
//! on the stack, so that tail calls and unwinding cannot put them out of step.

use std::rc::Rc;

use reprise_abi::{Address, AddressRange};
use smallvec::SmallVec;

use crate::code::{Attribution, BlockId, Code, Function, LineId, Role};
use crate::{Demand, shadow};

/// The user's line that some code counts as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    pub line: LineId,
    /// The canonical frame address of the frame that runs it.
    pub frame: Address,
    /// The user's instruction: the call, if the code is a library's.
    pub pc: Address,
}

pub struct Frame {
    pub function: Rc<Function>,
    /// The stack pointer before the call that made it.
    pub cfa: Address,
    /// The latest stack pointer that it was seen with, and the lowest.
    pub sp: Address,
    pub lowest: Address,
    /// Where it makes the call that is open, if one is.
    pub pc: Address,
    /// A hash of the calls that lead to it.
    pub context: u64,
    /// What its library code counts as.
    pub caller: Option<Owner>,
    /// Whether it is, or is called from, code of the user's.
    pub is_within_user: bool,
    /// Whether it is, or is called from, an allocator.
    pub is_allocating: bool,
    /// Whether it is a scheduler, or library code that no line of the user's has asked for.
    pub is_scheduling: bool,
    /// In `memcmp`, the two operands. It reads whole vectors, and so also what lies beyond them.
    pub compared: Option<[AddressRange; 2]>,
    /// The regions of its code that have run, and wait for the branch or the call that led there.
    pub waiting: SmallVec<[(BlockId, Demand); 2]>,
}

impl Frame {
    pub fn owner(&self, pc: Address, attribution: Attribution) -> Option<Owner> {
        match attribution {
            _ if self.is_allocating => self.caller,
            Attribution::Library => self.caller,
            Attribution::Glue => None,
            Attribution::Line { id, .. } => Some(Owner {
                line: id,
                frame: self.cfa,
                pc,
            }),
        }
    }
}

#[derive(Default)]
pub struct Thread {
    pub registers: shadow::Registers,
    pub fs_base: Address,
    /// Outermost first.
    pub frames: Vec<Frame>,
    /// Whether the frames are those of the present, and not of a time that has been skipped from.
    pub is_current: bool,
    /// What the open signal handlers have interrupted.
    pub interrupted: Vec<(shadow::Registers, Vec<Frame>)>,
}

impl Thread {
    pub fn has_live_registers(&self) -> bool {
        self.registers.live != 0 || !self.interrupted.is_empty()
    }

    pub fn is_waiting(&self) -> bool {
        self.frames.iter().any(|frame| !frame.waiting.is_empty())
    }

    /// Opens a frame, which was called from `pc` in the one that is on top.
    pub fn push(&mut self, code: &Code, function: &Rc<Function>, cfa: Address, sp: Address) {
        /// An odd number with well mixed bits.
        const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
        let parent = self.frames.last();
        let frame = Frame {
            function: function.clone(),
            context: parent.map_or(0, |it| (it.context ^ it.pc.0).wrapping_mul(MULTIPLIER)),
            caller: parent.and_then(|it| it.owner(it.pc, code.attribution(&it.function, it.pc))),
            is_within_user: function.user.is_some() || parent.is_some_and(|it| it.is_within_user),
            is_allocating: function.role == Role::Allocator
                || parent.is_some_and(|it| it.is_allocating),
            is_scheduling: function.user.is_none()
                && match parent.filter(|it| it.is_within_user) {
                    Some(parent) => parent.is_scheduling || function.role == Role::Scheduler,
                    // A `Result` that `main` returns is tested there.
                    None => function.role != Role::Adapter,
                },
            compared: None,
            waiting: SmallVec::new(),
            pc: Address::NULL,
            lowest: sp,
            cfa,
            sp,
        };
        self.frames.push(frame);
    }

    /// Makes the top frame one of `function`. If it is not, control came from there by a tail call, or
    /// by unwinding.
    pub fn enter(&mut self, code: &Code, function: &Rc<Function>, sp: Address) {
        let is_it = |frame: &Frame| Rc::ptr_eq(&frame.function, function);
        match self.frames.last_mut() {
            Some(top) if is_it(top) => (top.sp, top.lowest) = (sp, top.lowest.min(sp)),
            Some(top) if top.cfa <= sp + 8 || top.sp == sp => {
                let Some(old) = self.frames.pop() else {
                    return;
                };
                self.push(code, function, old.cfa, sp);
                if let Some(top) = self.frames.last_mut() {
                    let unconditional = |(_, demand)| (crate::code::UNCONDITIONAL, demand);
                    top.waiting = old.waiting.into_iter().map(unconditional).collect();
                    (top.lowest, top.compared) = (old.lowest.min(sp), old.compared);
                    top.is_allocating |= old.is_allocating;
                }
            }
            _ => self.push(code, function, sp + 1, sp),
        }
    }

    /// Takes the frames from a real stack, innermost first. Those that were open before keep their
    /// demands.
    pub fn unwind(&mut self, code: &Code, stack: &[reprise_symbols::Frame]) {
        let mut before = std::mem::take(&mut self.frames);
        for real in stack.iter().rev().filter(|it| !it.is_inlined) {
            let function = code.function(real.lookup_pc);
            let cfa = real.cfa.unwrap_or(Address(u64::MAX));
            let sp = real.register(reprise_abi::Gpr::Rsp).map_or(cfa, Address);
            self.push(code, &function, cfa, sp);
            let is_same = |it: &&mut Frame| it.cfa == cfa && it.function.range == function.range;
            if let Some(top) = self.frames.last_mut() {
                top.pc = real.lookup_pc;
                let same = before.iter_mut().find(is_same);
                top.waiting = same
                    .map(|it| std::mem::take(&mut it.waiting))
                    .unwrap_or_default();
            }
        }
        self.is_current = true;
    }
}
