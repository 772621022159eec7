//! Breakpoints on addresses and watches on bytes, and runs to the nearest of them.

use iced_x86::FlowControl;
use reprise_abi::{Address, AddressRange, Moment, ThreadId};

use crate::motion::Stepper;
use crate::process::{Filter, Process, Scan};
use crate::{Direction, Error, Result};

/// Why the process stopped. Whichever it is, it happened to the thread that runs there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The step is done.
    Stepped,
    /// It is at a breakpoint.
    Breakpoint,
    /// It has just passed a write that changes the watch at this address.
    Watch(Address),
    /// The process, or the thread that was stepped, goes no further this way.
    Edge(Direction),
    /// The user interrupted it.
    Interrupted,
}

/// Breakpoints and watchpoints, which lldb calls by this one name. What is listed twice counts once.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stoppoints {
    /// Instructions to stop at.
    pub breakpoints: Vec<Address>,
    /// Memory whose changes to stop at: after the write going forward, and before it going back.
    pub watches: Vec<AddressRange>,
}

/// What each watch holds, if it can be read.
pub(super) type Contents = Vec<Option<Vec<u8>>>;

impl Stoppoints {
    pub(super) fn contents(&self, process: &Process) -> Contents {
        let memory = process.replay.memory();
        let read = |range: &AddressRange| memory.read_vec(range.start, range.len()).ok();
        self.watches.iter().map(read).collect()
    }

    /// The stoppoint that has triggered, given what the watches held one instruction ago.
    /// With `only`, no other thread's breakpoints count.
    pub(super) fn triggered(
        &self,
        process: &Process,
        before: &Contents,
        only: Option<ThreadId>,
    ) -> Option<Stop> {
        let now = self.contents(process);
        let changed = (0..now.len()).find(|&index| now[index] != before[index]);
        let is_at_breakpoint = self.breakpoints.contains(&process.replay.moment().pc)
            && only.is_none_or(|only| only == process.replay.thread());
        (changed.map(|index| Stop::Watch(self.watches[index].start)))
            .or(is_at_breakpoint.then_some(Stop::Breakpoint))
    }

    /// Goes to the nearest stoppoint. If there is none, it goes to `bound`, or else as far as it can.
    /// With `only`, no other thread's breakpoints count.
    pub(super) fn search(
        &self,
        process: &mut Process,
        direction: Direction,
        bound: Option<Moment>,
        only: Option<ThreadId>,
    ) -> Result<Option<Stop>> {
        let filter = Filter {
            thread: only,
            watches: self.watches.clone(),
            ..Filter::at(self.breakpoints.iter().copied())
        };
        let is_empty = self.breakpoints.is_empty() && self.watches.is_empty();
        let stop = match direction {
            _ if is_empty => None,
            Direction::Forward => self.forward(process, &filter, bound)?,
            Direction::Backward => self.backward(process, &filter, bound)?,
        };
        match (stop, bound, direction) {
            (Some(_), ..) => {}
            (_, Some(bound), _) => process.jump(bound)?,
            (_, _, Direction::Forward) => process.jump_to_end()?,
            (_, _, Direction::Backward) => process.jump(process.replay.first_moment())?,
        }
        Ok(stop)
    }

    fn forward(
        &self,
        process: &mut Process,
        filter: &Filter,
        bound: Option<Moment>,
    ) -> Result<Option<Stop>> {
        let is_over = |process: &Process| {
            process.replay.moment() >= bound.unwrap_or(process.replay.last_moment())
        };
        // A run notes nothing at the moment where it starts, and a write there is yet to come.
        let mut may_write = !self.watches.is_empty();
        while !is_over(process) {
            if may_write {
                let before = self.contents(process);
                execute(process)?;
                if let Some(stop) = self.triggered(process, &before, filter.thread) {
                    return Ok(Some(stop));
                }
                // That may have led straight to another.
                may_write = writes_memory(process);
                continue;
            }
            let found = process.scan(Scan::until(bound).live(), filter, |process, _| {
                let hit = process.replay.hits().next().map(|hit| hit.moment);
                let write = process.replay.writes().next().map(|write| write.moment);
                let first = hit.into_iter().chain(write).min();
                Ok((first.is_some() || is_over(process))
                    .then_some((first, hit))
                    .into())
            })?;
            let Some((Some(moment), hit)) = found else {
                break;
            };
            process.seek(moment)?;
            if hit == Some(process.replay.moment()) {
                return Ok(Some(Stop::Breakpoint));
            }
            may_write = true;
        }
        Ok(None)
    }

    fn backward(
        &self,
        process: &mut Process,
        filter: &Filter,
        bound: Option<Moment>,
    ) -> Result<Option<Stop>> {
        let after = self.contents(process);
        process.watch(&filter.watches);
        loop {
            let origin = process.replay.moment();
            let is_wanted = |&moment: &Moment| moment < origin && Some(moment) >= bound;
            let found = process.scan_backward(filter.only_probes(), |process, until| {
                let is_last_stretch = Some(process.replay.moment()) < bound;
                let mut last = None;
                process.scan_all(Scan::until(until), filter, |process| {
                    let hits = process.replay.hits().map(|hit| hit.moment);
                    let writes = process.replay.writes().map(|write| write.moment);
                    last = last.max(hits.chain(writes).filter(is_wanted).max());
                })?;
                Ok((last.is_some() || is_last_stretch).then_some(last))
            })?;
            let Some(moment) = found.flatten() else {
                return Ok(None);
            };
            process.seek(moment)?;
            if let Some(stop) = self.triggered(process, &after, filter.thread) {
                return Ok(Some(stop));
            }
        }
    }
}

/// Whether the next instruction, or the kernel on its behalf, may write anywhere.
fn writes_memory(process: &Process) -> bool {
    use iced_x86::{InstructionInfoFactory, Mnemonic, OpAccess};
    let next = process.next_instruction();
    let mut factory = InstructionInfoFactory::new();
    let mut accesses = factory.info(&next).used_memory().iter();
    next.mnemonic() == Mnemonic::Syscall
        || accesses.any(|it| !matches!(it.access(), OpAccess::Read | OpAccess::CondRead))
}

/// Goes to the next moment. Where it can, it keeps the watches, which are slow to put back.
fn execute(process: &mut Process) -> Result<()> {
    let (origin, next) = (process.replay.moment(), process.next_instruction());
    if next.flow_control() == FlowControl::Next {
        let pc = Address(next.next_ip());
        match process.seek(Moment { pc, ..origin }) {
            // An event has come between.
            Err(Error::Replay(reprise_replayer::Error::NoSuchMoment(_))) => process.seek(origin)?,
            outcome => return outcome,
        }
    }
    (process.step_instruction(Direction::Forward, &mut Stepper::default())).map(drop)
}
