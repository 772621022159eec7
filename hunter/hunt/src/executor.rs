//! Runs the command from a fork server, and keeps state between runs.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reprise_abi::Memory;
use reprise_abi::syscall::Call;
use reprise_recorder::Outcome;
use reprise_recorder::directed::{Command, Execution, ForkServer, RunMode};
use reprise_runtimes::stdlib;
use reprise_trace::{Ending, Writer};
use serde::{Deserialize, Serialize};

use crate::files::{FileUse, Leftovers, TemporaryFiles};
use crate::knowledge::Knowledge;
use crate::limits::{Budget, Cut, HangLimit, PassTimes, Stopwatch};
use crate::oracle::{Oracle, Symptom};
use crate::random::{Reuse, Source};
use crate::scheduler::{Chooser, History, Scheduler, SearchState};
use crate::step::Conditions;
use crate::{Options, Output, Result};

/// A finished run, whose trace is still in memory.
pub struct Recording {
    /// To keep it, [save](Writer::save_as) and finish it.
    pub trace: Writer,
    /// How the run went.
    pub outcome: Outcome,
    /// What it wrote.
    pub output: Output,
}

impl Recording {
    /// How it ended.
    pub fn ending(&self) -> Ending {
        self.outcome.summary.ending
    }

    /// The real time that it took.
    pub fn duration(&self) -> Duration {
        self.outcome.summary.duration
    }
}

/// A run that has ended, and what the hunt has seen of it.
pub struct Run {
    pub recording: Recording,
    /// How it has failed, if it has.
    pub symptom: Option<Symptom>,
    /// If not, it was scheduled as any recording is, and its history is empty.
    pub is_directed: bool,
    pub history: History,
    /// How long it took, with the waits that were skipped.
    pub time: Duration,
    /// How much of that it spent waiting for the world outside.
    pub idle: Duration,
    /// The real time that it took, without its waits.
    pub busy: Duration,
    /// Whether it was ended only for want of time, with no run that passed to measure it by.
    pub is_unfinished: bool,
}

impl Run {
    pub fn preemptions(&self) -> usize {
        self.history.schedule.preemptions.len()
    }

    /// Whether a timer of the kernel's could have fired in it, by either clock.
    pub fn uses_kernel_timer(&self) -> bool {
        let longest = self.recording.duration() + self.history.waits;
        self.history.kernel_timer.is_some_and(|it| it <= longest)
    }

    /// What it counts for against a limit on reruns. That does not depend on the machine's load,
    /// except for a run that has hung.
    pub fn cost(&self) -> Duration {
        let (history, is_hung) = (&self.history, self.recording.ending() == Ending::Timeout);
        match history.has_skipped_time {
            _ if is_hung || !self.is_directed => self.recording.duration(),
            true => history.work,
            false => history.work + history.waits,
        }
    }
}

/// The conditions of a directed run, and who chooses its steps. With `None`, the recorder does.
pub type Direction<'a> = Option<(Conditions, &'a mut dyn Chooser)>;

/// After this many halts a run is long, and takes a second or more.
const LONG_RUN: u64 = 100_000;

/// What moves the program's clock while it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pace {
    /// The machine's clock.
    #[default]
    Real,
    /// Its own progress, until the run is long. One that works until a certain time has passed
    /// would else take hundreds of times as long.
    Virtual,
    /// Its own progress, however long it takes.
    AlwaysVirtual,
}

/// How the program's clock differs from the machine's.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Timing {
    /// It jumps over waits.
    pub skips_time: bool,
    pub pace: Pace,
}

pub struct Executor {
    pub command: Command,
    /// `None` if the next run needs a new one.
    fork_server: Option<ForkServer>,
    pub search_state: SearchState,
    pub leftovers: Leftovers,
    temporary_files: TemporaryFiles,
    oracle: Oracle,
    pub hang_limit: HangLimit,
    pub timing: Timing,
    pub reuse: Reuse,
    matching: Option<Arc<str>>,
    /// How many runs have been begun, and whether any has passed.
    pub executions: u64,
    pub has_passed: bool,
    /// The most time that a run which came to its end has taken, with all its waits.
    longest_run: Duration,
}

impl Executor {
    pub fn new(mut command: Command, options: &Options, pass_times: PassTimes) -> Result<Self> {
        // The text that is looked for may be that of a frame.
        if options.matching.is_none() {
            silence_backtraces(&mut command);
        }
        Ok(Self {
            fork_server: Some(ForkServer::new(&command)?),
            temporary_files: TemporaryFiles::new(&command),
            leftovers: Leftovers::default(),
            command,
            search_state: SearchState::default(),
            oracle: Oracle::new(options.same_output),
            hang_limit: HangLimit {
                timeout: options.timeout,
                pass_times,
                hasty: None,
            },
            timing: Timing {
                skips_time: true,
                pace: Pace::Virtual,
            },
            reuse: Reuse::default(),
            matching: options.matching.clone(),
            executions: 0,
            has_passed: false,
            longest_run: Duration::ZERO,
        })
    }

