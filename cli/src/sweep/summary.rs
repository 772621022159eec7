//! What a sweep has found, for JSON and as Markdown.

use std::time::Duration;

use nix::sys::signal::Signal;
use reprise_debugger::{Caveat, CaveatKind};
use reprise_trace::Trace;
use reprise_words as words;
use serde::Serialize;

use crate::hunt::{Hunt, Kept};
use crate::report::cause_lines;
use crate::report::markdown::{code_block, code_span};
use crate::store;

/// A test with fewer runs than this has hardly been tried.
const FEW_RUNS: u64 = 10;

#[derive(Serialize)]
pub struct Sweep {
    /// By status, and the flaky ones by the kind of their cause.
    pub tests: Vec<Test>,
    pub seed: u64,
    pub seconds: f64,
    interrupted: bool,
    #[serde(skip)]
    pub signal: Option<Signal>,
    caveats: Vec<Caveat>,
}

/// The result of one test.
#[derive(Serialize)]
pub struct Test {
    pub binary: String,
    /// There is none for the tests of a binary together.
    pub test: Option<String>,
    pub status: Status,
    pub runs: u64,
    pub seconds: f64,
    #[serde(flatten)]
    pub kept: Option<Kept>,
    /// Why it could not be hunted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    caveats: Vec<Caveat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Some runs passed, and one failed.
    Flaky,
    /// No run passed.
    Failed,
    /// No run came to its end, so it hangs or is slow.
    Unfinished,
    /// It was not hunted.
    Skipped,
    Passed,
}

impl Status {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Flaky => "flaky",
            Self::Failed => "failed in every run",
            Self::Unfinished => "never ended",
            Self::Skipped => "not hunted",
            Self::Passed => "passed",
        }
    }
}

impl Test {
    pub fn new(binary: &str, test: Option<String>) -> Self {
        Self {
            binary: binary.into(),
            test,
            status: Status::Skipped,
            runs: 0,
            seconds: 0.0,
            kept: None,
            error: None,
            caveats: Vec::new(),
        }
    }

    /// Whether more runs could change its status.
    pub fn is_open(&self) -> bool {
        self.kept.is_none() && self.error.is_none()
    }

    pub fn add(&mut self, hunt: Hunt) {
        self.status = match &hunt.kept {
            Some(kept) if self.runs > 0 || kept.traces.pass.is_some() => Status::Flaky,
            Some(kept) if kept.report.unfinished.is_some() => Status::Unfinished,
            Some(_) => Status::Failed,
            None if hunt.runs > 0 => Status::Passed,
            None => self.status,
        };
        self.runs += hunt.runs;
        // Those of earlier turns hold until a failure is found.
        let now = hunt.caveats();
        (self.caveats).retain(|it| hunt.kept.is_none() && !now.contains(it));
        self.caveats.extend(now);
        self.kept = hunt.kept;
    }

    pub fn give_up(&mut self, error: &anyhow::Error) {
        (self.status, self.error) = (Status::Skipped, Some(format!("{error:#}")));
    }

    pub fn name(&self) -> &str {
        self.test.as_deref().unwrap_or("(all together)")
    }

    /// The kind of its cause, as JSON names that, if it is flaky.
    pub fn kind(&self) -> Option<String> {
        let kept = self.kept.as_ref().filter(|_| self.status == Status::Flaky);
        let kind = serde_json::to_value(kept?.report.cause.kind).ok()?;
        kind.as_str().map(String::from)
    }

    pub fn headline(&self) -> String {
        let (name, status) = (words::printable(self.name()), self.status.phrase());
        let kind = self.kind().map_or(String::new(), |it| format!(" ({it})"));
        format!("{} {name}: {status}{kind}", self.binary)
    }

