//! Applying an event to the replay's process.

use std::ops::RangeInclusive;
use std::os::fd::AsRawFd;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED};
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, Gpr, Memory, Moment, Protection, StreamId};
use reprise_machine::layout::SCRATCH;
use reprise_trace::{Backing, Channel, Effect, Event, Kind, Output};

use crate::replay::Printed;
use crate::{Error, Replay, Result, ThreadView};

/// Anonymous mappings of these sizes get huge pages, which make a fork and a death thirty times
/// cheaper for as long as they are only read. A larger one may well be sparse.
const HUGE: RangeInclusive<u64> = 32 << 20..=4 << 30;
const MAP: &str = "repeat a change of the program's mappings";

/// Original code is only ever read, so that a way out of the cache faults.
fn rights(protection: Protection) -> i32 {
    match (protection.writable(), protection.readable()) {
        (true, _) => libc::PROT_READ | libc::PROT_WRITE,
        (false, true) => libc::PROT_READ,
        (false, false) => libc::PROT_NONE,
    }
}

impl Replay {
    /// Turns to a stream that starts here: in an empty process, or at its parent's fork.
    pub(crate) fn begin_stream(&mut self, stream: StreamId) -> Result<()> {
        let events = self.trace.events(stream)?;
        let (Some(start), Some(last)) = (events.peek(), self.trace.last_event(stream)?) else {
            return Err(Error::NoSuchStream(stream));
        };
        let Kind::Start { thread, tid, .. } = start.kind else {
            return Err(Error::Nonsense("a process has no start"));
        };
        self.state.events = events.clone();
        self.state.ticks = start.ticks;
        self.state.last = (last.serial, last.moment(stream));
        self.state.threads.start(thread, tid);
        self.apply_effects(start, start.moment(stream))
    }

    /// The stream that the next event forks off, if that is due.
    pub(crate) fn next_event_forks(&self) -> Option<StreamId> {
        let event = self.state.events.peek().filter(|it| self.is_due(it))?;
        event.effects.iter().find_map(|effect| match *effect {
            Effect::Fork(child) => Some(child),
            _ => None,
        })
    }

    /// Applies the next event, which is due.
    pub(crate) fn apply(&mut self, event: &Event) -> Result<()> {
        tracing::trace!(at = %self.moment(), kind = ?event.kind, "event");
        self.check(event)?;
        self.check_guard(event)?;
        self.log_event(event);
        if event.kind == Kind::Instruction {
            self.check_features(event)?;
        }
        let moment = self.moment();
        let threads = &mut self.state.threads;
        match event.kind {
            Kind::Syscall { result, .. } => {
                let call = Call::from_registers(&threads.running.registers);
                threads.running.registers = threads.running.registers.after_syscall(result);
                threads.running.in_call = false;
                if let [Effect::Write(_, bytes)] = &event.effects[..] {
                    self.state.follow_clock(call.number, call.args[0], bytes);
                }
            }
            Kind::Instruction | Kind::FarReturn | Kind::Signal { .. } => {
                threads.running.in_call = false
            }
            Kind::Switch { to, .. } => threads.switch(to)?,
            Kind::Outside => {}
            Kind::Start { .. } | Kind::End(_) => {
                return Err(Error::Nonsense("a process starts or ends twice"));
            }
        }
        self.state.ticks += event.kind.ticks().into();
        self.apply_effects(event, moment)?;
        match self.moment() > moment || event.kind == Kind::Outside {
            true => Ok(()),
            false => Err(Error::Nonsense("time runs backward")),
        }
    }

