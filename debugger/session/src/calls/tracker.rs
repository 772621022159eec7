//! Matches returns to calls. A call is known by its thread and the address of its frame.
//!
//! Nothing is probed where a panic leaves a frame. Such a call stays open until another takes its
//! place, or the run is over.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use reprise_abi::{Address, Gpr, Memory, Moment, Registers, ThreadId, VectorState};
use reprise_expr::{
    CallStart, Outcome, PreparedArguments, PreparedCondition, PreparedResult, Printed,
};
use reprise_symbols::registers::Known;
use reprise_symbols::{LinePoint, Program, Unavailable, invalid};
use reprise_values::Style;
use reprise_values::value::{Code, Context};
use rustc_hash::FxHashMap;

use super::{FunctionCall, INLINED};
use crate::{Position, Undecided};

/// What an instruction means for the calls. At one address, they apply in this order.
#[derive(Clone)]
pub(super) enum Role {
    /// A call returns here, perhaps from a function that it has jumped to.
    ReturnAddress,
    Entry(Rc<Callee>),
    FirstLine(Rc<FirstLine>),
    /// A call instruction, which shows that the last call from here is over.
    Call,
    Ret(Rc<Callee>),
    /// A panic begins to unwind.
    Unwind,
}

/// A function that has code of its own.
pub(super) struct Callee {
    pub entry: Address,
    pub result: PreparedResult,
    /// `None` if its calls are not listed.
    pub first_line: Option<Rc<FirstLine>>,
}

/// The point at which the arguments of a function, or of an inlined copy, are read.
pub(super) struct FirstLine {
    pub point: LinePoint,
    /// What its position must say of the depth of inlining.
    pub depth: Option<u32>,
    pub function: Option<Arc<str>>,
    /// Whether returns from its frame are probed.
    pub has_result: bool,
    pub arguments: PreparedArguments,
    pub condition: Option<PreparedCondition>,
}

/// The process at one probe, from its note or live.
pub(super) struct State<'a> {
    pub moment: Moment,
    pub thread: ThreadId,
    pub registers: &'a Registers,
    pub memory: &'a dyn Memory,
    pub code: Code<'a>,
    pub program: &'a Program,
    /// Gives the vector registers. A note has none.
    pub vectors: Option<&'a dyn Fn() -> Option<VectorState>>,
    /// Whether the memory has had all that was read so far.
    pub is_whole: &'a dyn Fn() -> bool,
}

/// A note lacks something, so the process must be looked at.
pub(super) enum Miss {
    Memory,
    Vectors,
    /// The program's own `Debug` or method must be run.
    Code,
}

impl State<'_> {
    fn vectors(&self, are_needed: bool) -> Result<Option<VectorState>, Miss> {
        match are_needed {
            true => Ok(self.vectors.ok_or(Miss::Vectors)?()),
            false => Ok(None),
        }
    }

    fn context<'a>(&'a self, vectors: &'a Option<VectorState>) -> Context<'a> {
        let registers = Known::all(self.registers, vectors.as_ref());
        let mut cx = Context::new(self.program, registers, self.memory);
        cx.code = self.code;
        cx
    }

    /// Whether all that was evaluated so far had what it needed.
    fn check(&self) -> Result<(), Miss> {
        match self.code {
            Code::Deferred(is_wanted) if is_wanted.get() => Err(Miss::Code),
            _ => (self.is_whole)().then_some(()).ok_or(Miss::Memory),
        }
    }
}

/// One entry into a function. For `async` code, that is one poll.
struct Activation {
    callee: Rc<Callee>,
    start: CallStart,
    moment: Moment,
    stage: Stage,
    /// Whether its thread has panicked meanwhile.
    has_unwound: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    BeforeFirstLine,
    /// It is the call with this number.
    Listed(usize),
    LeftOut,
    /// It polls a future that has been polled before.
    Resumed,
}

pub(super) struct Tracker {
    style: Style,
    /// By thread and frame. There are several where one has jumped to the next.
    open: FxHashMap<(ThreadId, Address), Vec<Activation>>,
    /// The numbers of the calls whose futures are suspended, by function and future.
    suspended: FxHashMap<(Address, Address), usize>,
    /// The calls that have not been taken, each with whether it is over.
    calls: VecDeque<(FunctionCall, bool)>,
    taken: usize,
    /// How many results are unknown, for each reason.
    pub unknown: Vec<(Unavailable, usize)>,
    pub undecided: Option<Undecided>,
}

impl Tracker {
    pub fn new(style: Style) -> Self {
        Self {
            style,
            open: FxHashMap::default(),
            suspended: FxHashMap::default(),
            calls: VecDeque::new(),
            taken: 0,
            unknown: Vec::new(),
            undecided: None,
        }
    }

