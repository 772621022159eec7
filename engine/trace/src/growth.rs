//! Noticing that a trace has grown large, and telling what fills it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The largest part of a trace, by its size before compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bulk<'a> {
    /// The copies of the file that was at this path.
    File(&'a Path),
    /// The events, with all the data that they bring in.
    Events,
}

type Warn = Box<dyn FnOnce(Bulk<'_>) + Send>;

#[derive(Default)]
pub(crate) struct Growth {
    /// The size to warn at, until it is reached.
    pub warning: Option<(u64, Warn)>,
    files: BTreeMap<PathBuf, u64>,
    events: u64,
    all: u64,
}

impl Growth {
    pub fn add_file(&mut self, path: &Path, len: u64) {
        *self.files.entry(path.into()).or_default() += len;
        self.all += len;
    }

    pub fn add_events(&mut self, len: u64) {
        self.events += len;
        self.all += len;
    }

    /// Warns if the trace at `path` is over the limit.
    pub fn check(&mut self, path: &Path) {
        let is_over = |&mut (limit, _): &mut (u64, Warn)| {
            self.all > limit && path.metadata().is_ok_and(|it| it.len() > limit)
        };
        if let Some((_, warn)) = self.warning.take_if(is_over) {
            let largest = self.files.iter().max_by_key(|&(_, len)| len);
            let largest = largest.filter(|&(_, &len)| len > self.events);
            warn(largest.map_or(Bulk::Events, |(path, _)| Bulk::File(path)));
        }
    }
}
