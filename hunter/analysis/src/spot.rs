//! A line at a moment of a run, and how scripts read one in two runs.

use reprise_abi::ThreadId;
use reprise_debugger::Position;
use reprise_symbols::Place;
use serde::{Serialize, Serializer};

use crate::Both;

/// A line that is about to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Spot {
    /// When.
    #[serde(rename = "moment")]
    pub position: Position,
    /// Who runs it.
    pub thread: ThreadId,
    /// Where it is.
    #[serde(flatten)]
    pub place: Place,
}

/// One line in two runs, in JSON: its place once, with its moment and thread in each run.
#[derive(Serialize)]
struct Spots<'a> {
    #[serde(flatten)]
    place: Option<&'a Place>,
    moments: Both<Option<Position>>,
    threads: Both<Option<ThreadId>>,
}

impl<'a> From<Both<Option<&'a Spot>>> for Spots<'a> {
    fn from(spots: Both<Option<&'a Spot>>) -> Self {
        Self {
            place: spots.fail.or(spots.pass).map(|spot| &spot.place),
            moments: spots.map(|it| Some(it?.position)),
            threads: spots.map(|it| Some(it?.thread)),
        }
    }
}

pub fn in_both<S: Serializer>(spots: &Both<Spot>, to: S) -> Result<S::Ok, S::Error> {
    Spots::from(spots.some()).serialize(to)
}

pub fn in_either<S: Serializer>(spots: &Both<Option<Spot>>, to: S) -> Result<S::Ok, S::Error> {
    Spots::from(spots.each_ref()).serialize(to)
}

pub fn if_any<S: Serializer>(spots: &Option<Both<Spot>>, to: S) -> Result<S::Ok, S::Error> {
    let spots = spots.as_ref().map(|it| Spots::from(it.some()));
    spots.serialize(to)
}
