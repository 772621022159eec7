//! Ways to choose schedules. None of them knows of a process: each sees steps and picks one.

mod auto;
mod bounded;
mod delay;
mod feedback;
mod interleaved;
mod lines;
mod pct;
mod probes;
mod random;
mod recheck;
#[cfg(test)]
mod tests;

use fastrand::Rng;

pub use self::bounded::Bounded;
use self::interleaved::Interleaved;
use crate::holding::Holding;
use crate::knowledge::Knowledge;
use crate::scheduler::{Chooser, History};
use crate::step::{Choice, Conditions, LONGEST_TURN, Step};
use crate::{CauseKind, Method, Options, Statistics};

/// How the next run is to go.
pub enum Plan {
    /// As any recording does.
    Free,
    /// By the strategy's choices.
    Directed(Conditions),
    /// There is nothing left to try.
    Exhausted,
}

/// How far a systematic search has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frontier {
    /// Every schedule with at most this many preemptions has been run.
    pub bound: Option<u32>,
    /// No schedule has more.
    pub is_complete: bool,
    /// How many schedules it has run, since it last found new switch points and began again.
    pub schedules: u64,
    /// The runs were too long for every switch point to be found and heeded.
    pub is_sampled: bool,
    /// The program did not always do the same under the same choices, so some were missed.
    pub is_unsteady: bool,
}

pub trait Strategy: Chooser {
    /// Gets ready for the next run.
    fn plan(&mut self, known: &Knowledge, rng: &mut Rng) -> Plan;

    /// Takes note of that run, once it is over.
    fn learn(&mut self, _known: &Knowledge, _history: &History) {}

    /// The strategy that has planned that run.
    fn method(&self) -> Method;

    /// Adds what it has to tell at the end of a hunt.
    fn add_to(&self, _statistics: &mut Statistics, _known: &Knowledge) {}
}

/// Reruns the program as `record` would, with its real clock and randomness.
struct Native;

impl Strategy for Native {
    fn plan(&mut self, _: &Knowledge, _: &mut Rng) -> Plan {
        Plan::Free
    }

    fn method(&self) -> Method {
        Method::Native
    }
}

impl Chooser for Native {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        choice.current.unwrap_or(0)
    }
}

/// Gives every run the same schedule.
struct Steady;

impl Strategy for Steady {
    fn plan(&mut self, _: &Knowledge, rng: &mut Rng) -> Plan {
        Plan::Directed(Conditions::plain(rng.u64(..)))
    }

    fn method(&self) -> Method {
        Method::Auto
    }
}

impl Chooser for Steady {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        Holding::new(None, false).choose(choice)
    }
}

/// The strategy of a hunt.
pub fn of(options: &Options) -> Box<dyn Strategy> {
    let main: Box<dyn Strategy> = match &options.recheck {
        Some(saved) => Box::new(recheck::Recheck::new(saved.clone(), options)),
        None if options.steady.contains(&CauseKind::Order) => Box::new(Steady),
        None => new(options.method, options),
    };
    let main = Box::new(Interleaved::new(main, probes::Probes::new(options)));
    let holds_at_lines = options.method == Method::Auto
        && options.recheck.is_none()
        && options.preemptions.is_none()
        && !options.steady.contains(&CauseKind::Order);
    match holds_at_lines {
        true => Box::new(Interleaved::new(main, lines::Lines::new(options))),
        false => main,
    }
}

fn new(method: Method, options: &Options) -> Box<dyn Strategy> {
    match method {
        Method::Auto => Box::new(auto::Auto::new(options)),
        Method::Native => Box::new(Native),
        Method::Random => Box::<random::Random>::default(),
        Method::Pct => Box::new(pct::Pct::new(options.preemptions)),
        Method::Bounded => Box::new(Bounded::new(options)),
        Method::Delay => Box::new(delay::Delay::new(options)),
        Method::Feedback => Box::<feedback::Feedback>::default(),
    }
}

/// A [turn](Conditions::longest_turn) in which one thread could do the work of all.
fn turn_for_whole_run(known: &Knowledge) -> u64 {
    LONGEST_TURN.max(2 * known.least_ticks.unwrap_or(0))
}

/// Random conditions for a run.
fn draw_conditions(known: &Knowledge, rng: &mut Rng) -> Conditions {
    let plain = Conditions::plain(rng.u64(..));
    let longest_turn = match rng.bool() {
        true => turn_for_whole_run(known),
        false => plain.longest_turn,
    };
    Conditions {
        // Thread pools yield a few dozen times before they sleep.
        spin_limit: [2, 8, plain.spin_limit, plain.spin_limit][rng.usize(..4)],
        longest_turn,
        ..plain
    }
}

/// One of the items, each as likely as its weight says. `None` if none has any.
fn draw<T>(items: impl IntoIterator<Item = (T, f64)>, rng: &mut Rng) -> Option<T> {
    let (mut total, mut drawn) = (0.0, None);
    for (item, weight) in items {
        total += weight;
        if rng.f64() * total < weight {
            drawn = Some(item);
        }
    }
    drawn
}

/// The index of the offer that ranks highest.
fn highest<R: Ord>(choice: Choice<'_>, mut rank: impl FnMut(&Step) -> R) -> usize {
    let best = (0..choice.offers.len()).max_by_key(|&index| rank(&choice.offers[index]));
    best.unwrap_or(0)
}
