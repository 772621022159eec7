//! The findings of `diff` as JSON.

use reprise_analysis::{Both, Branch, Caveat, InputDifference, Row, Spot, StateDiff, Swap};
use reprise_debugger::Position;
use reprise_words::{FileLine, TaggedEnding};
use serde::Serialize;

use super::Findings;

/// One line of `diff --json`.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Finding<'a> {
    Input(&'a InputDifference),
    Order(&'a Swap),
    Branch(&'a Branch),
    Output {
        moments: Both<Option<Position>>,
        #[serde(flatten)]
        texts: Both<Option<&'a str>>,
    },
    Hit(&'a Row),
    State(&'a StateDiff),
    Summary {
        same: bool,
        endings: Both<Option<TaggedEnding>>,
        shared: usize,
        unshared: Both<Option<Unshared<'a>>>,
        caveats: Vec<Caveat>,
        left_out: Vec<FileLine<'a>>,
    },
}

/// The steps that only one run took.
#[derive(Serialize)]
pub struct Unshared<'a> {
    steps: usize,
    first: &'a Spot,
}

pub(super) fn objects(findings: &Findings) -> Vec<Finding<'_>> {
    let Findings { diff, rows, state } = findings;
    let mut objects = Vec::from_iter(diff.inputs.iter().map(Finding::Input));
    objects.extend(diff.swaps.iter().map(Finding::Order));
    objects.extend(diff.branches.iter().map(Finding::Branch));
    objects.extend(diff.output.iter().map(|lines| Finding::Output {
        moments: lines.each_ref().map(|it| Some(it?.moment.into())),
        texts: lines.each_ref().map(|it| Some(it?.text.as_str())),
    }));
    objects.extend(rows.iter().map(Finding::Hit));
    objects.extend(state.iter().map(Finding::State));
    objects.push(Finding::Summary {
        same: findings.is_same(),
        endings: diff.endings.map(|it| it.map(|it| Some(it).into())),
        shared: diff.shared,
        unshared: diff
            .unshared
            .each_ref()
            .map(|it| it.map(|&(steps, ref first)| Unshared { steps, first })),
        caveats: findings.caveats(),
        left_out: (diff.left_out.iter())
            .map(|(file, line)| FileLine { file, line: *line })
            .collect(),
    });
    objects
}
