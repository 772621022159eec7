//! Environment variables. A trace has the value of one only if the run used it.
//!
//! The events put a [stand-in](reprise_abi::stand_in) wherever a process had a value. The catalog
//! says where those places are, and holds the values that were used. The reader joins the two.

mod secret;
mod withholding;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use reprise_abi::{Address, StreamId, Ticks};
use serde::{Deserialize, Serialize};

pub use self::secret::looks_secret;
pub use self::withholding::{Usage, UsageSource, Variable, Withholding};
use crate::Effect;

/// A name with one value. Processes that have the same value share the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VariableId(pub u32);

/// What is known of a program that read all its values, as `env::vars` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Walk {
    /// No replay has shown yet which of them it needs.
    Unchecked,
    /// One has. The user's own variables may hold stand-ins, but nothing computed from one.
    Checked,
    /// Likewise, but the latter is known only of the program's first stream, before these ticks.
    CheckedUntil(Ticks),
}

/// What a trace says about the environments of its processes.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    /// By [`VariableId`].
    pub(crate) names: Vec<OsString>,
    pub(crate) values: BTreeMap<VariableId, OsString>,
    /// For each stream that began with an `exec`.
    pub(crate) places: BTreeMap<StreamId, Vec<(Address, VariableId)>>,
    pub(crate) walks: BTreeMap<StreamId, Walk>,
}

impl Environment {
    /// Where the stream that starts a program has each value.
    pub fn places(&self, stream: StreamId) -> &[(Address, VariableId)] {
        self.places.get(&stream).map_or(&[], Vec::as_slice)
    }

    /// The variables that such a stream starts with, in order. A withheld one has no value.
    pub fn of(&self, stream: StreamId) -> impl Iterator<Item = (&OsStr, Option<&OsStr>)> {
        let places = self.places(stream).iter();
        places.filter_map(|&(_, id)| self.variable(id))
    }

    /// The variables of all processes.
    pub fn all(&self) -> impl Iterator<Item = (&OsStr, Option<&OsStr>)> {
        (0..).map_while(|id| self.variable(VariableId(id)))
    }

    /// The streams that start a program which read all its values, or whose forks did.
    pub fn walks(&self) -> &BTreeMap<StreamId, Walk> {
        &self.walks
    }

    fn variable(&self, id: VariableId) -> Option<(&OsStr, Option<&OsStr>)> {
        let name = self.names.get(id.0 as usize)?;
        Some((name, self.values.get(&id).map(OsString::as_os_str)))
    }

    /// What turns a new stream's stand-ins into the values that are kept.
    pub(crate) fn effects(&self, stream: StreamId) -> impl Iterator<Item = Effect> {
        let write =
            |&(at, id): &_| Some(Effect::Write(at, self.values.get(&id)?.as_bytes().into()));
        self.places(stream).iter().filter_map(write)
    }
}
