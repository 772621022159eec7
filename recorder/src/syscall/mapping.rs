//! The calls that change the address space.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use libc::{EINVAL, ENOMEM, MAP_ANONYMOUS, MAP_FIXED, MAP_SHARED, MAP_SHARED_VALIDATE};
use libc::{MADV_DONTFORK, MADV_DONTNEED, MADV_DONTNEED_LOCKED, MADV_FREE, MADV_WIPEONFORK};
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, Protection, ThreadId};
use reprise_machine::{Doing, Region, limits};
use reprise_trace::{Backing, Effect, Kind, SharedId};

use super::{Answer, Failure, fail};
use crate::access::with_access;
use crate::environment::memory_file;
use crate::files::FILE_PIECE;
use crate::model::inode::Inode;
use crate::model::mapped::MappedFile;
use crate::model::objects::{Object, WHOLE};
use crate::paging::paged_part;
use crate::procfs::{self, Mapping};
use crate::recorder::Recorder;

/// A kind of mapping since Linux 6.11.
const MAP_DROPPABLE: i32 = 8;

pub(super) fn pages(start: u64, len: u64) -> AddressRange {
    let AddressRange { start, end } = AddressRange::sized(Address(start), len);
    AddressRange::new(start, end.page_ceil())
}

fn with_range(mut call: Call, range: AddressRange) -> Call {
    [call.args[0], call.args[1]] = [range.start.0, range.len()];
    call
}