    /// Its cause with the source and the caveats, or else what has kept it from being hunted.
    pub fn details(&self) -> String {
        let Some(kept) = &self.kept else {
            return (self.error.clone()).unwrap_or("the time ran out before its turn".into());
        };
        let cause = &kept.report.cause;
        let mut lines = match Trace::open(&kept.traces.fail) {
            Ok(trace) => cause_lines(&trace, cause),
            Err(_) => vec![cause.summary.clone()],
        };
        lines.extend(self.caveats.iter().map(|it| format!("note: {}", it.text)));
        let trace = words::quoted(store::handle(&kept.traces.fail));
        lines.push(format!("`reprise replay {trace}` debugs it."));
        lines.join("\n")
    }
}

impl Sweep {
    pub fn new(mut tests: Vec<Test>, seed: u64, time: Duration, signal: Option<Signal>) -> Self {
        tests.sort_by_cached_key(|it| (it.status, it.kind()));
        let is_hardly_tried = |it: &&Test| it.is_open() && it.runs < FEW_RUNS;
        let caveat = match tests.iter().filter(is_hardly_tried).count() {
            0 => None,
            count => Some(format!(
                "{} had fewer than {FEW_RUNS} runs; give more --time, or divide the tests with --shard",
                words::count(count, "test")
            )),
        };
        // A test that has not failed has no section of its own to show these in.
        let of_others = tests
            .iter()
            .filter(|it| it.kept.is_none())
            .flat_map(|test| {
                (test.caveats.iter()).map(move |it| format!("in {}, {}", test.name(), it.text))
            });
        let texts = caveat.into_iter().chain(of_others);
        Self {
            caveats: Vec::from_iter(texts.map(|it| Caveat::new(CaveatKind::Limit, it))),
            seconds: time.as_secs_f64(),
            interrupted: signal.is_some(),
            tests,
            seed,
            signal,
        }
    }

    pub fn count(&self, status: Status) -> usize {
        self.tests.iter().filter(|it| it.status == status).count()
    }

    /// `2 flaky, 200 passed; 9140 runs in 4 min, with --seed 7`
    pub fn tally(&self) -> String {
        let groups = self.tests.chunk_by(|a, b| a.status == b.status);
        let counts = groups.map(|it| format!("{} {}", it.len(), it[0].status.phrase()));
        let counts = counts.reduce(|a, b| format!("{a}, {b}"));
        let runs: u64 = self.tests.iter().map(|it| it.runs).sum();
        format!(
            "{}{}; {} in {}, with --seed {}",
            self.signal.map_or("", |_| "interrupted: "),
            counts.unwrap_or("no tests".into()),
            words::count(runs as usize, "run"),
            words::duration(Duration::from_secs_f64(self.seconds)),
            self.seed
        )
    }

    pub fn markdown(&self) -> String {
        let mut paragraphs = vec!["## Sweep for flaky tests".into(), self.tally() + "."];
        // A caveat may quote the program.
        let note = |it: &Caveat| code_block(&format!("note: {}", it.text));
        paragraphs.extend(self.caveats.iter().map(note));
        let listed = Vec::from_iter(self.tests.iter().filter(|it| !it.is_open()));
        for group in listed.chunk_by(|a, b| (a.status, a.kind()) == (b.status, b.kind())) {
            paragraphs.push(match group[0].kind() {
                Some(kind) => format!("### Flaky, by cause: {kind}"),
                None => format!("### Others: {}", group[0].status.phrase()),
            });
            for test in group {
                let [name, binary] = [test.name(), &test.binary].map(code_span);
                paragraphs.extend([format!("{name} in {binary}:"), code_block(&test.details())]);
            }
        }
        paragraphs.join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caveat_of_a_test_that_passed_is_shown_as_text() {
        let test = Test {
            status: Status::Passed,
            runs: FEW_RUNS,
            caveats: vec![Caveat::new(CaveatKind::Limit, "it said [a](b)")],
            ..Test::new("till", Some("sound".into()))
        };
        let sweep = Sweep::new(vec![test], 1, Duration::ZERO, None);
        assert_eq!(sweep.caveats[0].text, "in sound, it said [a](b)");
        let note = code_block("note: in sound, it said [a](b)");
        assert!(sweep.markdown().ends_with(&note));
    }
}
