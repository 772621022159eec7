//! Follows the lines of two runs, within a bounded amount of memory.

use std::path::Path;
use std::sync::Arc;

use reprise_debugger::state::{LineFilter, LineTrace, Span};
use reprise_trace::Ending;

use crate::alignment::Alignment;
use crate::{Both, Progress, Result, Runs, Side, limits};

/// A line that has so many of a full trace's steps is left out of the next attempt.
const BUSY: usize = LineTrace::MOST_STEPS / 256;

impl Runs {
    /// Aligns the lines of the present processes, but for the busiest if there would be too many.
    pub(crate) fn align_spans(
        &mut self,
        spans: Both<Span>,
        has_libraries: bool,
    ) -> Result<Alignment> {
        let mut filter = LineFilter {
            has_libraries,
            ..LineFilter::default()
        };
        let hangs = matches!(
            self.endings().fail,
            Some(Ending::Timeout | Ending::Interrupted(_))
        );
        loop {
            let pass = self.trace_lines(Side::Pass, spans, &filter)?;
            if pass.is_full {
                filter.excluded.extend(busiest(&pass));
                continue;
            }
            // Of an endless loop, it is the beginning that tells.
            let fail = self.trace_lines(Side::Fail, spans, &filter)?;
            if !fail.is_full || hangs {
                return Ok(Alignment::new(Both { pass, fail }, filter));
            }
            filter.excluded.extend(busiest(&fail));
        }
    }

    /// Follows every line, a piece at a time, and gives the piece in which the runs first part or
    /// in which they end. Several threads cannot be cut into pieces that correspond.
    pub(crate) fn align_to_first_fork(&mut self, mut spans: Both<Span>) -> Result<Alignment> {
        let mut pieces = 0;
        loop {
            let filter = LineFilter::default();
            let traces = Both::try_new(|side| self.trace_lines(side, spans, &filter))?;
            let piece = Alignment::new(traces, filter);
            pieces += 1;
            let last = match &piece.thread_pairs[..] {
                [only] if only.forks.iter().all(|it| it.next.transpose().is_none()) => {
                    only.pairs.last()
                }
                _ => None,
            };
            match last.filter(|_| piece.is_partial() && pieces < limits::PIECES) {
                Some(last) if piece.moment(Side::Fail, last.fail) > spans.fail.after => {
                    for side in Side::ALL {
                        spans[side].after = piece.moment(side, last[side]);
                    }
                }
                _ => return Ok(piece),
            }
        }
    }

    fn trace_lines(
        &mut self,
        side: Side,
        spans: Both<Span>,
        filter: &LineFilter,
    ) -> Result<LineTrace> {
        self.report(Progress::Aligning)?;
        let mut trace = self.sessions[side].trace_lines(spans[side], filter)?;
        if let Some(end) = self.runs[side].to {
            trace.steps.truncate(trace.step_from(end));
        }
        Ok(trace)
    }
}

fn busiest(trace: &LineTrace) -> impl Iterator<Item = (Arc<Path>, u32)> {
    let mut counts = vec![0; trace.places.len()];
    for step in &trace.steps {
        counts[step.place as usize] += 1;
    }
    let least = BUSY.min(counts.iter().copied().max().unwrap_or(0));
    let busy = (trace.places.iter().zip(counts)).filter(move |&(_, count)| count >= least);
    busy.filter_map(|(place, _)| place.file.clone().zip(place.line))
}
