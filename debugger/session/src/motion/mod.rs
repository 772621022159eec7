//! Moving through time by lines, calls and breakpoints.
//!
//! Every motion is a fixed set of addresses and a filter on thread and frame, the same in both
//! directions. So going backward stops at exactly the places where going forward does.

mod frames;
mod instruction;

use reprise_abi::{Address, Moment, StreamId, ThreadId};
use reprise_symbols::Error::NoDebugInfo;
use reprise_symbols::{Frame, Location};
use reprise_trace::Origin;

use self::frames::OpenFrames;
pub(crate) use self::instruction::{LONGEST_INSTRUCTION, Stepper};
use crate::lines::{Whose, is_in_dependency};
use crate::process::{Filter, Pass};
use crate::{BreakpointId, Change, Direction, Error, Position, Result, Session};

/// A way to move. Only `Continue` heeds breakpoints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Motion {
    /// To a breakpoint, on any thread.
    Continue,
    /// To a line of the user's own on the selected thread or task, wherever it is called from.
    Step,
    /// Likewise, or to a line of a crate that cargo has downloaded.
    StepWithDependencies,
    /// To a line of the selected frame or, once that is over, of its callers.
    Next,
    /// As `Next`, but to a line further down (or up) the function, and so out of a loop.
    Until,
    /// To a location, on any thread.
    UntilAt(Location),
    /// To the return from the selected frame, or back to its call.
    Finish,
    /// By one instruction, of whichever thread runs.
    Instruction,
}

/// Why a motion ended.
#[derive(Debug, serde::Serialize)]
#[serde(tag = "stop", rename_all = "lowercase")]
pub enum StopReason {
    /// It went where it was asked to.
    Done,
    /// At a breakpoint.
    Breakpoint {
        /// Its number.
        breakpoint: BreakpointId,
        /// Why its condition has no value there, if it has none.
        #[serde(skip)]
        undecided: Option<reprise_symbols::Error>,
    },
    /// Just before a write that changes a watched value.
    Watch {
        /// The watch's number.
        breakpoint: BreakpointId,
        /// What the write does.
        #[serde(flatten)]
        change: Change,
    },
    /// There was nowhere to stop before the process's first moment.
    Start,
    /// There was nowhere to stop before its last.
    End,
    /// The user interrupted it.
    Interrupted,
}

impl Session {
    /// Makes a motion `count` times, or as often as it can be made.
    pub fn travel(
        &mut self,
        motion: &Motion,
        direction: Direction,
        count: u64,
    ) -> Result<StopReason> {
        self.attempt(|session| {
            let mut reason = StopReason::Done;
            for _ in 0..count {
                reason = match session.travel_once(motion, direction) {
                    Ok(Some(reason)) => reason,
                    Ok(None) => return session.stop_at_edge(direction),
                    Err(Error::Interrupted) => return session.stop_on_interrupt(motion, direction),
                    Err(error) => return Err(error),
                };
                if matches!(&reason, StopReason::Breakpoint { undecided, .. } if undecided.is_some()) {
                    break;
                }
            }
            Ok(reason)
        })
    }

    fn travel_once(&mut self, motion: &Motion, direction: Direction) -> Result<Option<StopReason>> {
        let was_in_dependency = is_in_dependency(&self.frame().place);
        let stop = match motion {
            Motion::Continue => return self.continue_across_execs(direction),
            Motion::UntilAt(location) => self.run_to(location, direction)?,
            Motion::Instruction => self
                .process
                .step_instruction(direction, &mut Stepper::default())?
                .map(Position::from),
            Motion::Finish => OpenFrames::out_of(self, direction)?.follow(self)?,
            _ if self.is_outside_user_code() => self.step_to_user_code(direction)?,
            Motion::Step => self.step(direction, Some(self.thread()), Whose::User)?,
            Motion::StepWithDependencies => {
                self.step(direction, Some(self.thread()), Whose::Crates)?
            }
            Motion::Next => OpenFrames::along(self, direction).follow(self)?,
            Motion::Until => OpenFrames::past_line(self, direction).follow(self)?,
        };
        let arrived = stop.map(|stop| self.arrive(stop)).transpose()?;
        if arrived.is_some() && *motion == Motion::Finish && was_in_dependency {
            let is_readable = |it: &Frame| it.place.is_user || is_in_dependency(&it.place);
            self.focus.selected = self.frames().iter().position(is_readable).unwrap_or(0);
        }
        Ok(arrived.map(|()| StopReason::Done))
    }

    /// Whether the selected thread is outside all of the user's code, and not on purpose.
    pub(crate) fn is_outside_user_code(&self) -> bool {
        self.focus.position.depth.is_none()
            && !self.frames().iter().any(|frame| frame.place.is_user)
    }

