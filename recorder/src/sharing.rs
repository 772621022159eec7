//! Memory that changes while a stream is not running: by another process, or by a write to its file.
//!
//! Just before that can happen, the stream's view is copied. When it next runs, what differs from
//! the copy is logged as input. A private mapping is such a view too: it shows its file in every
//! page that the program has not written.

use std::fs::File;
use std::ops::Range;
use std::rc::Rc;

use reprise_abi::{Address, AddressRange, PAGE_SIZE, StreamId, ThreadId};
use reprise_machine::Region;
use reprise_trace::{Backing, Effect, SharedId};
use rustc_hash::FxHashSet;

use crate::access::with_access;
use crate::model::inode::Inode;
use crate::model::objects::{Object, WHOLE};
use crate::model::snapshot::Snapshot;
use crate::model::stream::{Stream, differences};
use crate::recorder::Recorder;
use crate::{Result, procfs};

/// With more snapshots than this, a stream gets them of whole regions, which ends their growth.
const MANY_SNAPSHOTS: usize = 64;

impl Stream {
    /// Logs what has changed since the snapshots were taken.
    pub fn log_outside_changes(&mut self) {
        let snapshots = std::mem::take(&mut self.snapshots).into_iter();
        for (region, old) in snapshots.flat_map(Snapshot::into_parts) {
            let (start, new) = (region.range.start, self.contents(region.range));
            match region.backing {
                Backing::Shared(id, offset) => self.log_shared(id, offset, differences(&old, &new)),
                Backing::CopyOnWrite(id, offset) => {
                    // A page that has changed shows the file, whether or not it did before.
                    for (at, bytes) in differences(&old, &new) {
                        let pages = AddressRange::sized(start + at, bytes.len() as u64).pages();
                        let mut bytes = self.contents(pages);
                        bytes.resize(pages.len() as usize, 0);
                        self.changed(Effect::Discard(pages));
                        self.log_shared(id, offset + (pages.start - start), vec![(0, bytes)]);
                    }
                }
                _ => self.log_private(start, &old, &new),
            }
        }
    }

