//! A new program: logging the address space that the kernel has made for it.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, PAGE_SIZE, StreamId, ThreadId, Ticks};
use reprise_machine::layout::REGION;
use reprise_machine::{CACHE_LEN, Doing, Machine, Options};
use reprise_trace::{Backing, Effect, FileId, Kind, Origin, StreamInfo};

use crate::model::files;
use crate::model::stream::{Inherited, Stream, differences};
use crate::procfs::{self, Mapping};
use crate::recorder::Recorder;
use crate::{Error, Result, vdso};

/// The most that the first thread's stack is taken to grow by.
const MAX_STACK: u64 = 4 << 30;

/// A free range within reach of the program's own code, where its heap will not miss the room.
fn place_cache(mappings: &[Mapping], program: Address) -> AddressRange {
    let below = |end: Address| AddressRange::new(end - CACHE_LEN, end);
    let is_low = program.0 >> 32 == 0;
    let mut cache = below(if is_low { REGION.start } else { program });
    for mapping in mappings.iter().rev() {
        if mapping.range.overlaps(cache) {
            cache = below(mapping.range.start);
        }
    }
    cache
}

impl Recorder<'_> {
    /// Starts a stream for a thread that has just made an `exec`.
    pub fn begin_program(&mut self, id: ThreadId, origin: Origin) -> Result<()> {
        const READ: &str = "read the program's file";
        let pid = self.tree.threads[id].pid;
        let link = procfs::path(pid, "exe");
        let path = fs::read_link(&link).doing(READ)?;
        if files::magic(&File::open(&link).doing(READ)?) != Some(*b"\x7fELF\x02") {
            return Err(Error::Foreign(path));
        }
        let program = self.kernel.files.binary(self.log.trace, &link, &path)?;
        let program = program.ok_or(ErrorKind::UnexpectedEof).doing(READ)?;
        let mappings = procfs::mappings(pid)?;
        let own = mappings.iter().find(|mapping| mapping.name == path);
        let cache = place_cache(&mappings, own.map_or(Address::NULL, |own| own.range.start));

        let thread = &mut self.tree.threads[id];
        let spare = self.spares.take(&path, cache);
        let (mut machine, registers) =
            Machine::after_exec(&mut thread.tracee, cache, Options::default(), spare)?;
        (thread.registers, thread.begun) = (registers, false);
        thread.vectors = thread.tracee.vectors()?.into();
        if let Some(disk_cache) = self.log.trace.disk_cache() {
            machine.cache.open_persisted(disk_cache, &path, true);
        }
        let find_break = Call::new(Sysno::brk, []);
        let inherited = Inherited {
            program,
            arguments: procfs::arguments(pid),
            modules: Vec::new(),
            environment: None,
            brk: Address(thread.tracee.demand("find the heap", find_break)?),
            clock: Address::NULL,
            shares: false,
            pages: false,
            has_fork_advice: false,
        };
        let stream = self.open_stream(Stream::new(machine, inherited, Ticks(0), id));
        let stand_ins = self.withhold_environment(id)?;
        let mut floor = Address::NULL;
        for mapping in &mappings {
            let file = (mapping.name == path).then_some(program);
            self.log_mapping(stream, mapping, file, floor, &stand_ins)?;
            floor = mapping.range.end;
        }
        self.log_start(id, origin)
    }

    /// Logs the start of the stream whose first thread this is.
    pub fn log_start(&mut self, id: ThreadId, origin: Origin) -> Result<()> {
        self.configure_buffer(self.tree.threads[id].stream);
        let thread = &self.tree.threads[id];
        tracing::debug!(stream = %thread.stream, pid = %thread.pid, ?origin, "new stream");
        let stream = &mut self.tree.streams[thread.stream];
        stream.log_registers(thread.registers);
        self.log.trace.stream(StreamInfo {
            id: thread.stream,
            pid: thread.pid,
            origin,
            program: stream.inherited.program,
            arguments: stream.inherited.arguments.clone(),
        })?;
        let (tid, cache) = (thread.tid(), stream.machine.cache_range());
        let thread = id;
        self.log(id, Kind::Start { thread, tid, cache })
    }

    /// `floor` is the end of the mapping before. `stand_ins` replace some bytes of the stack.
    fn log_mapping(
        &mut self,
        id: StreamId,
        mapping: &Mapping,
        file: Option<FileId>,
        floor: Address,
        stand_ins: &[(Address, Vec<u8>)],
    ) -> Result<()> {
        let (range, protection) = (mapping.range, mapping.protection);
        if mapping.inode != 0 {
            return self.log_segment(id, mapping, file);
        }
        let stream = &mut self.tree.streams[id];
        let (whole, contents) = match mapping.name.to_str() {
            Some("" | "[heap]") => (range, Vec::new()),
            Some("[stack]") => {
                // It grows without a system call, so replay gets all the room at once.
                let ours = stream.machine.reserved().map(|reserved| reserved.end);
                let floors = ours.into_iter().filter(|&end| end <= range.start);
                let bottom = floors.fold(floor.max(range.end - MAX_STACK), Address::max);
                let mut contents = stream.contents(range);
                for (address, bytes) in stand_ins {
                    let start = (*address - range.start) as usize;
                    contents[start..][..bytes.len()].copy_from_slice(bytes);
                }
                (AddressRange::new(bottom, range.end), contents)
            }
            Some("[vdso]") => {
                let mut image = stream.contents(range);
                let patched = vdso::redirect(&mut image).ok_or(ErrorKind::InvalidData);
                stream.inherited.clock = range.start + patched.doing("make sense of the vDSO")?;
                stream.machine.memory().write(range.start, &image)?;
                (range, image)
            }
            // The kernel's own pages, which only the vDSO's old code would read.
            _ => return Ok(()),
        };
        stream.changed(Effect::Map(whole, protection, Backing::Anonymous));
        let write = |(offset, bytes)| Effect::Write(range.start + offset, bytes);
        (stream.effects).extend(differences(&[], &contents).into_iter().map(write));
        Ok(())
    }

    fn log_segment(
        &mut self,
        id: StreamId,
        mapping: &Mapping,
        mut file: Option<FileId>,
    ) -> Result<()> {
        let (range, protection, name) = (mapping.range, mapping.protection, &mapping.name);
        if file.is_none() && name.metadata().is_ok_and(|it| it.ino() == mapping.inode) {
            file = self.kernel.files.binary(self.log.trace, name, name)?;
        }
        let backing = match file {
            Some(file) => Backing::File(file, mapping.offset),
            None => self.store_view(id, range, name, None)?,
        };
        let stream = &mut self.tree.streams[id];
        stream.changed(Effect::Map(range, protection, backing));
        if protection.writable() {
            // The kernel clears the part of the last page that belongs to `.bss`.
            stream.capture(range.end - PAGE_SIZE, PAGE_SIZE);
        }
        self.list_modules(id, range)
    }
}
