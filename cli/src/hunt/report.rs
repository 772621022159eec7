//! What a hunt has found, in words and in JSON.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use reprise_hunt::{Failure, Line, Method};
use reprise_terminal::say::{self, BAD, BOLD};
use reprise_words::{self as words, FileLine};
use serde::Serialize;

use super::jobs::Hunt;
use super::keep::Kept;
use crate::store;

const MOST_LEFTOVERS: usize = 12;

/// `412 runs, 206 a second, 390 distinct schedules`
pub fn tally(runs: u64, schedules: u64, time: Duration) -> String {
    let rate = runs as f64 / time.as_secs_f64();
    let digits = usize::from(rate < 10.0);
    let text = format!(
        "{}, {rate:.digits$} a second",
        words::count(runs as usize, "run")
    );
    match schedules as usize {
        0 => text,
        count => format!("{text}, {}", words::count(count, "distinct schedule")),
    }
}

fn line(line: &Line) -> String {
    format!("{}:{}", words::path(&line.file), line.number)
}

fn handle(trace: &Path) -> String {
    words::quoted(store::handle(trace))
}

/// The one object of `--json`.
#[derive(Serialize)]
struct Object<'a> {
    failed: bool,
    runs: u64,
    exhausted: bool,
    interrupted: bool,
    seed: u64,
    seconds: f64,
    schedules: u64,
    bound: Option<u32>,
    leftovers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<Vec<PairJson<'a>>>,
    #[serde(flatten)]
    kept: Option<KeptJson>,
}

#[derive(Serialize)]
struct PairJson<'a> {
    write: FileLine<'a>,
    read: FileLine<'a>,
    covered: bool,
}

#[derive(Serialize)]
struct KeptJson {
    kind: &'static str,
    fail: String,
    pass: Option<String>,
    strategy: &'static str,
    preemptions: Option<usize>,
    delay: f64,
    caveats: Vec<Caveat>,
}

/// A way in which a failure is less sure than it seems.
#[derive(Serialize)]
struct Caveat {
    kind: &'static str,
    text: String,
}

impl Hunt {
    /// Each pair of a line that writes and one that reads, with whether any job has covered it.
    fn pairs(&self) -> BTreeMap<(&Line, &Line), bool> {
        let mut pairs = BTreeMap::new();
        for pair in &self.coverage {
            *pairs.entry((&pair.write, &pair.read)).or_default() |= pair.is_covered;
        }
        pairs
    }

    /// The most preemptions up to which every schedule has been run.
    fn bound(&self) -> Option<u32> {
        let open = self.frontiers.iter().filter(|it| !it.is_complete);
        let highest = || self.frontiers.iter().map(|it| it.bound).max();
        open.map(|it| it.bound).min().or_else(highest).flatten()
    }

