//! Branches that went the other way, and the values that decided them.

use reprise_values::Style;
use rustc_hash::FxHashSet;

use crate::align::Fork;
use crate::alignment::{Alignment, LastStep};
use crate::{Both, Result, Runs, Side, Spot};

/// In how many threads the first branch is shown.
const MOST_THREADS: usize = 3;
const MOST_VALUES: usize = 6;

/// A line after which the runs ran different lines.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Branch {
    /// The line.
    pub at: Both<Spot>,
    /// What each run's thread ran next, unless it ran no more of the user's code.
    pub next: Both<Option<Spot>>,
    /// What the line mentions, just before it ran. If none of that differs, also the locals that do.
    pub values: Vec<Value>,
}

/// An expression, as the two runs had it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Value {
    /// The expression.
    pub expression: String,
    /// Its values.
    pub texts: Both<String>,
    /// Whether they differ in more than addresses and the like.
    pub is_different: bool,
}

impl Runs {
    /// `failure` is the last step before the second run failed.
    pub(super) fn branches(
        &mut self,
        alignment: &Alignment,
        failure: Option<LastStep>,
    ) -> Result<Vec<Branch>> {
        let thread_pairs = alignment.thread_pairs.iter().enumerate();
        // A thread that the end of its process or of its trail has cut off has made no choice.
        let is_cut = |thread_pair, fork: &Fork| {
            fork.next.transpose().is_none()
                && (alignment.is_partial()
                    || failure.is_some_and(|it| it.thread_pair != thread_pair))
        };
        let firsts = thread_pairs.filter_map(|(index, thread_pair)| {
            thread_pair.forks.first().filter(|it| !is_cut(index, it))
        });
        let mut forks: Vec<_> = firsts.collect();
        forks.sort_by_key(|fork| fork.at.fail);
        let line = |fork: &Fork| alignment.line_hit(Side::Fail, fork.at.fail).line;
        let mut lines = FxHashSet::default();
        forks.retain(|fork| lines.len() < MOST_THREADS && lines.insert(line(fork)));
        if let Some(LastStep { step, thread_pair }) = failure {
            let before = alignment.thread_pairs[thread_pair]
                .forks
                .iter()
                .filter(|it| it.at.fail <= step && !is_cut(thread_pair, it));
            let last = before.max_by_key(|fork| fork.at.fail);
            forks.extend(last.filter(|last| !forks.iter().any(|it| it.at == last.at)));
        }
        forks
            .into_iter()
            .map(|fork| {
                // What runs after the failure is only the unwinding.
                let mut fork = *fork;
                fork.next
                    .fail
                    .take_if(|_| failure.is_some_and(|it| it.step == fork.at.fail));
                self.branch(alignment, &fork)
            })
            .collect()
    }

    fn branch(&mut self, alignment: &Alignment, fork: &Fork) -> Result<Branch> {
        let at = alignment.spots(fork.at);
        self.goto(&at)?;
        let mentioned = self
            .mentions(&at.fail.place)
            .into_iter()
            .filter_map(|mention| {
                let (expression, fail) = mention.evaluate(&self.sessions.fail)?;
                let pass = self
                    .sessions
                    .pass
                    .print(expression, Style::BRIEF)
                    .ok()?
                    .text;
                Some(self.value(expression, Both { pass, fail }))
            });
        let mut values: Vec<_> = mentioned.collect();
        if !values.iter().any(|value| value.is_different) {
            let locals =
                Both::new(|side| self.sessions[side].locals(Style::BRIEF).unwrap_or_default());
            let others = locals.fail.into_iter().rev().filter_map(|local| {
                let pass = locals.pass.iter().find(|other| other.name == local.name)?;
                Some(self.value(
                    &local.name,
                    [pass.value.text.clone(), local.value.text].into(),
                ))
            });
            values.extend(
                others
                    .filter(|value| value.is_different)
                    .take(MOST_VALUES / 2),
            );
        }
        values.sort_by_key(|value| !value.is_different);
        values.truncate(MOST_VALUES);
        Ok(Branch {
            next: Both::new(|side| fork.next[side].map(|step| alignment.spot(side, step))),
            at,
            values,
        })
    }

    pub(super) fn value(&self, expression: &str, texts: Both<String>) -> Value {
        Value {
            expression: expression.into(),
            is_different: self.noise.tells_apart(texts.as_str()),
            texts,
        }
    }
}