impl Recorder<'_> {
    fn refuse_if_reserved(&mut self, id: ThreadId, range: AddressRange) -> Answer<()> {
        let reserved = self.tree.machine(id).reserved();
        let Some(ours) = reserved.iter().find(|ours| ours.overlaps(range)) else {
            return Ok(());
        };
        self.log.warn_refused(format_args!(
            "a mapping within {ours:?}, where reprise keeps its own memory,"
        ));
        fail(ENOMEM)
    }

    /// The mapped parts of a range, but for the engine's.
    fn mapped(&mut self, id: ThreadId, range: AddressRange) -> Vec<Region> {
        self.tree.machine(id).space().within(range).collect()
    }

    pub(super) fn mmap(&mut self, id: ThreadId, mut call: Call) -> Answer {
        // Such a mapping would grow without a call.
        call.args[3] &= !libc::MAP_GROWSDOWN as u64;
        let [hint, len, rights, flags, descriptor, offset] = call.args;
        let (flags, protection) = (flags as i32, Protection::from_bits(rights));
        if flags & MAP_FIXED != 0 {
            self.refuse_if_reserved(id, pages(hint, len))?;
        }
        let start = self.attempt(id, call);
        if matches!(start, Err(Failure::Errno(ENOMEM)))
            && limits::has_address_limit(self.tree.threads[id].pid)
        {
            self.log.warn(format!(
                "the program has run out of address space, of which reprise takes {} MB in each \
                 process; raise `ulimit -v` by that much",
                limits::ENGINE_LEN >> 20
            ));
        }
        let start = start?;
        let (range, stream) = (pages(start as u64, len), self.tree.threads[id].stream);
        self.check_range(stream, range);
        if flags & libc::MAP_TYPE == MAP_DROPPABLE {
            self.make_undroppable(id, range, rights)?;
        }
        let held = match flags & MAP_ANONYMOUS {
            0 => Some(self.hold_file(id, descriptor as i32)?),
            _ => None,
        };
        // The one device that programs map is /dev/zero.
        let file = held.as_ref().and_then(|held| {
            let link = PathBuf::from(format!("/proc/self/fd/{}", held.as_raw_fd()));
            let metadata = held.metadata().ok()?;
            (!metadata.file_type().is_char_device()).then_some((link, metadata))
        });

        if matches!(flags & libc::MAP_TYPE, MAP_SHARED | MAP_SHARED_VALIDATE) {
            let paged = (file.as_ref()).and_then(|(link, it)| paged_part(range, offset, link, it));
            let file = file.map(|(link, metadata)| {
                let inode = Inode::of(&metadata);
                let file = MappedFile::new(&link, &metadata, false);
                self.track_file(inode, file, &link, offset..offset + range.len());
                (inode, offset)
            });
            let object = self.map_shared(id, range, protection, file, paged)?;
            if flags & !(MAP_FIXED | libc::MAP_NORESERVE) == MAP_SHARED | MAP_ANONYMOUS {
                self.make_sparse(id, range, rights, object)?;
            }
            self.connect_views(id)?;
            return Ok(start);
        }
        if let Some((link, _)) = &file {
            self.map_private_file(id, range, protection, link, offset)?;
            self.connect_views(id)?;
        } else {
            self.tree.streams[stream].changed(Effect::Map(range, protection, Backing::Anonymous));
        }
        Ok(start)
    }

    /// Our own handle on the file behind a descriptor. It counts as no `open`.
    fn hold_file(&mut self, id: ThreadId, descriptor: i32) -> crate::Result<File> {
        with_access(&mut self.tree.threads[id].tracee, |tracee| {
            let file = procfs::open(&procfs::descriptor(tracee.tid(), descriptor), libc::O_PATH);
            Ok(file.doing("look at a mapped file in /proc")?)
        })
    }

    /// The kernel may empty a droppable mapping at any time, or never. In all else, this one is alike.
    fn make_undroppable(&mut self, id: ThreadId, range: AddressRange, rights: u64) -> Answer<()> {
        let flags = libc::MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | libc::MAP_NORESERVE;
        self.attempt(id, Call::mmap(range, rights as i32, flags, 0, 0))?;
        for advice in [libc::MADV_WIPEONFORK, libc::MADV_DONTDUMP] {
            self.attempt(id, Call::madvise(range, advice))?;
        }
        self.tree.stream_of(id).inherited.has_fork_advice = true;
        Ok(())
    }

    /// Logs that a region has lost the pages which the program had written.
    fn log_discard(&mut self, thread: ThreadId, region: &Region) -> crate::Result<()> {
        let (id, range) = (self.tree.threads[thread].stream, region.range);
        if self.is_outdated(region) {
            self.expose(thread, range)?;
            let backing = self.store_again(id, range, region)?;
            self.tree.streams[id].changed(Effect::Map(range, region.protection, backing));
            return Ok(());
        }
        let stream = &mut self.tree.streams[id];
        stream.changed(Effect::Discard(range));
        if let Backing::CopyOnWrite(object, offset) = region.backing {
            stream.log_view(range, object, offset, false);
        }
        Ok(())
    }

    /// `file` comes with the offset. `paged` is the part to store on demand, beyond which it ends.
    fn map_shared(
        &mut self,
        id: ThreadId,
        range: AddressRange,
        protection: Protection,
        file: Option<(Inode, u64)>,
        paged: Option<AddressRange>,
    ) -> crate::Result<SharedId> {
        let (object, is_new) = self.share(self.tree.threads[id].stream, file.map(|it| it.0));
        let offset = file.map_or(0, |it| it.1);
        // Nothing shows a new object yet, so all but its last piece can go out ahead of the call.
        let mut rest = AddressRange::new(paged.map_or(range.start, |it| it.end), range.end);
        while file.is_some() && is_new && paged.is_none() && rest.len() > FILE_PIECE {
            let (piece, stream) = (
                AddressRange::sized(rest.start, FILE_PIECE),
                self.tree.stream_of(id),
            );
            stream.log_view(piece, object, offset + (rest.start - range.start), true);
            if !stream.effects.is_empty() {
                self.log(id, Kind::Outside)?;
            }
            rest.start = piece.end;
        }
        let stream = self.tree.stream_of(id);
        stream.changed(Effect::Map(
            range,
            protection,
            Backing::Shared(object, offset),
        ));
        if file.is_some() && !rest.is_empty() {
            stream.log_view(rest, object, offset + (rest.start - range.start), is_new);
        }
        if let Some(paged) = paged {
            self.page_shared(id, paged, object)?;
        }
        Ok(object)
    }

    fn page_shared(
        &mut self,
        id: ThreadId,
        range: AddressRange,
        object: SharedId,
    ) -> crate::Result<()> {
        let file = match self.kernel.objects.by_id[object.0 as usize] {
            Object::File(inode) => self.kernel.files.mapped.by_inode.get(&inode),
            Object::Anonymous(_) => None,
        };
        let file = (self.log.trace).partial_file(file.map_or(Path::new(""), |it| &it.path))?;
        self.start_paging(id, range, file)
    }

    /// Puts a file of ours behind a large and new anonymous object, if the process can make one. The
    /// kernel's own is just such a file, but would not tell us of its holes.
    fn make_sparse(
        &mut self,
        id: ThreadId,
        range: AddressRange,
        rights: u64,
        object: SharedId,
    ) -> crate::Result<()> {
        const LARGE: u64 = 1 << 20;
        /// Each takes one of our descriptors.
        const MOST_FILES: usize = 64;
        if range.len() < LARGE || Protection::from_bits(rights).executable() {
            return Ok(());
        }
        self.drop_unmapped_files();
        let (tracee, files) = (
            &mut self.tree.threads[id].tracee,
            &mut self.kernel.objects.sparse_files,
        );
        if files.len() < MOST_FILES
            && let Some((descriptor, file)) = memory_file(tracee)?
        {
            if let Some(file) = file.ok().filter(|it| it.set_len(range.len()).is_ok()) {
                let map = Call::mmap(range, rights as i32, MAP_SHARED | MAP_FIXED, descriptor, 0);
                tracee.demand("map shared memory", map)?;
                files.insert(Object::Anonymous(object), file.into());
            }
            tracee.call(Call::new(Sysno::close, [descriptor]))?;
        }
        Ok(())
    }

    /// The kernel's record of the mapping that starts at `start`.
    fn real_mapping(&self, id: ThreadId, start: u64) -> Answer<Mapping> {
        let mut mappings = procfs::mappings(self.tree.tid(id))?.into_iter();
        let found = mappings.find(|it| it.range.start.0 == start);
        found.ok_or(Failure::Errno(EINVAL))
    }

    pub(super) fn shmat(&mut self, id: ThreadId, call: Call) -> Answer {
        if call.args[2] as i32 & libc::SHM_REMAP != 0 {
            self.log.warn_refused("SHM_REMAP");
            return fail(EINVAL);
        }
        let start = self.attempt(id, call)?;
        let mapping = self.real_mapping(id, start as u64)?;
        let segment = Inode::of_segment(call.args[0] as i32);
        self.track_file(segment, MappedFile::SEGMENT, Path::new(""), WHOLE);
        self.map_shared(
            id,
            mapping.range,
            mapping.protection,
            Some((segment, 0)),
            None,
        )?;
        self.connect_views(id)?;
        Ok(start)
    }

    pub(super) fn shmdt(&mut self, id: ThreadId, call: Call) -> Answer {
        let range = self.real_mapping(id, call.args[0])?.range;
        self.check_range(self.tree.threads[id].stream, range);
        self.attempt(id, call)?;
        self.tree.stream_of(id).changed(Effect::Unmap(range));
        Ok(0)
    }

    pub(super) fn munmap(&mut self, id: ThreadId, call: Call) -> Answer {
        let mut rest = pages(call.args[0], call.args[1]);
        if rest != rest.pages() || rest.is_empty() || rest.end.0 > 1 << 47 {
            return fail(EINVAL);
        }
        let stream = self.tree.threads[id].stream;
        self.check_range(stream, rest);
        let was_paged = !self.paged_regions(stream, rest).is_empty();
        // As far as the program knows, nothing is mapped where the engine is.
        let mut parts = Vec::new();
        for ours in self.tree.machine(id).reserved() {
            parts.extend(rest.intersect(AddressRange::new(rest.start, ours.start)));
            rest.start = rest.start.max(ours.end);
        }
        parts.push(rest);
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            self.attempt(id, with_range(call, part))?;
            self.tree.stream_of(id).changed(Effect::Unmap(part));
        }
        if was_paged {
            self.configure_buffer(stream);
        }
        Ok(0)
    }

    pub(super) fn mprotect(&mut self, id: ThreadId, call: Call) -> Answer {
        let mut range = pages(call.args[0], call.args[1]);
        self.refuse_if_reserved(id, range)?;
        let answer = self.attempt(id, call);
        if !matches!(answer, Ok(_) | Err(Failure::Errno(ENOMEM))) {
            // It may have failed halfway.
            self.hide(id, range)?;
            return answer;
        }
        let stream = self.tree.stream_of(id);
        if call.args[2] & libc::PROT_GROWSDOWN as u64 != 0
            && let Some(stack) = stream.machine.space().at(range.start)
        {
            range.start = stack.range.start;
        }
        // The kernel gives up at the first hole.
        let mut done = AddressRange::sized(range.start, 0);
        for region in stream.machine.space().within(range) {
            if region.range.start == done.end {
                done.end = region.range.end;
            }
        }
        if !done.is_empty() && (answer.is_ok() || done != range) {
            stream.changed(Effect::Protect(done, Protection::from_bits(call.args[2])));
            let stream = self.tree.threads[id].stream;
            self.list_modules(stream, done)?;
            self.hide(id, done)?;
            if self.mapped(id, done).iter().any(Region::is_shared) {
                self.connect_views(id)?;
            }
        }
        answer
    }

    pub(super) fn mremap(&mut self, id: ThreadId, call: Call) -> Answer {
        let [old, old_len, new_len, flags, wanted, _] = call.args;
        let (from, flags) = (pages(old, old_len), flags as i32);
        self.refuse_if_reserved(id, pages(old, old_len.max(1)))?;
        if flags & libc::MREMAP_FIXED != 0 {
            self.refuse_if_reserved(id, pages(wanted, new_len))?;
        }
        let Some(&first) = self.mapped(id, pages(old, 1)).first() else {
            return fail(libc::EFAULT);
        };
        // The kernel moves only what has the same rights throughout.
        let moved = pages(old, old_len.max(1));
        let was_paged = self.mapped(id, moved).iter().any(|it| it.partial.is_some());
        self.expose(id, moved)?;
        let start = self.attempt(id, call);
        if start.is_err() || from.is_empty() {
            self.hide(id, moved)?;
        }
        let start = start?;
        let (to, stream_id) = (pages(start as u64, new_len), self.tree.threads[id].stream);
        let keeps_old = flags & libc::MREMAP_DONTUNMAP != 0;
        let backing = match first.backing {
            Backing::File(..) | Backing::CopyOnWrite(..) => {
                self.store_again(stream_id, to, &first)?
            }
            other => other,
        };
        let stream = &mut self.tree.streams[stream_id];
        if backing == Backing::Anonymous {
            stream.changed(Effect::Remap(from, to));
        } else {
            if !from.is_empty() {
                stream.changed(Effect::Unmap(from));
            }
            stream.changed(Effect::Map(to, first.protection, backing));
        }
        if keeps_old {
            stream.changed(Effect::Map(from, first.protection, first.backing));
            for region in self.mapped(id, from) {
                self.log_discard(id, &region)?;
            }
        }
        match backing {
            Backing::Shared(object, _) if was_paged => {
                for range in [to].into_iter().chain(keeps_old.then_some(from)) {
                    self.page_shared(id, range, object)?;
                }
            }
            Backing::Shared(object, offset) => {
                let added = AddressRange::new(to.start + from.len(), to.end);
                (self.tree.stream_of(id)).log_view(added, object, offset + from.len(), false);
            }
            _ => {}
        }
        if backing != Backing::Anonymous {
            self.connect_views(id)?;
        }
        Ok(start)
    }

    pub(super) fn madvise(&mut self, id: ThreadId, mut call: Call) -> Answer {
        /// From here on, advice poisons pages or turns them into guards. Older kernels refuse it too.
        const FIRST_REFUSED: i32 = 100;
        let (range, advice) = (pages(call.args[0], call.args[1]), call.args[2] as i32);
        self.refuse_if_reserved(id, range)?;
        let regions = self.mapped(id, range);
        let is_anonymous = regions.iter().all(|it| it.backing == Backing::Anonymous);
        match advice {
            FIRST_REFUSED.. => return fail(EINVAL),
            MADV_FREE if !is_anonymous => return fail(EINVAL),
            // The kernel would drop the pages at a time of its own choosing. Now is one such.
            MADV_FREE => call.args[2] = MADV_DONTNEED as u64,
            MADV_DONTFORK | MADV_WIPEONFORK => {
                self.tree.stream_of(id).inherited.has_fork_advice = true
            }
            libc::MADV_REMOVE => return self.remove_pages(id, call, &regions),
            _ => {}
        }
        let answer = self.attempt(id, call);
        if matches!(advice, MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE)
            && matches!(answer, Ok(_) | Err(Failure::Errno(ENOMEM)))
        {
            for region in &regions {
                self.log_discard(id, region)?;
            }
            if regions.iter().any(Region::is_private_file) {
                self.connect_views(id)?;
            }
        }
        answer
    }

    /// `MADV_REMOVE` punches a hole in whatever the regions show.
    fn remove_pages(&mut self, id: ThreadId, call: Call, regions: &[Region]) -> Answer {
        for region in regions {
            let Some((object, _, offset)) = self.kernel.objects.behind(region) else {
                continue;
            };
            self.store_object(object, region.offsets())?;
            self.snapshot(None, offset..offset + region.range.len(), |it| it == object);
            if let Object::File(inode) = object {
                self.begin_own_change(inode, true);
            }
        }
        let answer = self.attempt(id, call);
        self.end_own_change();
        self.tree.stream_of(id).log_outside_changes();
        answer
    }

    pub(super) fn brk(&mut self, id: ThreadId, call: Call) -> Answer {
        let end = self.attempt(id, call)?;
        let stream = self.tree.stream_of(id);
        if let Some(effect) = stream.inherited.move_break(Address(end as u64)) {
            stream.changed(effect);
        }
        Ok(end)
    }
}
