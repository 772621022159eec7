//! The files that a remote debugger reads. They all come from the trace: none is this machine's.

use std::path::Path;
use std::sync::Arc;

use reprise_replayer::Region;
use reprise_trace::{Backing, FileId, FileKind, Trace};

use super::loader::Loader;
use crate::{Result, Session};

impl Loader {
    /// The contents of a stored file, or of the process's `/proc/PID/maps`.
    pub fn read(&self, session: &Session, path: &Path) -> Result<Option<Arc<[u8]>>> {
        let trace = session.trace();
        if path.starts_with(format!("/proc/{}", self.pid)) && path.ends_with("maps") {
            let lines = (session.process.replay.regions()).map(|it| line_of_maps(trace, it));
            return Ok(Some(lines.collect::<String>().into_bytes().into()));
        }
        let file = self.file(trace, path);
        Ok(file.map(|file| trace.contents(file)).transpose()?)
    }

    /// The paths of the program, its libraries and their debug info.
    pub fn binaries<'a>(&'a self, session: &'a Session) -> impl Iterator<Item = &'a Path> {
        let trace = session.trace();
        let wanted = (trace.files())
            .filter(|file| file.kind == FileKind::DebugInfo || self.maps(trace, file.id));
        let interpreter = self.interpreter.as_ref().map(|(name, _)| name.as_path());
        wanted.map(|file| file.path.as_path()).chain(interpreter)
    }

    fn file(&self, trace: &Trace, path: &Path) -> Option<FileId> {
        match &self.interpreter {
            Some((name, file)) if name == path => Some(*file),
            // A program may have been rebuilt during the run.
            _ => {
                let whole = trace.files().filter(|it| it.kind != FileKind::Partial);
                let files = whole.filter(|it| it.path == path).map(|it| it.id);
                files.min_by_key(|&file| !self.maps(trace, file))
            }
        }
    }

    fn maps(&self, trace: &Trace, file: FileId) -> bool {
        trace.modules(self.stream).iter().any(|it| it.file == file)
    }
}

fn line_of_maps(trace: &Trace, region: &Region) -> String {
    let (path, offset, sharing) = match region.backing {
        Backing::Anonymous => (None, 0, 'p'),
        Backing::File(file, offset) => (trace.file(file).ok(), offset, 'p'),
        Backing::Shared(_, offset) => (None, offset, 's'),
        Backing::CopyOnWrite(_, offset) => (None, offset, 'p'),
    };
    let right = |(bit, letter): (u64, char)| match region.protection.bits() >> bit & 1 {
        0 => '-',
        _ => letter,
    };
    format!(
        "{:x}-{:x} {}{sharing} {offset:08x} 00:00 0 {}\n",
        region.range.start.0,
        region.range.end.0,
        (0..).zip("rwx".chars()).map(right).collect::<String>(),
        path.map_or(Path::new(""), |file| &file.path).display(),
    )
}
