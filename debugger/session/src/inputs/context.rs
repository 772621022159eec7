//! A process's working folder and descriptors, followed from call to call to make paths absolute.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use reprise_abi::syscall::{Call, PathEffect, Sysno};

use super::Caller;

#[derive(Clone, PartialEq)]
enum Description {
    /// The one that the recorded command was started with.
    Stdin,
    File(PathBuf),
}

/// A process's working folder and open descriptors. A child starts with a copy.
#[derive(Clone)]
pub struct Context {
    folder: PathBuf,
    descriptors: HashMap<i32, Description>,
    /// The line that started this process. An access from no line of the user's is put down to it.
    pub spawner: Caller,
}

impl Context {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            descriptors: HashMap::from([(libc::STDIN_FILENO, Description::Stdin)]),
            spawner: Caller::Library,
        }
    }

    pub fn is_stdin(&self, descriptor: i32) -> bool {
        self.descriptors.get(&descriptor) == Some(&Description::Stdin)
    }

    /// `path`, looked up from the folder that `base` is open on.
    pub fn resolve(&self, base: i32, path: &Path) -> PathBuf {
        let base = match self.descriptors.get(&base) {
            Some(Description::File(folder)) => folder.clone(),
            _ if base == libc::AT_FDCWD => self.folder.clone(),
            _ => format!("/dev/fd/{base}").into(),
        };
        // This drops `.` but keeps `..`, which may lead back out of a symbolic link.
        base.join(path).components().collect()
    }

    /// Takes in a call that succeeded. `path` is the first that it names.
    pub fn follow(&mut self, call: &Call, result: i32, path: Option<PathBuf>) {
        use Sysno::*;
        let [first, second, third, ..] = call.args.map(|argument| argument as i32);
        match (call.sysno(), path) {
            (Some(sysno), Some(path)) if PathEffect::of(sysno) == Some(PathEffect::Open) => {
                self.descriptors.insert(result, Description::File(path));
            }
            (Some(chdir), Some(path)) => self.folder = path,
            (Some(fchdir), _) => self.folder = self.resolve(first, Path::new("")),
            (Some(dup | dup2 | dup3), _) => self.duplicate(first, result),
            (Some(fcntl), _) if matches!(second, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) => {
                self.duplicate(first, result);
            }
            (Some(close), _) => drop(self.descriptors.remove(&first)),
            (Some(close_range), _) if third as u32 & libc::CLOSE_RANGE_CLOEXEC == 0 => {
                let closed = first as u32..=second as u32;
                self.descriptors
                    .retain(|&descriptor, _| !closed.contains(&(descriptor as u32)));
            }
            _ => {}
        }
    }

    fn duplicate(&mut self, from: i32, to: i32) {
        match self.descriptors.get(&from).cloned() {
            Some(description) => self.descriptors.insert(to, description),
            None => self.descriptors.remove(&to),
        };
    }
}
