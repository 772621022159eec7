//! What the analysis finds in two runs, all in the one shape that the page draws.

use std::sync::Arc;

use anyhow::Result;
use reprise_analysis::{self as analysis, Both, Branch, Diff, Options, Runs, Side, Spot, Swap};
use reprise_debugger::timeline::Timeline;
use serde_json::{Value, json};

use super::lists::Point;
use super::{place, survey};
use crate::run::Run;
use crate::worker::Worker;

pub struct Comparison {
    pub analyst: Worker<Runs>,
    timelines: Both<Arc<Timeline>>,
}

impl Comparison {
    pub fn new(runs: &[Run; 2]) -> Result<Self> {
        let runs = Both::from(runs.each_ref());
        Ok(Self {
            analyst: Worker::for_pair(runs.map(|run| run.recording.path.clone()))?,
            timelines: runs.map(|run| run.timeline.clone()),
        })
    }

    /// The findings, the likeliest to matter first, and where the runs part.
    pub fn diff(&self) -> Result<Value> {
        let diff = self.analyst.ask(|runs| Ok(runs.diff()?))?;
        let mut findings: Vec<_> = diff.swaps.iter().map(|it| self.swap(it)).collect();
        findings.extend(diff.branches.iter().map(|it| self.branch(it)));
        if diff.branches.is_empty() && diff.unshared != Both::default() {
            let station = self.station(first_unshared(&diff), []);
            findings.push(finding("flow", None, [station]));
        }
        if !diff.inputs.is_empty() {
            let inputs = (diff.inputs.iter()).map(|it| contrast(&it.subject, it.values.clone()));
            let station = self.station(Both::default(), inputs);
            findings.push(finding("input", None, [station]));
        }
        if let Some(lines) = &diff.output {
            let texts = Both::new(|side| Some(lines[side].as_ref()?.text.clone()));
            let spots = Side::ALL.map(|side| {
                let line = lines[side].as_ref()?;
                Some(survey::spot(
                    &self.timelines[side],
                    line.moment,
                    line.thread,
                ))
            });
            let station = json!({"spots": spots, "contrasts": [contrast("text", texts)]});
            findings.push(finding("output", None, [station]));
        }
        if diff.endings.pass != diff.endings.fail {
            let endings = diff.endings.map(|it| Some(reprise_words::ending(it)));
            let station = self.station(Both::default(), [contrast("ending", endings)]);
            findings.push(finding("ending", None, [station]));
        }
        let parting = self.spots(self.parting(&diff));
        Ok(json!({"findings": findings, "parting": parting, "caveats": diff.caveats}))
    }

    /// The first of the racing pair, or else the first branch to differ, whichever is earlier.
    fn parting<'a>(&self, diff: &'a Diff) -> Both<Option<&'a Spot>> {
        let swap = diff.swaps.first().map(|swap| Both {
            pass: swap.first.pass.as_ref(),
            fail: swap.second.fail.as_ref(),
        });
        let branch = diff.branches.first().map(|branch| present(&branch.at));
        let time =
            |spots: &Both<Option<&Spot>>| self.timelines.fail.time(spots.fail?.position.moment);
        let earliest = swap.into_iter().chain(branch).min_by_key(time);
        earliest.unwrap_or_else(|| first_unshared(diff))
    }

    fn swap(&self, swap: &Swap) -> Value {
        let first = self.station(maybe(&swap.first), []);
        let second = self.station(maybe(&swap.second), swap.seen.as_ref().map(value));
        finding("swap", swap.shared.as_deref(), [first, second])
    }

    fn branch(&self, branch: &Branch) -> Value {
        let fork = self.station(present(&branch.at), branch.values.iter().map(value));
        finding(
            "branch",
            None,
            [fork, self.station(maybe(&branch.next), [])],
        )
    }

    pub fn explain(&self) -> Result<Value> {
        let found = (self.analyst).ask(|runs| Ok(runs.explain(&Options::default())?))?;
        let cause = |it: &analysis::Variable| contrast(&it.expression, it.values.clone().map(Some));
        let links = found.chain.iter();
        let links =
            links.map(|link| self.station(present(&link.at), link.causes.iter().map(cause)));
        let failure = self.station([None, Some(&found.failed_at)].into(), []);
        let chain =
            (!found.chain.is_empty()).then(|| finding("chain", None, links.chain([failure])));
        Ok(json!({"chain": chain, "experiments": found.experiments, "caveats": found.caveats}))
    }

    /// For each run, the hits that the other lacks or has with another text.
    pub fn unequal(&self, points: &[Point]) -> Result<Value> {
        let points: Vec<_> = points.iter().map(Point::parse).collect::<Result<_>>()?;
        self.analyst.ask(move |runs| {
            let rows = runs.prints(&points)?;
            Ok(json!(Side::ALL.map(|side| {
                let different = rows.iter().filter(|row| row.is_different);
                let hits = different.filter_map(|row| row.hits[side].as_ref());
                hits.map(|hit| hit.position.to_string()).collect::<Value>()
            })))
        })
    }

    fn station(
        &self,
        spots: Both<Option<&Spot>>,
        contrasts: impl IntoIterator<Item = Value>,
    ) -> Value {
        json!({"spots": self.spots(spots), "contrasts": Value::from_iter(contrasts)})
    }

    fn spots(&self, spots: Both<Option<&Spot>>) -> Value {
        json!(Side::ALL.map(|side| {
            let spot = spots[side]?;
            let mut object = survey::spot(&self.timelines[side], spot.position, spot.thread);
            object["place"] = place(&spot.place);
            Some(object)
        }))
    }
}

fn finding(kind: &str, subject: Option<&str>, stations: impl IntoIterator<Item = Value>) -> Value {
    json!({"kind": kind, "subject": subject, "stations": Value::from_iter(stations)})
}

fn contrast(name: &str, values: Both<Option<String>>) -> Value {
    json!({"name": name, "values": [values.pass, values.fail]})
}

fn value(value: &analysis::Value) -> Value {
    contrast(&value.expression, value.texts.clone().map(Some))
}

fn present(spots: &Both<Spot>) -> Both<Option<&Spot>> {
    Both::new(|side| Some(&spots[side]))
}

fn maybe(spots: &Both<Option<Spot>>) -> Both<Option<&Spot>> {
    Both::new(|side| spots[side].as_ref())
}

fn first_unshared(diff: &Diff) -> Both<Option<&Spot>> {
    Both::new(|side| diff.unshared[side].as_ref().map(|(_, first)| first))
}
