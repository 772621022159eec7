//! Files that one run writes and a later run reads. They make the runs depend on each other.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rustc_hash::FxHashSet;

use super::FileUse;

#[derive(Default)]
pub struct Leftovers {
    /// Written by an earlier run.
    earlier: FxHashSet<PathBuf>,
    /// Written by this run, and those of them that it has made anew.
    written: FxHashSet<PathBuf>,
    replaced: FxHashSet<PathBuf>,
    pub found: BTreeSet<PathBuf>,
}

impl Leftovers {
    pub fn notice(&mut self, used: &FileUse) {
        const DEVICES: [&str; 5] = ["/proc", "/dev/fd", "/dev/stdout", "/dev/stderr", "/sys"];
        let path = &used.path;
        if used.replaces() {
            self.replaced.insert(path.clone());
        }
        let is_left = self.earlier.contains(path) && !self.replaced.contains(path);
        if used.reads() && is_left && path.is_file() {
            self.found.insert(path.clone());
        }
        if used.writes() && !DEVICES.iter().any(|it| path.starts_with(it)) {
            self.written.insert(path.clone());
        }
    }

    pub fn end_run(&mut self) {
        // With a fresh name in each run, there would be no end to them.
        (self.earlier).extend(self.written.drain().filter(|path| path.is_file()));
        self.replaced.clear();
    }
}