    /// Before `main` and after it there is no frame to follow, and perhaps not even the right
    /// thread: a test runs on one of its own.
    fn step_to_user_code(&mut self, direction: Direction) -> Result<Option<Position>> {
        if self.binaries.has_user_code(self.process.stream())? {
            return self.step(direction, None, Whose::User);
        }
        for stream in self.streams() {
            if self.binaries.has_user_code(stream)? {
                return Err(Error::Elsewhere(stream));
            }
        }
        Err(NoDebugInfo.into())
    }

    fn step(
        &mut self,
        direction: Direction,
        thread: Option<ThreadId>,
        whose: Whose,
    ) -> Result<Option<Position>> {
        let task = thread.and_then(|_| self.followed_task());
        let probes = match whose {
            Whose::User => &self.process.user_probes,
            _ => &self.process.crate_probes,
        };
        let filter = Filter {
            thread: thread.filter(|_| task.is_none()),
            ..Filter::new(probes.clone())
        };
        let lines = self.process.lines.clone();
        let stop = |pass: Pass, from: Option<u32>| {
            if let Some((history, task)) = &task {
                (history.task_at(pass.thread, pass.moment)).filter(|it| it == task)?;
            }
            let depths = lines.depths_at(pass.moment.pc, whose).into_iter();
            let ahead = depths.filter(|&to| from.is_none_or(|from| direction.leads(from, to)));
            Some(lines.position(pass.moment, direction.first(ahead)?))
        };
        match self.present().and_then(|(pass, at)| stop(pass, Some(at))) {
            Some(here) => Ok(Some(here)),
            None => (self.process).search(direction, &filter, |pass| stop(pass, None)),
        }
    }

    /// The present as a pass of the selected thread, with its depth of inlining. Other lines may
    /// begin at the same instruction.
    fn present(&self) -> Option<(Pass, u32)> {
        let pass = Pass {
            moment: self.position().moment,
            thread: self.thread(),
            frame: self.frames()[0].cfa.unwrap_or(Address::NULL),
        };
        let depth = self.process.lines.depth(self.position());
        (self.thread() == self.process.replay.thread()).then_some((pass, depth))
    }

    /// The call that made a frame of some thread, or its return. Only the replay moves.
    pub(crate) fn end_of_frame(
        &mut self,
        thread: ThreadId,
        index: usize,
        direction: Direction,
    ) -> Result<Option<Moment>> {
        let focus = self.focus.clone();
        let end = (|| {
            self.process.jump(focus.position.moment)?;
            self.select_thread(thread)?;
            self.select_frame(index)?;
            OpenFrames::out_of(self, direction)?.follow(self)
        })();
        self.focus = focus;
        Ok(end?.map(|position| position.moment))
    }

    /// A shell or `cargo` only starts the program that has the breakpoints.
    fn leave_launcher(&mut self) -> Result<()> {
        let present = self.process.stream();
        let streams = self.breakpoints.streams();
        if let Some(&stream) = streams.iter().min()
            && !streams.contains(&present)
            && !self.binaries.has_user_code(present)?
        {
            self.enter(stream)?;
            self.arrive(self.process.replay.moment().into())?;
        }
        Ok(())
    }

    /// To its user, a process that becomes another program is still the same process.
    fn continue_across_execs(&mut self, direction: Direction) -> Result<Option<StopReason>> {
        if direction == Direction::Forward {
            self.leave_launcher()?;
        }
        loop {
            if let Some(reason) = self.run_to_breakpoint(direction)? {
                return Ok(Some(reason));
            }
            let Some(stream) = self.across_exec(direction) else {
                return Ok(None);
            };
            self.enter(stream)?;
            if direction == Direction::Backward {
                self.process.jump(self.last_moment())?;
            }
            self.arrive(self.process.replay.moment().into())?;
        }
    }

    fn across_exec(&self, direction: Direction) -> Option<StreamId> {
        let present = self
            .trace()
            .stream(self.process.stream())
            .filter(|_| !self.is_what_if())?;
        let mut same_process = (self.trace().streams().iter()).filter(|it| it.pid == present.pid);
        let follows =
            |later: Origin, earlier| matches!(later, Origin::Exec(at) if at.stream == earlier);
        let other = same_process.find(|other| match direction {
            Direction::Forward => follows(other.origin, present.id),
            Direction::Backward => follows(present.origin, other.id),
        });
        other.map(|other| other.id)
    }

    fn stop_at_edge(&mut self, direction: Direction) -> Result<StopReason> {
        self.goto_edge(direction).map(|()| match direction {
            Direction::Forward => StopReason::End,
            Direction::Backward => StopReason::Start,
        })
    }

    /// An interrupted `continue` stays where it has got to. For the other motions that would be
    /// somewhere inside a search, so they stay at their last stop.
    fn stop_on_interrupt(&mut self, motion: &Motion, direction: Direction) -> Result<StopReason> {
        let moment = self.process.replay.moment();
        let is_progress = direction == Direction::Forward && moment > self.position().moment;
        if *motion == Motion::Continue && is_progress {
            self.arrive(moment.into())?;
        }
        Ok(StopReason::Interrupted)
    }
}
