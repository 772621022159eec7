//! The calls of a function, with their arguments and what they returned.

mod probes;
mod tracker;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use reprise_abi::{Address, Gpr, Moment, ThreadId};
use reprise_expr::{
    CallStart, Expression, Local, PreparedArguments, PreparedCondition, PreparedResult, Printed,
};
use reprise_symbols::{self as symbols, Frame, Location, Program, Unavailable};
use reprise_values::Style;
use reprise_words as words;

use self::probes::CallProbes;
use self::tracker::{Callee, FirstLine, Role, Tracker};
use crate::process::{Filter, Pass, Process};
use crate::{
    Binaries, Caveat, CaveatKind, Direction, Position, PrintPoint, Result, Session, lines,
};

const INLINED: Unavailable = Unavailable::Unknown("result of an inlined call");

/// One call of a function. That of an `async fn` lasts from its first poll to its last.
#[derive(Clone, Debug)]
pub struct FunctionCall {
    /// When it came to its first line.
    pub position: Position,
    /// The thread that made it.
    pub thread: ThreadId,
    /// The function's path.
    pub function: Option<Arc<str>>,
    /// What it was given.
    pub arguments: Vec<Local>,
    /// What it returned, if it ever did.
    pub value: Option<Printed>,
}

impl FunctionCall {
    fn new(
        position: Position,
        thread: ThreadId,
        function: &Option<Arc<str>>,
        arguments: Vec<Local>,
    ) -> Self {
        Self {
            position,
            thread,
            function: function.clone(),
            arguments,
            value: None,
        }
    }
}

/// A call that is on a thread's stack at some moment.
pub(crate) struct OpenCall {
    moment: Moment,
    thread: ThreadId,
    frame: Frame,
}

impl Session {
    /// Hands `sink` the calls of a function in the whole run, a process at a time. The session stays
    /// where it is.
    pub fn calls(
        &mut self,
        function: &str,
        condition: Option<&str>,
        style: Style,
        mut sink: impl FnMut(Vec<FunctionCall>) -> Result<()>,
    ) -> Result<()> {
        let location = Location::Function(function.to_owned());
        let point = PrintPoint::silent(location.clone(), condition)?;
        let (site, _) = self.bind(&point, &self.streams())?;
        if let Some(error) = site.left_out {
            let text = format!("left out the copies of the function in which {error}");
            self.monitor
                .add_caveat(Caveat::new(CaveatKind::Unevaluated, text));
        }
        let condition: Option<Expression> = condition.map(str::parse).transpose()?;
        let mut tracker = Tracker::new(style);
        let outcome = self.attempt(|session| {
            for stream in site.streams {
                let mut other = None;
                let process = match stream == session.process.stream() {
                    true => &mut session.process,
                    false => {
                        other.insert(Process::open(&session.binaries, stream, &session.monitor)?)
                    }
                };
                let mut probes =
                    process.probe_calls(&session.binaries, &location, condition.as_ref())?;
                process.jump(process.replay.first_moment())?;
                let mut pass_on = |calls: Vec<_>| {
                    if calls.is_empty() {
                        Ok(())
                    } else {
                        sink(calls)
                    }
                };
                probes.run(process, &mut tracker, None, |tracker| {
                    pass_on(tracker.take(false)).map(|()| true)
                })?;
                pass_on(tracker.take(true))?;
            }
            Ok(())
        });
        self.add_caveats_of(&tracker);
        outcome
    }

    /// The call that the selected frame belongs to.
    pub(crate) fn open_call(&self) -> OpenCall {
        OpenCall {
            moment: self.position().moment,
            thread: self.thread(),
            frame: self.frame().clone(),
        }
    }

    /// What a call returns, if it ever does. It is known to be over by `until`, unless it is `async`.
    pub(crate) fn result_of(
        &mut self,
        call: &OpenCall,
        until: Option<Moment>,
        style: Style,
    ) -> Result<Option<Printed>> {
        let mut tracker = Tracker::new(style);
        let value = self.attempt(
            |Self {
                 process, binaries, ..
             }| {
                process.jump(call.moment)?;
                let entry = call.frame.scope.function();
                let (callee, cfa) = match (
                    Callee::new(binaries, process.program(), entry),
                    call.frame.cfa,
                ) {
                    _ if call.frame.is_inlined => return Ok(Err(INLINED)),
                    (Some(callee), Some(cfa)) => (Rc::new(callee), cfa),
                    _ => return Ok(Err(Unavailable::Unknown("type of the result"))),
                };
                let until = until.filter(|_| !callee.result.is_async());
                process
                    .follow_call(call, cfa, callee, until, &mut tracker)
                    .map(Ok)
            },
        )?;
        tracker
            .unknown
            .extend(value.as_ref().err().map(|&why| (why, 1)));
        self.add_caveats_of(&tracker);
        Ok(value.unwrap_or_else(|why| Some(Printed::missing(why))))
    }

