//! Puts back, between runs, the files that the tests change and the victim depends on.
//!
//! Otherwise one guilty run would make all later ones fail. No file is touched unless a recording
//! shows that a test wrote it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{Footprints, Medium, Touch};

/// A larger file is left as the tests leave it.
const MOST_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq)]
enum State {
    Absent,
    File(Vec<u8>),
    /// A folder, a link, or anything else that cannot be put back.
    Other,
}

impl State {
    fn of(path: &Path) -> Self {
        match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Self::Absent,
            Ok(found) if found.is_file() && found.len() <= MOST_BYTES => {
                fs::read(path).map_or(Self::Other, Self::File)
            }
            _ => Self::Other,
        }
    }
}

/// How the files were that the victim looks at.
#[derive(Debug, Default)]
pub struct Leftovers {
    before: BTreeMap<PathBuf, State>,
    /// The folders that it lists, with what they held.
    listed: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    /// The paths that a test was seen to change.
    written: BTreeSet<PathBuf>,
}

impl Leftovers {
    /// Takes stock, straight after the victim has run `alone`. What is in `scratch` is left out.
    pub fn survey(alone: &Footprints, scratch: &Path) -> Self {
        let mut leftovers = Self::default();
        for (path, touch) in files(alone).filter(|(path, _)| !path.starts_with(scratch)) {
            // The victim may have made the file since, so its first look says more than the disk.
            let error = touch
                .error
                .map(|it| io::Error::from_raw_os_error(it).kind());
            let state = || match (touch.action, error) {
                ("rename", _) => State::of(path),
                ("create", None) | (_, Some(ErrorKind::NotFound)) => State::Absent,
                _ => State::of(path),
            };
            leftovers.before.entry(path.into()).or_insert_with(state);
            if touch.action == "list" {
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                leftovers
                    .listed
                    .insert(path.into(), entries.map(|it| it.path()).collect());
            }
        }
        leftovers.learn(alone);
        leftovers
    }

    /// Whether the victim looks at no file at all.
    pub fn is_empty(&self) -> bool {
        self.before.is_empty()
    }

    /// The files that it found there before any test had run.
    pub fn found(&self) -> impl Iterator<Item = &Path> {
        let files = self.before.iter();
        files.filter_map(|(path, state)| matches!(state, State::File(_)).then_some(&**path))
    }

    /// Notes which files these tests write.
    pub fn learn(&mut self, footprints: &Footprints) {
        for (path, _) in files(footprints).filter(|(_, touch)| touch.is_change()) {
            let siblings = path.parent().and_then(|folder| self.listed.get(folder));
            if siblings.is_some_and(|siblings| !siblings.contains(path)) {
                self.before.entry(path.into()).or_insert(State::Absent);
            }
            self.written.insert(path.into());
        }
    }

    /// Makes those of them that the victim looks at as they were.
    ///
    /// # Errors
    ///
    /// The first path that cannot be, and why.
    pub fn restore(&self) -> Result<(), (PathBuf, io::Error)> {
        for (path, before) in self.before.iter().rev() {
            if self.written.contains(path) && State::of(path) != *before {
                put_back(path, before).map_err(|error| (path.clone(), error))?;
            }
        }
        Ok(())
    }
}

fn put_back(path: &Path, before: &State) -> io::Result<()> {
    match before {
        // A test made the folder, so all that is in it is as new.
        State::Absent if path.symlink_metadata()?.is_dir() => fs::remove_dir_all(path),
        State::Absent => fs::remove_file(path),
        State::File(bytes) => {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, bytes)
        }
        State::Other => Ok(()),
    }
}

fn files(footprints: &Footprints) -> impl Iterator<Item = (&Path, &Touch)> {
    let touches = footprints
        .touches
        .iter()
        .filter(|it| it.medium == Medium::File);
    touches.map(|touch| (Path::new(&touch.subject), touch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_tests_wrote_and_the_victim_sees_is_put_back() {
        const ENOENT: Option<i32> = Some(2);
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let footprints = |touches: &[(&'static str, &str, Option<i32>)]| {
            let touch = |&(action, name, error): &(_, &str, _)| Touch {
                test: String::new(),
                medium: Medium::File,
                subject: path(name).display().to_string(),
                action,
                error,
                place: None,
            };
            let touches = touches.iter().map(touch).collect();
            Footprints { touches }
        };
        let write_all = |names: &[&str], text| {
            (names.iter()).for_each(|name| fs::write(path(name), text).unwrap());
        };

        write_all(&["old", "edited"], "before");
        let looks = [
            ("read", "old", None),
            ("read", "edited", None),
            ("read", "new", ENOENT),
        ];
        let mut leftovers = Leftovers::survey(&footprints(&looks), Path::new("/scratch"));
        write_all(&["old", "edited", "new", "unseen"], "after");
        leftovers.learn(&footprints(
            &["old", "new", "unseen"].map(|it| ("write", it, None)),
        ));
        leftovers.restore().unwrap();

        let text = |name| fs::read_to_string(path(name)).unwrap_or("absent".into());
        let texts = ["old", "edited", "new", "unseen"].map(text);
        assert_eq!(texts, ["before", "after", "absent", "after"]);
    }
}
