//! The steps for a panic that came before a failure, and that the failure does not repeat.
//!
//! What a thread leaves undone by panicking is in no slice, but it is why others wait for ever, or
//! find a channel closed.

use reprise_words as words;

use super::{Criterion, Explanation};
use crate::{Failure, Result, Session, task_name};

/// How many of its steps go before those of a failure that is not a hang, as it may have been meant.
const LEADING: usize = 3;

impl Session {
    /// Adds them to the explanation of the failure at which the session stands.
    pub(crate) fn add_earlier_panic(
        &mut self,
        explanation: &mut Explanation,
        failure: &Failure,
        limit: usize,
    ) -> Result<()> {
        let (now, focus) = (self.position().moment, self.focus.clone());
        let Some(panics) = self.panics.get(&now.stream).filter(|_| !self.is_what_if()) else {
            return Ok(());
        };
        let panic = match failure.is_hang() {
            true => panics.before_hang(&self.threads()),
            false => panics.before_failure(now, self.thread()),
        };
        // Workers that are alike panic on the same line.
        let is_news = |it: &_| failure.is_hang() || *it != self.frame().place;
        let Some(panic) = panic.filter(|it| is_news(&it.place)).cloned() else {
            return Ok(());
        };
        let earlier = Failure::Panic(panic.message);
        let mut behind = self.attempt(|session| {
            let behind = (session.goto(panic.moment.into()))
                .and_then(|()| session.explain_why(Criterion::Failure(&earlier), limit));
            session.focus = focus;
            behind
        })?;
        let Some(step) = behind.steps.first_mut() else {
            return Ok(());
        };
        let text = earlier.to_string();
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        step.remark = Some(words::clipped(&text, 200));
        if failure.is_hang() {
            let who = task_name(step.thread, step.task);
            explanation.summary += &format!("; {who} had panicked");
        }
        let leading = if failure.is_hang() { limit } else { LEADING };
        explanation.merge(behind, leading, limit);
        Ok(())
    }
}