    /// Lists a call that is already under way in the frame `cfa`.
    pub fn adopt(
        &mut self,
        call: FunctionCall,
        cfa: Address,
        callee: Rc<Callee>,
        start: CallStart,
    ) {
        let (key, moment) = ((call.thread, cfa), call.position.moment);
        let activation = Activation {
            stage: Stage::Listed(self.list(call)),
            has_unwound: false,
            callee,
            start,
            moment,
        };
        self.open.insert(key, vec![activation]);
    }

    /// The oldest calls, as far as they are over. At the end of the run, all are.
    pub fn take(&mut self, is_end: bool) -> Vec<FunctionCall> {
        let count = self.calls.iter().take_while(|it| it.1 || is_end).count();
        self.taken += count;
        if is_end {
            self.open.clear();
            self.suspended.clear();
        }
        self.calls.drain(..count).map(|it| it.0).collect()
    }

    /// Takes in one pass. After a miss, nothing has changed.
    pub fn pass(&mut self, role: &Role, state: &State<'_>) -> Result<(), Miss> {
        let frame = |above: u64| (state.thread, state.registers.sp() + above);
        match role {
            Role::Entry(callee) => self.enter(callee, frame(8), state)?,
            Role::FirstLine(line) => self.begin(line, state)?,
            Role::Ret(callee) => {
                let top = self.open.get(&frame(8)).and_then(|all| all.last());
                if top.is_some_and(|it| Rc::ptr_eq(&it.callee, callee)) {
                    self.leave(frame(8), state, true)?;
                }
            }
            Role::ReturnAddress => {
                let top = self.open.get(&frame(0)).and_then(|all| all.last());
                if top.is_some_and(|it| it.may_return_to(state.moment.pc)) {
                    self.leave(frame(0), state, false)?;
                }
            }
            Role::Call => self.abandon(frame(0)),
            Role::Unwind => {
                let own = self.open.iter_mut().filter(|it| it.0.0 == state.thread);
                own.flat_map(|it| it.1).for_each(|it| it.has_unwound = true);
            }
        }
        Ok(())
    }

    fn enter(
        &mut self,
        callee: &Rc<Callee>,
        frame: (ThreadId, Address),
        state: &State<'_>,
    ) -> Result<(), Miss> {
        let back = state.memory.read_u64(state.registers.sp());
        let start = CallStart {
            return_address: back.map_or(Address::NULL, Address),
            arguments: Some([Gpr::Rdi, Gpr::Rsi].map(|it| state.registers[it])),
        };
        let is_resumed = callee.result.is_resumed(&start, state.memory);
        state.check()?;
        match self.open.get(&frame).and_then(|all| all.last()) {
            Some(top) if Rc::ptr_eq(&top.callee, callee) && top.is_looping(&start) => return Ok(()),
            Some(top) if top.may_return_to(start.return_address) => {}
            _ => self.abandon(frame),
        }
        // A new future may lie where one was dropped unfinished.
        let future = callee.result.future(&start).filter(|_| !is_resumed);
        if let Some(dropped) = future.and_then(|it| self.suspended.remove(&(callee.entry, it))) {
            self.close(dropped, None);
        }
        self.open.entry(frame).or_default().push(Activation {
            callee: callee.clone(),
            start,
            moment: state.moment,
            stage: match is_resumed {
                true => Stage::Resumed,
                false => Stage::BeforeFirstLine,
            },
            has_unwound: false,
        });
        Ok(())
    }

    fn begin(&mut self, line: &FirstLine, state: &State<'_>) -> Result<(), Miss> {
        let (registers, memory) = (state.registers, state.memory);
        let cfa = (line.point.cfa).map(|(base, offset)| Address(registers[base]).offset(offset));
        let frame = cfa
            .filter(|_| line.has_result)
            .map(|cfa| (state.thread, cfa));
        let stage = |frame| Some(self.open.get(frame)?.last()?.stage);
        // The first line may be in a loop.
        if (frame.as_ref()).is_some_and(|it| stage(it) != Some(Stage::BeforeFirstLine)) {
            return Ok(());
        }
        let position = Position {
            moment: state.moment,
            depth: line.depth,
        };
        let verdict = match &line.condition {
            Some(condition) => {
                let vectors = state.vectors(condition.needs_all_registers())?;
                condition.holds(registers, vectors.as_ref(), memory, state.code)
            }
            None => Ok(true),
        };
        let mut arguments = None;
        if matches!(verdict, Ok(true)) {
            let vectors = state.vectors(line.arguments.needs_all_registers())?;
            arguments = Some((line.arguments).read(Some(&state.context(&vectors)), self.style));
        }
        state.check()?;
        if let Err(error) = verdict {
            self.leave_undecided(position, error);
        }
        let call =
            arguments.map(|it| FunctionCall::new(position, state.thread, &line.function, it));
        let number = call.map(|call| self.list(call));
        match (
            frame.and_then(|it| self.open.get_mut(&it)?.last_mut()),
            number,
        ) {
            (Some(top), _) => top.stage = number.map_or(Stage::LeftOut, Stage::Listed),
            (None, Some(number)) => self.close(number, Some(Err(INLINED))),
            (None, None) => {}
        }
        Ok(())
    }

