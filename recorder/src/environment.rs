//! Finding out which environment values a program reads, at no cost to the program.
//!
//! Each `NAME=value` string is moved so that its value starts a page of its own, in a private mapping
//! of a file. The kernel maps such a page only when it is first read, and `/proc/PID/pagemap` shows
//! that. `getenv` compares names alone, so the page of a value that nobody wants stays unmapped. This
//! needs no symbols and no stops, and it sees the kernel's own reads too.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, Memory, PAGE_SIZE, StreamId, ThreadId};
use reprise_machine::Tracee;
use reprise_machine::layout::STACK;
use reprise_trace::{Effect, Usage};

use crate::model::environment::{Block, Moved, Original};
use crate::procfs::Page;
use crate::recorder::Recorder;
use crate::{Result, procfs};

/// A fault maps all the file's pages in an aligned window of this size (`fault_around_bytes`).
const WINDOW: u64 = 16 * PAGE_SIZE;

/// The offset of each string in a block, and the block's length. Its first window is left free.
fn lay_out(strings: &[Original]) -> (Vec<u64>, u64) {
    let mut end = WINDOW;
    let place = |string: &Original| {
        let value = end + (string.name_len as u64).next_multiple_of(WINDOW);
        end = value + (string.value().len() as u64 + 1).next_multiple_of(WINDOW);
        value - string.name_len as u64
    };
    (strings.iter().map(place).collect(), end)
}

/// Has a thread make a file in memory, if it can. Gives its descriptor, and our handle to write by.
pub fn memory_file(tracee: &mut Tracee) -> Result<Option<(u64, io::Result<File>)>> {
    // The far end of the runtime's stack holds an empty name.
    let descriptor = tracee.call(Call::new(Sysno::memfd_create, [STACK.start.0]))?;
    let open = || File::create(procfs::descriptor(tracee.tid(), descriptor as i32));
    Ok((descriptor >= 0).then(|| (descriptor as u64, open())))
}

