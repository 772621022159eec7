//! The results of `diff` and `explain`, as findings that the page can draw.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reprise_analysis::{self as analysis, Both, Branch, Options, Runs, Side, Spot, Swap};
use reprise_debugger::timeline::{Point, Timeline};
use reprise_debugger::{Caveat, Position};
use serde::Serialize;

use super::lists::PrintForm;
use crate::run::Run;
use crate::worker::Worker;

/// The caveats stand beside the findings, in their panel.
#[derive(Serialize)]
pub struct Differences {
    findings: Vec<Finding>,
    parting: [Option<Point>; 2],
    caveats: Vec<Caveat>,
}

#[derive(Serialize)]
pub struct Explanation {
    chain: Option<Finding>,
    experiments: usize,
    caveats: Vec<Caveat>,
}

#[derive(Serialize)]
struct Finding {
    kind: &'static str,
    subject: Option<String>,
    steps: Vec<Step>,
}

/// One step of a finding: where it is in each run, and the values that differ there.
#[derive(Serialize)]
struct Step {
    spots: [Option<Point>; 2],
    contrasts: Vec<Contrast>,
}

/// A named value in the passing run and in the failing one.
#[derive(Serialize)]
struct Contrast {
    name: String,
    values: [Option<String>; 2],
}

pub struct Comparison {
    pub worker: Worker<Runs>,
    timelines: Both<Arc<Timeline>>,
}

impl Comparison {
    pub fn new(runs: &[Run; 2]) -> Result<Self> {
        let runs = Both::from(runs.each_ref());
        Ok(Self {
            worker: Worker::for_pair(runs.map(|run| run.recording.path.clone()))?,
            timelines: runs.map(|run| run.timeline.clone()),
        })
    }

    /// The findings, the likeliest to matter first, and where the runs part.
    pub fn diff(&self) -> Result<Differences> {
        let diff = self.worker.ask(|runs| Ok(runs.diff()?))?;
        let mut findings: Vec<_> = diff.swaps.iter().map(|it| self.swap(it)).collect();
        findings.extend(diff.branches.iter().map(|it| self.branch(it)));
        if diff.branches.is_empty() && diff.unshared != Both::default() {
            let step = self.step(diff.first_unshared(), []);
            findings.push(finding("flow", None, [step]));
        }
        if !diff.inputs.is_empty() {
            let inputs = (diff.inputs.iter()).map(|it| contrast(&it.subject, it.values.clone()));
            let step = self.step(Both::default(), inputs);
            findings.push(finding("input", None, [step]));
        }
        if let Some(lines) = &diff.output {
            let texts = Both::new(|side| Some(lines[side].as_ref()?.text.clone()));
            let spots = Side::ALL.map(|side| {
                let line = lines[side].as_ref()?;
                Some(self.timelines[side].point(line.moment, line.thread))
            });
            let contrasts = vec![contrast("text", texts)];
            let step = Step { spots, contrasts };
            findings.push(finding("output", None, [step]));
        }
        if diff.endings.pass != diff.endings.fail {
            let endings = diff.endings.map(|it| Some(reprise_words::ending(it)));
            let step = self.step(Both::default(), [contrast("ending", endings)]);
            findings.push(finding("ending", None, [step]));
        }
        let parting = self.spots(diff.parting(&self.timelines.fail));
        Ok(Differences {
            findings,
            parting,
            caveats: diff.caveats,
        })
    }

    fn swap(&self, swap: &Swap) -> Finding {
        let first = self.step(swap.first.each_ref(), []);
        let second = self.step(swap.second.each_ref(), swap.seen.as_ref().map(value));
        finding("swap", swap.shared.as_deref(), [first, second])
    }

    fn branch(&self, branch: &Branch) -> Finding {
        let fork = self.step(branch.at.some(), branch.values.iter().map(value));
        finding(
            "branch",
            None,
            [fork, self.step(branch.next.each_ref(), [])],
        )
    }

    pub fn explain(&self, seconds: Option<u32>) -> Result<Explanation> {
        let mut options = Options::default();
        options.time = seconds.map_or(options.time, |it| Duration::from_secs(it.into()));
        let found = (self.worker).ask(move |runs| Ok(runs.explain(&options)?))?;
        let cause = |it: &analysis::Variable| contrast(&it.expression, it.values.clone().map(Some));
        let links = found.chain.iter();
        let links = links.map(|link| self.step(link.at.some(), link.causes.iter().map(cause)));
        let failure = self.step([None, Some(&found.failed_at)].into(), []);
        let chain =
            (!found.chain.is_empty()).then(|| finding("chain", None, links.chain([failure])));
        Ok(Explanation {
            chain,
            experiments: found.experiments,
            caveats: found.caveats,
        })
    }

    /// For each run, the hits that the other lacks or has with another text.
    pub fn unequal(&self, points: &[PrintForm]) -> Result<[Vec<Position>; 2]> {
        let points: Vec<_> = points.iter().map(PrintForm::parse).collect::<Result<_>>()?;
        self.worker.ask(move |runs| {
            let rows = runs.prints(&points)?;
            Ok(Side::ALL.map(|side| {
                let different = rows.iter().filter(|row| row.is_different);
                let hits = different.filter_map(|row| row.hits[side].as_ref());
                hits.map(|hit| hit.position).collect()
            }))
        })
    }

    fn step(
        &self,
        spots: Both<Option<&Spot>>,
        contrasts: impl IntoIterator<Item = Contrast>,
    ) -> Step {
        Step {
            spots: self.spots(spots),
            contrasts: Vec::from_iter(contrasts),
        }
    }

    fn spots(&self, spots: Both<Option<&Spot>>) -> [Option<Point>; 2] {
        Side::ALL.map(|side| {
            let spot = spots[side]?;
            let point = self.timelines[side].point(spot.position, spot.thread);
            Some(point.at(&spot.place))
        })
    }
}

fn finding(
    kind: &'static str,
    subject: Option<&str>,
    steps: impl IntoIterator<Item = Step>,
) -> Finding {
    Finding {
        kind,
        subject: subject.map(Into::into),
        steps: Vec::from_iter(steps),
    }
}

fn contrast(name: &str, values: Both<Option<String>>) -> Contrast {
    Contrast {
        name: name.into(),
        values: [values.pass, values.fail],
    }
}

fn value(value: &analysis::Value) -> Contrast {
    contrast(&value.expression, value.texts.clone().map(Some))
}
