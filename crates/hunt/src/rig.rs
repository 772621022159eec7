//! The command on its stage, with all that is known of it: what every search runs its trials on.

use std::time::Duration;

use reprise_recorder::Outcome;
use reprise_recorder::directed::{Command, Manner, Stage};
use reprise_trace::{Channel, Ending, Writer};

use crate::conduct::{Chooser, Conductor, Course, Lore};
use crate::limits::{Budget, Cut, Patience, Stopwatch};
use crate::step::Terms;
use crate::verdict::Judge;
use crate::{Options, Result};

/// A finished run, whose trace is still in memory.
pub struct Recording {
    /// To keep it, [save](Writer::save_as) and finish it.
    pub trace: Writer,
    /// How the run went.
    pub outcome: Outcome,
    /// What it wrote to stdout.
    pub stdout: Vec<u8>,
    /// What it wrote to stderr.
    pub stderr: Vec<u8>,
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
    pub terms: Option<Terms>,
    pub course: Course,
    /// How long it took, with the waits that were skipped.
    pub time: Duration,
    /// How much of that it spent waiting for the world outside.
    pub idle: Duration,
}

impl Run {
    pub fn preemptions(&self) -> usize {
        self.course.schedule.preemptions.len()
    }
}

/// How to run the command.
pub enum Direction<'a> {
    Free,
    By(Terms, &'a mut dyn Chooser),
}

pub struct Rig {
    command: Command,
    /// `None` once a run has gone wrong.
    stage: Option<Stage>,
    pub lore: Lore,
    pub judge: Judge,
    pub patience: Patience,
    /// Whether the clock jumps over waits.
    pub skips_time: bool,
}

impl Rig {
    pub fn new(command: Command, options: &Options) -> Result<Self> {
        Ok(Self {
            stage: Some(Stage::new(&command)?),
            command,
            lore: Lore::default(),
            judge: Judge::new(options.same_output),
            patience: Patience {
                timeout: options.timeout,
                longest: None,
            },
            skips_time: true,
        })
    }

    /// Runs the command once. `None` if the budget ends first.
    pub fn run(
        &mut self,
        direction: Direction<'_>,
        surveys: bool,
        budget: &Budget,
    ) -> Result<Option<Run>> {
        let mut stage = match self.stage.take().filter(Stage::is_alive) {
            Some(stage) => stage,
            // A program that signals its whole group takes the stage with it.
            None => Stage::new(&self.command)?,
        };
        let (manner, terms) = match direction {
            Direction::Free => (Manner::Free, None),
            Direction::By(terms, _) => {
                let (entropy, skips_time) = (terms.entropy, self.skips_time);
                (
                    Manner::Directed {
                        entropy,
                        surveys,
                        skips_time,
                    },
                    Some(terms),
                )
            }
        };
        stage.set_points(self.lore.points());
        self.lore.leftovers.begin_run();
        let mut watch = Stopwatch::start(budget, self.patience);
        let ((course, outcome), trace) = stage.take(manner, |take| {
            let course = match direction {
                Direction::By(terms, chooser) => {
                    Conductor::new(take, &mut self.lore, terms, surveys)
                        .conduct(chooser, &mut watch)?
                }
                Direction::Free => {
                    while watch.cut().is_none() && take.round()? {}
                    Course::default()
                }
            };
            Ok((course, take.finish(Ending::Timeout)?))
        })?;
        let recording = Recording {
            trace,
            outcome,
            stdout: stage.output(Channel::Stdout),
            stderr: stage.output(Channel::Stderr),
        };
        self.stage = Some(stage);
        let is_whole = watch.verdict() != Some(Cut::Budget);
        Ok(is_whole.then(|| Run {
            recording,
            terms,
            course,
            time: watch.elapsed(),
            idle: watch.idle,
        }))
    }
}
