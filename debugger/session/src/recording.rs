//! What is known of a recording without replaying it: its ending, its processes and its sources.

use std::cmp::Reverse;
use std::fs;
use std::path::{Component, Path};
use std::rc::Rc;

use reprise_abi::{Pid, StreamId};
use reprise_trace::{Ending, FileKind, Trace};

use crate::{Caveat, Error, Result, Session, is_failure};

/// The first run that failed, or else the busiest: a filter leaves most test binaries idle.
pub fn most_relevant_trace<'a>(paths: impl Iterator<Item = &'a Path>) -> Option<&'a Path> {
    let rank = |path: &'a Path| {
        let trace = Trace::open(path).ok()?;
        let passed = trace.summary().filter(|it| !is_failure(it.ending));
        Some((passed.map(|it| Reverse(it.events)), path))
    };
    Some(paths.filter_map(rank).min_by_key(|(rank, _)| *rank)?.1)
}

impl Session {
    /// Opens a trace's file, and stands at the start of the recorded command.
    pub fn open_file(path: &Path) -> Result<Self> {
        Self::open(Rc::new(Trace::open(path)?))
    }

    /// The trace's file.
    pub fn path(&self) -> &Path {
        self.trace().path()
    }

    /// The folder in which the command was run.
    pub fn folder(&self) -> &Path {
        self.trace().header().folder.as_ref()
    }

    /// How the whole run ended, unless the trace is cut short.
    pub fn run_ending(&self) -> Option<Ending> {
        self.trace().summary().map(|summary| summary.ending)
    }

    /// Says that the answer under way depends on all of the run, which may bring caveats.
    pub(crate) fn depend_on_whole_run(&self) {
        self.monitor.remarks.borrow_mut().spans_run = true;
        self.add_caveat_if_cut();
    }

    /// For an answer that has come to the end of the trace.
    pub(crate) fn add_caveat_if_cut(&self) {
        if self.run_ending().is_none() && !self.is_what_if() {
            self.monitor.add_caveat(Caveat::cut());
        }
    }

    /// The streams that a question about the whole run is put to. A what-if has only its own.
    pub fn streams(&self) -> Vec<StreamId> {
        if self.is_what_if() {
            return vec![self.process.stream()];
        }
        self.trace().streams().iter().map(|it| it.id).collect()
    }

    /// The stream that a process ended up as. What comes before an `exec` is seldom of interest.
    pub fn stream_of(trace: &Trace, pid: Pid) -> Option<StreamId> {
        Some(trace.streams().iter().rfind(|it| it.pid == pid)?.id)
    }

    /// The process that someone who names none is likely to mean. That is not the shell or the
    /// `cargo` that started theirs, and of several that it started, it is the first that failed.
    pub fn likely_process(&self) -> Result<StreamId> {
        let present = self.process.stream();
        if self.binaries.has_user_code(present)? {
            return Ok(present);
        }
        let mut first = None;
        for stream in self.streams() {
            if self.binaries.has_user_code(stream)? {
                if self.ending(stream)?.is_some_and(is_failure) {
                    return Ok(stream);
                }
                first = first.or(Some(stream));
            }
        }
        Ok(first.unwrap_or(present))
    }

    /// The source files that the trace holds, always in the same order.
    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        let sources = (self.trace().files()).filter(|file| file.kind == FileKind::Source);
        sources.map(|file| &*file.path)
    }

    /// The source file that a front end knows by this text, which is lossy if the path is not UTF-8.
    /// A downloaded crate's files are read from the disk, so no name may climb out of their folder.
    pub fn source_named<'a>(&'a self, name: &'a str) -> Result<&'a Path> {
        let (stored, path) = (
            self.sources().find(|it| it.to_string_lossy() == name),
            Path::new(name),
        );
        let climbs = path.components().any(|part| part == Component::ParentDir);
        (stored.or((!climbs).then_some(path))).ok_or_else(|| Error::NoSource(path.into()))
    }

    /// The text of a source file, as it was recorded.
    pub fn source(&self, path: &Path) -> Result<String> {
        self.binaries.source(path)
    }

    /// Whether the file `local` on this machine holds just what the source `recorded` did.
    pub fn is_copy(&self, recorded: &Path, local: &Path) -> bool {
        let stored = self.trace().find(FileKind::Source, recorded);
        let text = stored.and_then(|file| self.trace().contents(file).ok());
        text.is_some_and(|text| {
            fs::metadata(local).is_ok_and(|it| it.is_file() && it.len() == text.len() as u64)
                && fs::read(local).is_ok_and(|it| *it == *text)
        })
    }
}
