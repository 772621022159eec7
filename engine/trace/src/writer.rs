//! Writing a trace. A thread of its own compresses, off the recorded program's path.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use nix::sched::CpuSet;
use reprise_abi::{Address, Pid, StreamId, Ticks};
use reprise_cache::DiskCache;
use serde::Serialize;

use crate::calls::Packer;
use crate::catalog::Entry;
use crate::chunk::Topic;
use crate::growth::{Bulk, Growth};
use crate::sink::{Job, Sink};
use crate::{
    Effect, Error, Event, FileId, FileInfo, FileKind, Header, Kind, Mapped, Parts, SimpleCall,
    StreamInfo, Summary, Usage, UsageSource, Variable, VariableId, Withholding, limits,
};

/// The events of a stream that are not yet in a chunk.
#[derive(Clone, Default)]
pub(crate) struct Pending {
    events: Vec<u8>,
    /// The serial number and the ticks of the last of those.
    last: (u64, Ticks),
    pub calls: Packer,
    /// Whether one has bytes that are stored apart, and that a reader must hold with the chunk.
    has_bulk: bool,
}

impl Pending {
    /// The steps from event to event repeat, and so compress far better than their sums.
    pub fn push(&mut self, event: &Event) {
        let (serial, ticks) = std::mem::replace(&mut self.last, (event.serial, event.ticks));
        let serial = event.serial.wrapping_sub(serial);
        let ticks = event.ticks.0.wrapping_sub(ticks.0);
        let head = (serial, ticks, event.pc, event.digest, event.begun);
        append(&mut self.events, &(head, &event.kind, &event.effects));
        self.calls.events_between += 1;
        self.has_bulk |= (event.effects.iter()).any(|it| matches!(it, Effect::BulkWrite(..)));
    }

    pub fn is_full(&self) -> bool {
        self.events.len() + self.calls.data.len() >= limits::EVENT_CHUNK
            || self.calls.count >= limits::CALLS
            || self.has_bulk
    }

    /// The topic and the body of a chunk, unless there is no event.
    pub fn into_chunk(self, stream: StreamId) -> Option<(Topic, Vec<u8>)> {
        if self.calls.count > 0 {
            let columns = [&self.events, &self.calls.shapes, &self.calls.data];
            let columns = columns.map(|column| serde_bytes::Bytes::new(column));
            return Some((Topic::Calls(stream.0), encode(&columns)));
        }
        (!self.events.is_empty()).then_some((Topic::Events(stream.0), self.events))
    }
}

