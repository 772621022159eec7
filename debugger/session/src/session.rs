//! The session: where the user stands in a trace, and what is to be seen from there.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use reprise_abi::{Memory, Moment, Pid, Registers, StreamId, ThreadId};
use reprise_replayer::{Fate, ThreadView};
use reprise_symbols::{Frame, Program};
use reprise_trace::{Ending, Kind, Trace};
use serde::{Deserialize, Serialize};

use crate::breakpoint::Breakpoints;
use crate::command_state::CommandState;
use crate::panics::KnownPanics;
use crate::print::Bindings;
use crate::process::{Monitor, Process};
use crate::tasks::KnownTasks;
use crate::thread_names::KnownNames;
use crate::{Binaries, Direction, Error, Position, PrintPoint, Result, Site};

/// A trace that is being debugged. After any call, failed or not, it stands at [`Self::position`].
pub struct Session {
    pub(crate) binaries: Binaries,
    pub(crate) process: Process,
    pub(crate) focus: Focus,
    pub(crate) breakpoints: Breakpoints,
    pub(crate) panics: KnownPanics,
    pub(crate) tasks: KnownTasks,
    pub(crate) names: KnownNames,
    pub(crate) monitor: Rc<Monitor>,
    pub(crate) commands: CommandState,
}

/// The selected position, thread and frame.
#[derive(Clone)]
pub(crate) struct Focus {
    pub position: Position,
    pub thread: ThreadId,
    /// Innermost first, and never empty.
    pub frames: Rc<[Frame]>,
    pub selected: usize,
}

/// A position, a thread and a frame, as a link or a client keeps them in order to come back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// The text of a [`Position`].
    pub moment: String,
    /// By default, the one that runs.
    pub thread: Option<ThreadId>,
    /// By default, the user's innermost.
    pub frame: Option<usize>,
}

/// A living thread.
#[derive(Clone, Debug)]
pub struct Thread {
    /// Its number in the trace.
    pub id: ThreadId,
    /// The kernel's number for it, when it was recorded.
    pub tid: Pid,
    /// Whether it is the one that runs at this moment.
    pub is_running: bool,
    /// Whether it is inside a system call.
    pub in_call: bool,
    /// The thread whose end it waits for, if it is in such a call.
    pub joins: Option<ThreadId>,
    /// Its registers.
    pub registers: Registers,
    /// Its stack, innermost first.
    pub frames: Vec<Frame>,
}

impl Thread {
    /// The outermost of the user's functions on its stack, such as its test.
    pub fn root_function(&self) -> Option<&str> {
        let root = self.frames.iter().rfind(|frame| frame.place.is_user)?;
        root.place.function.as_deref()
    }
}

impl Focus {
    /// Looks at a thread of a process that stands at `position`.
    pub fn new(process: &Process, position: Position, thread: ThreadId) -> Result<Self> {
        let mut frames = process.frames(thread).ok_or(Error::NoThread(thread))?;
        if thread == process.replay.thread() {
            let depth = process.lines.depth(position);
            let not_entered = |frame: &&Frame| frame.scope.depth() > depth;
            frames.drain(..frames.iter().take_while(not_entered).count());
        }
        // A line of a library is named with its depth, and is only come to on purpose.
        let selected = match position.depth.is_some() && thread == process.replay.thread() {
            true => None,
            false => frames.iter().position(|frame| frame.place.is_user),
        };
        Ok(Self {
            position,
            thread,
            frames: frames.into(),
            selected: selected.unwrap_or(0),
        })
    }
}

impl Session {
    /// Stands at the start of the recorded command.
    pub fn open(trace: Rc<Trace>) -> Result<Self> {
        let first = trace.streams().first().ok_or(Error::Empty)?.id;
        Self::open_at(trace, first)
    }

    /// Stands at the start of one stream.
    pub fn open_at(trace: Rc<Trace>, stream: StreamId) -> Result<Self> {
        (trace.stream(stream)).ok_or(Error::NoProcess(stream.0.into()))?;
        let (binaries, monitor) = (Binaries::new(trace), Rc::default());
        let process = Process::open(&binaries, stream, &monitor)?;
        let replay = &process.replay;
        Ok(Self {
            focus: Focus::new(&process, replay.moment().into(), replay.thread())?,
            breakpoints: Breakpoints::default(),
            panics: KnownPanics::default(),
            tasks: KnownTasks::default(),
            names: KnownNames::default(),
            commands: Default::default(),
            binaries,
            process,
            monitor,
        })
    }

