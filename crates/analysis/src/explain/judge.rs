//! Says whether an experiment has failed in the same way as the failing run.
//!
//! It has if it panics at the same line, or ends with the same status, signal or hang. But one
//! `unwrap` or one `exit(1)` may stand for any number of errors, so a strict judge also wants the
//! message to have the same words, leaving aside numbers and what the program was given.

use std::cell::Cell;
use std::collections::BTreeSet;

use reprise_abi::Moment;
use reprise_debugger::state::{Symptom, Trial};
use reprise_debugger::{Failure, Fate, OutputLine};
use reprise_debuginfo::Place;
use reprise_debuginfo::graph::Differences;
use reprise_trace::{Channel, Ending};

use crate::delta::Outcome;

/// An experiment may take this many times the ticks that either run has left, and these more.
const PATIENCE: (u64, u64) = (4, 2_000_000);
/// It must go on for this long to count as the hang that the failing run was.
const HANG: (u64, u64) = (20, 20_000_000);

pub struct Judge {
    symptom: Symptom,
    failed_at: Moment,
    output: Vec<OutputLine>,
    was_picky: Cell<bool>,
}

/// The judge, for the experiments at one place.
pub struct Hearing<'a> {
    judge: &'a Judge,
    is_strict: bool,
    /// Where the failing run stands.
    now: Moment,
    /// The words in the texts that differ there.
    excused: BTreeSet<&'a str>,
}

impl Judge {
    pub fn new(symptom: Symptom, failed_at: Moment, output: Vec<OutputLine>) -> Self {
        Self {
            symptom,
            failed_at,
            output,
            was_picky: Cell::new(false),
        }
    }

    /// Whether an experiment has been turned down for its words alone.
    pub fn was_picky(&self) -> bool {
        self.was_picky.get()
    }

    pub fn hearing<'a>(
        &'a self,
        now: Moment,
        differences: &'a Differences,
        is_strict: bool,
    ) -> Hearing<'a> {
        let values = differences
            .all
            .iter()
            .flat_map(|difference| &difference.values);
        let texts = values.flat_map(|value| value.split('"').skip(1).step_by(2));
        Hearing {
            judge: self,
            is_strict,
            now,
            excused: texts.flat_map(words).collect(),
        }
    }

    fn is_hang(&self) -> bool {
        matches!(
            self.symptom.failure,
            Failure::Ending(Ending::Timeout | Ending::Interrupted(_))
        )
    }
}

impl Hearing<'_> {
    /// How long an experiment may run, if the passing run has so many ticks left.
    pub fn ticks(&self, left: u64) -> u64 {
        let (left, (times, more)) = match self.judge.is_hang() {
            true => (left, HANG),
            false => (
                left.max(self.judge.failed_at.ticks.since(self.now.ticks)),
                PATIENCE,
            ),
        };
        left.saturating_mul(times).saturating_add(more)
    }

    /// Whether a panic or an ending is the failing run's, but for its words.
    pub fn is_alike(&self, symptom: &Symptom) -> bool {
        let expected = &self.judge.symptom;
        let line = |place: &Option<Place>| place.as_ref().map(|it| (it.file.clone(), it.line));
        let is_there =
            || symptom.places.each_ref().map(line) == expected.places.each_ref().map(line);
        match (&symptom.failure, &expected.failure) {
            (Failure::Panic(_), Failure::Panic(_)) => is_there(),
            (own, other @ Failure::Ending(Ending::Killed(_))) => own == other && is_there(),
            (own, other) => own == other,
        }
    }

    pub fn outcome(&self, trial: &Trial) -> Outcome {
        let alike = trial.symptoms.iter().find(|it| self.is_alike(it));
        match (alike, &trial.fate) {
            (Some(symptom), _) if !self.is_strict || self.has_the_words(symptom, trial) => {
                Outcome::Fail
            }
            (Some(_), _) => {
                self.judge.was_picky.set(true);
                Outcome::Unresolved
            }
            (None, None) if self.judge.is_hang() => Outcome::Fail,
            (None, Some(Fate::Exited(0))) => Outcome::Pass,
            (None, _) => Outcome::Unresolved,
        }
    }

    /// For how many words an experiment's output and message are the failing run's.
    pub fn resemblance(&self, trial: &Trial) -> usize {
        let message = |symptom: &Symptom| match &symptom.failure {
            Failure::Panic(message) => message.clone(),
            Failure::Ending(_) => None,
        };
        let own = trial
            .symptoms
            .iter()
            .find(|it| self.is_alike(it))
            .and_then(message);
        let messages = own.zip(message(&self.judge.symptom));
        let expected = self.later_output().flat_map(|line| tokens(&line.text));
        let output = tokens(&trial.output)
            .zip(expected)
            .take_while(|(a, b)| a == b)
            .count();
        output
            + messages.map_or(0, |(a, b)| {
                tokens(&a)
                    .zip(tokens(&b))
                    .take_while(|(a, b)| a == b)
                    .count()
            })
    }

    fn later_output(&self) -> impl DoubleEndedIterator<Item = &OutputLine> {
        let lines = self.judge.output.iter();
        lines.filter(|line| line.moment.stream == self.now.stream && line.moment > self.now)
    }

    fn has_the_words(&self, symptom: &Symptom, trial: &Trial) -> bool {
        let agree = |own: &str, other: &str| {
            let [own, other] = [own, other].map(|text| {
                let first = text.lines().next().unwrap_or_default();
                first
                    .split('"')
                    .step_by(2)
                    .flat_map(words)
                    .collect::<BTreeSet<_>>()
            });
            own.symmetric_difference(&other)
                .all(|word| self.excused.contains(word))
        };
        match (&symptom.failure, &self.judge.symptom.failure) {
            (Failure::Panic(Some(own)), Failure::Panic(Some(other))) => agree(own, other),
            (Failure::Ending(Ending::Exited(_)), _) => {
                let complaint = self
                    .later_output()
                    .rfind(|line| line.channel == Channel::Stderr);
                complaint.is_none_or(|it| trial.output.lines().any(|line| agree(line, &it.text)))
            }
            _ => true,
        }
    }
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|token| !token.is_empty())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    tokens(text).filter(|token| token.len() > 1 && !token.contains(|c: char| c.is_ascii_digit()))
}