    fn add_caveats_of(&self, tracker: &Tracker) {
        for &(why, count) in &tracker.unknown {
            let reason = match why {
                INLINED => {
                    "an inlined call has no return; a debug build or `#[inline(never)]` has one"
                }
                Unavailable::OptimizedOut => "the optimizer has changed what the function returns",
                _ => "neither the debug info nor the code tells",
            };
            let text = format!(
                "the result of {} is not known: {reason}",
                words::count(count, "call")
            );
            self.monitor.add_caveat(Caveat::new(CaveatKind::Lost, text));
        }
        if let Some(undecided) = &tracker.undecided {
            self.monitor.add_caveat(undecided.caveat("call"));
        }
    }
}

impl Callee {
    fn new(binaries: &Binaries, program: &Program, entry: Address) -> Option<Self> {
        Some(Self {
            entry,
            result: PreparedResult::of(program, entry, |file| binaries.source(file).ok())?,
            first_line: None,
        })
    }

    /// Whether its own code does not show where each of its calls begins and ends.
    fn needs_callers(&self) -> bool {
        let exits = self.result.exits();
        exits.jumps_out || exits.loops_to_entry
    }
}

impl Process {
    /// The probes for all copies of a function. Finding them may take a run of the stream.
    fn probe_calls(
        &mut self,
        binaries: &Binaries,
        function: &Location,
        condition: Option<&Expression>,
    ) -> Result<CallProbes> {
        let (lines, mut probes) = (self.lines.clone(), CallProbes::default());
        for (epoch, program) in lines.epochs.all() {
            let mut with_callers = Vec::new();
            for point in program
                .resolve(function)
                .map(|it| it.points)
                .unwrap_or_default()
            {
                let prepared = condition.map(|it| PreparedCondition::at(program, &point, it));
                let Ok::<_, symbols::Error>(condition) = prepared.transpose() else {
                    continue;
                };
                let (address, scope) = (point.address, point.scope);
                let has_frame = scope.depth() == 0 && point.cfa.is_some();
                let callee = has_frame.then(|| Callee::new(binaries, program, scope.function()));
                let place = program
                    .scopes_at(address)
                    .into_iter()
                    .find(|it| it.0 == scope);
                let line = Rc::new(FirstLine {
                    depth: lines.during(epoch, |it| it.suffix(address, scope.depth())),
                    function: place.and_then(|(_, place)| place.function),
                    has_result: matches!(callee, Some(Some(_))),
                    arguments: PreparedArguments::at(program, &point),
                    condition,
                    point,
                });
                probes.add(epoch, address, Role::FirstLine(line.clone()));
                if let Some(mut callee) = callee.flatten() {
                    with_callers.extend(callee.needs_callers().then_some(callee.entry));
                    callee.first_line = Some(line);
                    probes.add_callee(epoch, &Rc::new(callee));
                }
            }
            if !with_callers.is_empty() {
                probes.add_callers(epoch, program, self.return_addresses(&with_callers)?);
            }
        }
        Ok(probes)
    }

    /// Runs from the moment of an open call to its return.
    fn follow_call(
        &mut self,
        call: &OpenCall,
        cfa: Address,
        callee: Rc<Callee>,
        until: Option<Moment>,
        tracker: &mut Tracker,
    ) -> Result<Option<Printed>> {
        let return_address = Address(self.replay.memory().read_u64(cfa - 8)?);
        let arguments = match callee.result.needs_arguments() {
            true => self.first_arguments(call, cfa, callee.entry)?,
            false => None,
        };
        self.jump(call.moment)?;
        let (epoch, mut probes) = (self.lines.epoch.get(), CallProbes::default());
        probes.add_callee(epoch, &callee);
        if callee.needs_callers() {
            probes.add_callers(epoch, self.program(), BTreeSet::from([return_address]));
        }
        // A future may be polled again on any thread, and in any frame.
        probes.only = (!callee.result.is_async()).then_some((call.thread, cfa));
        let listed = FunctionCall::new(call.moment.into(), call.thread, &None, Vec::new());
        let is_at_ret = callee.result.exits().returns.contains(&call.moment.pc);
        let start = CallStart {
            return_address,
            arguments,
        };
        let first_role = usize::from(call.moment.pc == callee.entry);
        tracker.adopt(listed, cfa, callee, start);
        if is_at_ret {
            probes.pass_live(self, tracker, first_role, false)?;
        }
        let mut over = tracker.take(false);
        if over.is_empty() {
            probes.run(self, tracker, until, |tracker| {
                over = tracker.take(false);
                Ok(over.is_empty())
            })?;
        }
        Ok(over.pop().and_then(|call| call.value))
    }

    /// `rdi` and `rsi` at the entry of an open call, unless that came before the first moment.
    fn first_arguments(
        &mut self,
        call: &OpenCall,
        cfa: Address,
        entry: Address,
    ) -> Result<Option<[u64; 2]>> {
        if call.frame.pc == entry {
            return Ok(call
                .frame
                .register(Gpr::Rdi)
                .zip(call.frame.register(Gpr::Rsi))
                .map(Into::into));
        }
        let filter = Filter {
            thread: Some(call.thread),
            frame_floor: cfa,
            ..Filter::new(lines::fixed([lines::probe(entry, Some((Gpr::Rsp, 8)))]))
        };
        let is_own = |pass: Pass| (pass.frame == cfa).then_some(());
        let found = self.search(Direction::Backward, &filter, is_own)?;
        Ok(found.map(|()| [Gpr::Rdi, Gpr::Rsi].map(|it| self.replay.registers()[it])))
    }
}
