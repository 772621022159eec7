//! All the variables at one location, compared.

use std::fmt;
use std::sync::Arc;

use reprise_statediff::{ABSENT, Difference};
use reprise_symbols::Location;
use serde::{Serialize, Serializer};

use crate::limits::{self, Caveats};
use crate::{Both, Caveat, Result, Runs, Spot};

/// How the state differs at a location.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StateDiff {
    /// The first hit at which it was found to differ, or else the last.
    #[serde(flatten, serialize_with = "crate::spot::in_both")]
    pub at: Both<Spot>,
    /// Which of the hits that the runs share that is, from 1.
    pub hit: usize,
    /// How many they share.
    pub hits: usize,
    /// How many of those were compared.
    pub compared: usize,
    /// How many variables could be compared there.
    pub in_scope: usize,
    /// What differs, from the innermost frame outward.
    pub variables: Vec<Variable>,
    /// Whether the state was too large to be compared in full.
    #[serde(rename = "partial")]
    pub is_partial: bool,
}

impl StateDiff {
    /// If there are none, this is the first difference, and the whole of it.
    pub fn caveats(&self) -> Vec<Caveat> {
        let (mut caveats, Self { compared, hit, .. }) = (Caveats::default(), self);
        if compared < hit {
            caveats.limit(format_args!(
                "the state was compared at only {compared} of the first {hit} hits"
            ));
        }
        if self.is_partial {
            caveats.limit(limits::LARGE_STATE);
        }
        caveats.0
    }
}

/// A variable, or a part of one, that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Variable {
    /// An expression for it, such as `order.lines[2].price`.
    #[serde(rename = "variable")]
    pub expression: String,
    /// The function in whose frame that holds. A static has none.
    #[serde(serialize_with = "shared_text")]
    pub function: Option<Arc<str>>,
    /// Its values. An element or an entry that one run does not have is `absent` there.
    #[serde(flatten)]
    pub values: Both<String>,
}

fn shared_text<S: Serializer>(text: &Option<Arc<str>>, to: S) -> Result<S::Ok, S::Error> {
    text.as_deref().serialize(to)
}

impl From<&Difference> for Variable {
    fn from(difference: &Difference) -> Self {
        Self {
            expression: difference.expression.clone(),
            function: difference.function.clone(),
            values: difference.values.clone().into(),
        }
    }
}

impl Variable {
    /// What is to be said of it in the second run: `was 3 instead of 4`.
    pub fn contrast(&self) -> String {
        match (self.values.pass.as_str(), self.values.fail.as_str()) {
            (ABSENT, fail) => format!("was {fail}, and is not there in the passing run"),
            (pass, ABSENT) => format!("was not there, and is {pass} in the passing run"),
            (pass, fail) if pass == fail => {
                format!("was {fail} in both runs, but not the same one")
            }
            (pass, fail) => format!("was {fail} instead of {pass}"),
        }
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.expression, self.contrast())
    }
}

impl Runs {
    /// Compares every frame's variables, the statics, and all that they reach, at the corresponding
    /// hits of a location, up to the first where something differs.
    pub fn state(&mut self, location: &Location) -> Result<StateDiff> {
        let shared_hits = self.shared_hits(location)?;
        let (mut index, mut compared, last) = (0, 0, shared_hits.len() - 1);
        // The last hit that is known to be the same, and the first that is known to differ.
        let (mut same, mut found) = (None, None::<StateDiff>);
        loop {
            let at = self.goto_hit(&shared_hits[index])?;
            let differences = self.sessions.pass.differences(&self.sessions.fail);
            let meaningful = differences.all.iter().filter(|it| self.is_meaningful(it));
            compared += 1;
            let state = StateDiff {
                at,
                hit: index + 1,
                hits: shared_hits.len(),
                compared,
                in_scope: differences.variables,
                variables: meaningful.map(Variable::from).collect(),
                is_partial: differences.is_partial,
            };
            match state.variables.is_empty() {
                true if index == last => return Ok(state),
                true => same = Some(index),
                false => found = Some(state),
            }
            let next = same.map_or(0, |same| same + 1);
            if let Some(state) = found.take_if(|state| state.hit == next + 1) {
                return Ok(StateDiff { compared, ..state });
            }
            index = match &found {
                Some(state) => next.midpoint(state.hit - 1),
                None if index < limits::DENSE_HITS => next,
                None => last.min(2 * index),
            };
        }
    }

    /// Whether a difference is one in what the program means.
    pub(crate) fn is_meaningful(&self, difference: &Difference) -> bool {
        let [pass, fail] = &difference.values;
        !difference.is_incidental && self.noise.differs(Both { pass, fail })
    }
}
