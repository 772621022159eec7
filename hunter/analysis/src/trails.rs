//! Follows the lines of two runs, within a bounded amount of memory.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reprise_abi::Moment;
use reprise_debugger::state::{Stretch, Trail};
use reprise_trace::Ending;

use crate::alignment::Alignment;
use crate::{Both, Progress, Result, Runs, Side};

/// A trail has no more steps than this.
const MOST_STEPS: usize = 1 << 21;
/// A line that has so many of them is left out of the next attempt.
const BUSY: usize = MOST_STEPS / 256;
/// For how long two long runs are followed line by line, in search of their first branch.
const PATIENCE: Duration = Duration::from_secs(15);

/// The moments after which and up to which a run is followed.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub after: Moment,
    pub until: Moment,
}

/// Lines, by file and number.
pub(crate) type Muted = BTreeSet<(Arc<Path>, u32)>;

impl Runs {
    /// The lines of the present processes, but for the busiest if there would be too many.
    pub(crate) fn trace_out(
        &mut self,
        spans: Both<Span>,
        has_libraries: bool,
    ) -> Result<Alignment> {
        let mut muted = Muted::new();
        let hangs = matches!(
            self.endings().fail,
            Some(Ending::Timeout | Ending::Interrupted(_))
        );
        loop {
            let pass = self.trail(Side::Pass, spans, has_libraries, &muted)?;
            if pass.is_full {
                muted.extend(busiest(&pass));
                continue;
            }
            // Of an endless loop, it is the beginning that tells.
            let fail = self.trail(Side::Fail, spans, has_libraries, &muted)?;
            if !fail.is_full || hangs {
                return Ok(Alignment::new(Both { pass, fail }, muted));
            }
            muted.extend(busiest(&fail));
        }
    }

    /// Follows every line, a piece at a time, and gives the piece in which the runs first part or
    /// in which they end. Several threads cannot be cut into pieces that correspond.
    pub(crate) fn trace_to_first_fork(&mut self, mut spans: Both<Span>) -> Result<Alignment> {
        let started = Instant::now();
        loop {
            let trails = Both::try_new(|side| self.trail(side, spans, false, &Muted::new()))?;
            let piece = Alignment::new(trails, Muted::new());
            let last = match &piece.thread_pairs[..] {
                [only] if only.forks.iter().all(|it| it.next.transpose().is_none()) => {
                    only.pairs.last()
                }
                _ => None,
            };
            match last.filter(|_| piece.is_partial() && started.elapsed() < PATIENCE) {
                Some(last) if piece.moment(Side::Fail, last.fail) > spans.fail.after => {
                    spans = Both::new(|side| Span {
                        after: piece.moment(side, last[side]),
                        ..spans[side]
                    });
                }
                _ => return Ok(piece),
            }
        }
    }

    fn trail(
        &mut self,
        side: Side,
        spans: Both<Span>,
        has_libraries: bool,
        muted: &Muted,
    ) -> Result<Trail> {
        self.report(Progress::Aligning)?;
        let Span { after, until } = spans[side];
        let stretch = Stretch {
            after,
            until,
            has_libraries,
            muted: muted.clone(),
            most: MOST_STEPS,
        };
        let mut trail = self.sessions[side].trail(&stretch)?;
        if let Some(end) = self.run(side).end() {
            trail.steps.truncate(trail.step_from(end));
        }
        Ok(trail)
    }
}

fn busiest(trail: &Trail) -> impl Iterator<Item = (Arc<Path>, u32)> {
    let mut counts = vec![0; trail.places.len()];
    trail
        .steps
        .iter()
        .for_each(|step| counts[step.place as usize] += 1);
    let least = BUSY.min(counts.iter().copied().max().unwrap_or(0));
    let busy = trail
        .places
        .iter()
        .zip(counts)
        .filter(move |&(_, count)| count >= least);
    busy.filter_map(|(place, _)| place.file.clone().zip(place.line))
}