    /// Ends all the calls in a frame. Only a `ret` of their own proves that they have returned.
    fn leave(
        &mut self,
        frame: (ThreadId, Address),
        state: &State<'_>,
        is_proven: bool,
    ) -> Result<(), Miss> {
        let mut outcomes = Vec::new();
        for activation in self.open.get(&frame).into_iter().flatten() {
            let (result, start) = (&activation.callee.result, &activation.start);
            let is_wanted = match activation.stage {
                Stage::LeftOut => false,
                Stage::Resumed => {
                    (activation.key()).is_some_and(|it| self.suspended.contains_key(&it))
                }
                _ => true,
            };
            outcomes.push(match is_wanted {
                false => Outcome::Pending,
                true if activation.has_unwound && !is_proven => {
                    Outcome::Unknown(Unavailable::Unknown("result of a call that met a panic"))
                }
                true => {
                    let vectors = state.vectors(result.needs_vectors(start))?;
                    result.read(start, &state.context(&vectors), self.style)
                }
            });
        }
        state.check()?;
        let all = self.open.remove(&frame).unwrap_or_default();
        for (activation, outcome) in all.into_iter().zip(outcomes) {
            let Some(number) = self.number_of(&activation, frame.0) else {
                continue;
            };
            match (outcome, activation.key()) {
                (Outcome::Pending, Some(key)) => drop(self.suspended.insert(key, number)),
                (Outcome::Pending, None) => {
                    self.close(number, Some(Err(Unavailable::Unknown("future"))))
                }
                (Outcome::Value(value), _) => self.close(number, Some(Ok(value))),
                (Outcome::Unknown(why), _) => self.close(number, Some(Err(why))),
            }
        }
        Ok(())
    }

    /// Ends the calls in a frame that was left without a return.
    fn abandon(&mut self, frame: (ThreadId, Address)) {
        for activation in self.open.remove(&frame).into_iter().flatten() {
            if let Some(number) = self.number_of(&activation, frame.0) {
                self.close(number, None);
            }
        }
    }

    /// The call that an activation which is over was a part of.
    fn number_of(&mut self, activation: &Activation, thread: ThreadId) -> Option<usize> {
        let (line, position) = (&activation.callee.first_line, activation.moment.into());
        match activation.stage {
            Stage::Listed(number) => Some(number),
            Stage::LeftOut => None,
            Stage::Resumed => self.suspended.remove(&activation.key()?),
            // It is a later poll of a future whose state could not be read.
            Stage::BeforeFirstLine if activation.callee.result.is_async() => None,
            // Optimised code may have a way around its first line.
            Stage::BeforeFirstLine if line.as_ref()?.condition.is_some() => {
                self.leave_undecided(position, invalid!("the arguments are optimized out"));
                None
            }
            Stage::BeforeFirstLine => {
                let (function, arguments) =
                    line.as_ref().map(|it| (&it.function, &it.arguments))?;
                Some(self.list(FunctionCall::new(
                    position,
                    thread,
                    function,
                    arguments.read(None, self.style),
                )))
            }
        }
    }

    fn list(&mut self, call: FunctionCall) -> usize {
        self.calls.push_back((call, false));
        self.taken + self.calls.len() - 1
    }

    fn close(&mut self, number: usize, result: Option<Result<Printed, Unavailable>>) {
        if let Some(&Err(why)) = result.as_ref() {
            match self.unknown.iter_mut().find(|it| it.0 == why) {
                Some((_, count)) => *count += 1,
                None => self.unknown.push((why, 1)),
            }
        }
        let (call, is_over) = &mut self.calls[number - self.taken];
        call.value = result.map(|result| result.unwrap_or_else(Printed::missing));
        *is_over = true;
    }

    fn leave_undecided(&mut self, first: Position, error: reprise_symbols::Error) {
        let count = 0;
        (self.undecided.get_or_insert(Undecided {
            count,
            first,
            error,
        }))
        .count += 1;
    }
}

impl Activation {
    /// Whether it may have jumped to another function, which will return to this address.
    fn may_return_to(&self, address: Address) -> bool {
        self.callee.result.exits().jumps_out && self.start.return_address == address
    }

    /// Whether another pass of its first instruction is only a round of a loop.
    fn is_looping(&self, again: &CallStart) -> bool {
        self.callee.result.exits().loops_to_entry
            && self.start.return_address == again.return_address
    }

    /// Names the future that it polls.
    fn key(&self) -> Option<(Address, Address)> {
        Some((self.callee.entry, self.callee.result.future(&self.start)?))
    }
}
