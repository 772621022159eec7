//! Why a run has failed, in one sentence.
//!
//! A run is a base run plus decisions: a deviation, a thread that is held, preemptions, a hash seed.
//! Shrinking removes the decisions that the failure can do without. What is left is the cause, and
//! the run without it is the proof.

mod deviation;
mod hang;
mod hold;
mod isolate;
mod race;
mod task;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reprise_abi::ThreadId;
use reprise_debugger::Position;
use reprise_runtimes::stdlib;
use reprise_symbols::Place;
use reprise_words as words;
use serde::{Deserialize, Serialize};

pub use self::hang::hasty_limit;
pub use self::isolate::{Explanation, is_tangled};
use crate::StepDescription;

/// What a failure needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum CauseKind {
    /// One step comes before another.
    Order,
    /// A thread, a task or a process is held for some time at one place.
    Late,
    /// The runtime polls tasks in another order.
    TaskOrder,
    /// A call moves fewer bytes.
    ShortIo,
    /// A signal interrupts a call.
    Signal,
    /// A call fails.
    IoError,
    /// The clock reads a certain time, or that of a file lags behind it.
    Clock,
    /// A folder lists in a certain order.
    DirectoryOrder,
    /// There are fewer processors.
    Cpus,
    /// A port is taken.
    Port,
    /// Random bytes, a hash seed or addresses have a certain value.
    Random,
    /// A load passes the same thread's earlier store.
    StoreBuffer,
    /// It fails whatever is varied.
    #[value(skip)]
    Always,
    /// No cause was isolated.
    #[value(skip)]
    Unknown,
}

/// The cause of a failure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    /// Its kind.
    pub kind: CauseKind,
    /// One sentence that says it.
    pub summary: String,
    /// The places that the sentence names: one for each step in its order, and then the lines that
    /// tasks have called from theirs.
    pub sites: Vec<CauseSite>,
    /// Whether a run that lacks just this has passed, and both runs did the same again.
    pub proven: bool,
}

/// A place in a cause: one of the user's own lines, or else of a crate's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CauseSite {
    /// Who was there.
    pub thread: ThreadId,
    /// The async task that it was polling, by its number in the failing trace.
    pub task: Option<u64>,
    /// The function's path.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line, from 1.
    pub line: Option<u32>,
    /// When that was, in the failing run.
    pub moment: Option<Position>,
}

impl CauseSite {
    fn of(step: &StepDescription, place: Option<&Place>) -> Self {
        let place = place.cloned().unwrap_or_default();
        Self {
            thread: step.thread,
            task: step.task,
            function: place.function.as_deref().map(String::from),
            file: place.file.map(|it: Arc<Path>| it.to_string_lossy().into()),
            line: place.line,
            moment: step.moment,
        }
    }
}

/// `src/lib.rs:18`
fn line(place: Option<&Place>) -> Option<String> {
    let (file, line) = (words::path(place?.file.as_ref()?), place?.line?);
    Some(format!("{file}:{line}"))
}

/// ` at src/lib.rs:18`, or nothing if the step has no line.
fn at(step: &StepDescription) -> String {
    match (line(step.task_place()), line(step.place())) {
        (Some(own), Some(inner)) => format!(" at {own} (by way of {inner})"),
        (_, line) => line.map_or(String::new(), |it| format!(" at {it}")),
    }
}

/// In place of [`at`], for a thread that is held at some earlier step without a line.
fn on_its_way(step: &StepDescription) -> String {
    format!(" on its way to the step{}", at(step))
}

/// ``thread 3 locks `self.counts` at src/lib.rs:18``
fn deed(step: &StepDescription) -> String {
    let action = step.action.split('(').next().unwrap_or_default();
    let variable = step.variable.as_deref().map(words::printable);
    let shared = step.address.as_ref().map(|_| "shared memory");
    let object = match (variable, step.object.or(shared)) {
        (Some(variable), _) if stdlib::is_environment_lock(&variable) => " the environment".into(),
        (Some(variable), _) => format!(" `{variable}`"),
        (None, Some(object)) => format!(" {object}"),
        (None, None) => String::new(),
    };
    // Without a name, two steps in one call of the user's would read the same.
    let inside =
        line(step.dependency_place()).filter(|_| step.variable.is_none() && step.address.is_some());
    let inside = inside.map_or(String::new(), |it| format!(" (in {it})"));
    format!("{} {action}{object}{}{inside}", step.actor(), at(step))
}

/// `thread 2 is late by 100 ms at src/lib.rs:18`
fn lateness(step: &StepDescription, at: &str, delay: Duration) -> String {
    let delay = words::duration(delay);
    format!("{} is late by {delay}{at}", step.actor())
}

impl Cause {
    /// One that says "It fails if" and the `condition`.
    fn new<'a>(
        kind: CauseKind,
        condition: &str,
        steps: impl IntoIterator<Item = &'a StepDescription>,
        proven: bool,
    ) -> Self {
        let steps = Vec::from_iter(steps);
        let own = (steps.iter()).map(|it| CauseSite::of(it, it.task_place().or(it.place())));
        let called = steps.iter().filter(|it| it.task_place().is_some());
        Self {
            kind,
            summary: match proven {
                true => format!("It fails if {condition}."),
                false => format!("It may fail if {condition}, but reruns did not confirm that."),
            },
            sites: own
                .chain(called.map(|it| CauseSite::of(it, it.place())))
                .collect(),
            proven,
        }
    }

    fn order(race: &[StepDescription; 2], proven: bool) -> Self {
        let [first, second] = race.each_ref().map(deed);
        Self::new(
            CauseKind::Order,
            &format!("{first} before {second}"),
            race,
            proven,
        )
    }

    pub(crate) fn unknown(reason: &str) -> Self {
        Self {
            kind: CauseKind::Unknown,
            summary: format!("No cause was isolated: {reason}."),
            sites: Vec::new(),
            proven: false,
        }
    }

    pub(crate) fn always(runs: u64) -> Self {
        Self {
            kind: CauseKind::Always,
            summary: format!(
                "It failed in all {runs} runs, whatever was varied; `reprise why` lists the lines \
                 that lead to the failure."
            ),
            sites: Vec::new(),
            proven: false,
        }
    }
}
