//! The true values of a recording's variables, which stay in memory until the run uses them.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::sync::Arc;

use reprise_abi::{Address, StreamId};

use super::{VariableId, Walk};
use crate::catalog::Entry;

/// Shells and build tools need these, and they hold no secret. After a walk they are stored until a
/// replay shows whether they are needed, so that the trace of a recorder that is killed still replays.
#[rustfmt::skip]
const ORDINARY: [&str; 18] = [
    "PATH", "HOME", "PWD", "OLDPWD", "SHELL", "SHLVL", "USER", "LANG", "LC_ALL", "TERM", "TMPDIR",
    "LD_LIBRARY_PATH", "CARGO_HOME", "CARGO_TARGET_DIR", "CARGO_MANIFEST_DIR", "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN", "RUST_BACKTRACE",
];

/// A name with its true value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    /// What stands before the `=`.
    pub name: OsString,
    /// What stands after it.
    pub value: OsString,
}

impl Variable {
    /// Whether it is one that many programs need, and that is never secret.
    pub fn is_ordinary(&self) -> bool {
        ORDINARY.iter().any(|name| self.name == *name)
    }

    /// Whether it is a switch that std reads in a panic. A what-if may panic where the run did not.
    pub(crate) fn is_backtrace_switch(&self) -> bool {
        self.name == "RUST_BACKTRACE" && ["0", "1", "full"].iter().any(|it| self.value == *it)
    }
}

/// What a process has done with its environment so far.
#[derive(Clone, Debug)]
pub enum Usage {
    /// It has read these values, and no others.
    Read(Vec<VariableId>),
    /// It has read them all, or may have. The stream is the one that started its program.
    Walked(StreamId),
}

/// Finds out a process's [`Usage`].
pub type UsageSource = Box<dyn FnMut() -> Usage + Send>;

/// The variables of a recording, and which of them its trace holds.
#[derive(Clone, Default)]
pub struct Withholding {
    /// By [`VariableId`].
    variables: Vec<Arc<Variable>>,
    ids: HashMap<Arc<Variable>, VariableId>,
    /// Those whose values the run is known to have used.
    pub used: BTreeSet<VariableId>,
    walked: BTreeSet<StreamId>,
}

impl Withholding {
    /// A variable of this recording.
    pub fn variable(&self, id: VariableId) -> &Variable {
        &self.variables[id.0 as usize]
    }

    /// Those that are not known to be used.
    pub fn unused(&self) -> impl Iterator<Item = (VariableId, &Variable)> {
        let all = ((0..).map(VariableId)).zip(self.variables.iter().map(|it| &**it));
        all.filter(|(id, _)| !self.used.contains(id))
    }

    /// Numbers the variables of a new program, and gives the entry that says where they are.
    pub(crate) fn place(
        &mut self,
        stream: StreamId,
        variables: Vec<(Variable, Address)>,
    ) -> (Vec<VariableId>, Entry) {
        let (mut ids, mut names, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for (variable, address) in variables {
            let id = *self.ids.entry(variable.into()).or_insert_with_key(|new| {
                names.push(new.name.clone());
                self.variables.push(new.clone());
                VariableId(self.variables.len() as u32 - 1)
            });
            places.push((address, id));
            ids.push(id);
        }
        (ids, Entry::Variables(stream, names, places))
    }

    /// Takes note of a usage, and gives what that adds to the catalog.
    pub(crate) fn note(&mut self, usage: Usage) -> Vec<Entry> {
        match usage {
            Usage::Read(mut ids) => {
                ids.retain(|&id| self.used.insert(id));
                Vec::from_iter((!ids.is_empty()).then(|| self.values(ids)))
            }
            Usage::Walked(stream) if self.walked.insert(stream) => {
                let ordinary = self.unused().filter(|(_, it)| it.is_ordinary());
                let values = self.values(ordinary.map(|(id, _)| id));
                vec![values, Entry::Walk(stream, Walk::Unchecked)]
            }
            Usage::Walked(_) => Vec::new(),
        }
    }

    pub(crate) fn values(&self, ids: impl IntoIterator<Item = VariableId>) -> Entry {
        let with_value = |id| (id, self.variable(id).value.clone());
        Entry::Values(ids.into_iter().map(with_value).collect())
    }
}