    /// A flag that makes long work give up. Whoever sets it must clear it before the next command.
    pub fn interrupter(&self) -> Arc<AtomicBool> {
        self.monitor.interrupt.clone()
    }

    /// Has long work tell `progress` where in its process it has got to, from 0 to 1. That may be
    /// very often, and is at least a few times a second.
    pub fn on_progress(&mut self, progress: impl Fn(f64) + 'static) {
        self.monitor.progress.replace(Some(Box::new(progress)));
    }

    /// The trace.
    pub fn trace(&self) -> &Rc<Trace> {
        self.binaries.trace()
    }

    /// The trace's binaries and sources.
    pub fn binaries(&self) -> &Binaries {
        &self.binaries
    }

    /// The code of the present process.
    pub fn program(&self) -> &Program {
        self.process.program()
    }

    /// Its memory.
    pub fn memory(&self) -> &dyn Memory {
        self.process.replay.memory()
    }

    /// Where the session stands.
    pub fn position(&self) -> Position {
        self.focus.position
    }

    /// The first moment of the present process.
    pub fn first_moment(&self) -> Moment {
        self.process.replay.first_moment()
    }

    /// Its last. That of a what-if lies infinitely far off, until it has been run that far.
    pub fn last_moment(&self) -> Moment {
        self.process.replay.last_moment()
    }

    /// How a stream ended, unless the trace was cut short before that.
    pub fn ending(&self, stream: StreamId) -> Result<Option<Ending>> {
        if self.is_what_if() && stream == self.process.stream() {
            return Ok(self.fate().and_then(ending_of));
        }
        Ok(
            match self.trace().last_event(stream)?.map(|event| event.kind) {
                Some(Kind::End(ending)) => Some(ending),
                _ => None,
            },
        )
    }

    /// The selected thread. After a move, it is the one that runs.
    pub fn thread(&self) -> ThreadId {
        self.focus.thread
    }

    /// The threads that are alive, in the order of their birth.
    pub fn threads(&self) -> Vec<Thread> {
        let replay = &self.process.replay;
        // The call that a process ends in has no event to say that it has begun.
        let never_returns = replay.moment() == replay.last_moment()
            && self.process.next_instruction().mnemonic() == iced_x86::Mnemonic::Syscall;
        let views = replay.threads();
        let in_call =
            |view: &ThreadView| view.in_call || view.id == replay.thread() && never_returns;
        let describe = |view: &ThreadView| Thread {
            id: view.id,
            tid: view.tid,
            is_running: view.id == replay.thread(),
            in_call: in_call(view),
            joins: crate::waits::joined(&view.registers, &views).filter(|_| in_call(view)),
            registers: view.registers,
            frames: Focus::new(&self.process, self.focus.position, view.id)
                .map_or_else(|_| Vec::new(), |focus| focus.frames.to_vec()),
        };
        views.iter().map(describe).collect()
    }

    /// Looks at another thread, at the same moment. Steps will follow it.
    pub fn select_thread(&mut self, thread: ThreadId) -> Result<()> {
        self.focus = Focus::new(&self.process, self.focus.position, thread)?;
        Ok(())
    }

    /// The stack of the selected thread, innermost first.
    pub fn frames(&self) -> &[Frame] {
        &self.focus.frames
    }

    /// The index of the selected frame. After a move, it is the user's innermost.
    pub fn frame_index(&self) -> usize {
        self.focus.selected
    }

    /// The selected frame.
    pub fn frame(&self) -> &Frame {
        &self.focus.frames[self.focus.selected]
    }

    /// Selects the frame whose variables are in scope, and whose lines `next` follows.
    pub fn select_frame(&mut self, index: usize) -> Result<()> {
        self.focus.frames.get(index).ok_or(Error::NoFrame(index))?;
        self.focus.selected = index;
        Ok(())
    }