    fn apply_effects(&mut self, event: &Event, moment: Moment) -> Result<()> {
        for effect in &event.effects {
            let threads = &mut self.state.threads;
            match effect {
                Effect::Write(address, bytes) => self.write(*address, bytes)?,
                Effect::WriteShared(id, offset, bytes) => {
                    self.storage.write(*id, *offset, bytes)?
                }
                Effect::Registers(registers) => threads.running.registers = **registers,
                Effect::Vectors(vectors) => threads.set_vectors(&self.stub, vectors)?,
                &Effect::Spawn(id, tid, ref registers) => {
                    let thread = ThreadView {
                        id,
                        tid,
                        registers: **registers,
                        in_call: false,
                        // The newborn has the arguments of its `clone`.
                        clear_tid: match registers[Gpr::Rdi] & libc::CLONE_CHILD_CLEARTID as u64 {
                            0 => Address::NULL,
                            _ => Address(registers[Gpr::R10]),
                        },
                    };
                    threads.spawn(thread);
                }
                Effect::Retire(thread) => threads.retire(*thread),
                Effect::Fork(_) => {}
                Effect::Output(channel, output) => self.print(event, moment, *channel, output)?,
                Effect::Map(..)
                | Effect::Unmap(_)
                | Effect::Protect(..)
                | Effect::Remap(..)
                | Effect::Discard(_)
                | Effect::Partial(..) => self.change_mappings(effect)?,
                Effect::BulkWrite(..) => return Err(Error::Nonsense("a write has no bytes")),
            }
        }
        self.applied += 1;
        match self.what_if {
            Some(_) => self.state.generated += 1,
            None => self.state.events.advance(&self.trace)?,
        }
        Ok(())
    }

