//! The table's rules, applied to the arguments of one call.

use std::time::Duration;

use syscalls::Sysno;

use super::buffer::{Buffer, Count, Extent, Field, Slot, When, Written, read_prefix};
use super::call::int_count;
use super::rule::{Array, Rule};
use super::{Call, Refusal, Setting, scratch};
use crate::{Address, AddressRange, Memory, timespec};

/// The size of a `timespec`, and of a `timeval`.
const TIME: u64 = 16;

/// Whether a call can wait for another thread, another process or the clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Blocking {
    /// It returns though nothing else runs.
    #[default]
    Never,
    /// Other threads must be able to run meanwhile.
    Maybe,
}

/// How to make one call, and how to learn what it wrote.
///
/// When the kernel resumes an interrupted call, as itself or as `restart_syscall`, it writes to
/// the same places, so the plan of the interrupted call still holds.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub(super) call: Call,
    blocking: Blocking,
    temporary_mask: Option<u64>,
    /// The descriptor that it reads or writes, if it can wait for nothing else.
    pub descriptor: Option<i32>,
    /// Whether [making it again](Self::call_after) hides an interruption from the program.
    pub resumes: bool,
    /// The argument that limits the wait, and to what, if the kernel forgets how much is left.
    pub(super) timeout: Option<(usize, Duration)>,
    /// The setting that it makes, if it succeeds.
    pub sets: Option<Setting>,
    /// The setting after which it can wait, whatever [`blocking`](Self::blocking) says.
    pub waits_after: Option<Setting>,
    /// A buffer comes after the one that points at it.
    buffers: Vec<Buffer>,
}

impl Plan {
    /// The call to make. After [`redirect`](Self::redirect), its arguments point into scratch.
    pub fn call(&self) -> Call {
        self.call
    }

    /// Whether the call can wait.
    pub fn blocking(&self) -> Blocking {
        self.blocking
    }

    /// The call to make again, when an interruption has come after it waited for `elapsed`.
    pub fn call_after(&self, elapsed: Duration) -> Call {
        let mut call = self.call;
        let Some((arg, timeout)) = self.timeout else {
            return call;
        };
        let left = timeout.saturating_sub(elapsed).as_micros().div_ceil(1000);
        if let Ok(millis) = i32::try_from(left) {
            call.args[arg] = millis as u64;
            // The two differ only in the form of the timeout, and the program's is not ours to edit.
            if call.sysno() == Some(Sysno::epoll_pwait2) {
                call.number = Sysno::epoll_pwait.id() as u64;
            }
        }
        call
    }

