//! The results of `diff` and `explain`, as findings that the page can draw.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use reprise_analysis::{self as analysis, Both, Branch, Link, Options, Runs, Side, Spot, Swap};
use reprise_debugger::timeline::{Point, Timeline};
use reprise_debugger::types::Place;
use reprise_debugger::{Caveat, Input, Position};
use serde::Serialize;

use super::lists::PrintForm;
use crate::run::Run;
use crate::worker::{Worker, lock};

/// The caveats stand beside the findings, in their panel.
#[derive(Serialize)]
pub struct Differences {
    findings: Vec<Finding>,
    parting: [Option<Point>; 2],
    /// Why no cause can be looked for, if none can.
    obstacle: Option<String>,
    caveats: Vec<Caveat>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    chain: Option<Finding>,
    left_out: Vec<Step>,
    transitions: Vec<Transition>,
    /// Why there is no chain.
    reason: Option<String>,
    experiments: usize,
    /// The time that it was given, and whether that was enough.
    seconds: u64,
    is_finished: bool,
    caveats: Vec<Caveat>,
}

/// The lines in which one cause gives way to the next.
#[derive(Serialize)]
struct Transition {
    from: String,
    to: Option<String>,
    at: Point,
    lines: Vec<Place>,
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
    /// The last, which a reload asks for again.
    explanation: Mutex<Option<Arc<Explanation>>>,
}

impl Comparison {
    pub fn new(runs: &[Run; 2]) -> Result<Self> {
        let runs = Both::from(runs.each_ref());
        Ok(Self {
            worker: Worker::for_pair(runs.map(|run| run.recording.path.clone()))?,
            timelines: runs.map(|run| run.timeline.clone()),
            explanation: Mutex::default(),
        })
    }

    /// Whether the runs are of one binary. The analysis opens no others.
    pub fn is_one_build(&self) -> bool {
        self.worker.ask(|_| Ok(())).is_ok()
    }

    /// The findings, the likeliest to matter first, and where the runs part.
    pub fn diff(&self) -> Result<Differences> {
        let (obstacle, diff) = self.worker.ask(|runs| {
            let obstacle = runs.check_explainable().err().map(|it| it.to_string());
            Ok((obstacle, runs.diff()?))
        })?;
        let mut findings = Vec::new();
        if diff.cut_at != Both::default() {
            findings.push(finding(
                "cut",
                None,
                [self.step(diff.cut_at.each_ref(), [])],
            ));
        }
        findings.extend(diff.swaps.iter().map(|it| self.swap(it)));
        findings.extend(diff.branches.iter().map(|it| self.branch(it)));
        if diff.branches.is_empty() && diff.first_unshared() != Both::default() {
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
        let chance = diff.chance_reads().into_iter();
        findings.extend(chance.map(|(input, what)| self.chance(input, what)));
        let parting = self.spots(diff.parting(&self.timelines.fail));
        Ok(Differences {
            findings,
            parting,
            obstacle,
            caveats: diff.caveats,
        })
    }

    fn swap(&self, swap: &Swap) -> Finding {
        let first = self.step(swap.first.each_ref(), []);
        let second = self.step(swap.second.each_ref(), swap.seen.as_ref().map(value));
        let mut steps = [first, second];
        // A line that was cut into has begun first, and still comes second.
        for (step, moments) in steps.iter_mut().zip(swap.moments) {
            for (spot, side) in step.spots.iter_mut().zip(Side::ALL) {
                if let Some((spot, moment)) = spot.as_mut().zip(moments[side]) {
                    spot.time = self.timelines[side].time(moment);
                }
            }
        }
        finding("swap", swap.shared.as_deref(), steps)
    }

    fn chance(&self, input: &Input, what: &str) -> Finding {
        let point = self.timelines.fail.point(input.moment, input.thread);
        let step = Step {
            spots: [None, input.caller.place().map(|place| point.at(place))],
            contrasts: Vec::new(),
        };
        finding("chance", Some(what), [step])
    }

    fn branch(&self, branch: &Branch) -> Finding {
        let fork = self.step(branch.at.some(), branch.values.iter().map(value));
        finding(
            "branch",
            None,
            [fork, self.step(branch.next.each_ref(), [])],
        )
    }

    pub fn explain(&self, seconds: Option<u32>) -> Result<Arc<Explanation>> {
        let mut options = Options::default();
        options.time = seconds.map_or(options.time, |it| Duration::from_secs(it.into()));
        let seconds = options.time.as_secs();
        // A reload that comes during the search waits here for its result.
        let mut last = lock(&self.explanation);
        if let Some(last) = last.as_ref().filter(|it| it.seconds == seconds) {
            return Ok(last.clone());
        }
        let found = (self.worker).ask(move |runs| Ok(runs.explain(&options)?))?;
        Ok(last.insert(self.chain(&found, seconds).into()).clone())
    }

    fn chain(&self, found: &analysis::Explanation, seconds: u64) -> Explanation {
        let cause = |it: &analysis::Variable| contrast(&it.expression, it.values.clone().map(Some));
        let link = |it: &Link| self.step(it.at.some(), it.causes.iter().map(cause));
        let failure = self.step([None, Some(&found.failed_at)].into(), []);
        let steps = found.chain.iter().map(link).chain([failure]);
        let transition = |it: analysis::Transition<'_>| Transition {
            from: it.from.names(),
            to: it.to.map(Link::names),
            at: self.timelines.fail.point(it.at.position, it.at.thread),
            lines: it.lines.into(),
        };
        Explanation {
            chain: (!found.chain.is_empty()).then(|| finding("chain", None, steps)),
            left_out: found.left_out.iter().map(link).collect(),
            transitions: found.transitions().into_iter().map(transition).collect(),
            reason: found.chain.is_empty().then(|| {
                let (reason, help) = found.why_no_chain();
                format!("{reason}\nhelp: {help}")
            }),
            experiments: found.experiments,
            seconds,
            is_finished: !found.tally.is_cut_short,
            caveats: found.caveats.clone(),
        }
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