    /// The present position, thread and frame.
    pub fn selection(&self) -> Selection {
        Selection {
            moment: self.position().to_string(),
            thread: Some(self.thread()),
            frame: Some(self.frame_index()),
        }
    }

    /// Returns to a selection. That costs nothing if it is the present one.
    pub fn select(&mut self, selection: &Selection) -> Result<()> {
        let position = selection.moment.parse()?;
        if position != self.position() {
            self.goto(position)?;
        }
        let thread = selection.thread.unwrap_or(self.process.replay.thread());
        if thread != self.thread() || selection.frame.is_none() {
            self.select_thread(thread)?;
        }
        (selection.frame).map_or(Ok(()), |index| self.select_frame(index))
    }

    /// Goes to a position in any process.
    pub fn goto(&mut self, position: Position) -> Result<()> {
        self.attempt(|session| {
            let span = session.first_moment()..=session.last_moment();
            if session.is_what_if() && !span.contains(&position.moment) {
                return Err(Error::WhatIf);
            }
            session.enter(position.moment.stream)?;
            session.process.jump(position.moment)?;
            session.arrive(position)
        })
    }

    /// Goes as far as the present process goes in a direction.
    pub(crate) fn goto_edge(&mut self, direction: Direction) -> Result<()> {
        self.attempt(|session| {
            match direction {
                Direction::Forward => session.process.jump_to_end()?,
                Direction::Backward => session.process.jump(session.first_moment())?,
            }
            session.arrive(session.process.replay.moment().into())
        })
    }

    /// Goes to the start of a stream.
    pub fn goto_process(&mut self, stream: StreamId) -> Result<()> {
        self.attempt(|session| {
            session.enter(stream)?;
            session.goto_edge(Direction::Backward)
        })
    }

    /// Finds the code of a print point in some streams.
    pub(crate) fn bind(
        &self,
        point: &PrintPoint,
        streams: &[StreamId],
    ) -> Result<(Site, Bindings)> {
        point.bind_streams(&self.binaries, streams, self.process.stream())
    }

    /// Makes `stream` the present process, at whatever moment.
    pub(crate) fn enter(&mut self, stream: StreamId) -> Result<()> {
        if stream != self.process.stream() {
            if self.is_what_if() {
                return Err(Error::WhatIf);
            }
            (self.trace().stream(stream)).ok_or(Error::NoProcess(stream.0.into()))?;
            self.process = Process::open(&self.binaries, stream, &self.monitor)?;
        }
        Ok(())
    }

    /// Lends out the replay of a stream. That of the present process keeps its checkpoints.
    pub(crate) fn visit<T>(
        &mut self,
        stream: StreamId,
        action: impl FnOnce(&mut Process) -> Result<T>,
    ) -> Result<T> {
        match stream == self.process.stream() {
            true => action(&mut self.process),
            false => action(&mut Process::open(&self.binaries, stream, &self.monitor)?),
        }
    }

    /// Moves the focus to `position`, once the replay has come there.
    pub(crate) fn arrive(&mut self, position: Position) -> Result<()> {
        self.process.follow_epoch();
        self.focus = Focus::new(&self.process, position, self.process.replay.thread())?;
        Ok(())
    }

    /// Does something that moves the replay. Wherever it leaves the focus, the replay follows.
    pub(crate) fn attempt<T>(&mut self, action: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = action(self);
        // The interrupt that ended the action must not end the way back too.
        let was_interrupted = self.monitor.interrupt.swap(false, Ordering::Relaxed);
        let moment = self.focus.position.moment;
        let back = (self.enter(moment.stream)).and_then(|()| self.process.jump(moment));
        (self.monitor.interrupt).fetch_or(was_interrupted, Ordering::Relaxed);
        if back.is_err() {
            self.arrive(self.process.replay.moment().into())?;
        }
        result.and_then(|value| back.map(|()| value))
    }
}

/// The ending that a what-if's fate amounts to.
pub(crate) fn ending_of(fate: &Fate) -> Option<Ending> {
    match *fate {
        Fate::Exited(status) => Some(Ending::Exited(status)),
        Fate::Killed(signal) => Some(Ending::Killed(signal)),
        Fate::Deadlock => Some(Ending::Deadlock),
        Fate::Unresolved(_) => None,
    }
}
