//! Running a hunt: a thread for each job, and a progress line meanwhile.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use reprise_hunt::{
    Budget, Catch, Command, Frontier, Hunter, Method, Options, Pace, Pair, Progress,
};
use reprise_terminal::say;
use reprise_terminal::signals::{self, StopRequest};

use super::settings::Settings;
use crate::libtest;
use crate::record::program;

const NO_TESTS: &str = "no test ran: the filter matches none, or only ignored ones\n\
                            help: `--list` shows the names of the tests, and `--ignored` runs the ignored ones";

/// The result of a hunt, merged from all its jobs.
#[derive(Default)]
pub struct Hunt {
    /// The failure, if one was found.
    pub find: Option<Find>,
    /// The signal that ended it.
    pub(super) signal: Option<Signal>,
    pub(super) method: Method,
    pub(super) seed: u64,
    pub(super) time: Duration,
    pub(super) runs: u64,
    pub(super) schedules: u64,
    pub(super) is_exhausted: bool,
    pub(super) frontiers: Vec<Frontier>,
    pub(super) coverage: Vec<Pair>,
    pub(super) leftovers: BTreeSet<PathBuf>,
    pub(super) had_to_wait: bool,
    pub(super) had_to_reseed: bool,
    /// The commands whose test harness had no test to run.
    without_tests: BTreeSet<usize>,
}

/// A failed run of one of the hunted commands.
pub struct Find {
    /// The index of that command.
    pub index: usize,
    pub(super) program: PathBuf,
    pub(super) seed: u64,
    /// `None` once it has been kept.
    pub(super) catch: Option<Box<Catch>>,
}

/// The commands, the budget and the counters that a hunt's threads share.
struct Jobs<'a> {
    commands: &'a [Command],
    budget: Budget,
    most_runs: u64,
    /// For each command, the runs that have been begun.
    begun: Vec<AtomicU64>,
    paces: Vec<Pace>,
    runs: AtomicU64,
    schedules: AtomicU64,
}

/// One job's hunt of one command.
struct Search {
    index: usize,
    hunter: Hunter,
    spent: Duration,
    is_over: bool,
}

