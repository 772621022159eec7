//! What a hunt has found, in words and in JSON.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;
use reprise_debugger::Caveat;
use reprise_hunt::{Failure, Finding, Line, Method, Options, Report, Statistics};
use reprise_terminal::say::{self, BAD, BOLD, DIM};
use reprise_terminal::signals;
use reprise_words as words;
use serde::Serialize;

use super::keep::Traces;
use crate::{hang, print, store};

const MOST_LEFTOVERS: usize = 12;
/// How much of a line of the program's output is shown.
const WIDTH: usize = 400;

/// The result of a hunt, from all its jobs.
#[derive(Default)]
pub struct Hunt {
    /// The failure, once its traces are written.
    pub kept: Option<Kept>,
    /// The signal that ended it.
    pub(super) signal: Option<Signal>,
    pub(super) method: Method,
    /// The one that repeats it.
    pub(super) seed: u64,
    pub(super) time: Duration,
    pub runs: u64,
    pub schedules: u64,
    pub is_exhausted: bool,
    is_recheck: bool,
    pub(super) statistics: Statistics,
}

/// A failure whose traces are written.
#[derive(Serialize)]
pub struct Kept {
    #[serde(flatten)]
    pub traces: Traces,
    #[serde(flatten)]
    pub report: Report,
    /// The lines of its output that show it best.
    #[serde(skip)]
    pub(super) output: Vec<String>,
}

/// The one object of `--json`.
#[derive(Serialize)]
struct Object<'a> {
    failed: bool,
    runs: u64,
    executions: u64,
    exhausted: bool,
    interrupted: bool,
    seed: u64,
    seconds: f64,
    schedules: u64,
    bound: Option<u32>,
    leftovers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<Vec<Pair<'a>>>,
    #[serde(flatten)]
    kept: Option<&'a Kept>,
    unmatched: Vec<Unmatched<'a>>,
    hints: Vec<&'a String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reached: Option<Option<bool>>,
    caveats: Vec<Caveat>,
}

/// Failures that `--match` has passed over.
#[derive(Serialize)]
struct Unmatched<'a> {
    failure: &'a str,
    runs: u64,
}

#[derive(Serialize)]
struct Pair<'a> {
    write: &'a Line,
    read: &'a Line,
    covered: bool,
}

/// The line that differs, the panic, or the last of the output.
pub(super) fn failure_output(Finding { report, fail, pass }: &Finding) -> Vec<String> {
    let clipped = |line| words::clipped(line, WIDTH);
    if report.kind != Failure::Output {
        return fail.output.complaint().into_iter().map(clipped).collect();
    }
    match pass
        .as_ref()
        .and_then(|it| it.output.first_difference(&fail.output))
    {
        Some([first, now]) => vec![
            format!("{DIM}first:{DIM:#} {}", clipped(first)),
            format!("{DIM}  now:{DIM:#} {}", clipped(now)),
        ],
        None => vec!["`reprise verify --output` prints the whole output of each run".into()],
    }
}

impl Hunt {
    pub(super) fn new(options: &Options, is_recheck: bool) -> Self {
        Self {
            method: options.method,
            seed: options.seed,
            is_exhausted: true,
            is_recheck,
            ..Self::default()
        }
    }

    /// What makes its result less sure.
    pub fn caveats(&self) -> Vec<Caveat> {
        match &self.kept {
            Some(kept) => kept.report.caveats.clone(),
            None => self.statistics.caveats(),
        }
    }

    /// What to exit with if no run has failed.
    pub fn status_without_failure(&self) -> u8 {
        self.signal.map_or(0, |it| signals::status(it as i32))
    }

    /// `412 runs, 206 a second, 390 distinct schedules`
    pub(super) fn rate(&self, time: Duration) -> String {
        let rate = self.runs as f64 / time.as_secs_f64();
        let runs = words::count(self.runs as usize, "run");
        let digits = usize::from(rate < 10.0);
        let text = format!("{runs}, {rate:.digits$} a second");
        match self.schedules as usize {
            0 => text,
            count => format!("{text}, {}", words::count(count, "distinct schedule")),
        }
    }

    /// Reports it in words or in JSON, and gives the status to exit with.
    pub fn conclude(&self, json: bool) -> Result<ExitCode> {
        if json {
            self.warn();
            print::json(self.to_json())?;
        } else {
            self.show();
        }
        Ok(ExitCode::from(match self.kept {
            Some(_) => 1,
            None => self.status_without_failure(),
        }))
    }

    fn to_json(&self) -> impl Serialize {
        let (statistics, kept) = (&self.statistics, self.kept.as_ref());
        let searched = statistics.frontiers.iter().map(|it| it.schedules);
        let leftovers = statistics.leftovers.iter();
        let pairs = statistics.coverage.iter();
        let pairs = pairs.map(|((write, read), &covered)| Pair {
            write,
            read,
            covered,
        });
        Object {
            failed: kept.is_some(),
            runs: self.runs,
            executions: statistics.executions,
            exhausted: self.is_exhausted,
            interrupted: self.signal.is_some(),
            seed: self.seed,
            seconds: self.time.as_secs_f64(),
            schedules: searched.reduce(|a, b| a + b).unwrap_or(self.schedules),
            bound: statistics.bound(),
            leftovers: leftovers.map(|it| words::absolute_path(it)).collect(),
            coverage: (self.method == Method::Feedback).then(|| pairs.collect()),
            kept,
            unmatched: (statistics.unmatched.iter())
                .map(|(failure, &runs)| Unmatched { failure, runs })
                .collect(),
            hints: statistics.hints.iter().filter(|_| kept.is_none()).collect(),
            reached: self.is_recheck.then_some(statistics.is_reached),
            caveats: self.caveats(),
        }
    }

