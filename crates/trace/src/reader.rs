//! Reading a trace. Opening reads only the catalog; files and events are unpacked when asked for.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reprise_abi::StreamId;
use zstd::bulk::Decompressor;

use crate::catalog::Entry;
use crate::chunk::{Head, MAGIC, PREAMBLE_LEN, Topic, VERSION};
use crate::cursor::Batch;
use crate::{
    Cursor, Error, Event, FileId, FileInfo, FileKind, Header, Mapped, StreamInfo, Summary, limits,
};

/// The chunks of a trace file, by topic.
struct Container {
    path: PathBuf,
    file: File,
    version: u32,
    /// Each chunk with the offset of its compressed bytes.
    chunks: HashMap<Topic, Vec<(Head, u64)>>,
    /// Making one takes a `cpuid`, which is slow in a virtual machine.
    decompressor: RefCell<Decompressor<'static>>,
}

impl Container {
    fn open(path: &Path) -> Result<Self, Error> {
        let failed = |error| Error::Read(path.to_owned(), error);
        // Opening a pipe could wait for ever.
        let metadata = path.metadata().map_err(failed)?;
        if !metadata.is_file() {
            return Err(Error::NotATrace(path.to_owned()));
        }
        let file = File::open(path).map_err(failed)?;
        let mut preamble = [0; PREAMBLE_LEN];
        if file.read_exact_at(&mut preamble, 0).is_err() || !preamble.starts_with(&MAGIC) {
            return Err(Error::NotATrace(path.to_owned()));
        }
        let version = u32::from_le_bytes(preamble.as_chunks().0[2]);
        if !(1..=VERSION).contains(&version) {
            return Err(Error::Version(path.to_owned(), version));
        }

        let mut chunks = HashMap::<_, Vec<_>>::new();
        let mut offset = PREAMBLE_LEN as u64;
        let mut bytes = [0; Head::LEN];
        while offset + Head::LEN as u64 <= metadata.len() {
            file.read_exact_at(&mut bytes, offset).map_err(failed)?;
            let damaged = || Error::Damaged(path.to_owned(), "a chunk's head fails its checksum");
            let head = Head::decode(&bytes).ok_or_else(damaged)?;
            if matches!(head.topic, Topic::File(_)) && head.len as usize > limits::FILE_PIECE {
                return Err(Error::Damaged(
                    path.to_owned(),
                    "a piece of a file is over 4 MiB",
                ));
            }
            let start = offset + Head::LEN as u64;
            offset = start + u64::from(head.packed_len);
            if offset <= metadata.len() {
                chunks
                    .entry(head.topic.list())
                    .or_default()
                    .push((head, start));
            }
        }
        let path = path.to_owned();
        Ok(Self {
            path,
            file,
            version,
            chunks,
            decompressor: RefCell::default(),
        })
    }

    fn of(&self, topic: Topic) -> &[(Head, u64)] {
        self.chunks.get(&topic).map_or(&[], Vec::as_slice)
    }

    fn damaged(&self, how: &'static str) -> Error {
        Error::Damaged(self.path.clone(), how)
    }

    fn packed(&self, &(head, offset): &(Head, u64)) -> Result<Vec<u8>, Error> {
        let mut packed = vec![0; head.packed_len as usize];
        let read = self.file.read_exact_at(&mut packed, offset);
        read.map_err(|error| Error::Read(self.path.clone(), error))?;
        match crc32fast::hash(&packed) == head.checksum {
            true => Ok(packed),
            false => Err(self.damaged("a chunk fails its checksum")),
        }
    }

    fn unpack(&self, chunk: &(Head, u64)) -> Result<Vec<u8>, Error> {
        self.check_room(chunk.0.len.into())?;
        let mut bytes = vec![0; chunk.0.len as usize];
        self.unpack_into(chunk, &mut bytes)?;
        Ok(bytes)
    }

