//! The machines of a hunt's processes that have ended. The next run starts the same programs at the
//! same addresses, and so can use their translated code.

use std::path::{Path, PathBuf};

use reprise_machine::Machine;

/// Each takes a few megabytes. Those that were used longest ago make room.
const MOST_SPARES: usize = 16;

#[derive(Default)]
pub struct Spares {
    /// That of the command's own process, which the fork server's next copy runs on.
    pub first: Option<Machine>,
    /// Those of its children, each with its program.
    children: Vec<(PathBuf, Machine)>,
}

impl Spares {
    pub fn put(&mut self, program: &Path, machine: Machine) {
        if self.children.len() == MOST_SPARES {
            self.children.remove(0);
        }
        self.children.push((program.into(), machine));
    }

    pub fn take(&mut self, program: &Path) -> Option<Machine> {
        let index = self.children.iter().rposition(|it| it.0 == program)?;
        Some(self.children.remove(index).1)
    }
}
