//! Demand paging: of a large mapped file, only the parts that the program reaches are stored.
//!
//! The rest is *hidden*: the process has no right to it, though our model says that it has. The first
//! access faults, and a block is stored and revealed. That is no event, since a replay has each part
//! from the start. So a part is stored before anything can change it, for every mapping that shows it.

use std::fs::Metadata;
use std::ops::Range;
use std::path::Path;

use nix::sys::statfs::{HUGETLBFS_MAGIC, statfs};
use reprise_abi::syscall::{Buffered, Call, Plan, Sysno, classes, offered};
use reprise_abi::{Address, AddressRange, PAGE_SIZE, Pid, Protection, StreamId, ThreadId};
use reprise_machine::Region;
use reprise_trace::{Effect, FileId, Parts};
use rustc_hash::FxHashSet;

use crate::Result;
use crate::files::FILE_PIECE;
use crate::model::objects::Object;
use crate::outsiders::MOST_COPIED;
use crate::recorder::Recorder;

const MOST_VECTOR: u64 = (libc::UIO_MAXIOV as usize * size_of::<libc::iovec>()) as u64;
const FIRST_BLOCK: u64 = 64 << 10;
/// Blocks double in size with each so many that a process has reached. That bounds both its faults and
/// its number of mappings, which the kernel limits.
const BLOCKS_PER_DOUBLING: u64 = 256;

/// The start of a new mapping that lies within its file, if that is worth paging. `link` leads to the
/// file. Smaller mappings are copied whole, which lets us record what outsiders write to them.
pub fn paged_part(
    range: AddressRange,
    offset: u64,
    link: &Path,
    file: &Metadata,
) -> Option<AddressRange> {
    let len = file.len().saturating_sub(offset).min(range.len());
    let has_small_pages = || statfs(link).is_ok_and(|it| it.filesystem_type() != HUGETLBFS_MAGIC);
    (len > MOST_COPIED && file.is_file() && has_small_pages())
        .then(|| AddressRange::sized(range.start, len).pages())
}

