//! The few lines that show best how a hunted run has failed.

use reprise_hunt::Failure;
use reprise_terminal::say::DIM;
use reprise_words as words;

use super::keep::Kept;
use crate::record::hang;

const WIDTH: usize = 400;

impl Kept {
    /// Where each thread waits, the line that differs, the panic, or the last of the output.
    pub(super) fn evidence(&self) -> Vec<String> {
        match self.failure {
            Failure::Deadlock | Failure::Timeout => {
                let report =
                    hang::report(&self.fail).unwrap_or_else(|error| vec![format!("{error:#}")]);
                let lines = report.iter().flat_map(|paragraph| paragraph.lines());
                lines.map(String::from).collect()
            }
            Failure::Output => self.difference(),
            _ => {
                let lines = self.fail_output.complaint().into_iter();
                lines.map(|line| words::clipped(line, WIDTH)).collect()
            }
        }
    }

    fn difference(&self) -> Vec<String> {
        let Some([first, now]) = self.pass_output.first_difference(&self.fail_output) else {
            return vec!["`reprise verify --output` prints the whole output of each run".into()];
        };
        let show =
            |(label, line)| format!("{DIM}{label:>5}:{DIM:#} {}", words::clipped(line, WIDTH));
        [("first", first), ("now", now)].map(show).into()
    }
}
