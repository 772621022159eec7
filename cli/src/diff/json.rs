//! The findings of `diff` as JSON, and the objects that `explain` shares with it.

use reprise_abi::ThreadId;
use reprise_analysis::{Both, Caveat, InputDifference, Spot, Value, Variable};
use reprise_debugger::{Hit, Position};
use reprise_symbols::Place;
use reprise_words::{FileLine, TaggedEnding};
use serde::Serialize;

use super::Findings;

/// One line of `diff --json`.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Finding<'a> {
    Input(InputJson<'a>),
    Order {
        first: SpotsJson<'a>,
        second: SpotsJson<'a>,
        shared: Option<&'a str>,
        seen: Option<ValueJson<'a>>,
    },
    Branch {
        #[serde(flatten)]
        at: SpotsJson<'a>,
        next: Sides<Option<SpotJson<'a>>>,
        values: Vec<ValueJson<'a>>,
    },
    Output {
        moments: Sides<Option<Position>>,
        #[serde(flatten)]
        texts: Sides<Option<&'a str>>,
    },
    Hit {
        point: usize,
        pass: Option<&'a Hit>,
        fail: Option<&'a Hit>,
        different: bool,
    },
    State {
        #[serde(flatten)]
        at: SpotsJson<'a>,
        hit: usize,
        hits: usize,
        variables: Vec<VariableJson<'a>>,
        partial: bool,
    },
    Summary {
        same: bool,
        endings: Sides<Option<TaggedEnding>>,
        shared: usize,
        unshared: Sides<Option<Unshared<'a>>>,
        caveats: Vec<Caveat>,
        left_out: Vec<FileLine<'a>>,
    },
}

/// The steps that only one run took.
#[derive(Serialize)]
pub struct Unshared<'a> {
    steps: usize,
    first: SpotJson<'a>,
}

pub(super) fn objects(findings: &Findings) -> Vec<Finding<'_>> {
    let Findings { diff, rows, state } = findings;
    let mut objects = Vec::from_iter(diff.inputs.iter().map(|it| Finding::Input(it.into())));
    objects.extend(diff.swaps.iter().map(|swap| Finding::Order {
        first: SpotsJson::new(Both::new(|side| swap.first[side].as_ref())),
        second: SpotsJson::new(Both::new(|side| swap.second[side].as_ref())),
        shared: swap.shared.as_deref(),
        seen: swap.seen.as_ref().map(Into::into),
    }));
    objects.extend(diff.branches.iter().map(|branch| Finding::Branch {
        at: (&branch.at).into(),
        next: sides(&branch.next, |it| it.as_ref().map(Into::into)),
        values: branch.values.iter().map(Into::into).collect(),
    }));
    objects.extend(diff.output.iter().map(|lines| Finding::Output {
        moments: sides(lines, |it| Some(it.as_ref()?.moment.into())),
        texts: sides(lines, |it| Some(it.as_ref()?.text.as_str())),
    }));
    objects.extend(rows.iter().map(|row| Finding::Hit {
        point: row.point,
        pass: row.hits.pass.as_ref(),
        fail: row.hits.fail.as_ref(),
        different: row.is_different,
    }));
    objects.extend(state.iter().map(|state| Finding::State {
        at: (&state.at).into(),
        hit: state.hit,
        hits: state.hits,
        variables: state.variables.iter().map(Into::into).collect(),
        partial: state.is_partial,
    }));
    objects.push(Finding::Summary {
        same: findings.is_same(),
        endings: sides(&diff.endings, |it| it.map(|it| Some(it).into())),
        shared: diff.shared,
        unshared: sides(&diff.unshared, |it| {
            let (steps, first) = it.as_ref()?;
            Some(Unshared {
                steps: *steps,
                first: first.into(),
            })
        }),
        caveats: findings.caveats(),
        left_out: (diff.left_out.iter())
            .map(|(file, line)| FileLine { file, line: *line })
            .collect(),
    });
    objects
}

/// A value for each run.
#[derive(Serialize)]
pub struct Sides<T> {
    pass: T,
    fail: T,
}

fn sides<'a, T, U>(both: &'a Both<T>, convert: impl Fn(&'a T) -> U) -> Sides<U> {
    Sides {
        pass: convert(&both.pass),
        fail: convert(&both.fail),
    }
}

/// A place, with its moment and thread in one run.
#[derive(Serialize)]
pub struct SpotJson<'a> {
    #[serde(flatten)]
    place: &'a Place,
    moment: Position,
    thread: ThreadId,
}

impl<'a> From<&'a Spot> for SpotJson<'a> {
    fn from(spot: &'a Spot) -> Self {
        Self {
            place: &spot.place,
            moment: spot.position,
            thread: spot.thread,
        }
    }
}

/// A place, with its moment and thread in each run.
#[derive(Serialize)]
pub struct SpotsJson<'a> {
    #[serde(flatten)]
    place: Option<&'a Place>,
    moments: Sides<Option<Position>>,
    threads: Sides<Option<ThreadId>>,
}

impl<'a> SpotsJson<'a> {
    fn new(spots: Both<Option<&'a Spot>>) -> Self {
        Self {
            place: spots.fail.or(spots.pass).map(|spot| &spot.place),
            moments: sides(&spots, |it| it.map(|it| it.position)),
            threads: sides(&spots, |it| it.map(|it| it.thread)),
        }
    }
}

impl<'a> From<&'a Both<Spot>> for SpotsJson<'a> {
    fn from(spots: &'a Both<Spot>) -> Self {
        Self::new(Both::new(|side| Some(&spots[side])))
    }
}

#[derive(Serialize)]
pub struct ValueJson<'a> {
    variable: &'a str,
    #[serde(flatten)]
    texts: Sides<&'a str>,
    different: bool,
}

impl<'a> From<&'a Value> for ValueJson<'a> {
    fn from(value: &'a Value) -> Self {
        Self {
            variable: &value.expression,
            texts: sides(&value.texts, String::as_str),
            different: value.is_different,
        }
    }
}

#[derive(Serialize)]
pub struct VariableJson<'a> {
    variable: &'a str,
    function: Option<&'a str>,
    #[serde(flatten)]
    values: Sides<&'a str>,
}

impl<'a> From<&'a Variable> for VariableJson<'a> {
    fn from(variable: &'a Variable) -> Self {
        Self {
            variable: &variable.expression,
            function: variable.function.as_deref(),
            values: sides(&variable.values, String::as_str),
        }
    }
}

#[derive(Serialize)]
pub struct InputJson<'a> {
    subject: &'a str,
    #[serde(flatten)]
    values: Sides<Option<&'a str>>,
    moments: Sides<Position>,
}

impl<'a> From<&'a InputDifference> for InputJson<'a> {
    fn from(difference: &'a InputDifference) -> Self {
        Self {
            subject: &difference.subject,
            values: sides(&difference.values, Option::as_deref),
            moments: sides(&difference.positions, |it| *it),
        }
    }
}
