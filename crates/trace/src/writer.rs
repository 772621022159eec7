//! Writing a trace. A thread of its own compresses, off the recorded program's path.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use reprise_abi::{Pid, StreamId};
use serde::Serialize;

use crate::catalog::Entry;
use crate::chunk::Topic;
use crate::sink::{Job, Sink};
use crate::{Error, Event, FileId, FileInfo, FileKind, Header, Kind, Mapped, StreamInfo, Summary};

/// Replay decodes a chunk of events at a time, so they are kept small.
const EVENT_CHUNK: usize = 256 << 10;

/// A trace being written. What has been flushed can be read even if it is never finished.
pub struct Writer {
    path: PathBuf,
    sink: Sink,
    pending: BTreeMap<StreamId, Vec<u8>>,
    files: u32,
}

/// Only its owner may read it: it holds all that the program saw.
fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true).mode(0o600);
    options.open(path)
}

impl Writer {
    /// Starts a trace at `path`, which only its owner may read.
    pub fn create(path: &Path, header: Header) -> Result<Self, Error> {
        let mut writer = Self::draft(header);
        writer.save_as(path)?;
        Ok(writer)
    }

    /// Starts a trace that costs next to nothing unless it is [saved](Self::save_as).
    pub fn draft(header: Header) -> Self {
        let header = Job::Chunk(Topic::Catalog, encode(&Entry::Header(header)));
        Self {
            path: std::env::temp_dir(),
            sink: Sink::Draft(vec![header], 0),
            pending: BTreeMap::new(),
            files: 0,
        }
    }

    /// Writes a draft to `path`, and goes on there.
    pub fn save_as(&mut self, path: &Path) -> Result<(), Error> {
        self.path = path.to_owned();
        let moved = create_private(path).and_then(|file| self.sink.move_to(file));
        moved.map_err(|error| self.failed(error))
    }

    /// A copy of a short draft of one thread, for a copy of that thread's process.
    pub fn copy_for(&self, pid: Pid) -> Option<Self> {
        let Sink::Draft(jobs, len) = &self.sink else {
            return None;
        };
        let mut copy = Self {
            path: self.path.clone(),
            sink: Sink::Draft(jobs.iter().map(|job| renumbered(job, pid)).collect(), *len),
            pending: BTreeMap::new(),
            files: self.files,
        };
        for (stream, events) in &self.pending {
            let job = Job::Chunk(Topic::Events(stream.0), events.clone());
            copy.send(renumbered(&job, pid)).ok()?;
        }
        Some(copy)
    }

    /// Stores a file.
    pub fn file(&mut self, kind: FileKind, path: &Path, bytes: Arc<[u8]>) -> Result<FileId, Error> {
        self.file_later(kind, path, bytes.len() as u64, move || Ok(bytes))
    }

    /// Stores a file of `len` bytes, which `read` gets on the writer's own thread.
    pub fn file_later(
        &mut self,
        kind: FileKind,
        path: &Path,
        len: u64,
        read: impl FnOnce() -> io::Result<Arc<[u8]>> + Send + 'static,
    ) -> Result<FileId, Error> {
        let id = FileId(self.files);
        self.files += 1;
        self.send(Job::File(id, Arc::new(LazyLock::new(Box::new(read)))))?;
        let path = path.to_owned();
        self.entry(&Entry::File(FileInfo {
            id,
            kind,
            path,
            len,
        }))?;
        Ok(id)
    }

    /// Announces a stream.
    pub fn stream(&mut self, info: StreamInfo) -> Result<(), Error> {
        // A forked stream can only be replayed with its parent's events.
        self.flush()?;
        self.entry(&Entry::Stream(info))
    }

    /// Notes that a stream has mapped code from an ELF file.
    pub fn module(&mut self, stream: StreamId, mapped: Mapped) -> Result<(), Error> {
        self.entry(&Entry::Module(stream, mapped))
    }

    /// Appends an event to a stream.
    pub fn event(&mut self, stream: StreamId, event: &Event) -> Result<(), Error> {
        let buffer = self.pending.entry(stream).or_default();
        append(buffer, event);
        if buffer.len() < EVENT_CHUNK {
            return Ok(());
        }
        let full = std::mem::take(buffer);
        self.send(Job::Chunk(Topic::Events(stream.0), full))
    }

    /// Sends every event so far on its way to the file.
    pub fn flush(&mut self) -> Result<(), Error> {
        for (stream, events) in std::mem::take(&mut self.pending) {
            if !events.is_empty() {
                self.send(Job::Chunk(Topic::Events(stream.0), events))?;
            }
        }
        Ok(())
    }

    /// Completes the trace, and waits until it is written.
    pub fn finish(mut self, summary: Summary) -> Result<(), Error> {
        self.flush()?;
        self.entry(&Entry::Summary(summary))?;
        self.sink
            .close()
            .map(drop)
            .map_err(|error| self.failed(error))
    }

    fn entry(&mut self, entry: &Entry) -> Result<(), Error> {
        self.send(Job::Chunk(Topic::Catalog, encode(entry)))
    }

    fn send(&mut self, job: Job) -> Result<(), Error> {
        self.sink.send(job).map_err(|error| self.failed(error))
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::Write(self.path.clone(), error)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Whoever drops an unfinished trace has an error of its own to report.
        let _ = self.flush();
        let _ = self.sink.close();
    }
}

fn append(buffer: &mut Vec<u8>, value: &impl Serialize) {
    postcard::to_io(value, buffer).expect("a vector takes any value of the format");
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    append(&mut bytes, value);
    bytes
}

/// The job, with `pid` wherever it gives the number of a stream's process or first thread.
fn renumbered(job: &Job, pid: Pid) -> Job {
    match job {
        Job::Chunk(Topic::Catalog, bytes) => {
            if let Ok(Entry::Stream(info)) = postcard::from_bytes(bytes) {
                let entry = Entry::Stream(StreamInfo { pid, ..info });
                return Job::Chunk(Topic::Catalog, encode(&entry));
            }
        }
        Job::Chunk(topic, bytes) => {
            if let Ok((mut first, rest)) = postcard::take_from_bytes::<Event>(bytes)
                && let Kind::Start { tid, .. } = &mut first.kind
            {
                *tid = pid;
                return Job::Chunk(*topic, [&encode(&first), rest].concat());
            }
        }
        Job::File(..) => {}
    }
    job.clone()
}
