//! The step for a write that never happened, since the future that would have made it was dropped.
//!
//! No branch decided that, so the slice has no trace of it. A cancellation counts if a line that its
//! future never came to names a variable through which it reached memory that was demanded then.

use reprise_abi::{AddressRange, Moment};
use reprise_symbols::{Location, Place};

use super::{Explanation, Step, statement};
use crate::lines::Whose;
use crate::{Cancellation, CancellationCause, Result, Session, limits};

/// The cancellations before a question, with the memory that the walk demands as it passes each.
#[derive(Default)]
pub struct Cancelled {
    /// Those that it has yet to come back to, in order.
    ahead: Vec<Cancellation>,
    /// Latest first.
    passed: Vec<(Cancellation, Vec<AddressRange>)>,
}

impl Cancelled {
    /// The moment of the next that the walk comes to in the process of `end`.
    pub fn next(&self, end: Moment) -> Option<Moment> {
        let next = self.ahead.last().map(|it| it.moment);
        next.filter(|it| it.stream == end.stream)
    }

    /// Notes that the walk has come back to `end`.
    pub fn pass(&mut self, end: Moment, mut demanded: impl FnMut() -> Vec<AddressRange>) {
        while self.next(end) >= Some(end) {
            self.passed
                .extend(self.ahead.pop().map(|it| (it, demanded())));
        }
    }
}

impl Session {
    pub(super) fn cancelled_before(&mut self, end: Moment) -> Result<Cancelled> {
        let mut ahead = self.last_cancellations(end, limits::SLICE_CANCELLATIONS)?;
        ahead.retain(|it| it.cause != CancellationCause::Shutdown);
        let passed = Vec::new();
        Ok(Cancelled { ahead, passed })
    }

    /// Puts a step for the latest that mattered right after the question.
    pub(super) fn add_cancellation(
        &mut self,
        cancelled: &Cancelled,
        explanation: &mut Explanation,
        limit: usize,
    ) -> Result<()> {
        for (cancellation, demanded) in &cancelled.passed {
            if let Some(step) = self.cancellation_step(cancellation, demanded)? {
                let alone = Explanation {
                    steps: vec![step],
                    complete: true,
                    ..Explanation::default()
                };
                explanation.merge(alone, 1, limit);
                break;
            }
        }
        Ok(())
    }

    fn cancellation_step(
        &mut self,
        cancellation: &Cancellation,
        demanded: &[AddressRange],
    ) -> Result<Option<Step>> {
        let Cancellation { moment, place, .. } = cancellation;
        self.process.jump(*moment)?;
        let mut variables = self.process.reach_of_dropped_future();
        let is_demanded = |range: &AddressRange| demanded.iter().any(|it| it.overlaps(*range));
        variables.retain(|(_, reach)| reach.iter().any(is_demanded));
        let lost = self.lines_after(place).into_iter().find_map(|line| {
            let text = self.binaries.source_line(&Place {
                line: Some(line),
                ..place.clone()
            })?;
            let mentions = statement::mentions(&text);
            let mut roots = mentions.iter().filter_map(|it| it.path.split('.').next());
            let name = roots.find(|root| variables.iter().any(|(name, _)| name == root))?;
            Some(format!(
                "line {line}, which could have changed the value through `{name}`,"
            ))
        });
        let by = cancellation.by.as_ref().and_then(|by| {
            Some(format!(
                " at {}:{}",
                reprise_words::path(by.file.as_ref()?),
                by.line?
            ))
        });
        let (who, by) = (
            (cancellation.thread, cancellation.task),
            by.unwrap_or_default(),
        );
        let remark = |lost| format!("cancelled{by} while it waited here, so {lost} never ran");
        Ok(lost.map(|lost| self.remark_step(*moment, who, place, remark(lost))))
    }

    /// The later lines of the function that a place is in, in order.
    fn lines_after(&self, place: &Place) -> Vec<u32> {
        let location = (place.file.as_ref().zip(place.line)).map(|(file, line)| Location::Line {
            file: file.to_path_buf(),
            line,
        });
        let resolved = location.and_then(|it| self.program().resolve(&it).ok());
        let mut lines = Vec::new();
        for start in resolved.iter().flat_map(|it| &it.points) {
            let mut places = self.program().scopes_at(start.address).into_iter();
            if places.any(|(scope, it)| scope == start.scope && it.function == place.function) {
                let all = self.process.lines.of_function(start.address, Whose::User);
                let own = all
                    .iter()
                    .filter(|it| it.scope == start.scope && it.file == start.file);
                lines.extend(own.map(|it| it.line).filter(|&it| Some(it) > place.line));
            }
        }
        lines.sort_unstable();
        lines.dedup();
        lines
    }
}
