//! The code that makes a write, and the call that it is a part of.

use std::collections::BTreeSet;

use iced_x86::Mnemonic;
use reprise_abi::{Address, Gpr, Moment, ThreadId};
use reprise_replayer::Probes;
use reprise_runtimes::{glibc, stdlib};
use reprise_symbols::{Frame, Place};

use super::target::Target;
use super::variable::Content;
use crate::process::{Filter, Process};
use crate::stack::{name, users_place};
use crate::{Direction, Result, lines};

/// The code that makes a write.
#[derive(Clone)]
pub(crate) struct Author {
    /// In the user's code, if any is on the stack.
    pub place: Place,
    pub means: Means,
    /// Whether the instruction is a library's, inlined or not.
    pub is_library: bool,
    /// Whether the bytes are no value of the target: an allocator's notes, the filler that a function
    /// pushes to make room for its variables, or another variable.
    pub is_foreign: bool,
    /// Whether the write gives the memory a value where it had none.
    pub initialises: bool,
}

/// How the user's line makes a write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Means {
    /// With an instruction of its own.
    Store,
    /// With `memcpy` or its like, as the compiler does for a large value.
    Copy,
    /// With any other call.
    Call,
}

/// A call that is writing to a target. The value may be no valid one until that returns.
pub(crate) struct OpenCall {
    thread: ThreadId,
    pub returns_to: Address,
    /// The caller's stack pointer.
    sp: Address,
    is_copy: bool,
}

impl OpenCall {
    /// Whether a panic has left it, so that it never returns. Its thread must be the running one.
    pub fn is_unwound(&self, process: &Process) -> bool {
        process.replay.registers().sp() >= self.sp
            || process.replay.memory().read_u64(self.sp - 8) != Ok(self.returns_to.0)
    }
}

/// Probes on the instructions that calls return to. They pile up, since a change is costly.
pub(crate) struct ReturnProbes(BTreeSet<Address>, Probes);

impl Default for ReturnProbes {
    fn default() -> Self {
        Self(BTreeSet::new(), lines::fixed([]))
    }
}

impl ReturnProbes {
    pub fn with(&mut self, address: Address) -> Probes {
        if self.0.insert(address) {
            let probe = |&address| lines::probe(address, Some((Gpr::Rsp, 0)));
            self.1 = lines::fixed(self.0.iter().map(probe));
        }
        self.1.clone()
    }
}

impl Target {
    /// That of the write which the process stands at.
    pub fn author(&self, process: &Process) -> Author {
        let places = process.places();
        let content = self.content(process, process.replay.thread());
        let initialises = match self.variable {
            Some(_) => content != Content::Value,
            None => fills_slot(&places),
        };
        Author {
            place: users_place(&places),
            means: match self.open_call(process, initialises) {
                None => Means::Store,
                Some(call) if call.is_copy => Means::Copy,
                Some(_) => Means::Call,
            },
            is_foreign: places.iter().any(is_allocator)
                || pushes_filler(process)
                || content == Content::Nothing && !self.may_be_declared(process),
            is_library: places.first().is_none_or(|it| !self.is_own_code(it)),
            initialises,
        }
    }

    /// Whether the writes of this code are each worth seeing.
    pub(super) fn is_own_code(&self, place: &Place) -> bool {
        place.is_user || self.is_in_dependency && lines::is_in_dependency(place)
    }

    /// The call from the user's code that the running thread is in. A variable's first value may be
    /// the result of the user's own function, which builds it in place.
    pub(super) fn open_call(&self, process: &Process, initialises: bool) -> Option<OpenCall> {
        let thread = process.replay.thread();
        let frames = process.frames(thread)?;
        let is_own = |frame: &Frame| self.is_own_code(&frame.place);
        let declaring =
            (self.declaring_frame(&frames)).filter(|&it| initialises && is_own(&frames[it]));
        let nearest = [frames.iter().position(is_own), self.owning_frame(&frames)];
        let nearest = nearest.into_iter().flatten().min();
        let caller = declaring
            .or(nearest)
            .or_else(|| frames.iter().position(is_rust))?;
        let callee = frames[..caller].iter().rposition(|it| !it.is_inlined)?;
        Some(OpenCall {
            thread,
            returns_to: frames[caller].pc,
            sp: frames[callee].cfa?,
            is_copy: !is_rust(&frames[callee]),
        })
    }

    /// For the passes of some probes in the frame that has made a call, and for this target's writes.
    pub(super) fn filter_in_caller(&self, call: &OpenCall, probes: Probes) -> Filter {
        Filter {
            frame_floor: call.sp,
            watches: vec![self.range()],
            ..Filter::new(probes).on(call.thread)
        }
    }

    /// Goes back to where a call was made.
    pub(super) fn start_of(&self, process: &mut Process, call: &OpenCall) -> Result<Moment> {
        let (now, site) = (
            process.replay.moment(),
            process.program().call_before(call.returns_to),
        );
        let Some(site) = site else {
            return Ok(now);
        };
        let filter = self.filter_in_caller(call, ReturnProbes::default().with(site));
        let start = process.search(Direction::Backward, &filter, |pass| Some(pass.moment))?;
        Ok(start.unwrap_or(now))
    }
}

/// The functions of C libraries have no path.
fn is_rust(frame: &Frame) -> bool {
    name(frame).contains("::")
}

fn is_allocator(place: &Place) -> bool {
    let name = place.function.as_deref().unwrap_or_default();
    let is_entry = glibc::HEAP_WRITERS.iter().any(|it| name.ends_with(it));
    is_entry && !place.is_user && !name.contains("::")
}

fn pushes_filler(process: &Process) -> bool {
    /// The pushes of all the registers that a function may have to save.
    const PROLOGUE: u64 = 16;
    let pc = process.replay.moment().pc;
    let function = process.program().function_range(pc);
    function.is_some_and(|it| pc - it.start < PROLOGUE)
        && process.next_instruction().mnemonic() == Mnemonic::Push
}

/// Whether a write with this stack gives a box or a slot of a collection its first value.
fn fills_slot(places: &[Place]) -> bool {
    let calls = places.iter().filter_map(|it| it.function.as_deref());
    stdlib::initialises(&Vec::from_iter(calls.skip_while(|it| !it.contains("::"))))
}
