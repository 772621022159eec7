//! The program as a machine-level debugger sees it: addresses, bytes and instructions.
//!
//! Such a debugger believes that it drives a live process, in which any thread can be stepped at
//! will. A [`Remote`] turns each of its orders into a move through the recording, where the
//! threads' turns are already settled.

mod loader;
mod past;
mod step;
mod traps;
mod turns;

use std::fs;
use std::path::Path;

use reprise_abi::{Address, AddressRange, Moment, StreamId, ThreadId, VectorState};
pub use reprise_replayer::{Region, ThreadView};
use reprise_trace::FileInfo;

pub use self::loader::{Library, Loader};
use self::past::Past;
pub use self::traps::Traps;
use self::turns::Turns;
use crate::motion::StepBreakpoints;
use crate::{Binaries, Direction, Error, Result, Session, is_failure};

/// What a debugger tells the process to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    /// Which way in time.
    pub direction: Direction,
    /// The thread that is stepped, or whose traps alone count.
    pub thread: ThreadId,
    /// How far.
    pub stride: Stride,
    /// Whether the debugger believes that the other threads stand still. They cannot, so they
    /// pass their traps unseen.
    pub alone: bool,
}

/// How far an [`Order`] goes, unless a trap comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stride {
    /// To the start or the end of the process.
    Run,
    /// One instruction of the thread, and more for as long as it stays within this code.
    Step(AddressRange),
}

/// Why the process stopped. Whichever it is, it happened to the thread that runs there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// The step is done.
    Stepped,
    /// It is at a breakpoint.
    Breakpoint,
    /// It has just passed a write that changes the watch at this address.
    Watch(Address),
    /// The process, or the thread that was stepped, goes no further this way.
    Edge(Direction),
    /// The user would not wait.
    Interrupted,
}

/// The state kept for one client such as gdb: its traps, and caches that speed up its steps.
pub struct Remote {
    /// Where its orders stop early.
    pub traps: Traps,
    step_breakpoints: StepBreakpoints,
    past: Past,
    turns: Turns,
    /// Where the last order left the session.
    left_at: Option<Moment>,
    /// Where a lone step began that passed other threads' turns. A debugger makes one to get off a
    /// breakpoint, so the run that follows must look at those turns after all.
    unseen_from: Option<(Direction, Moment)>,
}

impl Default for Remote {
    fn default() -> Self {
        Self {
            traps: Traps::default(),
            step_breakpoints: StepBreakpoints::new(),
            past: Past::default(),
            turns: Turns::default(),
            left_at: None,
            unseen_from: None,
        }
    }
}

impl Remote {
    /// Carries out an order, within the session's present process.
    pub fn obey(&mut self, session: &mut Session, order: Order) -> Result<Halt> {
        let origin = session.position().moment;
        if self.left_at != Some(origin) || session.is_what_if() {
            (self.past, self.unseen_from) = Default::default();
        }
        let halt = session.attempt(|session| {
            let halt = match order.stride {
                Stride::Run => self.run(session, order),
                Stride::Step(code) => self.step_within(session, order, code),
            };
            let now = session.process.replay.moment();
            let is_progress = order.direction == Direction::Forward && now > origin;
            match halt {
                Ok(_) => session.arrive(now.into())?,
                Err(Error::Interrupted) if is_progress => session.arrive(now.into())?,
                Err(_) => {}
            }
            halt
        });
        self.left_at = Some(session.position().moment);
        match halt {
            Err(Error::Interrupted) => Ok(Halt::Interrupted),
            halt => halt,
        }
    }

    fn run(&mut self, session: &mut Session, order: Order) -> Result<Halt> {
        let process = &mut session.process;
        if let Some((direction, moment)) = self.unseen_from.take()
            && direction == order.direction
            && !order.alone
        {
            process.jump(moment)?;
        }
        self.step_breakpoints = StepBreakpoints::new();
        let only = order.alone.then_some(order.thread);
        let halt = (self.traps).search(process, order.direction, None, only)?;
        Ok(halt.unwrap_or(Halt::Edge(order.direction)))
    }
}

impl Binaries {
    /// Whether the file at `path` on this machine holds just what a stored one does.
    pub fn is_copy(&self, stored: &FileInfo, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() == stored.len)
            && (fs::read(path)
                .ok()
                .zip(self.trace().contents(stored.id).ok()))
            .is_some_and(|(ours, recorded)| *ours == *recorded)
    }
}

impl Session {
    /// The threads that are alive, as [`Self::threads`] has them but without unwinding any.
    pub fn thread_views(&self) -> Vec<ThreadView> {
        self.process.replay.threads()
    }

    /// A living thread's x87 and vector registers.
    pub fn vectors(&self, thread: ThreadId) -> Option<VectorState> {
        self.process.replay.vectors(thread)
    }

    /// The mappings of the present process, in order.
    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        self.process.replay.regions()
    }

    /// The process that someone who names none is likely to mean. That is not the shell or the
    /// `cargo` that started theirs, and of several that it started, it is the first that failed.
    pub fn likely_process(&self) -> Result<StreamId> {
        let present = self.process.stream();
        if self.binaries.has_user_code(present)? {
            return Ok(present);
        }
        let mut first = None;
        for stream in self.streams() {
            if self.binaries.has_user_code(stream)? {
                if self.ending(stream)?.is_some_and(is_failure) {
                    return Ok(stream);
                }
                first = first.or(Some(stream));
            }
        }
        Ok(first.unwrap_or(present))
    }
}