    /// Reports the hunt's result on stderr.
    pub fn show(&self) {
        if self.method == Method::Feedback {
            self.show_coverage();
        }
        self.warn();
        match &self.kept {
            Some(kept) => self.show_failure(kept),
            None => {
                self.show_nothing_found();
                self.show_hints();
            }
        }
        for (failure, &runs) in &self.statistics.unmatched {
            let (runs, failure) = (
                words::count(runs as usize, "run"),
                words::clipped(failure, WIDTH),
            );
            say::details(format_args!(
                "  {runs} failed without the text of --match: {failure}"
            ));
        }
    }

    fn show_hints(&self) {
        if self.statistics.is_reached == Some(true) {
            say::details("  The runs came to the place of the cause.");
        }
        for hint in self.statistics.hints.iter().filter(|_| !self.is_recheck) {
            say::details(format_args!("  {DIM}{hint}{DIM:#}"));
        }
    }

    /// Warns of anything that makes the result doubtful.
    fn warn(&self) {
        if self.kept.is_none() && self.statistics.is_reached == Some(false) {
            say::warning(
                "no run came to the place of the cause, so it was not forced\n\
                 help: that is as it should be if the fix has removed the code; if it has moved it, hunt again",
            );
        }
        let leftovers = self.statistics.leftovers.iter().take(MOST_LEFTOVERS);
        let files = String::from_iter(leftovers.map(|it| format!("\n  {}", words::path(it))));
        if !files.is_empty() {
            say::warning(format_args!(
                "the runs depend on each other: one has written what a later one has read{files}\n\
                 help: have the program start from a fresh temporary folder"
            ));
        }
        if self.statistics.had_to_wait {
            say::warning(
                "a run failed only when its waits were skipped, so later runs waited in real time",
            );
        }
        if self.statistics.had_to_reseed {
            say::warning(
                "the program fails if it gets the same hash seeds twice, so later runs got new ones, \
                 which --seed does not repeat",
            );
        }
    }

    fn show_coverage(&self) {
        let pairs = &self.statistics.coverage;
        let covered = pairs.values().filter(|&&is_covered| is_covered).count();
        say::status(format_args!(
            "covered {covered} of {} of a write and a read by another thread",
            words::count(pairs.len(), "pair")
        ));
        for ((write, read), &is_covered) in pairs {
            let verb = if is_covered { "seen by" } else { "not seen by" };
            let [write, read] =
                [write, read].map(|it| format!("{}:{}", words::path(&it.file), it.line));
            say::details(format!("  write at {write}  {verb:>11}  read at {read}"));
        }
    }

    fn show_nothing_found(&self) {
        let how = self.signal.map_or("", |_| "interrupted; ");
        let (time, seed) = (words::duration(self.time), self.seed);
        if self.runs == 0 {
            return say::warning(format_args!("{how}no run came to its end in {time}"));
        }
        let rate = self.rate(self.time);
        say::status(format!(
            "{how}no failure in {time} with --seed {seed}: {rate}"
        ));
        if let Some(bound) = self.statistics.bound() {
            self.show_bound(bound);
        }
        for caveat in self.statistics.caveats() {
            say::details(format_args!("  but {}", caveat.text));
        }
    }

    fn show_bound(&self, bound: u32) {
        let state = match self.is_exhausted {
            true => "the search is exhausted",
            false => "so far",
        };
        let bound = words::count(bound as usize, "preemption");
        let more = match self.statistics.frontiers.iter().all(|it| it.is_complete) {
            true => ", and none has more",
            false => "",
        };
        say::details(format_args!(
            "  {state}: every schedule with at most {bound} has passed{more}"
        ));
    }

    fn show_failure(&self, kept: &Kept) {
        let (traces, report) = (&kept.traces, &kept.report);
        let (verb, how) = match (report.kind, report.unfinished.map(words::duration)) {
            (_, Some(time)) => ("did not end", format!("still going after {time}")),
            (Failure::Output, _) => ("failed", "its output differs from the first run's".into()),
            _ => ("failed", words::ending(Some(report.ending))),
        };
        say::status(format_args!(
            "run {} {BAD}{verb}{BAD:#}, with --seed {}: {how}",
            self.runs, self.seed
        ));
        let indented = |text: &str| text.lines().for_each(|it| say::details(format!("  {it}")));
        indented(&match report.kind {
            Failure::Deadlock | Failure::Timeout => hang::report(&traces.fail)
                .map_or_else(|error| format!("{error:#}"), |it| it.join("\n")),
            _ => kept.output.join("\n"),
        });
        say::details("");
        indented(&report.cause.summary);
        report.caveats.iter().for_each(|it| indented(&it.text));
        let handle = |trace: &Path| words::quoted(store::handle(trace));
        let fail = handle(&traces.fail);
        let (rest, compare) = match traces.pass.as_deref().map(handle) {
            Some(pass) => (
                format!(" and the nearest passing run, {BOLD}{pass}{BOLD:#}"),
                format!(", or compare them with `reprise diff {pass} {fail}`"),
            ),
            None if report.unfinished.is_some() => Default::default(),
            None => ("; no run passed".into(), String::new()),
        };
        indented(&format!("kept {BOLD}{fail}{BOLD:#}{rest}"));
        indented(&format!("debug it with `reprise replay {fail}`{compare}"));
    }
}
