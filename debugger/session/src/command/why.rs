//! `why`: choosing what to explain, and saying so where there is nothing to slice.

use reprise_runtimes::stdlib;
use reprise_slicer::is_punctuation;
use reprise_trace::Ending;
use reprise_words as words;

use super::Detail;
use crate::error::refuse;
use crate::stack::name;
use crate::why::Criterion;
use crate::{
    Caveat, CaveatKind, Direction, Error, Explanation, Failure, Motion, Result, Session, StopReason,
};

/// How many steps fit on a screen.
const SCREENFUL: usize = 15;

/// What `why` is asked about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Question {
    /// What to explain.
    pub subject: Subject,
    /// The most steps to give, unless the usual will do.
    pub limit: Option<usize>,
}

/// What `why` explains.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    /// What `panic` finds. The session goes there.
    #[default]
    Failure,
    /// The failure of the test with this name or number.
    Test(String),
    /// The value of an expression, here.
    Value(String),
    /// The present line.
    Line,
    /// The step with this number in the last answer. The session goes there.
    Step(usize),
}

impl Session {
    pub(super) fn why(&mut self, Question { subject, limit }: Question) -> Result<Explanation> {
        self.depend_on_whole_run();
        let limit = limit.unwrap_or(match self.commands.detail {
            Detail::Whole => usize::MAX,
            Detail::Screenful | Detail::Brief => SCREENFUL,
        });
        let explanation = match subject {
            Subject::Failure => self.why_failed(None, limit),
            Subject::Test(test) => self.why_failed(Some(&test), limit),
            Subject::Value(expression) => self.why_value(&expression, limit),
            Subject::Line => self.why_here(Criterion::Line, limit),
            Subject::Step(number) => self.why_step(number, limit),
        }?;
        if explanation.omitted > 0 {
            let steps = words::count(explanation.omitted, "further step");
            let text = format!("{steps} left out; `--limit` asks for more");
            self.monitor
                .add_caveat(Caveat::new(CaveatKind::Limit, text));
        }
        let (bookmarks, steps) = (&mut self.commands.bookmarks, &explanation.steps);
        bookmarks.hits = steps.iter().map(|it| it.moment).collect();
        bookmarks.steps = steps.iter().map(|it| it.instruction).collect();
        Ok(explanation)
    }

    fn why_failed(&mut self, test: Option<&str>, limit: usize) -> Result<Explanation> {
        let failed = match self.find_failure(test) {
            Err(error @ (Error::NoFailure | Error::Survived(_))) => {
                return self.nothing_failed(&error);
            }
            other => other?,
        };
        let mut summary = match (&failed.test, &failed.failure) {
            (Some(test), Failure::Ending(_)) => format!("{test} failed without a panic"),
            (Some(test), failure) => format!("{test} {failure}"),
            (None, failure) => failure.to_string(),
        };
        if (self.frames().iter()).any(|it| name(it).contains(stdlib::STACK_OVERFLOW)) {
            summary = format!("the stack of thread {} overflowed", self.thread());
        }
        // A thread that keeps waking, such as a timer's, makes a timeout of what would be a deadlock.
        let is_timeout = failed.failure == Failure::Ending(Ending::Timeout);
        let waits = is_timeout.then(|| self.locks()).transpose()?;
        let cycle = waits.as_ref().filter(|it| !it.members().is_empty());
        if let Some(locks) = (failed.locks.as_ref().or(cycle)).filter(|it| !it.waits.is_empty()) {
            let mut explanation = self.deadlock(locks, limit);
            if locks.members().is_empty() {
                self.add_earlier_panic(&mut explanation, &failed.failure, limit)?;
            }
            return Ok(explanation);
        }
        if !self.binaries.has_user_code(self.process.stream())? {
            refuse!(
                "the run failed, but the program has no debug info to say on which lines: {summary}\n\
                help: record a debug build, or one with `debug = true` and no `strip` in its profile"
            );
        }
        if failed.test.is_some() && matches!(failed.failure, Failure::Ending(_)) {
            self.undoably(Self::goto_last_statement)?;
        }
        if failed.failure.is_hang() {
            summary += &format!(", with thread {} on the line below", self.thread());
        }
        if failed.tests.len() > 1 && test.is_none() {
            let count = words::count(failed.tests.len(), "test");
            self.note(format!("{count} failed; `--test NAME` explains another"));
        }
        let mut explanation = self.explain_why(Criterion::Failure(&failed.failure), limit)?;
        explanation.summary = summary;
        if let Some(locks) = waits {
            self.add_waits(&mut explanation, locks, limit);
        }
        self.add_earlier_panic(&mut explanation, &failed.failure, limit)?;
        Ok(explanation)
    }

    /// From the brace that ends a test, goes back to a line that says something.
    fn goto_last_statement(&mut self) -> Result<()> {
        let is_bare = |it: &Self| {
            let text = it.binaries.source_line(&it.frame().place);
            text.is_some_and(|text| text.trim_start().starts_with('}') && is_punctuation(&text))
        };
        while is_bare(self)
            && matches!(
                self.travel(&Motion::Next, Direction::Backward, 1)?,
                StopReason::Done
            )
        {}
        Ok(())
    }

    fn nothing_failed(&mut self, error: &Error) -> Result<Explanation> {
        let is_cut = self.ending(self.process.stream())?.is_none() && !self.is_what_if();
        let fact = match error {
            _ if is_cut => "nothing had failed by the time that the trace is cut short".into(),
            Error::Survived(at) => {
                format!("nothing failed: the run survived its panics, the last at {at}")
            }
            _ => "nothing failed in this run".into(),
        };
        Ok(Explanation {
            summary: format!("{fact}; `why` also explains any value at any line"),
            complete: !is_cut,
            ..Explanation::default()
        })
    }

    fn why_value(&mut self, expression: &str, limit: usize) -> Result<Explanation> {
        let value = self.print(expression, reprise_values::Style::BRIEF)?.text;
        let mut explanation = self.explain_why(Criterion::Value(expression), limit)?;
        explanation.summary = format!("`{expression}` is {value}");
        if let Some(question) = explanation.steps.first_mut() {
            (question.variable, question.value) = (Some(expression.into()), Some(value));
            question.moment = self.position();
            question.operands.clear();
        }
        Ok(explanation)
    }

    fn why_here(&mut self, criterion: Criterion<'_>, limit: usize) -> Result<Explanation> {
        let place = &self.frame().place;
        let (Some(file), Some(line), true) = (&place.file, place.line, place.is_user) else {
            return Err(Error::OutsideUserCode);
        };
        let summary = format!("thread {} runs {}:{line}", self.thread(), words::path(file));
        let explanation = self.explain_why(criterion, limit)?;
        Ok(Explanation {
            summary,
            ..explanation
        })
    }

    fn why_step(&mut self, number: usize, limit: usize) -> Result<Explanation> {
        let steps = &self.commands.bookmarks.steps;
        let Some(&moment) = number.checked_sub(1).and_then(|it| steps.get(it)) else {
            match steps.len() {
                0 => refuse!("there is no step to open\nhelp: a bare `why` gives some"),
                count => refuse!("there is no step {number}: they go from 1 to {count}"),
            }
        };
        self.undoably(|session| session.goto(moment.into()))?;
        self.why_here(Criterion::Instruction, limit)
    }
}
