//! Where two runs part: in their inputs, their branches, the order of their threads, and their output.

mod branches;
mod inputs;
mod mentions;
mod prints;
mod state;
mod swaps;

use std::path::Path;
use std::sync::Arc;

use reprise_debugger::{Input, InputKind, OutputLine};
use reprise_trace::Ending;

pub use self::branches::{Branch, Value};
pub use self::inputs::InputDifference;
pub use self::prints::Row;
pub use self::state::{StateDiff, Variable};
pub use self::swaps::Swap;
use crate::{Both, Caveat, Result, Runs, Side, Spot};

/// How two runs differ.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Diff {
    /// How each ended, as [`Runs::endings`] has it.
    pub endings: Both<Option<Ending>>,
    /// What they were given that differs.
    pub inputs: Vec<InputDifference>,
    /// Where the second run read a clock or random bytes, which differ as a matter of course.
    pub chance: Vec<Input>,
    /// Lines that ran in another order, the likeliest to matter first.
    pub swaps: Vec<Swap>,
    /// The first branch that went the other way in each of a few threads, earliest first, and the
    /// last one before the failure.
    pub branches: Vec<Branch>,
    /// How many hits of lines the two have in common. Of long runs, the busiest lines are not counted.
    pub shared: usize,
    /// How many each has besides, and the first of those.
    pub unshared: Both<Option<(usize, Spot)>>,
    /// Of a trace that is cut short, the last line that it holds.
    pub cut_at: Both<Option<Spot>>,
    /// The first line of output that differs, unless one run wrote no more.
    pub output: Option<Both<Option<OutputLine>>>,
    /// The lines that ran too often to be compared in full.
    pub left_out: Vec<(Arc<Path>, u32)>,
    /// If there are none, the comparison is whole.
    pub caveats: Vec<Caveat>,
}

impl Diff {
    /// Whether nothing was found to differ.
    pub fn is_same(&self) -> bool {
        self.endings.pass == self.endings.fail
            && self.inputs.is_empty()
            && self.swaps.is_empty()
            && self.branches.is_empty()
            && self.unshared == Both::default()
            && self.output.is_none()
    }

    /// The first reading of random bytes and of a clock by a line of the user's, with those words for
    /// them, if the runs differ and nothing else accounts for that.
    pub fn chance_reads(&self) -> Vec<(&Input, &'static str)> {
        const CHANCE: [(InputKind, &str); 2] = [
            (
                InputKind::Randomness,
                "random bytes, such as the seed of a hash map",
            ),
            (InputKind::Clock, "a clock"),
        ];
        let is_only_cut = self.cut_at != Both::default() && self.branches.is_empty();
        let is_accounted_for =
            !self.inputs.is_empty() || self.swaps.iter().any(|it| it.seen.is_some());
        if self.is_same() || is_only_cut || is_accounted_for {
            return Vec::new();
        }
        let first = |(kind, what)| {
            let input = self.chance.iter().find(|it| it.access.kind == kind)?;
            input.caller.place().map(|_| (input, what))
        };
        CHANCE.into_iter().filter_map(first).collect()
    }
}

impl Runs {
    /// Compares the two runs as wholes.
    pub fn diff(&mut self) -> Result<Diff> {
        let (inputs, chance) = self.inputs()?;
        let mut diff = Diff {
            endings: self.endings(),
            output: self.output()?,
            inputs,
            chance,
            ..Diff::default()
        };
        let failed_at = self.failure()?.map(|(_, spot)| spot);
        let mut swaps = Vec::new();
        for process in 0..self.processes.len() {
            let alignment = self.alignment(process)?;
            let stream = self.processes[process].fail;
            let own = failed_at
                .as_ref()
                .filter(|it| it.position.moment.stream == stream);
            let failure = own.and_then(|spot| alignment.last_by(spot.position.moment, spot.thread));
            let shared: usize = alignment.thread_pairs.iter().map(|it| it.pairs.len()).sum();
            diff.shared += shared;
            for side in Side::ALL {
                let count = alignment.traces[side].steps.len();
                let first = (0..count as u32).find(|&it| alignment.partner(side, it).is_none());
                if let Some(first) = first.map(|it| alignment.spot(side, it)) {
                    diff.unshared[side].get_or_insert((0, first)).0 += count - shared;
                }
                if self.is_cut(side) && count > 0 {
                    diff.cut_at[side] = Some(alignment.spot(side, count as u32 - 1));
                }
            }
            let mut branches = self.branches(&alignment, failure)?;
            if !alignment.filter.excluded.is_empty() {
                let spans = Both::try_new(|side| self.enter(side, process))?;
                let piece = self.align_to_first_fork(spans)?;
                let first = self.branches(&piece, None)?;
                if first.is_empty() && piece.is_partial() {
                    diff.left_out
                        .extend(alignment.filter.excluded.iter().cloned());
                }
                branches.retain(|branch| !first.iter().any(|it| it.at == branch.at));
                branches.splice(0..0, first);
            }
            diff.branches.extend(branches);
            swaps.extend(self.swaps(&alignment, failure)?);
        }
        // Threads never keep to one order. That is only news if something came of it.
        let is_same = diff.is_same();
        swaps.retain(|swap| !is_same || swap.seen.is_some());
        diff.swaps = swaps;
        if let [(file, line), rest @ ..] = &diff.left_out[..] {
            let others = (!rest.is_empty()).then(|| format!(" and {} more", rest.len()));
            self.caveats.limit(format_args!(
                "some lines ran too often to be compared in full: {}:{line}{}; \
                 a stretch, `TRACE@FROM..TO`, has fewer steps",
                reprise_words::path(file),
                others.unwrap_or_default(),
            ));
        }
        diff.caveats = self.take_caveats();
        Ok(diff)
    }

    fn output(&mut self) -> Result<Option<Both<Option<OutputLine>>>> {
        let mut lines = Both::try_new(|side| self.sessions[side].output())?;
        for side in Side::ALL {
            lines[side].retain(|line| self.runs[side].holds(line.moment) && !line.text.is_empty());
        }
        let count = lines.pass.len().max(lines.fail.len());
        let mut rows = (0..count).map(|index| Both::new(|side| lines[side].get(index)));
        let first = rows.find(|row| {
            let texts = row.map(|line| Some(line?.text.as_str())).transpose();
            texts.is_none_or(|texts| self.noise.differs(texts))
        });
        let is_cut_off = |row: &Both<Option<_>>| {
            (Side::ALL.into_iter()).any(|side| self.is_cut(side) && row[side].is_none())
        };
        let first = first.filter(|row| !is_cut_off(row));
        Ok(first.map(|row| row.map(Option::<&OutputLine>::cloned)))
    }
}