    /// An allocation that fails would abort, so a large one is tried first. What is decoded from
    /// the bytes takes as much again.
    fn check_room(&self, len: u64) -> Result<(), Error> {
        let mut probe = Vec::<u8>::new();
        if len > limits::FILE_PIECE as u64 && probe.try_reserve_exact(2 * len as usize).is_err() {
            let why = format!(
                "there is no memory for a part of {len} bytes; raise `ulimit -v`, or use a larger machine"
            );
            return Err(Error::Read(
                self.path.clone(),
                io::Error::new(io::ErrorKind::OutOfMemory, why),
            ));
        }
        std::hint::black_box(probe);
        Ok(())
    }

    /// The bytes that all the chunks of a topic unpack to.
    fn len_of(&self, topic: Topic) -> u64 {
        self.of(topic)
            .iter()
            .map(|(head, _)| u64::from(head.len))
            .sum()
    }

    fn unpack_into(&self, chunk: &(Head, u64), bytes: &mut [u8]) -> Result<(), Error> {
        let packed = self.packed(chunk)?;
        match (self.decompressor.borrow_mut()).decompress_to_buffer(&packed, bytes) {
            Ok(len) if len == bytes.len() && len > 0 => Ok(()),
            _ => Err(self.damaged("a chunk does not decompress")),
        }
    }

    fn decode<T: serde::de::DeserializeOwned>(&self, body: &[u8]) -> Result<Vec<T>, Error> {
        let (mut values, mut rest) = (Vec::new(), body);
        while !rest.is_empty() {
            if body.len() - rest.len() > limits::EVENT_CHUNK {
                return Err(self.damaged("a chunk has more than 256 KiB of records"));
            }
            let value;
            (value, rest) = postcard::take_from_bytes(rest)
                .map_err(|_| self.damaged("a record does not decode"))?;
            values.push(value);
        }
        Ok(values)
    }
}

/// An open trace.
pub struct Trace {
    container: Container,
    header: Header,
    summary: Option<Summary>,
    streams: Vec<StreamInfo>,
    files: BTreeMap<FileId, FileInfo>,
    modules: BTreeMap<StreamId, Vec<Mapped>>,
    unpacked: RefCell<HashMap<FileId, Arc<[u8]>>>,
}