    /// The one object of `--json`.
    pub fn to_json<'a>(&'a self, kept: Option<&Kept>) -> serde_json::Result<String> {
        let place = |at: &'a Line| FileLine {
            file: &at.file,
            line: at.number,
        };
        let pair = |((write, read), covered)| PairJson {
            write: place(write),
            read: place(read),
            covered,
        };
        let searched = self.frontiers.iter().map(|it| it.schedules);
        serde_json::to_string(&Object {
            failed: kept.is_some(),
            runs: self.runs,
            exhausted: self.is_exhausted,
            interrupted: self.signal.is_some(),
            seed: kept.map_or(self.seed, |kept| kept.seed),
            seconds: self.time.as_secs_f64(),
            schedules: searched.reduce(|a, b| a + b).unwrap_or(self.schedules),
            bound: self.bound(),
            leftovers: self
                .leftovers
                .iter()
                .map(|it| words::absolute_path(it))
                .collect(),
            coverage: (self.method == Method::Feedback)
                .then(|| self.pairs().into_iter().map(pair).collect()),
            kept: kept.map(|kept| KeptJson {
                kind: kept.failure.name(),
                fail: words::absolute_path(&kept.fail),
                pass: kept.pass.as_deref().map(words::absolute_path),
                strategy: kept.method.name(),
                preemptions: kept.preemptions,
                delay: kept.delay.as_secs_f64(),
                caveats: kept.caveats(),
            }),
        })
    }

    /// Reports the hunt's result on stderr.
    pub fn tell(&self, kept: Option<&Kept>) {
        if self.method == Method::Feedback {
            self.tell_coverage();
        }
        self.warn();
        match kept {
            Some(kept) => kept.tell(self.runs),
            None => self.tell_nothing_found(),
        }
    }

    /// Warns of anything that makes the result doubtful.
    pub fn warn(&self) {
        if !self.leftovers.is_empty() {
            let files = self
                .leftovers
                .iter()
                .take(MOST_LEFTOVERS)
                .map(|it| format!("\n  {}", words::path(it)));
            say::warning(format_args!(
                "the runs depend on each other: one has written what a later one has read{}\n\
                 help: have the program start from a fresh temporary folder",
                files.collect::<String>()
            ));
        }
        if self.had_to_wait {
            say::warning(
                "a run failed only when its waits were skipped, so later runs waited in real time",
            );
        }
        if self.had_to_reseed {
            say::warning(
                "the program fails if it gets the same hash seeds twice, so later runs got new ones, \
                 which --seed does not repeat",
            );
        }
    }

    fn tell_coverage(&self) {
        let pairs = self.pairs();
        let covered = pairs.values().filter(|&&is_covered| is_covered).count();
        say::status(format_args!(
            "covered {covered} of {} of a write and a read by another thread",
            words::count(pairs.len(), "pair")
        ));
        for ((write, read), is_covered) in pairs {
            let verb = if is_covered { "seen by" } else { "not seen by" };
            say::details(format_args!(
                "  write at {}  {verb:>11}  read at {}",
                line(write),
                line(read)
            ));
        }
    }

    fn tell_nothing_found(&self) {
        let how = if self.signal.is_some() {
            "interrupted; "
        } else {
            ""
        };
        let time = words::duration(self.time);
        if self.runs == 0 {
            return say::warning(format_args!("{how}no run came to its end in {time}"));
        }
        let tally = tally(self.runs, self.schedules, self.time);
        say::status(format_args!(
            "{how}no failure in {time} with --seed {}: {tally}",
            self.seed
        ));
        let Some(bound) = self.bound() else {
            return;
        };
        let any = |test: fn(&reprise_hunt::Frontier) -> bool| self.frontiers.iter().any(test);
        let state = if self.is_exhausted {
            "the search is exhausted"
        } else {
            "so far"
        };
        let bound = words::count(bound as usize, "preemption");
        let more = if any(|it| !it.is_complete) {
            ""
        } else {
            ", and none has more"
        };
        say::details(format_args!(
            "  {state}: every schedule with at most {bound} has passed{more}"
        ));
        if any(|it| it.is_sampled) {
            say::details("  but the run is so long that only some of its switch points were tried");
        }
        if any(|it| it.is_unsteady) {
            say::details(
                "  but the program does not always do the same under the same schedule, so some were missed",
            );
        }
    }
}

impl Kept {
    fn caveats(&self) -> Vec<Caveat> {
        let unfinished = self.unfinished.map(|_| match self.pass_time {
            Some(time) => format!(
                "another run passed in {}, so this one has probably hung",
                words::duration(time)
            ),
            None => "no run came to its end, so the program hangs or is slow; if it is slow, raise --time".into(),
        });
        let hurried = "its clock jumped over long waits, and it was not run again without that";
        let hurried = self.is_hurried.then(|| hurried.into());
        let caveats = [("unfinished", unfinished), ("clock", hurried)].into_iter();
        caveats
            .filter_map(|(kind, text)| Some(Caveat { kind, text: text? }))
            .collect()
    }

    fn tell(&self, run: u64) {
        let (verb, how) = match (self.failure, self.unfinished) {
            (_, Some(time)) => (
                "did not end",
                format!("still going after {}", words::duration(time)),
            ),
            (Failure::Output, _) => ("failed", "its output differs from the first run's".into()),
            _ => ("failed", words::ending(Some(self.ending))),
        };
        say::status(format_args!(
            "run {run} {BAD}{verb}{BAD:#}, with --seed {}: {how}",
            self.seed
        ));
        self.evidence()
            .iter()
            .for_each(|line| say::details(format_args!("  {line}")));
        say::details("");
        if self.delay > Duration::from_millis(2) {
            let delay = words::duration(self.delay);
            say::details(format_args!(
                "  it takes a thread that is late by {delay}; --max-delay sets the most"
            ));
        }
        for Caveat { text, .. } in self.caveats() {
            say::details(format_args!("  {text}"));
        }
        let fail = handle(&self.fail);
        let Some(pass) = self.pass.as_deref().map(handle) else {
            let remark = match self.unfinished {
                Some(_) => "",
                None => "; no run passed, so the program may always fail",
            };
            say::details(format_args!("  kept {BOLD}{fail}{BOLD:#}{remark}"));
            return say::details(format_args!("  debug it with `reprise replay {fail}`"));
        };
        say::details(format_args!(
            "  kept {BOLD}{fail}{BOLD:#} and the nearest passing run, {BOLD}{pass}{BOLD:#}\n  \
             debug it with `reprise replay {fail}`, or compare them with `reprise diff {pass} {fail}`"
        ));
    }
}
