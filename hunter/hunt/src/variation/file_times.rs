//! Linux takes the times of files from a clock that moves only once a tick.

use std::time::Duration;

use reprise_recorder::directed::LONGEST_TICK;

use super::{NextCall, Variation};
use crate::CauseKind;

/// How long before the first change that is asked about the last tick has come, and what that does.
const PHASES: [(Duration, &str); 2] = [
    (
        LONGEST_TICK.saturating_sub(Duration::from_micros(1)),
        "lags behind the clock",
    ),
    (Duration::ZERO, "stays the same through a later change"),
];

pub struct FileTimes;

impl Variation for FileTimes {
    fn kind(&self) -> CauseKind {
        CauseKind::Clock
    }

    fn values(&self) -> u8 {
        PHASES.len() as u8
    }

    fn is_global(&self) -> bool {
        true
    }

    fn applies(&mut self, next: &mut NextCall<'_, '_>) -> bool {
        let modified = (next.execution).modification_asked_for(next.thread, &next.call);
        modified.is_some()
    }

    fn apply(&mut self, next: &mut NextCall<'_, '_>, value: u8) {
        let (lag, _) = PHASES[usize::from(value) % PHASES.len()];
        if let Some(modified) = (next.execution).modification_asked_for(next.thread, &next.call) {
            next.execution.coarsen_file_times(modified - lag);
        }
    }

    fn condition(&self, value: u8, at: &str) -> String {
        let (_, effect) = PHASES[usize::from(value) % PHASES.len()];
        let tick = reprise_words::duration(LONGEST_TICK);
        format!(
            "the time of the file that is read{at} {effect}, as Linux moves it only once a tick of up to {tick}"
        )
    }
}