impl Recorder<'_> {
    /// What is stored of a region, if it is paged.
    pub fn parts_of(&self, region: &Region) -> Option<&Parts> {
        self.log.trace.parts(region.partial?)
    }

    /// The pieces of a region that a store may have reached: all of it, unless it is paged.
    pub fn stored_pieces(&self, region: Region) -> Vec<Region> {
        let Some(parts) = self.parts_of(&region) else {
            return vec![region];
        };
        let stored = parts.within(region.offsets());
        stored.filter_map(|it| region.showing(it)).collect()
    }

    pub fn paged_regions(&self, id: StreamId, range: AddressRange) -> Vec<Region> {
        let regions = self.tree.streams[id].machine.space().within(range);
        regions.filter(|it| it.partial.is_some()).collect()
    }

    /// Starts to page a range that has just been mapped.
    pub fn start_paging(&mut self, id: ThreadId, range: AddressRange, file: FileId) -> Result<()> {
        let stream = self.tree.stream_of(id);
        stream.inherited.pages = true;
        stream.changed(Effect::Partial(range, file));
        self.configure_buffer(self.tree.threads[id].stream);
        self.store_writable()?;
        self.hide(id, range)
    }

    /// Hides what is not stored of a range, whose rights the kernel has just set.
    pub fn hide(&mut self, id: ThreadId, range: AddressRange) -> Result<()> {
        let stream = self.tree.threads[id].stream;
        for region in self.paged_regions(stream, range) {
            // The translator reads code without a fault.
            if region.protection.executable() {
                self.store_region(stream, region)?;
            }
            for hole in self.holes_in(region) {
                self.set_rights(id, hole.range, Protection::NONE)?;
            }
        }
        Ok(())
    }

    /// Gives a range its true rights, though it may not be stored. No thread may run until it is
    /// hidden again, or logged anew.
    pub fn expose(&mut self, id: ThreadId, range: AddressRange) -> Result<()> {
        let regions = self.paged_regions(self.tree.threads[id].stream, range);
        (regions.into_iter()).try_for_each(|it| self.set_rights(id, it.range, it.protection))
    }

    /// Stores the blocks around a range, and lets a thread's process reach them.
    pub fn reveal(&mut self, id: ThreadId, range: AddressRange) -> Result<()> {
        let stream = self.tree.threads[id].stream;
        for wanted in self.paged_regions(stream, range) {
            let (block, offsets) = (self.block_len(stream), wanted.offsets());
            let offsets = offsets.start / block * block..offsets.end.next_multiple_of(block);
            let whole = self.tree.machine(id).space().at(wanted.range.start);
            let Some(region) = whole.and_then(|it| it.showing(offsets)) else {
                continue;
            };
            self.store_region(stream, region)?;
            if let Some((object, ..)) = self.kernel.objects.behind(&region)
                && region.protection.writable()
            {
                self.store_object(object, region.offsets())?;
                self.snapshot(Some(stream), region.offsets(), |it| it == object);
            }
            self.set_rights(id, region.range, region.protection)?;
        }
        Ok(())
    }

    /// Reveals what the kernel may read or write in a call, as far as we can tell beforehand.
    pub fn reveal_operands(&mut self, id: ThreadId, call: &Call) -> Result<()> {
        let Some(sysno) = call.sysno() else {
            return Ok(());
        };
        if sysno == Sysno::process_vm_readv
            && let Some(&other) = self.tree.by_tid.get(&Pid(call.int(0)))
            && self.tree.threads[other].stream != self.tree.threads[id].stream
            && self.tree.stream_of(other).inherited.pages
        {
            self.unless_killed(other, |this| match this.end_wait(other)? {
                true => this.reveal(other, AddressRange::ALL),
                false => Ok(()),
            })?;
        }
        let stream = self.tree.stream_of(id);
        if !stream.inherited.pages {
            return Ok(());
        }
        let (memory, mut ranges) = (&stream.machine, Vec::new());
        if faults_in_range(call) {
            ranges.push(AddressRange::sized(call.pointer(0), call.args[1]));
        } else if !classes::names_mappings(sysno) {
            ranges.extend(
                call.args
                    .map(|it| AddressRange::sized(Address(it), PAGE_SIZE)),
            );
            // A vector may be longer than that.
            ranges.extend(
                (sysno == Sysno::writev).then(|| AddressRange::sized(call.pointer(1), MOST_VECTOR)),
            );
            ranges.extend(offered(call, memory).into_iter().flatten());
            if let Ok(plan) = Plan::new(*call, memory) {
                ranges.extend(plan.room());
            }
        }
        (ranges.into_iter()).try_for_each(|range| self.reveal(id, range))
    }

    /// Reveals all that a process has, after a call has failed on a bad address: it may have followed
    /// a pointer that we do not know of. Says whether the call is worth making again.
    pub fn reveal_after_failure(&mut self, id: ThreadId, call: &Call) -> Result<bool> {
        // These have no other pointers, and std tries one of them on a null to see if it exists.
        if Buffered::of(call).is_some() {
            return Ok(false);
        }
        let stream = self.tree.threads[id].stream;
        let at = Some(self.tree.moment_of(id));
        let retries = !self.paged_regions(stream, AddressRange::ALL).is_empty()
            && std::mem::replace(&mut self.tree.threads[id].retried_at, at) != at;
        if retries {
            self.reveal(id, AddressRange::ALL)?;
        }
        Ok(retries)
    }

    /// Stores some offsets of an object that are about to change, wherever they are paged.
    pub fn store_object(&mut self, object: Object, offsets: Range<u64>) -> Result<()> {
        let views = self
            .views()
            .filter(|it| it.2 == object && it.1.partial.is_some());
        let parts = views.filter_map(|(id, it, ..)| Some((id, it.showing(offsets.clone())?)));
        (Vec::from_iter(parts).into_iter()).try_for_each(|(id, it)| self.store_region(id, it))
    }

    /// Likewise, for all that the program's stores can reach.
    pub fn store_writable(&mut self) -> Result<()> {
        if !self.tree.streams.values().any(|it| it.inherited.pages) {
            return Ok(());
        }
        let views = self.views().map(|(_, region, object, _)| (region, object));
        let writable = views.filter(|(it, _)| it.is_shared() && it.protection.writable());
        for (region, object) in Vec::from_iter(writable) {
            let is_another = |it: Region| it.partial.is_some() && it.partial != region.partial;
            if self.views().any(|it| it.2 == object && is_another(it.1)) {
                for piece in self.stored_pieces(region) {
                    self.store_object(object, piece.offsets())?;
                }
            }
        }
        Ok(())
    }

    fn holes_in(&self, region: Region) -> Vec<Region> {
        let holes = self.parts_of(&region).map(|it| it.holes(region.offsets()));
        let holes = holes.into_iter().flatten();
        holes.filter_map(|it| region.showing(it)).collect()
    }

    fn store_region(&mut self, id: StreamId, region: Region) -> Result<()> {
        let Some(file) = region.partial else {
            return Ok(());
        };
        for hole in self.holes_in(region) {
            let pieces = hole.range.pieces(FILE_PIECE);
            for piece in pieces.filter_map(|it| hole.part(it)) {
                // The file may have become shorter.
                let mut bytes = self.tree.streams[id].contents(piece.range);
                bytes.resize(piece.range.len() as usize, 0);
                self.log.trace.part(file, piece.offsets().start, bytes)?;
            }
        }
        Ok(())
    }

    fn block_len(&self, id: StreamId) -> u64 {
        let regions = self.tree.streams[id].machine.space().regions();
        let files: FxHashSet<_> = regions.filter_map(|it| it.partial).collect();
        let parts = files.into_iter().filter_map(|it| self.log.trace.parts(it));
        let stored: u64 = parts.map(Parts::bytes).sum();
        (FIRST_BLOCK + stored / BLOCKS_PER_DOUBLING + 1).next_power_of_two() / 2
    }

    fn set_rights(&mut self, id: ThreadId, range: AddressRange, rights: Protection) -> Result<()> {
        let call = Call::new(Sysno::mprotect, [range.start.0, range.len(), rights.bits()]);
        let tracee = &mut self.tree.threads[id].tracee;
        tracee.demand("change the rights to a large mapped file", call)?;
        Ok(())
    }
}

/// Whether a call brings in the pages of the range that it names, or needs the right to.
fn faults_in_range(call: &Call) -> bool {
    use libc::{MADV_POPULATE_READ, MADV_POPULATE_WRITE, MADV_REMOVE};
    match call.sysno() {
        Some(Sysno::madvise) => {
            [MADV_POPULATE_READ, MADV_POPULATE_WRITE, MADV_REMOVE].contains(&call.int(2))
        }
        other => matches!(other, Some(Sysno::mlock | Sysno::mlock2)),
    }
}
