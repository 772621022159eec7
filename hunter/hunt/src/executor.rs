//! Runs the command from a fork server, and keeps state between runs.

use std::time::Duration;

use reprise_recorder::Outcome;
use reprise_recorder::directed::{Command, ForkServer, Manner};
use reprise_trace::{Ending, Writer};

use crate::limits::{Budget, Cut, HangLimit, Pace, Stopwatch};
use crate::random::{Reuse, Source};
use crate::scheduler::{Chooser, History, Scheduler, SearchState};
use crate::step::Conditions;
use crate::verdict::Judge;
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
}

pub struct Run {
    pub recording: Recording,
    /// `None` if it was left to itself.
    pub conditions: Option<Conditions>,
    pub history: History,
    /// How long it took, with the waits that were skipped.
    pub time: Duration,
    /// How much of that it spent waiting for the world outside.
    pub idle: Duration,
    /// The real time that it took, without its waits.
    pub busy: Duration,
    /// Whether it was ended only for want of time, with no run that passed to judge it by.
    pub is_unfinished: bool,
}

impl Run {
    pub fn preemptions(&self) -> usize {
        self.history.schedule.preemptions.len()
    }
}

/// How to run the command.
pub enum Direction<'a> {
    Free,
    By(Conditions, &'a mut dyn Chooser),
}

/// How the program's clock differs from the machine's.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// It jumps over waits.
    pub skips_time: bool,
    /// It goes by the program's progress, and so leaves out the cost of directing the run.
    pub is_virtual: bool,
}

pub struct Executor {
    command: Command,
    /// `None` if the next run needs a new one.
    fork_server: Option<ForkServer>,
    pub search_state: SearchState,
    pub judge: Judge,
    pub hang_limit: HangLimit,
    pub timing: Timing,
    pub reuse: Reuse,
}

impl Executor {
    pub fn new(command: Command, options: &Options, pace: Pace) -> Result<Self> {
        Ok(Self {
            fork_server: Some(ForkServer::new(&command)?),
            command,
            search_state: SearchState::default(),
            judge: Judge::new(options.same_output),
            hang_limit: HangLimit {
                timeout: options.timeout,
                pace,
            },
            timing: Timing {
                skips_time: true,
                is_virtual: false,
            },
            reuse: Reuse::default(),
        })
    }

    /// Makes a free run with a temporary folder of its own, so that it meets none of the files that
    /// a run which was cut off has left there.
    pub fn run_afresh(&mut self, budget: &Budget) -> Result<Option<Run>> {
        let Ok(folder) = tempfile::tempdir() else {
            return self.run(Direction::Free, false, budget);
        };
        let usual = self.command.clone();
        self.command.set_temporary_folder(folder.path());
        self.fork_server = None;
        let run = self.run(Direction::Free, false, budget);
        (self.command, self.fork_server) = (usual, None);
        run
    }

    /// Runs the command once. `None` if the budget ends first.
    pub fn run(
        &mut self,
        direction: Direction<'_>,
        surveys: bool,
        budget: &Budget,
    ) -> Result<Option<Run>> {
        let mut fork_server = match self.fork_server.take().filter(ForkServer::is_alive) {
            Some(fork_server) => fork_server,
            // A program that signals its whole group takes the fork server with it.
            None => ForkServer::new(&self.command)?,
        };
        let (manner, conditions) = match direction {
            Direction::Free => (Manner::Free, None),
            Direction::By(conditions, _) => {
                let manner = Manner::Directed {
                    surveys,
                    skips_time: self.timing.skips_time,
                    is_virtual: self.timing.is_virtual,
                };
                (manner, Some(conditions))
            }
        };
        fork_server.set_points(self.search_state.points());
        self.search_state.leftovers.begin_run();
        let mut watch = Stopwatch::start(budget, self.hang_limit.clone());
        let mut output = Output::new(self.judge.wants_same_output);
        let sink = &mut |channel, bytes: &[u8]| output.push(channel, bytes);
        let ((history, outcome), trace) = fork_server.take(manner, sink, |take| {
            let history = match direction {
                Direction::By(conditions, chooser) => {
                    let random = Source::new(conditions.entropy, self.reuse)?;
                    Scheduler::new(take, &mut self.search_state, conditions, random, surveys)
                        .run_to_end(chooser, &mut watch)?
                }
                Direction::Free => {
                    while watch.cut().is_none() && take.round()? {}
                    History::default()
                }
            };
            Ok((history, take.finish(Ending::Timeout)?))
        })?;
        let recording = Recording {
            trace,
            outcome,
            output: output.finish(),
        };
        self.fork_server = Some(fork_server);
        let is_whole = watch.verdict() != Some(Cut::Budget);
        Ok(is_whole.then(|| Run {
            recording,
            conditions,
            history,
            time: watch.elapsed(),
            idle: watch.idle,
            busy: watch.busy(),
            is_unfinished: watch.verdict() == Some(Cut::Unfinished),
        }))
    }
}