    pub(crate) fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        let range = AddressRange::sized(address, bytes.len() as u64);
        if !self.machine.space().allows(range, |_| true) {
            return Err(Error::Nonsense("it writes to memory that is not mapped"));
        }
        for region in self.machine.space().within(range) {
            let part =
                &bytes[(region.range.start - address) as usize..][..region.range.len() as usize];
            match region.backing {
                Backing::Shared(id, offset) => self.storage.write(id, offset, part)?,
                backing => {
                    if let Backing::File(id, offset) = backing {
                        let end = offset.saturating_add(part.len() as u64);
                        self.storage.grow(id, end)?;
                    }
                    self.machine.memory().write(region.range.start, part)?
                }
            }
        }
        self.machine.note_write(range);
        Ok(())
    }

    fn print(
        &mut self,
        event: &Event,
        moment: Moment,
        channel: Channel,
        output: &Output,
    ) -> Result<()> {
        let bytes = match output {
            Output::Bytes(bytes) => bytes.clone(),
            Output::Memory(ranges, checksum) => {
                let bytes = self.machine.read_ranges(ranges).ok();
                let bytes = bytes.filter(|bytes| Output::checksum(bytes) == *checksum);
                bytes.ok_or_else(|| self.diverged(event, "the program wrote other bytes"))?
            }
        };
        let thread = self.thread();
        if let Some(printed) = &mut self.printed {
            printed.push(Printed {
                serial: event.serial,
                moment,
                thread,
                channel,
                bytes,
            });
        }
        Ok(())
    }

    /// The start and length of a range that is the program's to change.
    pub(crate) fn program_range(&self, range: AddressRange) -> Result<[u64; 2]> {
        let is_reserved = self.machine.reserved().iter().any(|it| it.overlaps(range));
        match is_reserved || range != range.pages() || range.is_empty() {
            true => Err(Error::Nonsense("it maps memory where no program can")),
            false => Ok([range.start.0, range.len()]),
        }
    }

    pub(crate) fn change_mappings(&mut self, effect: &Effect) -> Result<()> {
        self.repeat_change(effect)?;
        if let Effect::Partial(range, _) | Effect::Protect(range, _) = *effect {
            self.hide_holes(range)?;
        }
        self.follow_aliases();
        Ok(())
    }

    /// Makes unreadable what the trace lacks of large files. The program never looked there, and a
    /// debugger or a what-if must not be shown zeros.
    fn hide_holes(&mut self, range: AddressRange) -> Result<()> {
        let regions = self.machine.space().within(range);
        let holes = regions.filter_map(|region| {
            let holes = self.trace.parts(region.partial?)?.holes(region.offsets());
            Some(holes.into_iter().filter_map(move |it| region.showing(it)))
        });
        for hole in Vec::from_iter(holes.flatten()) {
            self.repeat_change(&Effect::Protect(hole.range, Protection::NONE))?;
        }
        Ok(())
    }

    fn repeat_change(&mut self, effect: &Effect) -> Result<()> {
        match *effect {
            Effect::Partial(range, file) => {
                for region in self.machine.space().within(range) {
                    match region.backing {
                        Backing::Shared(id, _) => self.storage.fill(id, &self.trace, file)?,
                        _ => self.storage.grow(file, region.offsets().end)?,
                    }
                }
            }
            Effect::Map(range, protection, backing) => self.map(range, protection, backing)?,
            Effect::Unmap(range) => {
                self.demand(Call::new(Sysno::munmap, self.program_range(range)?))?
            }
            Effect::Protect(range, protection) => {
                let [start, len] = self.program_range(range)?;
                let rights = rights(protection) as u64;
                self.demand(Call::new(Sysno::mprotect, [start, len, rights]))?;
            }
            Effect::Discard(range) => {
                self.program_range(range)?;
                self.demand(Call::madvise(range, libc::MADV_DONTNEED))?;
            }
            Effect::Remap(from, to) => {
                let ([old, old_len], [new, new_len]) =
                    (self.program_range(from)?, self.program_range(to)?);
                let first = self.machine.space().within(from).next();
                if let Some(Backing::File(id, offset)) = first.map(|region| region.backing) {
                    (self.storage).file(&self.trace, id, offset.saturating_add(new_len))?;
                }
                let moves = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as u64;
                let flags = if old == new { 0 } else { moves };
                let arguments = [old, old_len, new_len, flags, new];
                self.demand(Call::new(Sysno::mremap, arguments))?;
            }
            _ => {}
        }
        self.machine.follow(effect);
        if let Effect::Map(range, _, Backing::Anonymous) | Effect::Remap(_, range) = *effect
            && HUGE.contains(&range.len())
        {
            // Only speed depends on it, so the kernel may refuse.
            self.stub.call(Call::madvise(range, libc::MADV_HUGEPAGE))?;
        }
        Ok(())
    }

    fn map(&mut self, range: AddressRange, protection: Protection, backing: Backing) -> Result<()> {
        let [_, len] = self.program_range(range)?;
        let map = |flags: i32, descriptor, offset| {
            let flags = flags | MAP_FIXED | MAP_NORESERVE;
            Call::mmap(range, rights(protection), flags, descriptor, offset)
        };
        let end = |offset: u64| offset.saturating_add(len);
        let (file, offset) = match backing {
            Backing::Anonymous => {
                return self.demand(map(MAP_PRIVATE | MAP_ANONYMOUS, u64::MAX, 0));
            }
            Backing::File(id, at) => (self.storage.file(&self.trace, id, end(at))?, at),
            Backing::Shared(id, at) | Backing::CopyOnWrite(id, at) => {
                (self.storage.object(id, end(at))?, at)
            }
        };
        let (flags, access) = match backing {
            Backing::Shared(..) => (MAP_SHARED, libc::O_RDWR),
            _ => (MAP_PRIVATE, libc::O_RDONLY),
        };
        let path = format!("/proc/{}/fd/{}\0", std::process::id(), file.as_raw_fd());
        (self.machine.memory()).write(SCRATCH.start, path.as_bytes())?;
        let open = Call::new(Sysno::open, [SCRATCH.start.0, access as u64]);
        let descriptor = (self.stub).demand("hand a file to the replay's process", open)?;
        self.demand(map(flags, descriptor, offset))?;
        self.demand(Call::new(Sysno::close, [descriptor]))
    }

    fn demand(&mut self, call: Call) -> Result<()> {
        self.stub.demand(MAP, call)?;
        Ok(())
    }
}
