//! The program as a machine-level debugger sees it: addresses, bytes and instructions.
//!
//! Such a debugger believes that it drives a live process, in which any thread can be stepped at
//! will. A [`Remote`] turns each of its requests into a move through the recording, where the order
//! of the threads is already settled.

mod files;
mod loader;
mod step;
mod stoppoints;
mod switches;

use reprise_abi::{Address, AddressRange, Gpr, Moment, ThreadId, VectorState};
pub use reprise_replayer::ThreadView;
use reprise_symbols::Frame;

pub use self::loader::{Library, Loader};
pub use self::stoppoints::{Stop, Stoppoints};
use self::switches::Switches;
use crate::error::refuse;
use crate::motion::Stepper;
use crate::{Direction, Error, Position, Result, Session};

/// How a debugger wants the process to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResumeRequest {
    /// Which way in time.
    pub direction: Direction,
    /// The thread that is stepped, or whose stoppoints alone count.
    pub thread: ThreadId,
    /// For a step: one instruction, and more for as long as the thread stays within this code.
    pub step: Option<AddressRange>,
    /// Whether the debugger believes that the other threads stand still. They cannot, so they
    /// pass their breakpoints unseen.
    pub alone: bool,
}

/// The state kept for one client such as gdb: its stoppoints, and caches that speed up its steps.
#[derive(Default)]
pub struct Remote {
    /// Where its runs stop early.
    pub stoppoints: Stoppoints,
    stepper: Stepper,
    switches: Switches,
    /// Where the last run left the session.
    left_at: Option<Moment>,
    /// Where a lone step began that passed other threads' timeslices. A debugger makes one to get
    /// off a breakpoint, so the run that follows must look at those after all.
    unseen_from: Option<(Direction, Moment)>,
}

impl Remote {
    /// Runs the session's present process. If that stays where it is, the request's thread is
    /// selected, since a debugger expects to hear from the thread that it has resumed.
    pub fn resume(&mut self, session: &mut Session, request: ResumeRequest) -> Result<Stop> {
        let origin = session.position().moment;
        if self.left_at != Some(origin) || session.is_what_if() {
            (self.stepper.walked, self.unseen_from) = Default::default();
        }
        let stop = session.attempt(|session| {
            let stop = match request.step {
                None => self.run(session, request),
                Some(code) => self.step_within(session, request, code),
            };
            let now = session.process.replay.moment();
            let is_progress = request.direction == Direction::Forward && now > origin;
            match stop {
                Ok(_) => session.arrive(now.into())?,
                Err(Error::Interrupted) if is_progress => session.arrive(now.into())?,
                Err(_) => {}
            }
            stop
        });
        self.left_at = Some(session.position().moment);
        if self.left_at == Some(origin) {
            // The thread may have ended.
            let _ = session.select_thread(request.thread);
        }
        match stop {
            Err(Error::Interrupted) => Ok(Stop::Interrupted),
            stop => stop,
        }
    }

    fn run(&mut self, session: &mut Session, request: ResumeRequest) -> Result<Stop> {
        let process = &mut session.process;
        if let Some((direction, moment)) = self.unseen_from.take()
            && direction == request.direction
            && !request.alone
        {
            process.jump(moment)?;
        }
        self.stepper = Stepper::default();
        let only = request.alone.then_some(request.thread);
        let stop = (self.stoppoints).search(process, request.direction, None, only)?;
        Ok(stop.unwrap_or(Stop::Edge(request.direction)))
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

    /// Fills `buffer` from `start`, up to the first page that is not mapped. Returns how far it got.
    pub fn read_pages(&self, start: Address, buffer: &mut [u8]) -> usize {
        let mut done = 0;
        while done < buffer.len() {
            let from = start + done as u64;
            let len = (buffer.len() - done).min(from.rest_of_page() as usize);
            match self.memory().read(from, &mut buffer[done..][..len]) {
                Ok(()) => done += len,
                Err(_) => break,
            }
        }
        done
    }

    /// Selects a thread, and the user's innermost frame from the stack pointer `sp` up.
    pub fn select_frame_above(&mut self, thread: ThreadId, sp: u64) -> Result<()> {
        self.select_thread(thread)?;
        let is_meant = |it: &Frame| it.place.is_user && it.register(Gpr::Rsp) >= Some(sp);
        let index = self.frames().iter().position(is_meant);
        index.map_or(Ok(()), |index| self.select_frame(index))
    }

    /// Fails if the session has left the process of `origin`, and takes it back there. A remote
    /// debugger cannot follow into another.
    pub fn stay_in_process_of(&mut self, origin: Position) -> Result<()> {
        let away = self.position();
        if away.moment.stream != origin.moment.stream {
            self.goto(origin)?;
            let pid = (self.trace().stream(away.moment.stream)).map_or(0, |it| it.pid.0);
            refuse!(
                "that leads to {away}, in another process\nhelp: `reprise gdb --pid {pid}` debugs that"
            );
        }
        Ok(())
    }
}