    /// Whether, on a pipe, it waits only before it has done anything: a read, or a small write.
    pub fn is_atomic_on_pipe(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.room.is_some())
            || self.call.sysno() == Some(Sysno::write) && self.call.args[2] <= libc::PIPE_BUF as u64
    }

    /// Whether a read with this result may have written more than it counts. With `O_DIRECT`, the
    /// kernel fills whole blocks, and only then cuts the count at the end of the file.
    pub fn may_overrun(&self, result: i64) -> bool {
        let parts = self.buffers.iter().filter(|buffer| buffer.room.is_some());
        let room = parts.fold(0, |room: u64, part| room.saturating_add(part.len));
        (1..room).contains(&(result as u64)) && room.is_multiple_of(scratch::SECTOR)
    }

    /// The signal mask that stands in for the thread's own while the call waits.
    pub fn temporary_mask(&self) -> Option<u64> {
        self.temporary_mask
    }

    /// The program's memory that it may write.
    pub fn room(&self) -> impl Iterator<Item = AddressRange> {
        (self.buffers.iter()).map(|it| AddressRange::sized(it.address, it.len))
    }

    /// How much scratch memory holds every output in full. The program chooses the lengths, so
    /// this can be far more than is worth mapping.
    pub fn scratch_len(&self) -> u64 {
        scratch::needed(&self.buffers)
    }

    /// Points the call's outputs into `scratch`, so that it leaves the program's memory alone
    /// while other threads run. Returns the writes that set `scratch` up.
    ///
    /// If room is short, a read or a wait for events asks for less. What is null or unreadable,
    /// what neither fits nor may shrink, futex words and the pages of `vmsplice` stay in place.
    /// Call this at most once.
    pub fn redirect(
        &mut self,
        scratch: AddressRange,
        memory: &dyn Memory,
    ) -> Vec<(Address, Vec<u8>)> {
        scratch::redirect(&mut self.call, &mut self.buffers, scratch, memory)
    }

    /// What the call, having returned `result`, leaves in the program's memory: to be applied in
    /// order, at the program's own addresses. It may include bytes that kept their value.
    pub fn written(&self, result: i64, memory: &dyn Memory) -> Vec<(Address, Vec<u8>)> {
        let writes = self.outputs(result, memory).into_iter();
        let writes = writes.map(|(address, written)| (address, written.into_bytes(memory)));
        writes.filter(|(_, bytes)| !bytes.is_empty()).collect()
    }

    /// Likewise, without reading what need not be read yet.
    pub fn outputs(&self, result: i64, memory: &dyn Memory) -> Vec<(Address, Written)> {
        let mut writes = Vec::new();
        for buffer in &self.buffers {
            buffer.collect(&self.buffers, result, memory, &mut writes);
        }
        writes
    }

    pub(super) fn apply(&mut self, rules: &[Rule], memory: &dyn Memory) -> Result<(), Refusal> {
        let call = self.call;
        for rule in rules {
            match *rule {
                Rule::Path(_) => {}
                Rule::Waits => self.waits_if(true),
                Rule::WaitsUnless(arg, flags) => self.waits_if(call.int(arg) & flags == 0),
                Rule::WaitsMillis(arg) => {
                    self.waits_if(call.int(arg) != 0);
                    if let Ok(millis) = u64::try_from(call.int(arg)) {
                        self.timeout = Some((arg, Duration::from_millis(millis)));
                    }
                }
                Rule::WaitsAfter(setting) => self.waits_after = Some(setting),
                Rule::Descriptor(arg) => self.descriptor = Some(call.int(arg)),
                Rule::Resumes => self.resumes = true,
                Rule::Sets(setting) => self.sets = Some(setting),
                Rule::WaitsTime(arg) => self.waits_if(!is_zero_time(call.pointer(arg), memory)),
                Rule::CountsDown(arg) => {
                    if !is_zero_time(call.pointer(arg), memory) {
                        self.waits_if(true);
                        self.add(self.argument(arg, TIME).when(When::Always));
                    }
                }
                Rule::Mask(arg, size) => self.mask(call.pointer(arg), call.args[size], memory),
                Rule::Fixed(arg, len, when) => _ = self.add(self.argument(arg, len).when(when)),
                Rule::AtMost(arg, len, when) => {
                    let before = read_prefix(memory, call.pointer(arg), len);
                    let buffer = self.argument(arg, before.len() as u64);
                    self.add(buffer.when(when).extent(Extent::Changed(before)));
                }
                Rule::Array(array) => _ = self.add(self.array(array)),
                Rule::Measured(arg, length) => self.measured(arg, length, memory),
                Rule::Request(arg, rules) => {
                    let rules = rules(call.int(arg)).ok_or_else(|| Refusal::of_request(call, arg));
                    self.apply(rules?, memory)?;
                }
                Rule::Code(plan) => plan(self, memory)?,
            }
        }
        Ok(())
    }

    /// Adds a buffer, and returns its start for the buffers that refer to it.
    pub(super) fn add(&mut self, buffer: Buffer) -> Field {
        self.buffers.push(buffer);
        Field {
            buffer: self.buffers.len() - 1,
            offset: 0,
        }
    }

    /// The `len` bytes behind an argument.
    pub(super) fn argument(&self, arg: usize, len: u64) -> Buffer {
        Buffer::behind(Slot::Argument(arg), self.call.pointer(arg), len)
    }

    pub(super) fn array(&self, array: Array) -> Buffer {
        let room = match array.room_is_int {
            true => self.call.count(array.room),
            false => self.call.args[array.room],
        };
        Buffer {
            extent: Extent::prefix(Count::Result, array.unit, 0),
            room: array.streams.then_some(Slot::Argument(array.room)),
            overwritten: array.streams,
            ..self.argument(array.arg, room.saturating_mul(array.unit))
        }
    }

    pub(super) fn mask(&mut self, address: Address, size: u64, memory: &dyn Memory) {
        if !address.is_null() && size == 8 {
            self.temporary_mask = memory.read_u64(address).ok();
        }
    }

    fn waits_if(&mut self, waits: bool) {
        if waits {
            self.blocking = Blocking::Maybe;
        }
    }

    fn measured(&mut self, arg: usize, length: usize, memory: &dyn Memory) {
        if self.call.pointer(length).is_null() {
            return;
        }
        if let Ok(room) = memory.read_u32(self.call.pointer(length)) {
            // Some socket options fail with `ERANGE` and leave the length that they need.
            let length = self.add(self.argument(length, 4).when(When::Always));
            let buffer = self.argument(arg, int_count(room));
            self.add(buffer.extent(Extent::bytes(Count::Field(length))));
        }
    }
}

fn is_zero_time(address: Address, memory: &dyn Memory) -> bool {
    !address.is_null() && timespec::read(memory, address) == Ok(Some(Duration::ZERO))
}
