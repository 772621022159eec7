//! Running a hunt: a thread for each job, and a progress line meanwhile.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use reprise_hunt::{
    Budget, CauseKind, Command, Finding, Hunter, Method, Options, PassTimes, Progress,
};
use reprise_terminal::say;
use reprise_terminal::signals::StopRequest;
use reprise_words as words;

use super::report::Hunt;
use super::settings::Settings;
use crate::libtest;
use crate::record::program;

const NO_TESTS: &str = "no test ran: the filter matches none, or only ignored ones\n\
    help: `--list` shows the names of the tests, and `--ignored` runs the ignored ones";
/// How often a log that is no terminal gets a line of progress.
const SELDOM: Duration = Duration::from_secs(15);

const DISMISSED: &str = "a run has failed, but not when it was made again as a real machine would, \
    so the recheck shows nothing\n\
    help: `reprise hunt` goes on past such a run, without what has failed it";
/// A recheck with fewer runs has hardly begun to force the cause, so it makes them however long they take.
const FEWEST_RECHECKS: u64 = 20;

/// The first failure, and the index of its command.
type Found = (Box<Finding>, usize);

/// The commands, the budget and the results that a hunt's threads share.
struct Jobs<'a> {
    commands: &'a [Command],
    pass_times: Vec<PassTimes>,
    budget: Budget,
    most_runs: u64,
    /// The runs that each command gets, even after the time is up.
    fewest_runs: u64,
    results: Mutex<Results>,
}

#[derive(Default)]
struct Results {
    hunt: Hunt,
    /// For each command, how many runs have been begun.
    begun: Vec<u64>,
    finding: Option<Found>,
    /// The commands whose test harness had no test to run.
    without_tests: BTreeSet<usize>,
    /// The commands that only end when they are not recorded, and how long they then take.
    too_slow: Vec<(usize, Duration)>,
}

/// One job's hunt of one command.
struct Search {
    index: usize,
    hunter: Hunter,
    spent: Duration,
    is_over: bool,
}

/// Hunts until a run of one of the commands fails. They share the time, and each gets all the runs.
/// Each is run once, even if that takes longer.
pub fn run(commands: &[Command], settings: &Settings) -> Result<(Hunt, Option<Found>)> {
    let started = Instant::now();
    let (options, count) = (settings.options(), settings.jobs.unwrap_or(1));
    if options.steady.contains(&CauseKind::Order) && options.method != Method::Auto {
        bail!(
            "with `--steady order`, no strategy has anything to choose\nhelp: leave out --strategy"
        );
    }
    let jobs = &Jobs {
        commands,
        pass_times: commands.iter().map(|_| PassTimes::default()).collect(),
        budget: Budget {
            until: settings.time().and_then(|time| started.checked_add(time)),
            first_run: Some(settings.first_run()),
            ..Budget::default()
        },
        most_runs: settings.runs.unwrap_or(u64::MAX),
        fewest_runs: if settings.is_recheck {
            FEWEST_RECHECKS
        } else {
            1
        },
        results: Mutex::new(Results {
            hunt: Hunt::new(&options, settings.is_recheck),
            begun: vec![0; commands.len()],
            ..Results::default()
        }),
    };
    let request = StopRequest::listen(&jobs.budget.stop)?;
    let mut outcome = Ok(());
    // Each stop of the program sends this, and would wake any thread that does not block it.
    let mask = SigSet::from(Signal::SIGCHLD).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    thread::scope(|scope| {
        let (sender, ends) = channel();
        for job in 0..count {
            let (shard, sender) = (options.shard.split(job, count), sender.clone());
            let options = Options {
                shard,
                ..options.clone()
            };
            scope.spawn(move || sender.send(jobs.job(options, count > 1)).ok());
        }
        drop(sender);
        let (bar, mut next_line) = (say::spinner(), SELDOM);
        loop {
            match ends.recv_timeout(Duration::from_millis(100)) {
                Ok(Err(error)) if outcome.is_ok() => {
                    jobs.budget.stop();
                    outcome = Err(error);
                }
                Err(RecvTimeoutError::Disconnected) => break,
                _ => {}
            }
            let text = format!("hunting: {}", jobs.results().hunt.rate(started.elapsed()));
            if io::stderr().is_terminal() {
                bar.set_message(text);
            } else if started.elapsed() >= next_line {
                next_line += SELDOM;
                say::status(text);
            }
        }
    });
    mask.thread_set_mask()?;
    let mut results = std::mem::take(&mut *jobs.results());
    (results.hunt.signal, results.hunt.time) = (request.signal(), started.elapsed());
    // A failure is worth keeping whatever has gone wrong with another job.
    if results.finding.is_none() {
        outcome?;
        jobs.check_that_all_ran(&results)?;
        if settings.is_recheck && results.hunt.statistics.dismissed > 0 {
            bail!(DISMISSED);
        }
    }
    Ok((results.hunt, results.finding))
}