impl Recorder<'_> {
    /// Moves the environment of a program that is about to start. Gives the bytes that the trace must
    /// have in place of the original strings.
    pub fn withhold_environment(&mut self, id: ThreadId) -> Result<Vec<(Address, Vec<u8>)>> {
        let is_withheld = self.log.trace.withholding().is_some();
        let (thread, stream) = self.tree.both(id);
        let (root, sp) = (thread.stream, thread.registers.sp());
        let originals = is_withheld.then(|| Original::all(stream.machine.memory(), sp));
        let Some(originals) = originals.flatten() else {
            return Ok(Vec::new());
        };
        let stand_ins = originals.iter().map(|it| (it.address, it.with_stand_in()));
        let stand_ins = stand_ins.collect();

        let (offsets, len) = lay_out(&originals);
        let end = Address(stream.machine.cache_range().start.0 / WINDOW * WINDOW);
        let range = AddressRange::new(end - len, end);
        let addresses: Vec<_> = offsets.iter().map(|&it| range.start + it).collect();
        let is_moved = self.map_strings(id, range, originals.iter().zip(offsets))?;

        let places = |(original, &moved): (&Original, &Address)| {
            let start = if is_moved { moved } else { original.address };
            (original.variable(), start + original.name_len as u64)
        };
        let variables = originals.iter().zip(&addresses).map(places).collect();
        let ids = self.log.trace.variables(root, variables)?;
        let all = ids.iter().zip(&originals);
        let empty = all.filter_map(|(&id, it)| it.value().is_empty().then_some(id));
        self.log.trace.note_usage(Usage::Read(empty.collect()))?;

        let (stream, mut strings) = (&mut self.tree.streams[root], Vec::new());
        if is_moved {
            stream.changed(Effect::map_zeros(range));
            // One private page makes `fork` copy the page table, and so what has been read.
            let memory = stream.machine.memory();
            memory.write(range.start, &[0])?;
            let pointers = Vec::from_iter(addresses.iter().flat_map(|it| it.0.to_le_bytes()));
            memory.write(originals[0].slot, &pointers)?;
            // Vector code that scans the last argument reads on into these, and branches on them.
            let texts = Vec::from_iter(originals.iter().map(Original::with_stand_in));
            memory.write(originals[0].address, &texts.join(&0))?;
            for ((id, original), address) in ids.into_iter().zip(originals).zip(addresses) {
                (stream.effects).push(Effect::Write(address, original.with_stand_in()));
                strings.push(Moved {
                    id,
                    original,
                    address,
                });
            }
        }
        stream.inherited.environment = Some(Arc::new(Block {
            root,
            range,
            strings,
        }));
        self.track_environment(root);
        Ok(stand_ins)
    }

    /// Maps a file that has each string at its offset. The process may lack the room or the right.
    fn map_strings<'a>(
        &mut self,
        id: ThreadId,
        range: AddressRange,
        mut strings: impl Iterator<Item = (&'a Original, u64)>,
    ) -> Result<bool> {
        let tracee = &mut self.tree.threads[id].tracee;
        let Some((descriptor, file)) = memory_file(tracee)? else {
            return Ok(false);
        };
        let filled = file.and_then(|file| {
            file.set_len(range.len())?;
            strings.try_for_each(|(string, offset)| file.write_all_at(&string.text, offset))
        });
        let rights = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_FIXED_NOREPLACE | libc::MAP_NORESERVE;
        let map = Call::mmap(range, rights, flags, descriptor, 0);
        let is_mapped = filled.is_ok() && tracee.call(map)? >= 0;
        tracee.call(Call::new(Sysno::close, [descriptor]))?;
        Ok(is_mapped)
    }

    /// Lets the trace ask what a new stream has read.
    pub fn track_environment(&mut self, id: StreamId) {
        let stream = &self.tree.streams[id];
        let Some(block) = stream.inherited.environment.clone() else {
            return;
        };
        let pagemap = File::open(procfs::path(self.tree.tid(stream.running), "pagemap"));
        let usage = move || match &pagemap {
            Ok(pagemap) if !block.strings.is_empty() => block.usage(pagemap),
            _ => Usage::Walked(block.root),
        };
        self.log.trace.set_usage_source(id, Some(Box::new(usage)));
    }

    /// Stores the values that a stream has read, while its memory is still there to tell.
    pub fn poll_environment(&mut self, id: StreamId) {
        if let Some(stream) = self.tree.streams.get_mut(&id)
            // If the trace cannot be written, the next event finds that out.
            && self.log.trace.poll_usage(id).is_ok()
        {
            stream.polled_at = Some(stream.ticks);
        }
    }

    /// For a stream that has ended. If that came without notice, it may have read anything.
    pub fn close_environment(&mut self, id: StreamId) -> Result<()> {
        self.log.trace.set_usage_source(id, None);
        match self.tree.streams[id].polled_at == Some(self.tree.streams[id].ticks) {
            true => Ok(()),
            false => self.note_walk(id),
        }
    }

    /// Leaves it to a replay to find out which values a stream needs.
    pub fn note_walk(&mut self, id: StreamId) -> Result<()> {
        if let Some(block) = &self.tree.streams[id].inherited.environment {
            self.log.trace.note_usage(Usage::Walked(block.root))?;
        }
        Ok(())
    }

    /// What `/proc/PID/environ` of a thread would hold, if its strings had not been moved.
    pub fn true_environ(&mut self, id: ThreadId) -> Option<Vec<u8>> {
        let block = self.tree.stream_of(id).inherited.environment.as_ref();
        let strings = &block?.strings;
        let texts = strings.iter().map(|it| it.original.terminated());
        (!strings.is_empty()).then(|| texts.flatten().collect())
    }

    /// The same `exec`, but with copies of the strings that are unread. The kernel would read every
    /// value, and handing one to a child is no use of it.
    pub fn exec_with_copies(&mut self, id: ThreadId, mut call: Call) -> Result<Call> {
        self.poll_environment(self.tree.threads[id].stream);
        let list = &mut call.args[2 + usize::from(call.sysno() == Some(Sysno::execveat))];
        let (thread, stream) = self.tree.both(id);
        let (Some(block), Ok(pagemap), Ok(pointers)) = (
            &stream.inherited.environment,
            File::open(procfs::path(thread.tid(), "pagemap")),
            stream.machine.read_pointers(Address(*list)),
        ) else {
            return Ok(call);
        };
        let Some(pages) = block.pages(&pagemap) else {
            return Ok(call);
        };
        let copy_of = |pointer: &Address| {
            let index = block.strings.binary_search_by_key(pointer, |it| it.address);
            let string = &block.strings[index.ok()?];
            // The program can write over a name without touching its value.
            let is_renamed = pages.of(string.name()).any(Page::is_copy) && {
                let name = stream.machine.read_vec(*pointer, string.name().len());
                !string.original.text.starts_with(&name.ok()?)
            };
            (!is_renamed && !pages.has_value(string)).then(|| string.original.terminated())
        };
        let copies: Vec<_> = pointers.iter().map(copy_of).collect();
        let list_len = 8 * (pointers.len() + 1);
        let len = (list_len + copies.iter().flatten().map(Vec::len).sum::<usize>()) as u64;
        // Nothing else runs before the kernel has read it.
        let room = self.temporary_scratch(id, len)?;
        if room.len() < len {
            return Ok(call);
        }
        let mut bytes = vec![0; list_len];
        for (index, (mut pointer, copy)) in pointers.into_iter().zip(copies).enumerate() {
            if let Some(copy) = copy {
                pointer = room.start + bytes.len() as u64;
                bytes.extend(copy);
            }
            bytes[8 * index..][..8].copy_from_slice(&pointer.0.to_le_bytes());
        }
        self.tree.machine(id).memory().write(room.start, &bytes)?;
        *list = room.start.0;
        Ok(call)
    }
}
