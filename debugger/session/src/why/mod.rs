//! `why`: the lines that a failure, a value or a line depends on, the most telling first.
//!
//! `reprise-slicer` finds the dependences. This module says what to start from, runs the processes for
//! it, and puts the answer in order and into the user's terms.

mod cancelled;
mod criterion;
mod earlier_panic;
mod files;
mod inputs;
mod merge;
mod rank;
mod readings;
mod search;
mod senders;
mod statement;
mod steps;
mod transfers;
mod waits;

use std::rc::Rc;

use reprise_abi::{Moment, ThreadId};
use reprise_expr::Local;
use reprise_slicer::{Code, Follow, Received, Walk};
use reprise_symbols::Place;
use reprise_trace::Origin;
use serde::Serialize;

use self::cancelled::Cancelled;
use self::inputs::Initial;
pub use self::inputs::Source;
use self::search::{Effort, Search};
use self::transfers::Transfers;
use crate::{CaveatKind, Failure, Position, Result, Session, limits};

/// The answer to `why`.
#[derive(Debug, Default, Serialize)]
pub struct Explanation {
    /// What is explained, or why nothing is, in a sentence.
    pub summary: String,
    /// The question itself, and then what it depends on. There are none if there is nothing to explain.
    pub steps: Vec<Step>,
    /// How many more there are.
    pub omitted: usize,
    /// Whether every path was followed to an input or a constant, and is among the steps.
    pub complete: bool,
}

/// One line, for all the times that it had a part in what is explained.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// Its part.
    pub kind: StepKind,
    /// The start of the line, in the run of it that is nearest to the question.
    pub moment: Position,
    /// Who ran it.
    pub thread: ThreadId,
    /// The async task that it ran in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<usize>,
    /// Where it is.
    #[serde(flatten)]
    pub place: Place,
    /// Its text, without the indentation.
    pub source: Option<String>,
    /// What it set, returned or tested.
    pub variable: Option<String>,
    /// The value of that.
    pub value: Option<String>,
    /// The variables that it names, as they were before it ran.
    pub operands: Vec<Local>,
    /// What it took in, if it is an input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Source>,
    /// Anything else that there is to say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
    /// How many runs of the line it stands for.
    pub count: u64,
    /// The indices of the steps that it depends on.
    pub from: Vec<usize>,
    /// Just before the last of its instructions that mattered.
    #[serde(skip)]
    pub(crate) instruction: Moment,
}

/// The part that a line has in a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    /// A value was computed or stored here.
    Value,
    /// This branch or call decided what ran.
    Branch,
    /// Something came from outside.
    Input,
    /// A value was written in the source.
    Constant,
}

/// What to explain, at the present position.
pub(crate) enum Criterion<'a> {
    Failure(&'a Failure),
    /// The value of an expression.
    Value(&'a str),
    /// That the selected frame's line runs, and the variables that it names.
    Line,
    /// The next instruction.
    Instruction,
}

/// A walk that has gone as far as it will.
pub(crate) struct Walked {
    pub walk: Walk,
    pub code: Rc<Code>,
    transfers: Transfers,
    effort: Effort,
    cancelled: Cancelled,
}

impl Session {
    /// Explains something, in at most `limit` steps. The session stays where it is.
    pub(crate) fn explain_why(
        &mut self,
        criterion: Criterion<'_>,
        limit: usize,
    ) -> Result<Explanation> {
        let focus = self.focus.clone();
        self.attempt(|session| {
            let mut walked = session.new_walk(Follow::Everything);
            let asked = match criterion {
                Criterion::Failure(failure) => session.ask_failure(&mut walked.walk, failure),
                Criterion::Value(expression) => session.ask_value(&mut walked.walk, expression),
                Criterion::Line => session.ask_line(&mut walked.walk),
                Criterion::Instruction => session.ask_instruction(&mut walked.walk),
            };
            let end = std::mem::replace(&mut session.focus, focus).position.moment;
            asked?;
            walked.cancelled = session.cancelled_before(end)?;
            session.walk_back(&mut walked, end)?;
            let mut explanation = session.steps(&mut walked, limit)?;
            session.add_cancellation(&walked.cancelled, &mut explanation, limit)?;
            Ok(explanation)
        })
    }

    /// One for a question about the selected frame.
    pub(crate) fn new_walk(&self, follow: Follow) -> Walked {
        let trace = self.trace().clone();
        let code = Rc::new(Code::new(move |path| {
            crate::binaries::read_source(&trace, path).ok()
        }));
        code.load(self.program());
        let (moment, frame) = (self.position().moment, self.frame());
        Walked {
            walk: Walk::new(code.clone(), follow, (moment, self.thread()), frame),
            transfers: Transfers::default(),
            effort: Effort::default(),
            cancelled: Cancelled::default(),
            code,
        }
    }

    /// Walks back from `end`, and on into the processes that forked or wrote to that one.
    pub(crate) fn walk_back(&mut self, walked: &mut Walked, mut end: Moment) -> Result<()> {
        let mut waiting = Vec::new();
        for _ in 0..limits::SLICE_HOPS {
            let mut is_fork = false;
            while let Some(fork) = self.walk_process(walked, end, is_fork)? {
                (end, is_fork) = (fork, true);
            }
            let received = std::mem::take(&mut walked.walk.received);
            if !received.is_empty()
                && walked.walk.follow == Follow::Everything
                && !self.is_what_if()
            {
                waiting.extend(self.senders(walked, &received)?);
            }
            waiting.sort_by_key(|it: &Received| it.moment);
            let Some(last) = waiting.last() else {
                return Ok(());
            };
            end = last.moment;
            let first = waiting.partition_point(|it| it.moment.stream < end.stream);
            walked.walk.seeds = waiting.split_off(first);
        }
        let text = format!(
            "values are followed through only {} pipes, sockets or files in a row",
            limits::SLICE_HOPS
        );
        self.process.add_caveat(CaveatKind::Limit, text);
        walked.effort.is_cut = true;
        Ok(())
    }

    /// Returns the moment of the process's fork, if anything is still demanded there. With `is_fork`, the
    /// walk has come from the child that was forked at `end`.
    fn walk_process(
        &mut self,
        walked: &mut Walked,
        end: Moment,
        is_fork: bool,
    ) -> Result<Option<Moment>> {
        let origin = self.trace().stream(end.stream).map(|it| it.origin);
        let is_what_if = self.is_what_if();
        let Walked {
            walk,
            code,
            effort,
            cancelled,
            ..
        } = walked;
        self.visit(end.stream, |process| {
            if is_fork {
                process.jump(end)?;
                walk.leave_fork(process.replay.thread());
            }
            Search {
                process,
                code,
                walk,
                effort,
                cancelled,
            }
            .run(end)?;
            match origin {
                _ if walk.is_idle() => {}
                _ if is_what_if => {
                    let text = "values are followed only as far back as the start of the what-if";
                    process.add_caveat(CaveatKind::Lost, text);
                    effort.is_cut = true;
                }
                Some(Origin::Fork(moment)) => return Ok(Some(moment)),
                _ => {
                    let first = process.replay.first_moment();
                    process.jump(first)?;
                    let initial = Initial::of(process);
                    for (range, demand) in walk.take_demands() {
                        (initial.within(range)).for_each(|it| walk.take_initial(first, it, demand));
                    }
                }
            }
            walk.take_demands();
            Ok(None)
        })
    }
}
