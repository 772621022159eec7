//! The two runs, and which of their processes correspond.

use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use reprise_abi::{Moment, StreamId};
use reprise_debugger::state::{Span, Symptom};
use reprise_debugger::{self as debugger, Caveat, Direction, Motion, Session, is_failure};
use reprise_symbols::{self as symbols, Place};
use reprise_trace::{Ending, StreamInfo, Trace};
use rustc_hash::FxHashMap;

use crate::alignment::Alignment;
use crate::limits::Caveats;
use crate::noise::Noise;
use crate::{Both, Error, Result, Side, Spot};

/// A trace, or a stretch of one of its processes.
#[derive(Clone)]
pub struct Run {
    trace: Rc<Trace>,
    from: Option<Moment>,
    /// The first moment that is not part of it.
    pub(crate) to: Option<Moment>,
}

/// What a long question is busy with.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// Replaying the runs, to compare their lines and inputs.
    Aligning,
    /// Comparing values at this place.
    Comparing(&'a Place),
    /// Experimenting at this place, after so many experiments in all.
    Experimenting(&'a Place, usize),
}

/// Two runs of one program, being compared.
pub struct Runs {
    pub(crate) sessions: Both<Session>,
    pub(crate) noise: Both<Noise>,
    /// The processes that run the user's code, each with its counterpart.
    pub(crate) processes: Vec<Both<StreamId>>,
    pub(crate) progress: Box<dyn Fn(Progress<'_>)>,
    /// Those of the answer that is being worked out.
    pub(crate) caveats: Caveats,
    pub(crate) runs: Both<Run>,
    alignments: FxHashMap<usize, Rc<Alignment>>,
    interrupt: Arc<AtomicBool>,
}

impl From<Rc<Trace>> for Run {
    fn from(trace: Rc<Trace>) -> Self {
        Self::stretch(trace, None, None)
    }
}

impl Run {
    /// The whole of the trace in a file.
    pub fn open(path: &std::path::Path) -> Result<Self> {
        Ok(Rc::new(Trace::open(path)?).into())
    }

    /// From one moment up to another, which is left out. They default to the ends of the process.
    pub fn stretch(trace: Rc<Trace>, from: Option<Moment>, to: Option<Moment>) -> Self {
        Self { trace, from, to }
    }

    fn stream(&self) -> Option<StreamId> {
        self.from.or(self.to).map(|moment| moment.stream)
    }

    /// Whether `moment` is within the run.
    pub(crate) fn holds(&self, moment: Moment) -> bool {
        self.stream().is_none_or(|stream| stream == moment.stream)
            && self.from.is_none_or(|from| from <= moment)
            && self.to.is_none_or(|to| moment < to)
    }

    /// Its processes that have code of the user's.
    fn processes(&self, session: &Session) -> Result<Vec<&StreamInfo>> {
        if let (Some(from), Some(to)) = (self.from, self.to)
            && (from.stream != to.stream || from >= to)
        {
            return Err(Error::BadStretch);
        }
        let mut found = Vec::new();
        for stream in self.trace.streams() {
            if self.stream().is_none_or(|it| it == stream.id)
                && session.binaries().has_user_code(stream.id)?
            {
                found.push(stream);
            }
        }
        (!found.is_empty())
            .then_some(found)
            .ok_or(symbols::Error::NoDebugInfo.into())
    }
}

impl Runs {
    /// Fails unless the two have run the same binary, and it has debug info.
    pub fn open(runs: Both<Run>) -> Result<Self> {
        let mut sessions = Both::try_new(|side| Session::open(runs[side].trace.clone()))?;
        for side in Side::ALL {
            for moment in [runs[side].from, runs[side].to].into_iter().flatten() {
                sessions[side].goto(moment.into())?;
            }
        }
        let streams = Both::try_new(|side| runs[side].processes(&sessions[side]))?;
        Ok(Self {
            processes: pair_processes(&runs, streams)?,
            noise: Both::try_new(|side| Noise::of(&runs[side].trace))?,
            progress: Box::new(|_| {}),
            caveats: Caveats::default(),
            alignments: FxHashMap::default(),
            interrupt: Arc::default(),
            sessions,
            runs,
        })
    }

    /// Has long work tell `progress` what it is doing. That may be very often.
    pub fn on_progress(&mut self, progress: impl Fn(Progress<'_>) + 'static) {
        self.progress = Box::new(progress);
    }

    /// A flag that another thread may set, to make the call under way give up at its next step.
    pub fn interrupter(&self) -> Arc<AtomicBool> {
        self.interrupt.clone()
    }

    /// The text of a line of the source.
    pub fn source_line(&self, place: &Place) -> Option<String> {
        self.sessions.fail.binaries().source_line(place)
    }

    /// How each run ended. A stretch has no ending, and nor has a trace that was cut short.
    pub fn endings(&self) -> Both<Option<Ending>> {
        let summaries = Both::new(|side| self.runs[side].trace.summary());
        summaries.map(|it| Some(it.filter(|_| self.is_whole())?.ending))
    }

    /// Whether a run's trace ends before the run did. What it lacks from there on is no difference.
    pub(crate) fn is_cut(&self, side: Side) -> bool {
        self.runs[side].to.is_none() && self.runs[side].trace.summary().is_none()
    }

    /// Those that have come up since the last answer, in either run.
    pub(crate) fn take_caveats(&mut self) -> Vec<Caveat> {
        for session in [&self.sessions.pass, &self.sessions.fail] {
            let cut = session.trace().summary().is_none().then(Caveat::cut);
            (session.take_caveats().into_iter().chain(cut)).for_each(|it| self.caveats.add(it));
        }
        std::mem::take(&mut self.caveats.0)
    }

    /// The index of the pair that has this process of the second run.
    pub(crate) fn process_of(&self, stream: StreamId) -> Option<usize> {
        self.processes.iter().position(|it| it.fail == stream)
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.runs.pass.stream().is_none() && self.runs.fail.stream().is_none()
    }

    /// Says what is being done, and fails if that is no longer wanted.
    pub(crate) fn report(&self, progress: Progress<'_>) -> Result<()> {
        (self.progress)(progress);
        match self.interrupt.swap(false, Ordering::Relaxed) {
            true => Err(debugger::Error::Interrupted.into()),
            false => Ok(()),
        }
    }

    pub(crate) fn goto(&mut self, spots: &Both<Spot>) -> Result<()> {
        self.report(Progress::Comparing(&spots.fail.place))?;
        Both::try_new(|side| self.sessions[side].goto(spots[side].position))?;
        Ok(())
    }

    /// What made the second run fail, and where, if it did.
    pub(crate) fn failure(&mut self) -> Result<Option<(Symptom, Spot)>> {
        if !self.is_whole() || self.endings().fail.is_some_and(|it| !is_failure(it)) {
            return Ok(None);
        }
        // A parent that fails because its child has is of less interest than that child.
        for &process in self.processes.iter().rev() {
            let endings = Both::try_new(|side| self.sessions[side].ending(process[side]))?;
            if endings.map(|it| it.is_some_and(is_failure)) == [false, true].into() {
                self.sessions.fail.goto_process(process.fail)?;
                break;
            }
        }
        let session = &mut self.sessions.fail;
        let failure = match session.goto_failure() {
            Err(debugger::Error::NoFailure | debugger::Error::Survived(_)) => return Ok(None),
            failure => failure?,
        };
        let spot = Spot {
            position: session.position(),
            thread: session.thread(),
            place: session.frame().place.clone(),
        };
        let stack = session.frames().iter().map(|frame| &frame.place);
        Ok(Some((Symptom::new(failure, stack), spot)))
    }

    /// Enters one of the processes, and gives what is to be compared of it.
    pub(crate) fn enter(&mut self, side: Side, process: usize) -> Result<Span> {
        let (session, run) = (&mut self.sessions[side], &self.runs[side]);
        match run.from {
            Some(from) => {
                session.goto(from.into())?;
                session.travel(&Motion::Instruction, Direction::Backward, 1)?;
            }
            None => session.goto_process(self.processes[process][side])?,
        }
        Ok(Span {
            after: session.position().moment,
            until: run.to.unwrap_or(session.last_moment()),
        })
    }

    /// The user's lines in one pair of processes.
    pub(crate) fn alignment(&mut self, process: usize) -> Result<Rc<Alignment>> {
        if let Some(known) = self.alignments.get(&process) {
            return Ok(known.clone());
        }
        let spans = Both::try_new(|side| self.enter(side, process))?;
        let alignment = Rc::new(self.align_spans(spans, false)?);
        self.alignments.insert(process, alignment.clone());
        Ok(alignment)
    }
}

/// Pairs processes of one binary: those with equal arguments first, and then the rest in order.
fn pair_processes(
    runs: &Both<Run>,
    mut streams: Both<Vec<&StreamInfo>>,
) -> Result<Vec<Both<StreamId>>> {
    let files = Both::try_new(|side| runs[side].trace.file(streams[side][0].program))?;
    let paths = files.map(|file| file.path.clone());
    let (mut pairs, mut is_same_file) = (Vec::new(), FxHashMap::default());
    for pass in streams.pass.iter().map(|it| it.program) {
        for fail in streams.fail.iter().map(|it| it.program) {
            if let Entry::Vacant(entry) = is_same_file.entry((pass, fail)) {
                entry.insert(runs.pass.trace.contents(pass)? == runs.fail.trace.contents(fail)?);
            }
        }
    }
    for needs_arguments in [true, false] {
        streams.fail.retain(|fail| {
            let found = streams.pass.iter().position(|pass| {
                is_same_file[&(pass.program, fail.program)]
                    && (!needs_arguments || pass.arguments == fail.arguments)
            });
            pairs.extend(found.map(|it| Both::from([streams.pass.remove(it).id, fail.id])));
            found.is_none()
        });
    }
    pairs.sort_by_key(|pair| pair.fail);
    (!pairs.is_empty())
        .then_some(pairs)
        .ok_or(Error::DifferentBinaries(paths))
}
