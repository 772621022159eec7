//! All the variables at one location, compared.

use std::fmt;
use std::sync::Arc;

use reprise_statediff::{ABSENT, Difference};
use reprise_symbols::Location;

use crate::{Both, Result, Runs, Spot, limits};

/// How the state differs at a location.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StateDiff {
    /// The first hit at which it was found to differ, or else the last.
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
    pub is_partial: bool,
}

/// A variable, or a part of one, that differs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variable {
    /// An expression for it, such as `order.lines[2].price`.
    pub expression: String,
    /// The function in whose frame that holds. A static has none.
    pub function: Option<Arc<str>>,
    /// Its values. An element or an entry that one run does not have is `absent` there.
    pub values: Both<String>,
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
        let meetings = self.meetings(location)?;
        let (mut index, mut compared, last) = (0, 0, meetings.len() - 1);
        // The last hit that is known to be the same, and the first that is known to differ.
        let (mut same, mut found) = (None, None::<StateDiff>);
        loop {
            let at = self.meet(&meetings[index])?;
            let differences = self.sessions.pass.differences(&self.sessions.fail);
            let telling = differences.all.iter().filter(|it| self.is_telling(it));
            compared += 1;
            let state = StateDiff {
                at,
                hit: index + 1,
                hits: meetings.len(),
                compared,
                in_scope: differences.variables,
                variables: telling.map(Variable::from).collect(),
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
    pub(crate) fn is_telling(&self, difference: &Difference) -> bool {
        !difference.is_incidental
            && self
                .noise
                .tells_apart(difference.values.each_ref().map(String::as_str).into())
    }
}
