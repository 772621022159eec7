//! Branches that went the other way, and the values that decided them.

use reprise_values::Style;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::mentions::Mention;
use crate::align::Fork;
use crate::alignment::{Alignment, LastStep};
use crate::{Both, Result, Runs, Side, Spot};

/// In how many threads the first branch is shown.
const MOST_THREADS: usize = 3;
const MOST_VALUES: usize = 6;

/// A line after which the runs ran different lines.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Branch {
    /// The line.
    #[serde(flatten, serialize_with = "crate::spot::in_both")]
    pub at: Both<Spot>,
    /// What each run's thread ran next, unless it ran no more of the user's code.
    pub next: Both<Option<Spot>>,
    /// What the line mentions, just before it ran. If none of that differs, also the locals that do.
    pub values: Vec<Value>,
}

/// An expression, as the two runs had it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Value {
    /// The expression.
    #[serde(rename = "variable")]
    pub expression: String,
    /// Its values.
    #[serde(flatten)]
    pub texts: Both<String>,
    /// Whether they differ in more than addresses and the like.
    #[serde(rename = "different")]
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
        // A thread that the end of its process or of its line trace has cut off has made no choice.
        let cut = Both::new(|side| self.is_cut(side));
        let is_cut = |thread_pair, fork: &Fork| {
            fork.next.transpose().is_none()
                && (alignment.is_partial()
                    || (Side::ALL.into_iter()).any(|it| cut[it] && fork.next[it].is_none())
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
            let own = alignment.thread_pairs[thread_pair].forks.iter();
            let before = own.filter(|it| it.at.fail <= step && !is_cut(thread_pair, it));
            let last = before.max_by_key(|fork| fork.at.fail);
            forks.extend(last.filter(|last| !forks.iter().any(|it| it.at == last.at)));
        }
        let branch = |mut fork: Fork| {
            // What runs after the failure is only the unwinding.
            if failure.is_some_and(|it| it.step == fork.at.fail) {
                fork.next.fail = None;
            }
            self.branch(alignment, &fork)
        };
        forks.into_iter().copied().map(branch).collect()
    }

    fn branch(&mut self, alignment: &Alignment, fork: &Fork) -> Result<Branch> {
        let at = alignment.spots(fork.at);
        self.goto(&at)?;
        let Both { pass, fail } = &self.sessions;
        let evaluate = |mention: &Mention| {
            let (expression, fail) = mention.evaluate(fail)?;
            let pass = pass.print(expression, Style::BRIEF).ok()?.text;
            Some(self.value(expression, Both { pass, fail }))
        };
        let mut values = Vec::from_iter(self.mentions(&at.fail.place).iter().filter_map(evaluate));
        if !values.iter().any(|value| value.is_different) {
            let [pass, fail] = [pass, fail].map(|it| it.locals(Style::BRIEF).unwrap_or_default());
            let others = fail.into_iter().rev().filter_map(|local| {
                let pass = pass.iter().find(|other| other.name == local.name)?;
                let texts = [pass.value.text.clone(), local.value.text];
                Some(self.value(&local.name, texts.into()))
            });
            values.extend(others.filter(|it| it.is_different).take(MOST_VALUES / 2));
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
            is_different: self.noise.differs(texts.as_str()),
            texts,
        }
    }
}