impl Jobs<'_> {
    fn results(&self) -> MutexGuard<'_, Results> {
        self.results.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A hunt that has tried nothing must not pass for one that has found nothing.
    fn check_that_all_ran(&self, results: &Results) -> Result<()> {
        if results.without_tests.len() == self.commands.len() {
            bail!(NO_TESTS);
        }
        let mut slow = results.too_slow.iter();
        if let Some(&(index, time)) = slow.find(|(index, _)| !self.pass_times[*index].is_known()) {
            bail!(
                "no recorded run of {} came to its end, though it passes in {} when it is not recorded\n\
                 help: recording slows it down; raise --time, or hunt fewer of its tests at once",
                words::path(&self.commands[index].program),
                words::duration(time)
            );
        }
        Ok(())
    }

    fn job(&self, options: Options, is_one_of_many: bool) -> Result<()> {
        let folder = is_one_of_many
            .then(crate::store::scratch_folder)
            .transpose()?;
        let explain =
            |index: usize| move |error| program::explain(error, &self.commands[index].program);
        let mut searches = Vec::new();
        for (index, mut command) in self.commands.iter().cloned().enumerate() {
            if let Some(folder) = &folder {
                command.set_temporary_folder(folder.path());
            }
            if options.same_output {
                libtest::keep_output_apart(&command.arguments, &mut command.environment);
            }
            let hunter = Hunter::new(command, options.clone(), self.pass_times[index].clone());
            searches.push(Search {
                index,
                hunter: hunter.map_err(explain(index))?,
                spent: Duration::ZERO,
                is_over: false,
            });
        }
        let mut exhausted = 0;
        let has_time = |it: &Search| {
            !self.budget.is_spent() || self.results().begun[it.index] < self.fewest_runs
        };
        while !self.budget.is_stopped()
            && let Some(search) = (searches.iter_mut())
                .filter(|it| !it.is_over && has_time(it))
                .min_by_key(|it| it.spent)
        {
            let index = search.index;
            let progress = self.run_once(search).map_err(explain(index))?;
            search.is_over = !matches!(progress, Some(Progress::Passed | Progress::Unfinished));
            exhausted += usize::from(matches!(
                progress,
                Some(Progress::Exhausted | Progress::NoTests)
            ));
            let mut results = self.results();
            match progress {
                Some(Progress::NoTests) => drop(results.without_tests.insert(index)),
                Some(Progress::TooSlow(time)) => results.too_slow.push((index, time)),
                Some(Progress::Failed(finding)) if results.finding.is_none() => {
                    self.budget.stop();
                    results.finding = Some((finding, index));
                    if options.method != Method::Bounded {
                        results.hunt.seed = options.own_seed();
                    }
                }
                _ => {}
            }
        }
        let hunt = &mut self.results().hunt;
        hunt.is_exhausted &= exhausted == searches.len();
        (searches.iter()).for_each(|it| it.hunter.add_to(&mut hunt.statistics));
        Ok(())
    }

    /// `None` if the command has had all its runs.
    fn run_once(&self, search: &mut Search) -> Result<Option<Progress>, reprise_hunt::Error> {
        let begun = match &mut self.results().begun[search.index] {
            begun if *begun == self.most_runs => return Ok(None),
            begun => std::mem::replace(begun, *begun + 1),
        };
        let is_owed = self.fewest_runs > 1 && begun < self.fewest_runs;
        let budget = Budget {
            until: self.budget.until.filter(|_| !is_owed),
            ..self.budget.clone()
        };
        let (hunter, since) = (&mut search.hunter, Instant::now());
        let (runs, schedules) = (hunter.runs(), hunter.schedules());
        let progress = hunter.run_once(&budget)?;
        search.spent += since.elapsed();
        let hunt = &mut self.results().hunt;
        hunt.runs += hunter.runs() - runs;
        hunt.schedules += hunter.schedules() - schedules;
        Ok(Some(progress))
    }
}
