//! Memory that changes behind a stream's back: by another process, or by a write to its file.
//!
//! Just before that can happen, the stream's view is copied. When it next runs, what differs from
//! the copy is logged as input.

use reprise_abi::{AddressRange, StreamId};
use reprise_machine::Region;
use reprise_trace::{Backing, Effect, SharedId};
use rustc_hash::FxHashSet;

use crate::files::Inode;
use crate::recorder::Recorder;
use crate::stream::{Stream, differences};

/// Memory that several streams may map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    Anonymous(SharedId),
    File(Inode),
}

/// What each number in the trace stands for. A file gets a new one whenever it is mapped afresh.
#[derive(Default)]
pub struct Objects {
    by_id: Vec<Object>,
    files: FxHashSet<Inode>,
}

impl Objects {
    /// The object that a region shows, with its number and the offset.
    pub fn behind(&self, region: &Region) -> Option<(Object, SharedId, u64)> {
        match region.backing {
            Backing::Shared(id, offset) => Some((self.by_id[id.0 as usize], id, offset)),
            _ => None,
        }
    }

    /// Whether any file has been mapped as shared.
    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    fn add(&mut self, file: Option<Inode>) -> SharedId {
        let id = SharedId(self.by_id.len() as u32);
        self.by_id
            .push(file.map_or(Object::Anonymous(id), Object::File));
        self.files.extend(file);
        id
    }
}

/// The shared regions of a stream as it last saw them, where they may since have changed.
#[derive(Default)]
pub struct Snapshots(Vec<(Region, Vec<u8>)>);

impl Stream {
    /// Logs what has changed since the snapshots were taken.
    pub fn catch_up(&mut self) {
        for (region, old) in std::mem::take(&mut self.snapshots.0) {
            if let Backing::Shared(id, offset) = region.backing {
                self.log_shared(id, offset, differences(&old, &self.contents(region.range)));
            }
        }
    }

    /// Logs all that is in a part of an object which has just come into view.
    pub fn log_view(&mut self, range: AddressRange, id: SharedId, offset: u64, is_new: bool) {
        let contents = self.contents(range);
        let stretches = match is_new {
            true => differences(&[], &contents),
            false => vec![(0, contents)],
        };
        self.log_shared(id, offset, stretches);
    }

    fn log_shared(&mut self, id: SharedId, offset: u64, stretches: Vec<(u64, Vec<u8>)>) {
        let write = |(start, bytes)| Effect::WriteShared(id, offset + start, bytes);
        self.effects.extend(stretches.into_iter().map(write));
    }
}

impl Recorder<'_> {
    /// The number for a new shared mapping, and whether the object is new to the trace.
    pub fn share(&mut self, stream: StreamId, file: Option<Inode>) -> (SharedId, bool) {
        let stream = &mut self.streams[stream];
        stream.heritage.shares = true;
        let mut shown = stream
            .machine
            .space()
            .regions()
            .filter_map(|region| self.objects.behind(region));
        match shown.find(|&(object, ..)| Some(object) == file.map(Object::File)) {
            Some((_, id, _)) => (id, false),
            None => (self.objects.add(file), true),
        }
    }

    /// Prepares the other streams for this one to run.
    pub fn expose(&mut self, id: StreamId) {
        let stream = &self.streams[id];
        if !stream.heritage.shares || self.streams.0.len() == 1 {
            return;
        }
        let writable = stream
            .machine
            .space()
            .regions()
            .filter(|region| region.protection.writable());
        let objects: Vec<_> = writable
            .filter_map(|region| Some(self.objects.behind(region)?.0))
            .collect();
        if !objects.is_empty() {
            self.snapshot(Some(id), |object| objects.contains(&object));
        }
    }

    /// Prepares every stream for a change to one file, or else to any.
    pub fn expose_file(&mut self, file: Option<Inode>) {
        if file.is_none_or(|file| self.objects.files.contains(&file)) {
            let is_it = |inode| file.is_none_or(|file| file == inode);
            self.snapshot(
                None,
                |object| matches!(object, Object::File(inode) if is_it(inode)),
            );
        }
    }

    /// Copies the views of the chosen objects, in every stream but one.
    pub fn snapshot(&mut self, except: Option<StreamId>, is_chosen: impl Fn(Object) -> bool) {
        for (&id, stream) in &mut self.streams.0 {
            if Some(id) == except || !stream.heritage.shares {
                continue;
            }
            let is_wanted = |region: &&Region| {
                self.objects
                    .behind(region)
                    .is_some_and(|(object, ..)| is_chosen(object))
                    && !stream.snapshots.0.iter().any(|(taken, _)| taken == *region)
            };
            let wanted = stream.machine.space().regions().filter(is_wanted);
            let copies: Vec<_> = wanted
                .map(|region| (*region, stream.contents(region.range)))
                .collect();
            stream.snapshots.0.extend(copies);
        }
    }
}
