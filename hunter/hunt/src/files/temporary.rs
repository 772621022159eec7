//! Removes the temporary files of a run that the hunt has cut off. The program had no chance to,
//! and a later run may want the same names.

use std::fs;
use std::path::{Path, PathBuf};

use libc::{O_APPEND, O_EXCL, O_TRUNC};
use reprise_abi::syscall::PathEffect;
use rustc_hash::FxHashSet;

use super::FileUse;
use crate::Command;

#[derive(Default)]
pub struct TemporaryFiles {
    /// The command's `TMPDIR`, and `/tmp`.
    roots: Vec<PathBuf>,
    /// The command's working folder. What is there is not temporary, even if that lies in a root.
    folder: PathBuf,
    /// The paths that earlier runs have made, and those that this one has.
    earlier: FxHashSet<PathBuf>,
    made: FxHashSet<PathBuf>,
    /// Whether this run has moved, removed or overwritten a file that no run has made. One of its
    /// temporary files may then be the only copy, so they all stay.
    has_changed_old_file: bool,
}

impl TemporaryFiles {
    pub fn new(command: &Command) -> Self {
        let real = |path: &Path| command.folder.join(path).canonicalize().ok();
        let own = command.environment.iter().filter(|it| it.0 == "TMPDIR");
        let own = own.map(|(_, value)| Path::new(value));
        let own = own.filter(|it| it.file_name().is_some());
        Self {
            roots: own.chain([Path::new("/tmp")]).filter_map(real).collect(),
            folder: real(&command.folder).unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn notice(&mut self, used: &FileUse) {
        if !used.writes() {
            return;
        }
        let follows = matches!(used.effect, PathEffect::Open | PathEffect::Truncate);
        let Some(path) = real_path(&used.path, follows) else {
            return;
        };
        let keeps_contents = matches!(used.effect, PathEffect::Create | PathEffect::Link)
            || used.flags & O_EXCL != 0
            || used.flags & (O_APPEND | O_TRUNC) == O_APPEND;
        self.has_changed_old_file |= !keeps_contents && self.is_old(&path);
        if let Some(from) = (used.moved_from.as_ref()).and_then(|it| real_path(it, false)) {
            self.has_changed_old_file |= self.is_old(&from);
            if from.is_dir() {
                let inside = self.made.iter().flat_map(|it| it.strip_prefix(&from));
                let moved: Vec<_> = inside.map(|rest| path.join(rest)).collect();
                self.made
                    .extend(moved.into_iter().filter(|it| is_absent(it)));
            }
        }
        if used.effect != PathEffect::Remove && is_absent(&path) {
            self.made.insert(path);
        }
    }

    pub fn end_run(&mut self, is_cut_off: bool) {
        let mut made = Vec::from_iter(self.made.drain());
        if std::mem::take(&mut self.has_changed_old_file) {
            return self.earlier.clear();
        }
        if is_cut_off {
            // A folder comes after its files, and stays if another program has put one there.
            made.sort_unstable();
            for path in made.iter().rev().filter(|it| self.is_temporary(it)) {
                let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
            }
        }
        (self.earlier).extend(made.into_iter().filter(|it| !is_absent(it)));
    }

    /// Whether there is a file, a folder or a link at `path` that no run has made.
    fn is_old(&self, path: &Path) -> bool {
        let has_contents = |it: fs::Metadata| it.is_file() || it.is_dir() || it.is_symlink();
        // `/dev/stdout` leads to the hunt's own file in memory, which has no other path.
        path.symlink_metadata().is_ok_and(has_contents)
            && !path.starts_with("/proc")
            && path.parent() != Some(Path::new("/dev"))
            && !self.made.contains(path)
            && !self.earlier.contains(path)
    }

    fn is_temporary(&self, path: &Path) -> bool {
        let is_work =
            |root: &Path| path.starts_with(&self.folder) && !root.starts_with(&self.folder);
        (self.roots.iter()).any(|root| path.starts_with(root) && !is_work(root))
    }
}

/// `path` with no symbolic link in it, but for one at its end that is not followed.
fn real_path(path: &Path, follows: bool) -> Option<PathBuf> {
    let whole = follows.then(|| path.canonicalize().ok()).flatten();
    whole.or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
}

fn is_absent(path: &Path) -> bool {
    (path.symlink_metadata()).is_err_and(|it| it.kind() == std::io::ErrorKind::NotFound)
}
