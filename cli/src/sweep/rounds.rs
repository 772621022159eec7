//! Sharing a sweep's time among its tests.
//!
//! Each test first gets a few runs. Most of the time then goes to those whose runs differed most, and
//! the last of it to each binary's sound tests together, since those may disturb each other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use reprise_terminal::say;
use reprise_terminal::signals::StopRequest;
use reprise_words as words;

use super::subjects::Binary;
use super::summary::{Status, Sweep, Test};
use crate::hunt::{self, OutputFolder, Settings};
use crate::libtest;

const USUAL_TIME: Duration = Duration::from_secs(300);
/// How many runs a test gets in the first round.
const FIRST_RUNS: u64 = 20;
/// The share of the time that is left for each round: the first, the second, and all tests together.
const SHARES: [f64; 3] = [0.5, 0.9, 1.0];
/// The weight of a test whose runs are all alike. One whose runs all differ has 1 more.
const LEAST_WEIGHT: f64 = 0.05;
/// A run that takes a tenth of the whole time is given up, but none before this.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

/// One test or several, and what has become of them so far.
struct Subject<'a> {
    binary: &'a Binary,
    /// If there are none, the binary's own command runs.
    tests: Vec<String>,
    result: Test,
    schedules: u64,
    is_exhausted: bool,
}

struct Sweeper<'a> {
    settings: Settings,
    folder: &'a OutputFolder,
    request: StopRequest,
    /// When the time is up, if there is a limit on it.
    deadline: Option<Instant>,
    seed: u64,
}

pub fn run(binaries: &[Binary], mut settings: Settings, folder: &OutputFolder) -> Result<Sweep> {
    let started = Instant::now();
    let time = (settings.time).or(settings.runs.is_none().then_some(USUAL_TIME));
    settings.patience = time.map(|it| (it / 10).max(LEAST_PATIENCE));
    let sweeper = Sweeper {
        seed: settings.seed.unwrap_or_else(|| fastrand::u32(..).into()),
        deadline: time.and_then(|it| started.checked_add(it)),
        request: StopRequest::listen(&Arc::default())?,
        settings,
        folder,
    };
    let mut subjects = Vec::from_iter(binaries.iter().flat_map(Subject::each_of));
    say::status(format_args!(
        "sweeping {}{}",
        words::count(subjects.len(), "test"),
        time.map_or(String::new(), |it| format!(" for {}", words::duration(it)))
    ));
    sweeper.round(0, &mut subjects, FIRST_RUNS);
    sweeper.round(1, &mut subjects, u64::MAX);
    let groups = binaries
        .iter()
        .filter_map(|it| Subject::group(it, &subjects));
    let mut groups = Vec::from_iter(groups);
    sweeper.round(2, &mut groups, u64::MAX);

    // Only a group that has failed has anything to add.
    groups.retain(|it| it.result.kept.is_some());
    let tests = subjects.into_iter().chain(groups).map(|it| it.result);
    let (signal, time) = (sweeper.request.signal(), started.elapsed());
    Ok(Sweep::new(tests.collect(), sweeper.seed, time, signal))
}

impl<'a> Subject<'a> {
    fn new(binary: &'a Binary, tests: Vec<String>, name: Option<&String>) -> Self {
        Self {
            result: Test::new(&binary.name, name.cloned()),
            binary,
            tests,
            schedules: 0,
            is_exhausted: false,
        }
    }

    fn each_of(binary: &'a Binary) -> Vec<Self> {
        let alone = |test: &String| Self::new(binary, vec![test.clone()], Some(test));
        match binary.tests.is_empty() {
            true => vec![Self::new(binary, Vec::new(), None)],
            false => binary.tests.iter().map(alone).collect(),
        }
    }

    /// The tests of a binary that have passed alone, if they have company.
    fn group(binary: &'a Binary, subjects: &[Self]) -> Option<Self> {
        let own = subjects.iter().filter(|it| std::ptr::eq(it.binary, binary));
        let sound = own.filter(|it| it.result.status == Status::Passed);
        let tests = Vec::from_iter(sound.flat_map(|it| it.tests.clone()));
        match binary.has_others {
            // One that fails alone would end this hunt, and hide any other.
            true if tests.is_empty() || tests.len() < binary.tests.len() => None,
            true => Some(Self::new(binary, Vec::new(), None)),
            false => (tests.len() > 1).then(|| Self::new(binary, tests, None)),
        }
    }

    fn weight(&self) -> f64 {
        match self.result.runs {
            0 => 1.0,
            runs => LEAST_WEIGHT + (self.schedules as f64 / runs as f64).powi(2),
        }
    }
}

impl Sweeper<'_> {
    /// Hunts each subject that is still open, for at most `runs` more runs.
    fn round(&self, number: usize, subjects: &mut [Subject<'_>], runs: u64) {
        let most = self.settings.runs.unwrap_or(u64::MAX);
        let is_open = |it: &&mut Subject<'_>| {
            it.result.is_open() && !it.is_exhausted && it.result.runs < most
        };
        let open = Vec::from_iter(subjects.iter_mut().filter(is_open));
        let left = |until: Instant| until.saturating_duration_since(Instant::now());
        let end = (self.deadline).map(|it| Instant::now() + left(it).mul_f64(SHARES[number]));
        let mut weights: f64 = open.iter().map(|it| it.weight()).sum();
        for subject in open {
            // A test that has never run may use the time of later rounds.
            let limit = if subject.result.runs == 0 {
                self.deadline
            } else {
                end
            };
            if self.request.signal().is_some() || limit.is_some_and(|it| left(it).is_zero()) {
                return;
            }
            let share = (subject.weight() / weights).clamp(0.0, 1.0);
            weights -= subject.weight();
            let settings = Settings {
                time: end.map(|it| left(it).mul_f64(share)),
                runs: Some(runs.min(most - subject.result.runs)),
                seed: Some(self.seed.wrapping_add(number as u64)),
                ..self.settings.clone()
            };
            self.hunt(subject, &settings);
        }
    }

    fn hunt(&self, subject: &mut Subject<'_>, settings: &Settings) {
        let (binary, result) = (subject.binary, &mut subject.result);
        let mut command = binary.command.clone();
        libtest::select(&mut command.arguments, &subject.tests);
        let name = match &result.test {
            Some(test) => format!("{}-{test}", binary.name),
            None => binary.name.clone(),
        };
        let build = (binary.build.as_ref()).map(|it| it.selecting(&subject.tests));
        let started = Instant::now();
        match hunt::hunt(&[command], &[&name], build, settings, self.folder) {
            Ok(hunt) => {
                subject.schedules += hunt.schedules;
                subject.is_exhausted = hunt.is_exhausted;
                result.add(hunt);
            }
            Err(error) => result.give_up(&error),
        }
        result.seconds += started.elapsed().as_secs_f64();
        if !result.is_open() {
            say::status(result.headline());
        }
    }
}
