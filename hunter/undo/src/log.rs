//! The undo log: how each path was before a call changed it.
//!
//! It is undone from the last entry to the first, so each path means what it meant then. Nobody
//! says whether a call succeeded. So an entry holds a state to return to, and not an action.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::mem;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, CWD, RenameFlags, access, renameat_with};

use crate::Error;
use crate::attributes::{Attributes, FileId, as_owner};
use crate::backup::{Backup, Original};
use crate::calls::Change;
use crate::paths::is_virtual;
use crate::seccomp::Answer;

/// How a path was.
enum State {
    Absent,
    /// A folder was there. What it held has entries of its own.
    Folder(Box<Attributes>),
    /// This original was there, and was about to lose the name.
    Named(FileId),
    /// This original was there, and was about to be changed in place.
    Unchanged(FileId),
    /// It held what was then moved to, or exchanged with, this other path.
    Moved(PathBuf, RenameFlags),
}

/// What runs have done to files since the last [`undo`](Self::undo).
pub struct UndoLog {
    entries: Vec<(PathBuf, State)>,
    originals: HashMap<FileId, Original>,
    /// The names that calls have made or removed. A file that has one and is no original is the
    /// run's own, and needs no saving.
    touched: HashSet<PathBuf>,
    backup: Backup,
}

impl UndoLog {
    /// An empty log, which keeps its backups in a new folder within `parent`.
    pub fn new(parent: PathBuf) -> Self {
        Self {
            entries: Vec::new(),
            originals: HashMap::new(),
            touched: HashSet::new(),
            backup: Backup::new(parent),
        }
    }

    /// Saves what `change` would replace, and says what is to become of its call.
    pub(crate) fn prepare(&mut self, change: Change) -> Result<Answer, Error> {
        let (path, other) = match &change {
            Change::Link { from, to } | Change::Rename { from, to, .. } => (to, Some(from)),
            Change::Create(path) | Change::Remove(path) | Change::SetAttributes(path) => {
                (path, None)
            }
            Change::Write { path, .. } => (path, None),
        };
        let is_rename = matches!(change, Change::Rename { .. });
        let harms_backup = |path: &PathBuf| {
            let harms =
                |backup: &Path| path.starts_with(backup) || is_rename && backup.starts_with(path);
            self.backup.folder().is_some_and(harms)
        };
        if harms_backup(path) || other.is_some_and(harms_backup) {
            return Ok(Answer::Return(Err(rustix::io::Errno::ACCESS.into())));
        }
        (self.save(&change)).map_err(|error| Error::Save(path.clone(), error))
    }

    fn save(&mut self, change: &Change) -> io::Result<Answer> {
        match change {
            Change::Create(path) => self.before_creation(path),
            Change::Remove(path) => self.before_removal(path)?,
            Change::SetAttributes(path) => self.before_change(path),
            Change::Write { path, may_create } => {
                if *may_create {
                    self.before_creation(path);
                }
                self.before_write(path)?;
            }
            Change::Link { from, to } => {
                self.before_change(from);
                self.before_creation(to);
            }
            Change::Rename { from, to, flags } => {
                return self.before_rename(from, to, RenameFlags::from_bits_retain(*flags));
            }
        }
        Ok(Answer::Continue)
    }

    fn before_creation(&mut self, path: &Path) {
        let found = path.symlink_metadata();
        if found.is_err_and(|it| it.kind() == ErrorKind::NotFound) && !is_virtual(path) {
            self.entries.push((path.into(), State::Absent));
            self.touched.insert(path.into());
        }
    }

    fn before_change(&mut self, path: &Path) {
        match self.worth_saving(path) {
            Some(found) if found.is_dir() => self.note_folder(path, found),
            Some(found) => {
                let id = self.note_original(path, found);
                self.entries.push((path.into(), State::Unchanged(id)));
            }
            None => {}
        }
    }

    fn before_write(&mut self, path: &Path) -> io::Result<()> {
        // The path is followed, since a link in `/proc` may lead to an original that has no name.
        let found = path.metadata().ok().filter(Metadata::is_file);
        let Some(found) = found.filter(|_| access(path, Access::WRITE_OK).is_ok()) else {
            return Ok(());
        };
        self.before_change(path);
        match self.originals.get_mut(&FileId::of(&found)) {
            Some(original) => original.save_contents(path, &mut self.backup),
            None => Ok(()),
        }
    }

    fn before_removal(&mut self, path: &Path) -> io::Result<()> {
        let may_remove = (path.parent()).is_some_and(|it| access(it, Access::WRITE_OK).is_ok());
        match self.worth_saving(path).filter(|_| may_remove) {
            Some(found) if found.is_dir() => self.note_folder(path, found),
            Some(found) => {
                let id = self.note_original(path, found);
                if let Some(original) = self.originals.get_mut(&id) {
                    original.save_file(path, &mut self.backup)?;
                }
                self.entries.push((path.into(), State::Named(id)));
                self.touched.insert(path.into());
            }
            None => {}
        }
        Ok(())
    }

