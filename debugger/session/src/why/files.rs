//! Which write last set each byte of the files that recorded processes have written.
//!
//! A file is known by its path as the program gave it, and anything outside may have changed it.
//! So an answer is only a candidate, until its bytes have been compared.

use std::ops::Range;

use rangemap::RangeMap;
use reprise_abi::syscall::{PathEffect, Sysno};
use rustc_hash::FxHashMap;

use crate::descriptors::{Channel, Completed, Descriptors};

type Path = Vec<u8>;

/// What a call does to a file, other than to read or write it.
pub enum FileChange {
    Open(Channel, Path, i32),
    Rename(Path, Path),
    Remove(Path),
    SetLength(Channel, u64),
}

impl FileChange {
    pub fn is_made_by(sysno: Sysno) -> bool {
        use PathEffect::*;
        sysno == Sysno::ftruncate || matches!(PathEffect::of(sysno), Some(Open | Rename | Remove))
    }

    pub fn of(descriptors: &Descriptors, done: &Completed<'_>) -> Option<Self> {
        let (call, sysno) = (&done.call, done.call.sysno()?);
        let channel = |it| Some(descriptors.get(done.thread, it)?.channels[0]);
        if sysno == Sysno::ftruncate {
            return Some(Self::SetLength(channel(call.int(0))?, call.args[1]));
        }
        Some(match PathEffect::of(sysno)? {
            PathEffect::Open => {
                let flags = call.open_flags(done.memory)?;
                Self::Open(channel(done.result as i32)?, done.path(0)?, flags)
            }
            PathEffect::Rename => Self::Rename(done.path(0)?, done.path(1)?),
            PathEffect::Remove => Self::Remove(done.path(0)?),
            _ => return None,
        })
    }
}

/// Writes are known by a number of the caller's.
#[derive(Default)]
pub struct Files {
    all: Vec<File>,
    by_path: FxHashMap<Path, usize>,
    /// The file of each description, and whether that appends.
    open: FxHashMap<Channel, (usize, bool)>,
}

#[derive(Default)]
struct File {
    len: u64,
    writes: RangeMap<u64, usize>,
}

impl Files {
    pub fn change(&mut self, change: FileChange) {
        match change {
            FileChange::Open(channel, path, flags) => {
                // The path of an `O_TMPFILE` is that of its folder.
                let is_unnamed = flags & libc::O_TMPFILE == libc::O_TMPFILE;
                let file = match is_unnamed {
                    true => self.all.len(),
                    false => *self.by_path.entry(path).or_insert(self.all.len()),
                };
                self.all
                    .resize_with(self.all.len().max(file + 1), File::default);
                (self.open).insert(channel, (file, flags & libc::O_APPEND != 0));
                if flags & libc::O_TRUNC != 0 {
                    self.all[file] = File::default();
                }
            }
            FileChange::Rename(from, to) => {
                let file = self.by_path.remove(&from);
                self.by_path.remove(&to);
                self.by_path.extend(file.map(|it| (to, it)));
            }
            FileChange::Remove(path) => drop(self.by_path.remove(&path)),
            FileChange::SetLength(channel, len) => {
                if let Some(&(file, _)) = self.open.get(&channel) {
                    self.all[file].len = len;
                    self.all[file].writes.remove(len..u64::MAX);
                }
            }
        }
    }

    /// The end of the file, if that is where this description writes.
    pub fn appends_at(&self, channel: Channel) -> Option<u64> {
        let &(file, appends) = self.open.get(&channel)?;
        appends.then(|| self.all[file].len)
    }

    pub fn write(&mut self, channel: Channel, offsets: Range<u64>, write: usize) {
        if let Some(&(file, _)) = self.open.get(&channel).filter(|_| !offsets.is_empty()) {
            let file = &mut self.all[file];
            file.len = file.len.max(offsets.end);
            file.writes.insert(offsets, write);
        }
    }

    /// The parts of `offsets` that have been written, each with the last write to it.
    pub fn writes_to(&self, channel: Channel, offsets: Range<u64>) -> Vec<(Range<u64>, usize)> {
        let Some(&(file, _)) = self.open.get(&channel).filter(|_| !offsets.is_empty()) else {
            return Vec::new();
        };
        let within = |it: &Range<u64>| it.start.max(offsets.start)..it.end.min(offsets.end);
        let parts = self.all[file].writes.overlapping(&offsets);
        parts.map(|(it, &write)| (within(it), write)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(files: &mut Files, path: &str, flags: i32) -> Channel {
        let channel = (files.open.len() as u64, 0);
        files.change(FileChange::Open(channel, path.into(), flags));
        channel
    }

    fn writes_at(files: &mut Files, path: &str) -> Vec<(Range<u64>, usize)> {
        let reader = open(files, path, libc::O_RDONLY);
        files.writes_to(reader, 2..100)
    }

    #[test]
    fn a_write_hides_what_it_covers_and_truncation_all() {
        let mut files = Files::default();
        let writer = open(&mut files, "a", libc::O_CREAT);
        files.write(writer, 0..10, 1);
        files.write(writer, 0..5, 2);
        assert_eq!(writes_at(&mut files, "a"), [(2..5, 2), (5..10, 1)]);
        files.change(FileChange::SetLength(writer, 4));
        let appender = open(&mut files, "a", libc::O_APPEND);
        assert_eq!(files.appends_at(appender), Some(4));
        open(&mut files, "a", libc::O_TRUNC);
        assert_eq!(writes_at(&mut files, "a"), []);
    }

    #[test]
    fn writes_stay_with_the_file_and_not_with_its_name() {
        let mut files = Files::default();
        let [old, new] = ["a", "b"].map(|it| open(&mut files, it, libc::O_CREAT));
        files.write(old, 0..9, 1);
        files.change(FileChange::Rename("b".into(), "a".into()));
        files.write(new, 0..3, 2);
        assert_eq!(writes_at(&mut files, "a"), [(2..3, 2)]);
        assert_eq!(writes_at(&mut files, "b"), []);
        files.change(FileChange::Remove("a".into()));
        assert_eq!(writes_at(&mut files, "a"), []);
        assert_eq!(files.writes_to(old, 0..4), [(0..4, 1)]);
    }
}