/// A trace being written. What has been flushed can be read even if it is never finished.
#[derive(Default)]
pub struct Writer {
    path: PathBuf,
    sink: Sink,
    /// The file that a draft goes to when it is [secured](Self::secure). It is held open, since the
    /// program may put a file of its own at `path`.
    deferred: Option<File>,
    pending: BTreeMap<StreamId, Pending>,
    files: u32,
    /// Of each partial file, with its path.
    parts: BTreeMap<FileId, (PathBuf, Parts)>,
    disk_cache: Option<DiskCache>,
    /// Where its thread is to run.
    cpus: Option<CpuSet>,
    /// `None` if the header holds the environment.
    withholding: Option<Withholding>,
    growth: Growth,
    /// For the streams that live.
    usage_sources: BTreeMap<StreamId, UsageSource>,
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
        let mut writer = Self::default();
        writer.path = std::env::temp_dir();
        writer.withholding = header.environment.is_empty().then(Withholding::default);
        let header = Job::Chunk(Topic::Catalog, encode(&Entry::Header(header)));
        writer.sink = Sink::Draft(vec![header], 0);
        writer
    }

    /// Starts a trace that stays a draft until it is [secured](Self::secure) or finished. Most tests
    /// pass before that, and their binaries are then never read.
    pub fn deferred(path: &Path, header: Header) -> Result<Self, Error> {
        let mut writer = Self::draft(header);
        writer.path = path.to_owned();
        writer.deferred = Some(create_private(path).map_err(|error| writer.failed(error))?);
        Ok(writer)
    }

    /// From now on, takes compressed binaries from `disk_cache`, and leaves them there for the next trace.
    pub fn use_disk_cache(&mut self, disk_cache: DiskCache) {
        self.disk_cache = Some(disk_cache);
    }

    /// The disk cache that it has been given. Whoever records into it may keep things there too.
    pub fn disk_cache(&self) -> Option<&DiskCache> {
        self.disk_cache.as_ref()
    }

    /// Has its thread compress on `cpus`. Some kernels would leave it on that of the program.
    pub fn compress_on(&mut self, cpus: CpuSet) -> Result<(), Error> {
        self.cpus = Some(cpus);
        self.send(Job::RunOn(cpus.into()))
    }

    /// Has `warn` called once, soon after the file has grown past `limit` bytes.
    pub fn warn_beyond(&mut self, limit: u64, warn: impl FnOnce(Bulk<'_>) + Send + 'static) {
        self.growth.warning = Some((limit, Box::new(warn)));
    }

    /// Writes a draft to `path`, and goes on there.
    pub fn save_as(&mut self, path: &Path) -> Result<(), Error> {
        (self.path, self.deferred) = (path.to_owned(), None);
        let moved = create_private(path).and_then(|file| self.sink.move_to(file));
        moved.map_err(|error| self.failed(error))
    }

    /// A copy of a short draft of one thread, for a copy of that thread's process.
    pub fn copy_for(&self, pid: Pid) -> Option<Self> {
        self.copy_with(|job| renumbered(job, pid))
    }

    /// A copy of a short draft.
    pub fn copy(&self) -> Option<Self> {
        self.copy_with(Job::clone)
    }

    fn copy_with(&self, edit: impl Fn(&Job) -> Job) -> Option<Self> {
        let Sink::Draft(jobs, len) = &self.sink else {
            return None;
        };
        let mut copy = Self {
            path: self.path.clone(),
            sink: Sink::Draft(jobs.iter().map(&edit).collect(), *len),
            deferred: None,
            pending: BTreeMap::new(),
            files: self.files,
            parts: self.parts.clone(),
            disk_cache: self.disk_cache.clone(),
            cpus: self.cpus,
            withholding: self.withholding.clone(),
            growth: Growth::default(),
            usage_sources: BTreeMap::new(),
        };
        for (&stream, pending) in &self.pending {
            if let Some((topic, body)) = pending.clone().into_chunk(stream) {
                copy.send(edit(&Job::Chunk(topic, body))).ok()?;
            }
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
        let id = self.number_file();
        let disk_cache = self.disk_cache.clone().filter(|_| kind == FileKind::Elf);
        let contents = Arc::new(LazyLock::new(Box::new(read) as Box<_>));
        self.growth.add_file(path, len);
        self.send(Job::File(id, disk_cache, contents))?;
        self.list_file(id, kind, path, len)
    }

    /// Stores a file that need not fit in memory.
    pub fn file_in_pieces(
        &mut self,
        kind: FileKind,
        path: &Path,
        pieces: impl Iterator<Item = Vec<u8>>,
    ) -> Result<FileId, Error> {
        let (id, mut len) = (self.number_file(), 0);
        for piece in pieces {
            len += piece.len() as u64;
            self.growth.add_file(path, piece.len() as u64);
            self.send_piece(id, piece)?;
        }
        self.list_file(id, kind, path, len)
    }

    /// Lists a partial file, which has no [parts](Self::part) yet.
    pub fn partial_file(&mut self, path: &Path) -> Result<FileId, Error> {
        let id = self.number_file();
        self.parts.insert(id, (path.into(), Parts::default()));
        self.list_file(id, FileKind::Partial, path, 0)
    }

    /// What is stored of a file, if it is a partial one.
    pub fn parts(&self, id: FileId) -> Option<&Parts> {
        self.parts.get(&id).map(|(_, parts)| parts)
    }

    /// Fills some of a hole in a partial file.
    pub fn part(&mut self, id: FileId, offset: u64, bytes: Vec<u8>) -> Result<(), Error> {
        let (path, parts) = self.parts.get_mut(&id).expect("the file is partial");
        let len = bytes.len() as u64;
        parts.add(offset..offset + len).expect("a part is new");
        self.growth.add_file(path, len);
        self.send_piece(id, bytes)?;
        self.entry(&Entry::Part(id, offset))
    }

    /// Stores the bytes of a write that need not fit in memory. Gives the effect, for the next event.
    pub fn bulk(
        &mut self,
        address: Address,
        pieces: impl Iterator<Item = Vec<u8>>,
    ) -> Result<Effect, Error> {
        let id = self.number_file();
        for piece in pieces {
            self.growth.add_events(piece.len() as u64);
            self.send_piece(id, piece)?;
        }
        Ok(Effect::BulkWrite(address, id))
    }

    fn number_file(&mut self) -> FileId {
        self.files += 1;
        FileId(self.files - 1)
    }

    fn send_piece(&mut self, id: FileId, piece: Vec<u8>) -> Result<(), Error> {
        assert!(piece.len() <= limits::FILE_PIECE);
        self.send(Job::Chunk(Topic::File(id.0), piece))
    }

    fn list_file(
        &mut self,
        id: FileId,
        kind: FileKind,
        path: &Path,
        len: u64,
    ) -> Result<FileId, Error> {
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

    /// The true values of the variables, unless the trace holds them all.
    pub fn withholding(&self) -> Option<&Withholding> {
        self.withholding.as_ref()
    }

    /// Lists the variables of a new program, each with the place where its events put a stand-in.
    pub fn variables(
        &mut self,
        stream: StreamId,
        variables: Vec<(Variable, Address)>,
    ) -> Result<Vec<VariableId>, Error> {
        let withholding = self.withholding.get_or_insert_default();
        let (ids, entry) = withholding.place(stream, variables);
        let mut switches = ids.clone();
        switches.retain(|&id| withholding.variable(id).is_backtrace_switch());
        self.entry(&entry)?;
        self.note_usage(Usage::Read(switches))?;
        Ok(ids)
    }

    /// Stores what a replay needs, given what a process has done with its environment.
    pub fn note_usage(&mut self, usage: Usage) -> Result<(), Error> {
        let entries = self.withholding.as_mut().map(|it| it.note(usage));
        entries.iter().flatten().try_for_each(|it| self.entry(it))
    }

    /// Says whom to ask before any events of `stream` go out. So a trace that is cut short has the
    /// values that its events depend on.
    pub fn set_usage_source(&mut self, stream: StreamId, source: Option<UsageSource>) {
        match source {
            Some(source) => self.usage_sources.insert(stream, source),
            None => self.usage_sources.remove(&stream),
        };
    }

    /// Asks for a stream's usage now.
    pub fn poll_usage(&mut self, stream: StreamId) -> Result<(), Error> {
        let usage = self.usage_sources.get_mut(&stream).map(|source| source());
        usage.map_or(Ok(()), |usage| self.note_usage(usage))
    }

    /// Appends an event to a stream.
    pub fn event(&mut self, stream: StreamId, event: &Event) -> Result<(), Error> {
        let pending = self.pending.entry(stream).or_default();
        pending.push(event);
        match pending.is_full() {
            true => self.flush_stream(stream),
            false => Ok(()),
        }
    }

    /// Appends simple calls to a stream, more quickly and in less room than as events.
    pub fn calls<'a>(
        &mut self,
        stream: StreamId,
        calls: impl IntoIterator<Item = SimpleCall<'a>>,
    ) -> Result<(), Error> {
        let mut pending = self.pending.entry(stream).or_default();
        for call in calls {
            pending.calls.push(&call);
            if pending.is_full() {
                self.flush_stream(stream)?;
                pending = self.pending.entry(stream).or_default();
            }
        }
        Ok(())
    }

    fn flush_stream(&mut self, stream: StreamId) -> Result<(), Error> {
        self.poll_usage(stream)?;
        let chunk = (self.pending.remove(&stream)).and_then(|it| it.into_chunk(stream));
        chunk.map_or(Ok(()), |(topic, body)| self.send(Job::Chunk(topic, body)))
    }

    /// Sends every event so far on its way to the file.
    pub fn flush(&mut self) -> Result<(), Error> {
        while let Some((&stream, _)) = self.pending.first_key_value() {
            self.flush_stream(stream)?;
        }
        Ok(())
    }

    /// Likewise, and makes sure that there is a file, unless this is a mere draft.
    pub fn secure(&mut self) -> Result<(), Error> {
        if let Some(file) = self.deferred.take() {
            (self.sink.move_to(file)).map_err(|error| self.failed(error))?;
            // That has started another thread.
            self.cpus.map_or(Ok(()), |cpus| self.compress_on(cpus))?;
        }
        self.flush()
    }

    /// Completes the trace, and waits until it is written.
    pub fn finish(mut self, summary: Summary) -> Result<(), Error> {
        self.secure()?;
        self.entry(&Entry::Summary(summary))?;
        let closed = self.sink.close();
        self.growth.check(&self.path);
        closed.map(drop).map_err(|error| self.failed(error))
    }

    fn entry(&mut self, entry: &Entry) -> Result<(), Error> {
        self.send(Job::Chunk(Topic::Catalog, encode(entry)))
    }

    fn send(&mut self, job: Job) -> Result<(), Error> {
        if let Job::Chunk(Topic::Events(_) | Topic::Calls(_), bytes) = &job {
            self.growth.add_events(bytes.len() as u64);
        }
        self.growth.check(&self.path);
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

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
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
        Job::Chunk(topic @ Topic::Events(_), bytes) => {
            if let Ok((mut first, rest)) = postcard::take_from_bytes::<Event>(bytes)
                && let Kind::Start { tid, .. } = &mut first.kind
            {
                *tid = pid;
                return Job::Chunk(*topic, [&encode(&first), rest].concat());
            }
        }
        _ => {}
    }
    job.clone()
}
