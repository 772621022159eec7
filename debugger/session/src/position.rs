//! Positions in a recording, and the directions of travel between them.

use std::fmt;
use std::str::FromStr;

use reprise_abi::{BadMoment, Moment};

/// A moment, and which of the lines that begin there is meant.
///
/// In optimised code one instruction can begin both a line and the call that is inlined into it.
/// Each is a stop of its own. The moment alone names the outermost of the user's lines; any other
/// is written with its depth of inlining, as in `1.52833.55d0c3a41f20.2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The state of the program.
    pub moment: Moment,
    pub(crate) depth: Option<u32>,
}

impl From<Moment> for Position {
    fn from(moment: Moment) -> Self {
        Self {
            moment,
            depth: None,
        }
    }
}

impl serde::Serialize for Position {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Position {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        (String::deserialize(from)?.parse()).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.moment.fmt(f)?;
        self.depth.map_or(Ok(()), |depth| write!(f, ".{depth}"))
    }
}

impl FromStr for Position {
    type Err = BadMoment;

    fn from_str(text: &str) -> Result<Self, BadMoment> {
        let with_depth = || {
            let (moment, depth) = text.rsplit_once('.')?;
            Some(Self {
                moment: moment.parse().ok()?,
                depth: Some(depth.parse().ok()?),
            })
        };
        with_depth().map_or_else(|| text.parse::<Moment>().map(Self::from), Ok)
    }
}

/// Which way to go in time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    /// As the program ran.
    #[default]
    Forward,
    /// Against that.
    Backward,
}

impl Direction {
    /// Whether going this way from `from` comes to `to`.
    pub(crate) fn leads<T: Ord>(self, from: T, to: T) -> bool {
        match self {
            Self::Forward => from < to,
            Self::Backward => from > to,
        }
    }

    /// The item that is met first, of some that are sorted by time.
    pub(crate) fn first<T>(self, mut items: impl DoubleEndedIterator<Item = T>) -> Option<T> {
        match self {
            Self::Forward => items.next(),
            Self::Backward => items.next_back(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_reads_back_from_its_word() {
        for (word, depth) in [("1.20.55", None), ("1.20.55.2", Some(2))] {
            let position: Position = word.parse().unwrap();
            assert_eq!((position.moment.pc.0, position.depth), (0x55, depth));
            assert_eq!(position.to_string(), word);
        }
        for word in ["1.20", "1.20.55.x", "1.20.55.2.2"] {
            assert_eq!(word.parse::<Position>(), Err(BadMoment(word.into())));
        }
    }
}
