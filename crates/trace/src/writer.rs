//! Writing a trace. A thread of its own compresses, off the recorded program's path.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use nix::sys::signal::SigSet;
use reprise_abi::StreamId;
use serde::Serialize;

use crate::catalog::Entry;
use crate::chunk::{Head, MAGIC, Topic, VERSION};
use crate::{Error, Event, FileId, FileInfo, FileKind, Header, Mapped, StreamInfo, Summary};

/// Replay decodes a chunk of events at a time, so they are kept small.
const EVENT_CHUNK: usize = 256 << 10;
const FILE_CHUNK: usize = 4 << 20;
/// How many chunks or files may wait before the program is held up.
const BACKLOG: usize = 256;
const COMPRESSION_LEVEL: i32 = 1;

enum Job {
    Chunk(Topic, Vec<u8>),
    File(FileId, Box<dyn FnOnce() -> io::Result<Arc<[u8]>> + Send>),
}

/// A trace being written. What has been flushed can be read even if it is never finished.
pub struct Writer {
    path: PathBuf,
    jobs: Option<SyncSender<Job>>,
    worker: Option<JoinHandle<io::Result<()>>>,
    pending: BTreeMap<StreamId, Vec<u8>>,
    files: u32,
}

impl Writer {
    /// Starts a trace at `path`, which only its owner may read: it holds all that the program saw.
    pub fn create(path: &Path, header: Header) -> Result<Self, Error> {
        let failed = |error| Error::Write(path.to_owned(), error);
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true).mode(0o600);
        let file = options.open(path).map_err(failed)?;
        let (jobs, queue) = sync_channel(BACKLOG);
        let worker = thread::Builder::new().spawn(move || work(file, queue));
        let mut writer = Self {
            path: path.to_owned(),
            jobs: Some(jobs),
            worker: Some(worker.map_err(failed)?),
            pending: BTreeMap::new(),
            files: 0,
        };
        writer.entry(&Entry::Header(header))?;
        Ok(writer)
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
        self.send(Job::File(id, Box::new(read)))?;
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
        self.join()
    }

    fn entry(&mut self, entry: &Entry) -> Result<(), Error> {
        let mut bytes = Vec::new();
        append(&mut bytes, entry);
        self.send(Job::Chunk(Topic::Catalog, bytes))
    }

    fn send(&mut self, job: Job) -> Result<(), Error> {
        if self
            .jobs
            .as_ref()
            .is_some_and(|jobs| jobs.send(job).is_ok())
        {
            return Ok(());
        }
        self.join()?;
        Err(Error::Write(
            self.path.clone(),
            io::ErrorKind::BrokenPipe.into(),
        ))
    }

    fn join(&mut self) -> Result<(), Error> {
        self.jobs = None;
        let outcome = self.worker.take().map_or(Ok(()), |worker| {
            let panicked = |_| Err(io::Error::other("the compressor failed"));
            worker.join().unwrap_or_else(panicked)
        });
        outcome.map_err(|error| Error::Write(self.path.clone(), error))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Whoever drops an unfinished trace has an error of its own to report.
        let _ = self.flush().and_then(|()| self.join());
    }
}

fn append(buffer: &mut Vec<u8>, value: &impl Serialize) {
    postcard::to_io(value, buffer).expect("a vector takes any value of the format");
}

fn work(mut file: File, jobs: Receiver<Job>) -> io::Result<()> {
    // The recorder waits for signals, so this thread must take none.
    SigSet::all().thread_block()?;
    file.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
    let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
    let mut write = |topic, bytes: &[u8]| {
        let packed = compressor.compress(bytes)?;
        let head = Head {
            topic,
            len: bytes.len().try_into().map_err(io::Error::other)?,
            packed_len: packed.len().try_into().map_err(io::Error::other)?,
            checksum: crc32fast::hash(&packed),
        };
        file.write_all(&[head.encode(), packed].concat())
    };
    jobs.into_iter().try_for_each(|job| match job {
        Job::Chunk(topic, bytes) => write(topic, &bytes),
        Job::File(id, read) => read()?
            .chunks(FILE_CHUNK)
            .try_for_each(|piece| write(Topic::File(id.0), piece)),
    })
}
