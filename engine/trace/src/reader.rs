//! Reading a trace. Opening reads only the catalog; files and events are unpacked when asked for.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use memchr::memmem::Finder;
use reprise_abi::{Moment, StreamId};

use crate::catalog::Entry;
use crate::chunk::Topic;
use crate::container::Container;
use crate::cursor::Batch;
use crate::{
    Cursor, Effect, Environment, Error, Event, FileId, FileInfo, FileKind, Header, Mapped, Origin,
    Parts, StreamInfo, Summary, limits,
};

/// An open trace.
pub struct Trace {
    pub(crate) container: Container,
    header: Header,
    environment: Environment,
    summary: Option<Summary>,
    streams: Vec<StreamInfo>,
    files: BTreeMap<FileId, FileInfo>,
    parts: BTreeMap<FileId, Parts>,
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
        let (mut environment, mut parts) = (Environment::default(), BTreeMap::new());
        for chunk in container.of(Topic::Catalog) {
            for entry in container.entries(chunk)? {
                match entry {
                    Entry::Header(found) => header = Some(found),
                    Entry::File(file) => {
                        if file.kind == FileKind::Partial {
                            parts.insert(file.id, Parts::default());
                        }
                        files.insert(file.id, file);
                    }
                    Entry::Part(id, offset) => {
                        let both = files.get_mut(&id).zip(parts.get_mut(&id));
                        both.and_then(|(file, parts)| add_part(&container, file, parts, offset))
                            .ok_or_else(|| container.damaged("a part of a file does not fit"))?
                    }
                    Entry::Stream(stream) => streams.push(stream),
                    Entry::Module(stream, mapped) => {
                        modules.entry(stream).or_default().push(mapped)
                    }
                    Entry::Summary(found) => summary = Some(found),
                    Entry::Variables(stream, names, places) => {
                        environment.names.extend(names);
                        environment.places.insert(stream, places);
                    }
                    Entry::Values(values) => environment.values.extend(values),
                    Entry::Walk(stream, walk) => drop(environment.walks.insert(stream, walk)),
                }
            }
        }
        streams.retain(|stream| !container.of(Topic::Events(stream.id.0)).is_empty());
        let mut header =
            header.ok_or_else(|| container.damaged("it is cut off before its header"))?;
        let variables = streams.iter().take(1).flat_map(|it| environment.of(it.id));
        let kept = variables.filter_map(|(name, value)| Some((name.into(), value?.into())));
        header.environment.extend(kept);
        Ok(Self {
            header,
            environment,
            container,
            summary,
            streams,
            files,
            parts,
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

    /// The variables of its processes. It has none if the header holds the whole environment.
    pub fn environment(&self) -> &Environment {
        &self.environment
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

    /// The moments of the forks that have led to a stream, the latest first.
    pub fn forks_before(&self, stream: StreamId) -> impl Iterator<Item = Moment> {
        // Only a forged trace has a parent that is younger than its child.
        let fork_of = |child: StreamId| match self.stream(child)?.origin {
            Origin::Fork(at) if at.stream < child => Some(at),
            _ => None,
        };
        std::iter::successors(fork_of(stream), move |at| fork_of(at.stream))
    }

    /// The stream that started the program which a stream runs: itself, unless it is a fork.
    pub fn root_of(&self, stream: StreamId) -> StreamId {
        (self.forks_before(stream).last()).map_or(stream, |at| at.stream)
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
        let is_it = |file: &&FileInfo| file.kind == kind && file.path == path;
        self.files().find(is_it).map(|file| file.id)
    }

    /// What is stored of a file, if it is a partial one.
    pub fn parts(&self, id: FileId) -> Option<&Parts> {
        self.parts.get(&id)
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
        self.unpack_pieces(id, Arc::get_mut(&mut bytes).expect("it is not shared yet"))?;
        self.unpacked.borrow_mut().insert(id, bytes.clone());
        Ok(bytes)
    }

    fn unpack_pieces(&self, id: FileId, mut room: &mut [u8]) -> Result<(), Error> {
        for chunk in self.container.of(Topic::File(id.0)) {
            let piece;
            (piece, room) = room.split_at_mut(chunk.0.len as usize);
            self.container.unpack_into(chunk, piece)?;
        }
        Ok(())
    }

    /// Gives each write its bytes, where those are stored apart.
    fn fill_in_bulk(&self, events: &mut [Event]) -> Result<(), Error> {
        let mut room = limits::BULK;
        for effect in events.iter_mut().flat_map(|event| &mut event.effects) {
            if let Effect::BulkWrite(address, id) = *effect {
                let len = self.container.len_of(Topic::File(id.0));
                let too_large = || self.container.damaged("an event is over 4 GiB");
                room = room.checked_sub(len).ok_or_else(too_large)?;
                self.container.check_room(len)?;
                let mut bytes = vec![0; len as usize];
                self.unpack_pieces(id, &mut bytes)?;
                *effect = Effect::Write(address, bytes);
            }
        }
        Ok(())
    }

    /// Checks every chunk against its checksum.
    pub fn check(&self) -> Result<(), Error> {
        let mut chunks = self.container.in_order().into_iter();
        chunks.try_for_each(|chunk| self.container.packed(chunk).map(drop))
    }

    /// For each of `texts`, whether it stands anywhere in the trace but in a binary or its debug info.
    pub fn search(&self, texts: &[Finder<'_>]) -> Result<Vec<bool>, Error> {
        let mut found = vec![false; texts.len()];
        let is_binary = |id| {
            let kind = self.files.get(&FileId(id)).map(|file| file.kind);
            matches!(kind, Some(FileKind::Elf | FileKind::DebugInfo))
        };
        // A text may lie across two pieces of a file.
        let longest = texts.iter().map(|it| it.needle().len()).max().unwrap_or(0);
        let mut ends = HashMap::<Topic, Vec<u8>>::new();
        for chunk in self.container.in_order() {
            if !matches!(chunk.0.topic, Topic::File(id) if is_binary(id)) {
                let bytes = self.container.unpack(chunk)?;
                let end = bytes[bytes.len().saturating_sub(longest)..].to_vec();
                let mut seam = ends.insert(chunk.0.topic, end).unwrap_or_default();
                seam.extend(bytes.iter().take(longest));
                for (text, is_found) in texts.iter().zip(&mut found) {
                    *is_found |= text.find(&bytes).or(text.find(&seam)).is_some();
                }
            }
        }
        Ok(found)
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
        self.stored_batch(stream, index, |events| {
            if let Some(first) = events.first_mut().filter(|_| index == 0) {
                first.effects.extend(self.environment.effects(stream));
            }
            self.fill_in_bulk(events)
        })
    }

    /// One chunk of a stream's events. `complete` may add to those that are no packed calls.
    pub(crate) fn stored_batch(
        &self,
        stream: StreamId,
        index: usize,
        complete: impl FnOnce(&mut [Event]) -> Result<(), Error>,
    ) -> Result<Batch, Error> {
        let container = &self.container;
        let Some(chunk) = container.of(Topic::Events(stream.0)).get(index) else {
            return Ok(Batch::default());
        };
        let body = container.unpack(chunk)?;
        let damaged = || container.damaged("a call does not decode");
        let [events, shapes, data] = match chunk.0.topic {
            Topic::Calls(_) => postcard::from_bytes::<[&[u8]; 3]>(&body).map_err(|_| damaged())?,
            _ => [&body[..], &[], &[]],
        };
        let mut events = container.decode(events)?;
        if container.version > 1 {
            sum_steps(&mut events);
        }
        complete(&mut events)?;
        let batch = Batch::new(events, shapes, data).filter(|it| it.last().is_some());
        batch.ok_or_else(damaged)
    }
}

/// Places the next piece of a partial file, if it has one that fits there.
fn add_part(
    container: &Container,
    file: &mut FileInfo,
    parts: &mut Parts,
    offset: u64,
) -> Option<()> {
    let (head, _) = container.of(Topic::File(file.id.0)).get(parts.count())?;
    parts.add(offset..offset.checked_add(head.len.into())?)?;
    file.len = parts.bytes();
    Some(())
}

/// Each event of a chunk gives its serial number and its ticks as steps from the one before.
fn sum_steps(events: &mut [Event]) {
    let (mut serial, mut ticks) = (0_u64, 0_u64);
    for event in events {
        serial = serial.wrapping_add(event.serial);
        ticks = ticks.wrapping_add(event.ticks.0);
        (event.serial, event.ticks.0) = (serial, ticks);
    }
}
