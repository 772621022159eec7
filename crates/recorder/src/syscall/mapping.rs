//! The calls that change the address space.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use libc::{EINVAL, ENOMEM, MAP_ANONYMOUS, MAP_FIXED, MAP_SHARED, MAP_SHARED_VALIDATE};
use reprise_abi::syscall::Call;
use reprise_abi::{Address, AddressRange, Protection, StreamId, ThreadId};
use reprise_machine::Region;
use reprise_trace::{Backing, Effect};

use super::{Answer, Failure, fail};
use crate::files::Inode;
use crate::procfs::{self, Mapping};
use crate::recorder::Recorder;

fn pages(start: u64, len: u64) -> AddressRange {
    AddressRange::new(
        Address(start),
        AddressRange::sized(Address(start), len).end.page_ceil(),
    )
}

fn with_range(mut call: Call, range: AddressRange) -> Call {
    [call.args[0], call.args[1]] = [range.start.0, range.len()];
    call
}

impl Recorder<'_> {
    fn keep_out(&mut self, id: ThreadId, range: AddressRange) -> Answer<()> {
        let reserved = self.stream_of(id).machine.reserved();
        let Some(ours) = reserved.iter().find(|ours| ours.overlaps(range)) else {
            return Ok(());
        };
        self.warn_refused(format_args!(
            "a mapping within {ours:?}, where reprise keeps its own memory,"
        ));
        fail(ENOMEM)
    }

    /// The mapped parts of a range, but for the engine's.
    fn mapped(&mut self, id: ThreadId, range: AddressRange) -> Vec<Region> {
        self.stream_of(id).machine.space().within(range).collect()
    }

    pub(super) fn mmap(&mut self, id: ThreadId, mut call: Call) -> Answer {
        // Such a mapping would grow without a call.
        call.args[3] &= !libc::MAP_GROWSDOWN as u64;
        let [hint, len, rights, flags, descriptor, offset] = call.args;
        let (flags, protection) = (flags as i32, Protection::from_bits(rights));
        if flags & MAP_FIXED != 0 {
            self.keep_out(id, pages(hint, len))?;
        }
        let start = self.attempt(id, call)?;
        let range = pages(start as u64, len);
        let (stream, tid) = (self.threads[id].stream, self.threads[id].tid());
        let link = procfs::descriptor(tid, descriptor as i32);
        // The one device that programs map is /dev/zero.
        let file = (flags & MAP_ANONYMOUS == 0)
            .then(|| link.metadata().ok())
            .flatten();
        let file = file.filter(|file| !file.file_type().is_char_device());

        if matches!(flags & libc::MAP_TYPE, MAP_SHARED | MAP_SHARED_VALIDATE) {
            let file = file.map(|file| (Inode::of(&file), offset));
            self.map_shared(stream, range, protection, file);
            return Ok(start);
        }
        let backing = match file {
            Some(_) => self.store_file(stream, range, &link, offset)?,
            None => Backing::Anonymous,
        };
        self.streams[stream].changed(Effect::Map(range, protection, backing));
        self.list_modules(stream, range)?;
        Ok(start)
    }

    /// `file` comes with the offset.
    fn map_shared(
        &mut self,
        id: StreamId,
        range: AddressRange,
        protection: Protection,
        file: Option<(Inode, u64)>,
    ) {
        let (object, is_new) = self.share(id, file.map(|(inode, _)| inode));
        let (stream, offset) = (&mut self.streams[id], file.map_or(0, |(_, offset)| offset));
        stream.changed(Effect::Map(
            range,
            protection,
            Backing::Shared(object, offset),
        ));
        if file.is_some() {
            stream.log_view(range, object, offset, is_new);
            self.review_shortcuts();
        }
        self.expose(id);
    }

    /// The kernel's record of the mapping that starts at `start`.
    fn real_mapping(&self, id: ThreadId, start: u64) -> Answer<Mapping> {
        let mut mappings = procfs::mappings(self.threads[id].tid())?.into_iter();
        mappings
            .find(|mapping| mapping.range.start.0 == start)
            .ok_or(Failure::Errno(EINVAL))
    }

    pub(super) fn shmat(&mut self, id: ThreadId, call: Call) -> Answer {
        if call.args[2] as i32 & libc::SHM_REMAP != 0 {
            self.warn_refused("SHM_REMAP");
            return fail(EINVAL);
        }
        let start = self.attempt(id, call)?;
        let Mapping {
            range, protection, ..
        } = self.real_mapping(id, start as u64)?;
        let segment = (Inode::of_segment(call.args[0] as i32), 0);
        self.map_shared(self.threads[id].stream, range, protection, Some(segment));
        Ok(start)
    }

    pub(super) fn shmdt(&mut self, id: ThreadId, call: Call) -> Answer {
        let range = self.real_mapping(id, call.args[0])?.range;
        self.attempt(id, call)?;
        self.stream_of(id).changed(Effect::Unmap(range));
        Ok(0)
    }

    pub(super) fn munmap(&mut self, id: ThreadId, call: Call) -> Answer {
        let mut rest = pages(call.args[0], call.args[1]);
        if rest != rest.pages() || rest.is_empty() || rest.end.0 > 1 << 47 {
            return fail(EINVAL);
        }
        // As far as the program knows, nothing is mapped where the engine is.
        let mut parts = Vec::new();
        for ours in self.stream_of(id).machine.reserved() {
            parts.extend(rest.intersect(AddressRange::new(rest.start, ours.start)));
            rest.start = rest.start.max(ours.end);
        }
        for part in parts
            .into_iter()
            .chain([rest])
            .filter(|part| !part.is_empty())
        {
            self.attempt(id, with_range(call, part))?;
            self.stream_of(id).changed(Effect::Unmap(part));
        }
        Ok(0)
    }

    pub(super) fn mprotect(&mut self, id: ThreadId, call: Call) -> Answer {
        let mut range = pages(call.args[0], call.args[1]);
        self.keep_out(id, range)?;
        let answer = self.attempt(id, call);
        if !matches!(answer, Ok(_) | Err(Failure::Errno(ENOMEM))) {
            return answer;
        }
        let stream = self.stream_of(id);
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
            let stream = self.threads[id].stream;
            self.list_modules(stream, done)?;
            self.expose(stream);
        }
        answer
    }

    pub(super) fn mremap(&mut self, id: ThreadId, call: Call) -> Answer {
        let [old, old_len, new_len, flags, wanted, _] = call.args;
        let (from, flags) = (pages(old, old_len), flags as i32);
        self.keep_out(id, pages(old, old_len.max(1)))?;
        if flags & libc::MREMAP_FIXED != 0 {
            self.keep_out(id, pages(wanted, new_len))?;
        }
        let Some(&first) = self.mapped(id, pages(old, 1)).first() else {
            return fail(libc::EFAULT);
        };
        let start = self.attempt(id, call)?;
        let (to, stream_id) = (pages(start as u64, new_len), self.threads[id].stream);
        let keeps_old = flags & libc::MREMAP_DONTUNMAP != 0;
        let backing = match first.backing {
            Backing::File(..) => self.store_mapped(stream_id, to, Path::new(""))?,
            other => other,
        };
        let stream = &mut self.streams[stream_id];
        if backing == Backing::Anonymous {
            stream.changed(Effect::Remap(from, to));
        } else {
            if !from.is_empty() {
                stream.changed(Effect::Unmap(from));
            }
            stream.changed(Effect::Map(to, first.protection, backing));
        }
        if let Backing::Shared(object, offset) = backing {
            let added = AddressRange::new(to.start + from.len(), to.end);
            stream.log_view(added, object, offset + from.len(), false);
        }
        if keeps_old {
            stream.changed(Effect::Map(from, first.protection, first.backing));
        }
        Ok(start)
    }

    pub(super) fn madvise(&mut self, id: ThreadId, mut call: Call) -> Answer {
        use libc::{
            MADV_DONTFORK, MADV_DONTNEED, MADV_DONTNEED_LOCKED, MADV_FREE, MADV_REMOVE,
            MADV_WIPEONFORK,
        };
        /// From here on, advice poisons pages or turns them into guards. Older kernels refuse it too.
        const FIRST_REFUSED: i32 = 100;
        let (range, advice) = (pages(call.args[0], call.args[1]), call.args[2] as i32);
        self.keep_out(id, range)?;
        let regions = self.mapped(id, range);
        match advice {
            FIRST_REFUSED.. => return fail(EINVAL),
            MADV_FREE
                if regions
                    .iter()
                    .any(|region| region.backing != Backing::Anonymous) =>
            {
                return fail(EINVAL);
            }
            // The kernel would drop the pages at a time of its own choosing. Now is one such.
            MADV_FREE => call.args[2] = MADV_DONTNEED as u64,
            MADV_DONTFORK | MADV_WIPEONFORK => self.stream_of(id).heritage.withholds = true,
            MADV_REMOVE => self.snapshot(None, |_| true),
            _ => {}
        }
        let answer = self.attempt(id, call);
        let stream = self.stream_of(id);
        stream.catch_up();
        if matches!(advice, MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE)
            && matches!(answer, Ok(_) | Err(Failure::Errno(ENOMEM)))
        {
            for region in regions {
                stream.changed(Effect::Discard(region.range));
            }
        }
        answer
    }

    pub(super) fn brk(&mut self, id: ThreadId, call: Call) -> Answer {
        let end = self.attempt(id, call)?;
        let stream = self.stream_of(id);
        if let Some(effect) = stream.heritage.move_break(Address(end as u64)) {
            stream.changed(effect);
        }
        Ok(end)
    }
}
