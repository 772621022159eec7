//! The failures in a trace, each with its explanation as plain text that holds no secret.

use std::path::Path;
use std::rc::Rc;
use std::slice;

use anyhow::Result;
use reprise_debugger::command::{Command, Question, Reply, Subject};
use reprise_debugger::{Error, Explanation, Session, StackSummary, is_failure};
use reprise_hunt::{Cause, CauseKind, CauseSite, Verdict};
use reprise_repl::text;
use reprise_symbols::Place;
use reprise_terminal::excerpt;
use reprise_trace::Trace;
use reprise_words as words;

use super::redact::redacted;
use crate::{environment, store};

const MOST_TESTS: usize = 10;
const STEPS: usize = 8;
const MOST_MESSAGE_LINES: usize = 60;

/// One test that failed, or else a whole run.
pub struct Finding {
    /// The trace, as an argument of `reprise`.
    pub trace: String,
    /// The name of the test, or of the program.
    pub subject: String,
    /// What became of it, such as `is flaky`.
    pub outcome: String,
    /// Whether a hunt has named what the failure needs.
    pub is_flaky: bool,
    pub lines: Vec<String>,
    /// Where it failed.
    pub failure: Option<Place>,
    /// The lines that led there, the most telling first.
    pub suspects: Vec<Place>,
}

impl Finding {
    /// Whether it has the cause of a failure that the other only shows.
    pub fn supersedes(&self, other: &Self) -> bool {
        let line = |it: &Self| it.failure.as_ref().and_then(excerpt::line);
        self.is_flaky
            && !other.is_flaky
            && self.subject == other.subject
            && line(self) == line(other)
    }
}

/// There is one even if nothing has failed, which says so.
pub fn all_in(trace: Trace) -> Result<Vec<Finding>> {
    let trace = Rc::new(trace);
    let secrets = environment::secret_values(&trace);
    let verdict = Verdict::of(&trace);
    let cause = verdict.as_ref().map(|it| &it.cause);
    let cause = cause.filter(|it| ![CauseKind::Always, CauseKind::Unknown].contains(&it.kind));
    let outcome = match trace.summary().map(|it| it.ending) {
        _ if cause.is_some() => "is flaky".into(),
        Some(ending) if is_failure(ending) => format!("failed: {}", words::ending(Some(ending))),
        ending => format!("ended: {}", words::ending(ending)),
    };
    let mut session = Session::open(trace.clone())?;
    let tests = session.failed_tests()?;
    let numbered = (1..).zip(&tests).take(MOST_TESTS);
    let mut subjects =
        Vec::from_iter(numbered.map(|(n, it)| (it.name.clone(), Subject::Test(n.to_string()))));
    if tests.is_empty() {
        let program = trace.header().command.first().map(Path::new);
        let name = program.map(store::short_name).unwrap_or_default();
        subjects.push((name, Subject::Failure));
    }

    let mut findings = Vec::new();
    for (name, subject) in subjects {
        let (mut why, mut notes) = ask_why(&mut session, subject, cause.map_or(STEPS, |_| 1))?;
        if !secrets.is_empty() {
            // A value may be any function of a secret.
            for step in &mut why.steps {
                (step.value, step.operands) = (None, Vec::new());
            }
            notes.push("values are left out, since the run read what looks like a secret".into());
        }
        let mut places = why.steps.iter().map(|it| it.place.clone());
        let (failure, mut suspects) = (places.next(), Vec::from_iter(places));
        let mut lines = text::explanation(&why);
        if let Some(cause) = cause {
            (notes, suspects) = (Vec::new(), cause.sites.iter().map(place).collect());
            lines.push(String::new());
            lines.extend(cause_lines(&trace, cause));
        }
        notes.extend((verdict.iter().flat_map(|it| &it.caveats)).map(|it| it.text.clone()));
        if tests.len() > MOST_TESTS && findings.len() + 1 == MOST_TESTS {
            let more = words::count(tests.len() - MOST_TESTS, "more test");
            notes.push(format!("{more} failed in this run"));
        }
        lines.extend(notes.iter().map(|it| format!("note: {it}")));
        findings.push(Finding {
            trace: store::handle(trace.path()),
            subject: redacted(&name, &secrets),
            outcome: outcome.clone(),
            is_flaky: cause.is_some(),
            lines: lines.iter().map(|it| redacted(it, &secrets)).collect(),
            failure,
            suspects,
        });
    }
    Ok(findings)
}

/// What `why` says, and its caveats.
fn ask_why(
    session: &mut Session,
    subject: Subject,
    steps: usize,
) -> Result<(Explanation, Vec<String>)> {
    let limit = Some(steps);
    let (mut why, caveats) = match session.answer(Command::Why(Question { subject, limit })) {
        Ok(answer) => match answer.value {
            Reply::Why(why) => (why, answer.caveats),
            _ => anyhow::bail!("the debugger has answered another question"),
        },
        Err(Error::Refused(summary)) => {
            let why = Explanation {
                summary,
                ..Explanation::default()
            };
            (why, Vec::new())
        }
        Err(error) => return Err(error.into()),
    };
    why.summary = Vec::from_iter(why.summary.lines().take(MOST_MESSAGE_LINES)).join("\n");
    Ok((why, caveats.into_iter().map(|it| it.text).collect()))
}

/// The sentence of a cause, and the source of each place that it names.
pub fn cause_lines(trace: &Trace, cause: &Cause) -> Vec<String> {
    let sites = cause.sites.iter().map(place);
    let sources =
        sites.flat_map(|it| excerpt::stack(&StackSummary::of(trace, slice::from_ref(&it))));
    [cause.summary.clone()].into_iter().chain(sources).collect()
}

fn place(site: &CauseSite) -> Place {
    Place {
        function: site.function.as_deref().map(Into::into),
        file: site.file.as_deref().map(|it| Path::new(it).into()),
        line: site.line,
        ..Place::default()
    }
}
