//! Says whether an experiment has failed in the same way as the failing run.
//!
//! It has if it panics at the same line, or ends with the same status, signal or hang. But one
//! `unwrap` or one `exit(1)` may stand for any number of errors, so a strict oracle also wants the
//! message to have the same words, leaving aside numbers and what the program was given.

use std::cell::Cell;
use std::collections::BTreeSet;

use reprise_abi::Moment;
use reprise_debugger::state::{Experiment, Symptom};
use reprise_debugger::{Failure, Fate, OutputLine};
use reprise_statediff::Differences;
use reprise_symbols::Place;
use reprise_trace::{Channel, Ending};

use crate::delta::Outcome;

/// An experiment may take this many times the ticks that either run has left, and these more.
const LONGEST: (u64, u64) = (4, 2_000_000);
/// It must go on for this long to count as the hang that the failing run was.
const HANG: (u64, u64) = (20, 20_000_000);

/// The failure that is to be explained.
pub struct Target {
    symptom: Symptom,
    failed_at: Moment,
    output: Vec<OutputLine>,
    /// Whether an experiment has been turned down for its words alone.
    pub has_rejected_wording: Cell<bool>,
}

/// The test oracle for the experiments at one place.
pub struct Oracle<'a> {
    target: &'a Target,
    is_strict: bool,
    /// Where the failing run stands.
    now: Moment,
    /// The words in the texts that differ there.
    excused: BTreeSet<&'a str>,
}

/// For how many words an experiment reads as the failing run does.
#[derive(Clone, Copy, Default)]
pub struct Resemblance {
    /// In what it writes.
    output: usize,
    /// In its panic's message, or its last complaint.
    pub message: usize,
}

impl Resemblance {
    pub fn total(self) -> usize {
        self.output + self.message
    }
}

impl Target {
    pub fn new(symptom: Symptom, failed_at: Moment, output: Vec<OutputLine>) -> Self {
        Self {
            symptom,
            failed_at,
            output,
            has_rejected_wording: Cell::new(false),
        }
    }

    /// The last line that a run which exits with an error has written to stderr.
    pub fn complaint(&self) -> Option<&OutputLine> {
        let is_own = |line: &&OutputLine| {
            line.channel == Channel::Stderr && line.moment.stream == self.failed_at.stream
        };
        let has_exited = matches!(self.symptom.failure, Failure::Ending(Ending::Exited(_)));
        self.output.iter().rfind(is_own).filter(|_| has_exited)
    }

    pub fn oracle<'a>(
        &'a self,
        now: Moment,
        differences: &'a Differences,
        is_strict: bool,
    ) -> Oracle<'a> {
        let values = differences.all.iter().flat_map(|it| &it.values);
        let texts = values.flat_map(|value| value.split('"').skip(1).step_by(2));
        Oracle {
            target: self,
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

impl Oracle<'_> {
    /// How long an experiment may run, if the passing run has so many ticks left.
    pub fn ticks(&self, left: u64) -> u64 {
        let to_failure = self.target.failed_at.ticks.since(self.now.ticks);
        let (left, (times, more)) = match self.target.is_hang() {
            true => (left, HANG),
            false => (left.max(to_failure), LONGEST),
        };
        left.saturating_mul(times).saturating_add(more)
    }

    /// Whether a panic or an ending is the failing run's, but for its words.
    pub fn is_alike(&self, symptom: &Symptom) -> bool {
        let expected = &self.target.symptom;
        let line = |place: &Option<Place>| place.as_ref().map(|it| (it.file.clone(), it.line));
        let is_there =
            || symptom.places.each_ref().map(line) == expected.places.each_ref().map(line);
        match (&symptom.failure, &expected.failure) {
            (Failure::Panic(_), Failure::Panic(_)) => is_there(),
            (own, other @ Failure::Ending(Ending::Killed(_))) => own == other && is_there(),
            (own, other) => own == other,
        }
    }

    pub fn outcome(&self, experiment: &Experiment) -> Outcome {
        let alike = experiment.symptoms.iter().find(|it| self.is_alike(it));
        match (alike, &experiment.fate) {
            (Some(symptom), _) if !self.is_strict || self.has_the_words(symptom, experiment) => {
                Outcome::Fail
            }
            (Some(_), _) => {
                self.target.has_rejected_wording.set(true);
                Outcome::Unresolved
            }
            (None, None) if self.target.is_hang() => Outcome::Fail,
            (None, Some(Fate::Exited(0))) => Outcome::Pass,
            (None, _) => Outcome::Unresolved,
        }
    }

    pub fn resemblance(&self, experiment: &Experiment) -> Resemblance {
        let shared = |own, other| common_start(tokens(own), tokens(other));
        let alike = experiment.symptoms.iter().find(|it| self.is_alike(it));
        let message = match (alike.and_then(|it| self.messages(it)), self.complaint()) {
            (Some((own, other)), _) => Some(shared(own, other)),
            (_, Some(last)) => experiment.output.lines().map(|it| shared(it, last)).max(),
            _ => None,
        };
        let later = self.target.output.iter().filter(|it| self.is_to_come(it));
        let later = later.flat_map(|line| tokens(&line.text));
        Resemblance {
            output: common_start(tokens(&experiment.output), later),
            message: message.unwrap_or(0),
        }
    }

    fn is_to_come(&self, line: &OutputLine) -> bool {
        line.moment.stream == self.now.stream && line.moment > self.now
    }

    fn complaint(&self) -> Option<&str> {
        let line = self.target.complaint()?;
        self.is_to_come(line).then_some(&line.text)
    }

    fn has_the_words(&self, symptom: &Symptom, experiment: &Experiment) -> bool {
        let agree = |own: &str, other: &str| {
            let [own, other] = [own, other].map(|text| {
                let first = text.lines().next().unwrap_or_default();
                BTreeSet::from_iter(first.split('"').step_by(2).flat_map(words))
            });
            own.symmetric_difference(&other)
                .all(|word| self.excused.contains(word))
        };
        let is_written = |it| experiment.output.lines().any(|line| agree(line, it));
        match self.messages(symptom) {
            Some((own, other)) => agree(own, other),
            None => self.complaint().is_none_or(is_written),
        }
    }

    /// The message of a symptom and that of the real failure, if both are panics that have one.
    fn messages<'s>(&'s self, symptom: &'s Symptom) -> Option<(&'s str, &'s str)> {
        match (&symptom.failure, &self.target.symptom.failure) {
            (Failure::Panic(own), Failure::Panic(other)) => own.as_deref().zip(other.as_deref()),
            _ => None,
        }
    }
}

fn common_start<T: PartialEq>(a: impl Iterator<Item = T>, b: impl Iterator<Item = T>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|token| !token.is_empty())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    tokens(text).filter(|token| token.len() > 1 && !token.contains(|c: char| c.is_ascii_digit()))
}
