//! The rest of the recording, as a what-if uses it: whose timeslice is next, and what each call
//! answered.

use std::collections::BTreeMap;

use reprise_abi::syscall::{Sysno, classes};
use reprise_abi::{Address, ThreadId, Ticks};
use reprise_trace::{Cursor, Effect, Event, Kind, Trace};

use crate::Result;

/// A timeslice as it was recorded.
#[derive(Clone, Copy, Debug)]
pub struct Timeslice {
    pub ticks: u64,
    /// Where it ended.
    pub pc: Address,
    /// Whether that was in a system call.
    pub ends_in_call: bool,
    /// Who came next.
    pub next: ThreadId,
}

/// A place among the events, with the thread that runs there.
#[derive(Clone)]
struct Reader {
    cursor: Cursor,
    running: ThreadId,
}

impl Reader {
    fn skip(&mut self, trace: &Trace) -> Result<()> {
        if let Some(&Kind::Switch { to, .. }) = self.cursor.peek().map(|event| &event.kind) {
            self.running = to;
        }
        Ok(self.cursor.advance(trace)?)
    }

    fn seek(
        &mut self,
        trace: &Trace,
        is_wanted: impl Fn(ThreadId, &Kind) -> bool,
    ) -> Result<Option<&Event>> {
        while (self.cursor.peek()).is_some_and(|event| !is_wanted(self.running, &event.kind)) {
            self.skip(trace)?;
        }
        Ok(self.cursor.peek())
    }
}

fn may_be_left_out(event: &Event) -> bool {
    let Kind::Syscall { number, .. } = event.kind else {
        return true;
    };
    Sysno::new(number as usize).is_some_and(classes::is_process_private)
        || matches!(event.effects[..], [Effect::Output(..)])
}

#[derive(Clone)]
pub struct Script {
    start: Reader,
    timeslices: Reader,
    /// When the timeslice at `timeslices` began.
    timeslice_began: Ticks,
    /// Each thread's next answer, unless it has yet to ask for any.
    answers: BTreeMap<ThreadId, Reader>,
}

impl Script {
    pub fn new(cursor: Cursor, running: ThreadId, now: Ticks) -> Self {
        let start = Reader { cursor, running };
        Self {
            timeslices: start.clone(),
            start,
            timeslice_began: now,
            answers: BTreeMap::new(),
        }
    }

    pub fn next_timeslice(&mut self, trace: &Trace) -> Result<Option<Timeslice>> {
        let is_switch = |_, kind: &Kind| matches!(kind, Kind::Switch { .. });
        let switch = self.timeslices.seek(trace, is_switch)?;
        let switch = switch.map(|it| (it.ticks, it.pc, it.begun, it.kind.clone()));
        let Some((ticks, pc, begun, Kind::Switch { to, .. })) = switch else {
            return Ok(None);
        };
        self.timeslices.skip(trace)?;
        Ok(Some(Timeslice {
            ticks: ticks.since(std::mem::replace(&mut self.timeslice_began, ticks + 1)),
            pc,
            ends_in_call: begun,
            next: to,
        }))
    }

    /// Takes the thread's next recorded event, if it is of the call `number`, or else of the
    /// instruction, at `pc`. With `insist`, events that it may have left out are passed over.
    pub fn answer(
        &mut self,
        trace: &Trace,
        thread: ThreadId,
        (pc, number): (Address, Option<u64>),
        insist: bool,
    ) -> Result<Option<Event>> {
        let is_answer = |running, kind: &Kind| {
            running == thread && matches!(kind, Kind::Syscall { .. } | Kind::Instruction)
        };
        let kept = (self.answers.entry(thread)).or_insert_with(|| self.start.clone());
        kept.seek(trace, is_answer)?;
        let mut reader = kept.clone();
        while let Some(event) = reader.seek(trace, is_answer)? {
            let recorded = match event.kind {
                Kind::Syscall { number, .. } => Some(number),
                _ => None,
            };
            if (event.pc, recorded) == (pc, number) {
                let event = event.clone();
                reader.skip(trace)?;
                *kept = reader;
                return Ok(Some(event));
            }
            if !insist || !may_be_left_out(event) {
                break;
            }
            reader.skip(trace)?;
        }
        Ok(None)
    }
}