/// Hunts until a run of one of the commands fails. They share the time, and each gets all the runs.
/// Each is run to its end once, even if that takes longer.
pub fn hunt(commands: &[Command], settings: &Settings) -> Result<Hunt> {
    let started = Instant::now();
    let (options, jobs) = (settings.options(), settings.jobs.unwrap_or(1));
    let shared = &Jobs {
        commands,
        budget: Budget {
            until: settings.time().and_then(|time| started.checked_add(time)),
            first_run: Some(settings.first_run()),
            ..Budget::default()
        },
        most_runs: settings.runs.unwrap_or(u64::MAX),
        begun: commands.iter().map(|_| AtomicU64::new(0)).collect(),
        paces: commands.iter().map(|_| Pace::default()).collect(),
        runs: AtomicU64::new(0),
        schedules: AtomicU64::new(0),
    };
    let request = StopRequest::listen(&shared.budget.stop)?;
    let mut parts = Vec::new();
    // Each stop of the program sends this, and would wake any thread that does not block it.
    let mask = SigSet::from(Signal::SIGCHLD).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    thread::scope(|scope| {
        let (sender, results) = channel();
        for job in 0..jobs {
            let (mut options, sender) = (options, sender.clone());
            options.shard = options.shard.split(job, jobs);
            scope.spawn(move || sender.send(shared.job(options, jobs > 1)).ok());
        }
        drop(sender);
        let mut line = ProgressLine::new();
        loop {
            match results.recv_timeout(Duration::from_millis(100)) {
                Ok(part) => parts.push(part),
                Err(RecvTimeoutError::Timeout) => line.show(shared, started.elapsed()),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
    });
    mask.thread_set_mask()?;
    let mut hunt = Hunt {
        signal: request.signal(),
        method: options.method,
        seed: options.seed,
        time: started.elapsed(),
        runs: shared.runs.load(Relaxed),
        schedules: shared.schedules.load(Relaxed),
        is_exhausted: true,
        ..Hunt::default()
    };
    // A failure is worth keeping whatever has gone wrong with another job.
    let has_find = parts.iter().flatten().any(|part| part.find.is_some());
    for part in parts.into_iter().filter(|part| part.is_ok() || !has_find) {
        hunt.merge(part?);
    }
    if hunt.without_tests.len() == commands.len() && !has_find {
        bail!(NO_TESTS);
    }
    Ok(hunt)
}

impl Hunt {
    /// What to exit with if no run has failed.
    pub fn status_without_failure(&self) -> u8 {
        self.signal
            .map_or(0, |signal| signals::status(signal as i32))
    }

    fn merge(&mut self, part: Self) {
        self.find = self.find.take().or(part.find);
        self.is_exhausted &= part.is_exhausted;
        self.frontiers.extend(part.frontiers);
        self.coverage.extend(part.coverage);
        self.leftovers.extend(part.leftovers);
        self.had_to_wait |= part.had_to_wait;
        self.had_to_reseed |= part.had_to_reseed;
        self.without_tests.extend(part.without_tests);
    }
}

impl Jobs<'_> {
    fn job(&self, options: Options, is_one_of_many: bool) -> Result<Hunt> {
        let folder =
            is_one_of_many.then(|| tempfile::Builder::new().prefix("reprise-job-").tempdir());
        let part = (folder
            .transpose()
            .context("cannot make a temporary folder for a job"))
        .and_then(|folder| self.search_all(options, folder.as_ref().map(|it| it.path().into())));
        if !part.as_ref().is_ok_and(|part| part.find.is_none()) {
            self.budget.stop.store(true, Relaxed);
        }
        part
    }

    fn search_all(&self, options: Options, folder: Option<PathBuf>) -> Result<Hunt> {
        let blame =
            |index: usize| move |error| program::blame(error, &self.commands[index].program);
        let mut searches = Vec::new();
        for (index, mut command) in self.commands.iter().cloned().enumerate() {
            if let Some(folder) = &folder {
                command.set_temporary_folder(folder);
            }
            if options.same_output {
                libtest::keep_output_apart(&command.arguments, &mut command.environment);
            }
            let hunter =
                Hunter::new(command, options, self.paces[index].clone()).map_err(blame(index))?;
            searches.push(Search {
                index,
                hunter,
                spent: Duration::ZERO,
                is_over: false,
            });
        }
        let (mut part, mut exhausted) = (Hunt::default(), 0);
        let has_time = |search: &Search| {
            !self.budget.is_spent() || self.begun[search.index].load(Relaxed) == 0
        };
        while part.find.is_none()
            && !self.budget.is_stopped()
            && let Some(search) = searches
                .iter_mut()
                .filter(|it| !it.is_over && has_time(it))
                .min_by_key(|it| it.spent)
        {
            let index = search.index;
            if self.begun[index].fetch_add(1, Relaxed) >= self.most_runs {
                search.is_over = true;
                continue;
            }
            match self.run(search).map_err(blame(index))? {
                Progress::Exhausted => (search.is_over, exhausted) = (true, exhausted + 1),
                Progress::NoTests => {
                    (search.is_over, exhausted) = (true, exhausted + 1);
                    part.without_tests.insert(index);
                }
                Progress::Failed(catch) => {
                    let is_search = options.method == Method::Bounded;
                    part.find = Some(Find {
                        index,
                        program: self.commands[index].program.clone(),
                        seed: if is_search {
                            options.seed
                        } else {
                            options.own_seed()
                        },
                        catch: Some(catch),
                    });
                }
                _ => {}
            }
        }
        part.is_exhausted = exhausted == searches.len();
        for Search { hunter, .. } in &searches {
            part.frontiers.extend(hunter.frontier());
            part.coverage.extend(hunter.coverage());
            part.leftovers.extend(hunter.leftovers().map(PathBuf::from));
            part.had_to_wait |= !hunter.skips_time();
            part.had_to_reseed |= !hunter.repeats_hash_seeds();
        }
        Ok(part)
    }

    fn run(&self, search: &mut Search) -> Result<Progress, reprise_hunt::Error> {
        let (hunter, since) = (&mut search.hunter, Instant::now());
        let (runs, schedules) = (hunter.runs(), hunter.schedules());
        let progress = hunter.run_once(&self.budget)?;
        self.runs.fetch_add(hunter.runs() - runs, Relaxed);
        self.schedules
            .fetch_add(hunter.schedules() - schedules, Relaxed);
        search.spent += since.elapsed();
        Ok(progress)
    }
}

/// One line on a terminal. Elsewhere, as in a CI log, a new one now and then.
struct ProgressLine {
    bar: Option<ProgressBar>,
    next_at: Duration,
}

impl ProgressLine {
    const SELDOM: Duration = Duration::from_secs(15);

    fn new() -> Self {
        Self {
            bar: io::stderr().is_terminal().then(say::spinner),
            next_at: Self::SELDOM,
        }
    }

    fn show(&mut self, shared: &Jobs<'_>, time: Duration) {
        let (runs, schedules) = (shared.runs.load(Relaxed), shared.schedules.load(Relaxed));
        let text = super::report::tally(runs, schedules, time);
        if let Some(bar) = &self.bar {
            bar.set_message(format!("hunting: {text}"));
            bar.tick();
        } else if time >= self.next_at {
            self.next_at += Self::SELDOM;
            say::status(format_args!("hunting: {text}"));
        }
    }
}