    pub fn knowledge(&self) -> &Knowledge {
        &self.search_state.knowledge
    }

    /// The real time that is ample for any run like those so far, even on a busy machine.
    pub fn patience(&self) -> Duration {
        Duration::from_secs(30).saturating_add(self.longest_run.saturating_mul(10))
    }

    /// Runs the command once. `None` if the budget ends first.
    pub fn run(
        &mut self,
        direction: Direction<'_>,
        logs_accesses: bool,
        budget: &Budget,
    ) -> Result<Option<Run>> {
        let mut fork_server = match self.fork_server.take().filter(ForkServer::is_alive) {
            Some(fork_server) => fork_server,
            // A program that signals its whole group takes the fork server with it.
            None => ForkServer::new(&self.command)?,
        };
        let is_directed = direction.is_some();
        let mode = match &direction {
            None => RunMode::default(),
            Some((conditions, _)) => RunMode {
                is_directed: true,
                clock_phase: conditions.clock_phase,
                logs_accesses,
                skips_time: self.timing.skips_time,
                virtual_halts: match self.timing.pace {
                    Pace::Real => 0,
                    Pace::Virtual => LONG_RUN,
                    Pace::AlwaysVirtual => u64::MAX,
                },
            },
        };
        fork_server.set_points(self.search_state.points());
        let mut watch = Stopwatch::start(budget, self.hang_limit.clone());
        let mut output = Output::new(self.oracle.wants_same_output, self.matching.clone());
        self.executions += 1;
        let sink = &mut |channel, bytes: &[u8]| output.push(channel, bytes);
        let observer = &mut |call: &Call, tid, memory: &dyn Memory| {
            if let Some(used) = FileUse::of(call, tid, memory) {
                self.leftovers.notice(&used);
                self.temporary_files.notice(&used);
            }
        };
        let result = fork_server.execute(mode, sink, observer, |execution| {
            let Some((conditions, chooser)) = direction else {
                run_freely(execution, &mut watch)?;
                return Ok((History::default(), execution.finish(Ending::Timeout)?));
            };
            let random = Source::new(conditions.entropy, self.reuse)?;
            let state = &mut self.search_state;
            let scheduler = Scheduler::new(execution, state, conditions, random, logs_accesses);
            let history = scheduler.run_to_end(chooser, &mut watch)?;
            Ok((history, execution.finish(Ending::Timeout)?))
        });
        let ending = result
            .as_ref()
            .map(|((_, outcome), _)| outcome.summary.ending);
        let is_cut_off = matches!(ending, Err(_) | Ok(Ending::Timeout | Ending::Deadlock));
        self.temporary_files.end_run(is_cut_off);
        self.leftovers.end_run();
        let ((history, outcome), trace) = result?;
        let recording = Recording {
            trace,
            outcome,
            output: output.finish(),
        };
        tracing::debug!(
            run = self.executions,
            ending = ?recording.ending(),
            steps = history.schedule.order.len(),
            preemptions = history.schedule.preemptions.len(),
            delay = ?history.delay,
            work = ?history.work,
            time = ?watch.elapsed(),
            logs_accesses,
            conditions = ?history.conditions,
        );
        self.fork_server = Some(fork_server);
        self.has_passed |= recording.ending() == Ending::Exited(0);
        if watch.last_cut().is_none() {
            self.longest_run = self.longest_run.max(watch.elapsed() + history.delay);
        }
        let is_whole = watch.last_cut() != Some(Cut::Budget);
        Ok(is_whole.then(|| Run {
            symptom: self.oracle.symptom(recording.ending(), &recording.output),
            recording,
            is_directed,
            history,
            time: watch.elapsed(),
            idle: watch.idle,
            busy: watch.busy(),
            is_unfinished: watch.last_cut() == Some(Cut::Unfinished),
        }))
    }
}

/// Keeps a panic from printing a backtrace, which takes ten times as long as most tests. The trace
/// has that anyway. A backtrace that the program captures itself stays as it was.
fn silence_backtraces(command: &mut Command) {
    let environment = &mut command.environment;
    let is_on = |(name, value): &&mut (_, _)| name == stdlib::BACKTRACE && value != "0";
    let Some((_, value)): Option<&mut (OsString, OsString)> = environment.iter_mut().find(is_on)
    else {
        return;
    };
    let value = std::mem::replace(value, "0".into());
    if environment.iter().all(|it| it.0 != stdlib::LIB_BACKTRACE) {
        environment.push((stdlib::LIB_BACKTRACE.into(), value));
    }
}

/// Lets the recorder schedule the run to its end, or until it must be cut off.
fn run_freely(execution: &mut Execution<'_>, watch: &mut Stopwatch<'_>) -> Result<()> {
    let mut goes_on = true;
    while goes_on && watch.cut().is_none() {
        let waiting_since = execution.ready().next().is_none().then(Instant::now);
        goes_on = execution.round()?;
        watch.slept += waiting_since.map_or(Duration::ZERO, |it| it.elapsed());
    }
    Ok(())
}
