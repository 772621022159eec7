//! The machines of processes that have ended. Their translated code serves a later process with the
//! same program at the same addresses: a sibling that is forked, or a child in a hunt's next run.

use std::path::{Path, PathBuf};

use reprise_abi::AddressRange;
use reprise_machine::Machine;

/// Each takes a few megabytes. Those that were used longest ago make room.
const MOST_SPARES: usize = 16;

#[derive(Default)]
pub struct Spares {
    /// Whether the command is run again and again, and so every process's code is worth keeping.
    pub is_repeated: bool,
    /// That of the command's own process, which a fork server's next copy runs on.
    pub first: Option<Machine>,
    /// Those of its children, each with its program.
    children: Vec<(PathBuf, Machine)>,
}

impl Spares {
    pub fn repeated() -> Self {
        Self {
            is_repeated: true,
            ..Self::default()
        }
    }

    pub fn put(&mut self, program: &Path, machine: Machine) {
        if self.children.len() == MOST_SPARES {
            self.children.remove(0);
        }
        self.children.push((program.into(), machine));
    }

    /// One whose code cache lies at `cache`, which follows from where the program does.
    pub fn take(&mut self, program: &Path, cache: AddressRange) -> Option<Machine> {
        let fits = |it: &(PathBuf, Machine)| it.0 == program && it.1.cache_range() == cache;
        let index = self.children.iter().rposition(fits)?;
        Some(self.children.remove(index).1)
    }
}