impl Trace {
    /// Opens the trace at `path`. One that was cut short opens as far as it goes.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let container = Container::open(path)?;
        if container.len_of(Topic::Catalog) > limits::CATALOG {
            return Err(container.damaged("its catalog is over 256 MiB"));
        }
        let (mut header, mut summary, mut streams) = (None, None, Vec::new());
        let (mut files, mut modules) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for chunk in container.of(Topic::Catalog) {
            for entry in container.decode(&container.unpack(chunk)?)? {
                match entry {
                    Entry::Header(found) => header = Some(found),
                    Entry::File(file) => drop(files.insert(file.id, file)),
                    Entry::Stream(stream) => streams.push(stream),
                    Entry::Module(stream, mapped) => {
                        modules.entry(stream).or_default().push(mapped)
                    }
                    Entry::Summary(found) => summary = Some(found),
                }
            }
        }
        streams.retain(|stream| !container.of(Topic::Events(stream.id.0)).is_empty());
        Ok(Self {
            header: header.ok_or_else(|| container.damaged("it is cut off before its header"))?,
            container,
            summary,
            streams,
            files,
            modules,
            unpacked: RefCell::default(),
        })
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.container.path
    }

    /// What was recorded.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// How the run went. `None` if the trace was cut short.
    pub fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }

    /// The streams, in the order in which they began.
    pub fn streams(&self) -> &[StreamInfo] {
        &self.streams
    }

    /// The stream with this number.
    pub fn stream(&self, id: StreamId) -> Option<&StreamInfo> {
        self.streams.iter().find(|stream| stream.id == id)
    }

    /// The code that a stream has mapped at any time, what it inherited included.
    pub fn modules(&self, stream: StreamId) -> &[Mapped] {
        self.modules.get(&stream).map_or(&[], Vec::as_slice)
    }

    /// The stored files.
    pub fn files(&self) -> impl Iterator<Item = &FileInfo> {
        self.files.values()
    }

    /// The description of a stored file.
    pub fn file(&self, id: FileId) -> Result<&FileInfo, Error> {
        let missing = || self.container.damaged("a stored file is missing");
        self.files.get(&id).ok_or_else(missing)
    }

    /// The stored file of this kind that was at `path`.
    pub fn find(&self, kind: FileKind, path: &Path) -> Option<FileId> {
        let found = self
            .files()
            .find(|file| file.kind == kind && file.path == path);
        found.map(|file| file.id)
    }

    /// One of the pieces that make up a stored file, counted from 0. `None` past the last.
    pub fn piece(&self, id: FileId, index: usize) -> Result<Option<Vec<u8>>, Error> {
        let chunk = self.container.of(Topic::File(id.0)).get(index);
        chunk.map(|chunk| self.container.unpack(chunk)).transpose()
    }

    /// The contents of a stored file. They are unpacked once.
    pub fn contents(&self, id: FileId) -> Result<Arc<[u8]>, Error> {
        let listed_len = self.file(id)?.len;
        if let Some(known) = self.unpacked.borrow().get(&id) {
            return Ok(known.clone());
        }
        let len = self.container.len_of(Topic::File(id.0));
        if len != listed_len {
            return Err(self.container.damaged("a stored file has the wrong length"));
        }
        if len > limits::WHOLE_FILE {
            return Err(self.container.damaged("a stored file is over 16 GiB"));
        }
        self.container.check_room(len)?;
        // Collected in place, since a debug binary is too large to copy for nothing.
        let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, len as usize).collect();
        let mut rest = Arc::get_mut(&mut bytes).expect("it is not shared yet");
        for chunk in self.container.of(Topic::File(id.0)) {
            let piece;
            (piece, rest) = rest.split_at_mut(chunk.0.len as usize);
            self.container.unpack_into(chunk, piece)?;
        }
        self.unpacked.borrow_mut().insert(id, bytes.clone());
        Ok(bytes)
    }

    /// Checks every chunk against its checksum.
    pub fn check(&self) -> Result<(), Error> {
        let mut chunks = self.container.chunks.values().flatten();
        chunks.try_for_each(|chunk| self.container.packed(chunk).map(drop))
    }

    /// A cursor at the first event of a stream.
    pub fn events(&self, stream: StreamId) -> Result<Cursor, Error> {
        Cursor::first(self, stream)
    }

    /// The last event of a stream.
    pub fn last_event(&self, stream: StreamId) -> Result<Option<Event>, Error> {
        let count = self.container.of(Topic::Events(stream.0)).len();
        Ok(self.batch(stream, count.saturating_sub(1))?.last().cloned())
    }

    pub(crate) fn batch(&self, stream: StreamId, index: usize) -> Result<Batch, Error> {
        let container = &self.container;
        let Some(chunk) = container.of(Topic::Events(stream.0)).get(index) else {
            return Ok(Batch::default());
        };
        let (body, damaged) = (container.unpack(chunk)?, || {
            container.damaged("a call does not decode")
        });
        let [events, shapes, data] = match chunk.0.topic {
            Topic::Calls(_) => postcard::from_bytes::<[&[u8]; 3]>(&body).map_err(|_| damaged())?,
            _ => [&body[..], &[], &[]],
        };
        let mut events = container.decode(events)?;
        if container.version > 1 {
            sum_steps(&mut events);
        }
        let batch = Batch::new(events, shapes, data);
        batch
            .filter(|batch| batch.last().is_some())
            .ok_or_else(damaged)
    }
}

/// Each event of a chunk gives its serial number and its ticks as steps from the one before.
fn sum_steps(events: &mut [Event]) {
    let (mut serial, mut ticks) = (0_u64, 0_u64);
    for event in events {
        (serial, ticks) = (
            serial.wrapping_add(event.serial),
            ticks.wrapping_add(event.ticks.0),
        );
        (event.serial, event.ticks.0) = (serial, ticks);
    }
}