    fn log_private(&mut self, start: Address, old: &[u8], new: &[u8]) {
        let stretches = differences(old, new).into_iter();
        let mut stretches = Vec::from_iter(stretches.flat_map(|it| changed_runs(old, it)));
        // A replay's file grows as far as it is written, and this one may have grown by zeros.
        if let Some(&last) = new.last().filter(|_| new.len() > old.len()) {
            stretches.push((new.len() as u64 - 1, vec![last]));
        }
        for (at, bytes) in stretches {
            let range = AddressRange::sized(start + at, bytes.len() as u64);
            self.machine.note_write(range);
            self.effects.push(Effect::Write(range.start, bytes));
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

    fn take_snapshot(
        &mut self,
        region: Region,
        mut range: AddressRange,
        sparse_file: Option<Rc<File>>,
    ) {
        if self.snapshots.len() >= MANY_SNAPSHOTS {
            range = region.range;
        }
        let mut taken = self.snapshots.iter();
        if !taken.any(|taken| taken.region.range.covers(range))
            && let Some(part) = region.part(range)
        {
            let snapshot = Snapshot::take(part, sparse_file, |it| self.contents(it));
            self.snapshots.push(snapshot);
        }
    }
}

/// Leaves the unchanged bytes out of a short stretch, or `origin` would take them for written.
fn changed_runs(old: &[u8], (start, bytes): (u64, Vec<u8>)) -> Vec<(u64, Vec<u8>)> {
    if bytes.len() as u64 > PAGE_SIZE {
        return vec![(start, bytes)];
    }
    let mut runs: Vec<(u64, Vec<u8>)> = Vec::new();
    for (at, byte) in (start..).zip(bytes) {
        match runs.last_mut() {
            _ if old.get(at as usize).unwrap_or(&0) == &byte => {}
            Some((from, run)) if *from + run.len() as u64 == at => run.push(byte),
            _ => runs.push((at, vec![byte])),
        }
    }
    runs
}

impl Recorder<'_> {
    /// The object that a region shows, as shared or as private, and from which offset.
    pub fn shown_by(&self, region: &Region) -> Option<(Object, u64)> {
        if let Backing::File(id, offset) = region.backing {
            let &(inode, first) = self.kernel.files.mapped.sources.get(&id)?;
            return Some((Object::File(inode), first + offset));
        }
        let (id, offset) = region.backing.object()?;
        Some((self.kernel.objects.by_id[id.0 as usize], offset))
    }

    /// Every region of every stream that shows an object, with that and the offset.
    pub fn views(&self) -> impl Iterator<Item = (StreamId, Region, Object, u64)> {
        self.tree.streams.iter().flat_map(move |(&id, stream)| {
            stream.machine.space().regions().filter_map(move |region| {
                let (object, offset) = self.shown_by(region)?;
                Some((id, *region, object, offset))
            })
        })
    }

    /// The number for a new shared mapping, and whether the object is new to the trace.
    pub fn share(&mut self, stream: StreamId, file: Option<Inode>) -> (SharedId, bool) {
        let stream = &mut self.tree.streams[stream];
        stream.inherited.shares = true;
        let regions = stream.machine.space().regions();
        let mut shown = regions.filter_map(|region| Some(region.backing.object()?.0));
        let known = shown
            .find(|id| Some(self.kernel.objects.by_id[id.0 as usize]) == file.map(Object::File));
        known.map_or_else(|| (self.kernel.objects.add(file), true), |id| (id, false))
    }

    /// The objects that a stream's stores can reach.
    pub fn writable_objects(&self, id: StreamId) -> Vec<(Object, SharedId)> {
        let regions = self.tree.streams[id].machine.space().regions();
        let writable = regions.filter(|region| region.protection.writable());
        let behind = writable.filter_map(|region| self.kernel.objects.behind(region));
        behind.map(|(object, id, _)| (object, id)).collect()
    }

    /// Prepares the other streams for this one to run.
    pub fn snapshot_others(&mut self, id: StreamId) {
        if !self.tree.streams[id].inherited.shares || self.tree.streams.len() == 1 {
            return;
        }
        let writable = self.writable_objects(id).into_iter();
        let objects: FxHashSet<_> = writable.map(|(object, _)| object).collect();
        if !objects.is_empty() {
            self.snapshot(Some(id), WHOLE, |object| objects.contains(&object));
        }
    }

    /// Copies the views of some offsets of the chosen objects, in every stream but one. Where those
    /// are paged, only what is stored may change.
    pub fn snapshot(
        &mut self,
        except: Option<StreamId>,
        offsets: Range<u64>,
        is_chosen: impl Fn(Object) -> bool,
    ) {
        let views = self.views();
        let chosen = views.filter(|&(id, _, object, _)| Some(id) != except && is_chosen(object));
        for (id, region, object, first) in chosen.collect::<Vec<_>>() {
            // A stored copy of a file may lack its start.
            let lacked = first - region.offsets().start;
            let offsets = offsets.start.saturating_sub(lacked)..offsets.end.saturating_sub(lacked);
            for piece in self.stored_pieces(region) {
                if let Some(part) = piece.showing(offsets.clone()) {
                    let file = self.kernel.objects.sparse_files.get(&object).cloned();
                    self.tree.streams[id].take_snapshot(piece, part.range, file);
                }
            }
        }
    }

    /// Ensures that stores to a thread's shared mappings show wherever they natively would.
    pub fn connect_views(&mut self, thread: ThreadId) -> Result<()> {
        let id = self.tree.threads[thread].stream;
        if !self.tree.streams[id].inherited.shares {
            return Ok(());
        }
        let writable = self.writable_objects(id);
        for &(object, _) in &writable {
            if let Object::File(inode) = object {
                self.expect_stores(inode);
            }
        }
        let regions = self.tree.streams[id].machine.space().regions();
        let private = regions.filter(|it| !writable.is_empty() && it.is_private_file());
        let aliases = private.filter_map(|region| {
            let (shown, offset) = self.shown_by(region)?;
            let &(_, object) = writable.iter().find(|&&(object, _)| object == shown)?;
            Some((*region, object, offset))
        });
        for (region, object, offset) in aliases.collect::<Vec<_>>() {
            self.rebase(thread, region, object, offset)?;
        }
        self.store_writable()?;
        self.snapshot_others(id);
        Ok(())
    }

    /// Logs a private region as a view of a shared object. A store to that needs no system call, so
    /// only the replay's own kernel can show it at the right moment.
    fn rebase(
        &mut self,
        id: ThreadId,
        region: Region,
        object: SharedId,
        offset: u64,
    ) -> Result<()> {
        self.expose(id, region.range)?;
        let (thread, stream) = self.tree.both(id);
        let (range, backing) = (region.range, Backing::CopyOnWrite(object, offset));
        let copied = with_access(&mut thread.tracee, |it| {
            procfs::copied_pages(it.tid(), range)
        })?;
        let contents = stream.contents(range);
        stream.changed(Effect::Map(range, region.protection, backing));
        let (mut at, page) = (0, PAGE_SIZE as usize);
        for run in copied[..contents.len() / page].chunk_by(bool::eq) {
            let bytes = contents[at..][..run.len() * page].to_vec();
            stream.effects.push(match run[0] {
                true => Effect::Write(range.start + at as u64, bytes),
                false => Effect::WriteShared(object, offset + at as u64, bytes),
            });
            at += run.len() * page;
        }
        Ok(())
    }
}