    fn before_rename(&mut self, from: &Path, to: &Path, flags: RenameFlags) -> io::Result<Answer> {
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_dir());
        let exchange = flags & RenameFlags::EXCHANGE;
        let moves_folder = is_folder(from) || !exchange.is_empty() && is_folder(to);
        if !moves_folder {
            // The old name is put back first, while the file still has the new one.
            self.before_creation(to);
            self.before_removal(to)?;
            self.before_removal(from)?;
            return Ok(Answer::Continue);
        }
        // Moving a folder changes what many paths mean. The call is made from here, so that it is
        // known to have happened, and before the next one is looked at.
        if exchange.is_empty() && is_folder(to) {
            self.before_removal(to)?;
        }
        let is_move = FileId::at(from) != FileId::at(to);
        let result = renameat_with(CWD, from, CWD, to, flags);
        if result.is_ok() && is_move {
            (self.entries).push((from.into(), State::Moved(to.into(), exchange)));
            (self.touched).retain(|path| !path.starts_with(from) && !path.starts_with(to));
        }
        Ok(Answer::Return(result.map_err(Into::into)))
    }

    /// What is at `path`, unless it is a plain file that the run has made.
    fn worth_saving(&self, path: &Path) -> Option<Metadata> {
        let found = path.symlink_metadata().ok().filter(|_| !is_virtual(path))?;
        let is_own = found.is_file()
            && self.touched.contains(path)
            && !self.originals.contains_key(&FileId::of(&found));
        (!is_own).then_some(found)
    }

    fn note_folder(&mut self, path: &Path, found: Metadata) {
        let attributes = Box::new(Attributes::new(path, found));
        self.entries.push((path.into(), State::Folder(attributes)));
    }

    fn note_original(&mut self, path: &Path, found: Metadata) -> FileId {
        let id = FileId::of(&found);
        (self.originals.entry(id)).or_insert_with(|| Original::new(path, found));
        id
    }

    /// Puts every file back, and empties the log. No process of the runs may be left.
    ///
    /// # Errors
    ///
    /// If one cannot be put back.
    pub fn undo(&mut self) -> Result<(), Error> {
        let mut failure = None;
        for (path, state) in mem::take(&mut self.entries).into_iter().rev() {
            if let Err(cause) = self.restore(&path, &state) {
                failure.get_or_insert((path, cause));
            }
        }
        self.originals.clear();
        self.touched.clear();
        let Some((path, cause)) = failure else {
            self.backup.discard();
            return Ok(());
        };
        Err(Error::Restore {
            path,
            cause,
            backup: self.backup.abandon(),
        })
    }

    fn restore(&mut self, path: &Path, state: &State) -> io::Result<()> {
        // If a folder on the way has become a link, the path leads to somebody else's file.
        let parent = path.parent().unwrap_or(path);
        if !parent.canonicalize().is_ok_and(|real| real == parent) {
            return match state {
                State::Absent => Ok(()),
                _ => Err(io::Error::other("its folder is gone")),
            };
        }
        match state {
            State::Absent => match remove(path) {
                // Somebody else has put a file there.
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
                result => result,
            },
            State::Folder(attributes) => {
                if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                    remove(path).and_then(|()| fs::create_dir(path))?;
                }
                attributes.apply(path)
            }
            State::Named(id) | State::Unchanged(id) => {
                let Some(original) = self.originals.get_mut(id) else {
                    return Ok(());
                };
                match (original.is_at(path), state) {
                    (true, _) => {}
                    // Somebody else has replaced it, as an editor does.
                    (false, State::Unchanged(_)) => return Ok(()),
                    (false, _) => remove(path).and_then(|()| original.relink(path))?,
                }
                original.restore(path)
            }
            State::Moved(to, flags) if flags.is_empty() => {
                // A file that the run made at the old name later has gone by now.
                if path.symlink_metadata().is_ok_and(|it| !it.is_dir()) {
                    return Err(ErrorKind::AlreadyExists.into());
                }
                fs::rename(to, path)
            }
            State::Moved(to, flags) => Ok(renameat_with(CWD, to, CWD, path, *flags)?),
        }
    }
}

/// Removes one name. A folder must be empty, so nothing goes that has no entry of its own.
fn remove(path: &Path) -> io::Result<()> {
    let parent = path.parent().unwrap_or(path);
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if found.is_dir() => as_owner(parent, || fs::remove_dir(path)),
        Ok(_) => as_owner(parent, || fs::remove_file(path)),
    }
}
