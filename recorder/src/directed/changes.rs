//! Changing what the kernel tells a directed run. The trace has each change as an ordinary input.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use reprise_abi::syscall::Call;
use reprise_abi::{Address, AddressRange, Memory, Registers, ThreadId};
use reprise_machine::limits;
use reprise_trace::Kind;

use super::Execution;
use crate::Result;
use crate::recorder::Recorder;

/// Changes the bytes that a call has given.
pub type Rewrite = Box<dyn FnOnce(&mut [u8])>;

/// What becomes of the call that a thread has halted before.
pub enum CallChange {
    /// It is not made. These bytes are stored at this address, and it has this result.
    Answer(Address, Vec<u8>, i64),
    /// It is not made, and fails with this error number.
    Fail(i32),
    /// It is made with other arguments.
    Replace(Call),
    /// It is made, and what it has put in the buffer of its second argument is changed. It must be
    /// a call that never waits, and that returns how many bytes it has put there.
    Rewrite(Rewrite),
}

/// What a descriptor stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Descriptor {
    /// A regular file.
    File,
    /// A pipe or a FIFO.
    Pipe,
    /// A socket that carries a stream of bytes.
    Stream {
        /// Whether a read would now wait for data.
        read_waits: bool,
    },
}

/// Takes over the descriptor that a call has returned, unless that has failed.
///
/// # Safety
///
/// Nothing else may own it.
unsafe fn own(result: i64) -> Option<OwnedFd> {
    // SAFETY: the caller vouches for it.
    (result >= 0).then(|| unsafe { OwnedFd::from_raw_fd(result as i32) })
}

/// The value of an option of a socket, or zero.
fn option(socket: &OwnedFd, name: i32) -> i32 {
    let (mut value, mut len) = (0_i32, 4);
    let into = (&raw mut value).cast();
    // SAFETY: the pointer is to a local of the size that is given.
    unsafe { libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, name, into, &mut len) };
    value
}

fn has_input(socket: &OwnedFd) -> bool {
    let mut poll = libc::pollfd {
        fd: socket.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: there is one entry, as it is told.
    unsafe { libc::poll(&mut poll, 1, 0) != 0 }
}

/// Whether no socket is bound to a `sockaddr`, so that the kernel could give its TCP port to any.
pub fn is_port_free(address: &[u8]) -> bool {
    let Some(family) = address.first_chunk().copied().map(u16::from_le_bytes) else {
        return false;
    };
    let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC;
    // SAFETY: the descriptor is new, and `bind` reads no more than the length that it is given.
    unsafe {
        own(libc::socket(family.into(), kind, 0).into()).is_some_and(|socket| {
            let len = address.len() as u32;
            libc::bind(socket.as_raw_fd(), address.as_ptr().cast(), len) == 0
        })
    }
}

impl Execution<'_> {
    /// Changes the call that a thread has halted before.
    pub fn change_call(&mut self, id: ThreadId, change: CallChange) {
        self.slices.entry(id).or_default().change = Some(change);
    }

    /// What one of a thread's descriptors is. `None` for the output, and for any other kind.
    pub fn descriptor(&mut self, id: ThreadId, number: i32) -> Option<Descriptor> {
        let description = self.recorder.describe(id, number)?;
        match description.kind {
            _ if description.channel.is_some() => None,
            _ if description.is_regular => Some(Descriptor::File),
            kind if kind.is_fifo() => Some(Descriptor::Pipe),
            kind if kind.is_socket() => self.stream_socket(id, number),
            _ => None,
        }
    }

    /// A copy of one of a thread's descriptors.
    fn borrow_socket(&self, id: ThreadId, number: i32) -> Option<OwnedFd> {
        let pid = self.recorder.tree.threads[id].pid.0;
        // SAFETY: both descriptors are new.
        unsafe {
            let process = own(libc::syscall(libc::SYS_pidfd_open, pid, 0))?;
            own(libc::syscall(
                libc::SYS_pidfd_getfd,
                process.as_raw_fd(),
                number,
                0,
            ))
        }
    }

    fn stream_socket(&self, id: ThreadId, number: i32) -> Option<Descriptor> {
        let socket = self.borrow_socket(id, number)?;
        let flags = fcntl(&socket, FcntlArg::F_GETFL).ok()?;
        let read_waits = flags & libc::O_NONBLOCK == 0 && !has_input(&socket);
        let is_stream = option(&socket, libc::SO_TYPE) == libc::SOCK_STREAM;
        is_stream.then_some(Descriptor::Stream { read_waits })
    }

    /// Whether a descriptor is a TCP socket, with something to read or to accept.
    pub fn has_tcp_input(&self, id: ThreadId, number: i32) -> bool {
        let is_tcp = |it: &OwnedFd| option(it, libc::SO_PROTOCOL) == libc::IPPROTO_TCP;
        (self.borrow_socket(id, number)).is_some_and(|it| is_tcp(&it) && has_input(&it))
    }

    /// Has the kernel put the mappings from now on about `len` bytes lower, if the process has the room.
    pub fn move_new_mappings(&mut self, len: u64) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let gap = AddressRange::sized(Address::NULL, len);
        let tree = &mut self.recorder.tree;
        // The program never uses the gap, so the trace does without it.
        if let Some(thread) = tree.threads.values_mut().next()
            && !limits::has_address_limit(thread.pid)
        {
            let _ = (thread.tracee).call(Call::mmap(gap, libc::PROT_NONE, flags, 0, 0));
        }
    }

    /// How many processors a thread is told that it may use.
    pub fn cpus(&self, id: ThreadId) -> u32 {
        let mask = self.recorder.tree.threads[id].affinity.iter();
        mask.map(|byte| byte.count_ones()).sum()
    }

    /// Leaves a thread, and those that it starts from now on, the first `most` of them.
    pub fn limit_cpus(&mut self, id: ThreadId, most: u32) {
        let thread = &mut self.recorder.tree.threads[id];
        let mut mask = vec![0; thread.affinity.len()];
        let cpus = (0..8 * mask.len()).filter(|cpu| thread.affinity[cpu / 8] >> (cpu % 8) & 1 == 1);
        for cpu in cpus.take(most as usize) {
            mask[cpu / 8] |= 1 << (cpu % 8);
        }
        thread.affinity = mask.into();
    }

    /// The time since 1970, by the program's clock.
    pub fn time_of_day(&mut self) -> Duration {
        let clock = &mut self.recorder.kernel.clock;
        (clock.reading(nix::time::ClockId::CLOCK_REALTIME)).unwrap_or_default()
    }

    /// Puts the time of day ahead, and no other clock. From then on, each reading is a halt.
    pub fn shift_time_of_day(&mut self, span: Duration) {
        self.recorder.kernel.clock.wall_shift += span;
        self.recorder.reconfigure_buffers();
    }

    /// Makes each reading of the clock a halt, even where the clock is the machine's.
    pub fn halt_at_readings(&mut self) {
        if !self.recorder.kernel.clock.is_ahead() {
            self.shift_time_of_day(Duration::from_nanos(1));
        }
    }

    /// If a call asks about a file that was modified during the run, when that was.
    pub fn modification_asked_for(&mut self, id: ThreadId, call: &Call) -> Option<Duration> {
        self.recorder.modification_asked_for(id, call)
    }

    /// Has the times of files move once a [tick](super::LONGEST_TICK), with one at `tick`.
    pub fn coarsen_file_times(&mut self, tick: Duration) {
        if let Some(times) = &mut self.recorder.kernel.clock.file_times {
            times.tick.get_or_insert(tick);
        }
    }

    /// Gives a thread that stands at the entry of a function other registers, and so other arguments
    /// or another function.
    pub fn divert(&mut self, id: ThreadId, registers: Registers) -> Result<()> {
        self.recorder.enter(id)?;
        let (thread, stream) = self.recorder.tree.both(id);
        thread.halted = None;
        stream.log_registers(registers);
        // It may lead to a lower address, and so needs an event that ticks.
        self.recorder.log_and_move(id, Kind::FarReturn, registers)
    }

    /// How many bytes the instruction that a thread stands before accesses, and where the next begins.
    pub fn next_access(&mut self, id: ThreadId) -> Option<(u64, Address)> {
        let pc = self.registers(id).pc;
        let instruction = self.recorder.tree.stream_of(id).machine.decode(pc).ok()?;
        let len = instruction.memory_size().size() as u64;
        Some((len, Address(instruction.next_ip())))
    }

    /// Whether two threads are of the same process.
    pub fn share_process(&self, a: ThreadId, b: ThreadId) -> bool {
        let pid = |id| self.recorder.tree.threads.get(&id).map(|it| it.pid);
        pid(a) == pid(b)
    }

    /// The last signal that has made a call fail with `EINTR`, if one has since this was last asked.
    pub fn take_interruption(&mut self) -> Option<i32> {
        self.recorder.kernel.interruption.take()
    }
}

impl Recorder<'_> {
    /// Carries out the call that a thread stands at, with a change.
    pub(super) fn changed_syscall(&mut self, id: ThreadId, change: CallChange) -> Result<()> {
        let thread = &mut self.tree.threads[id];
        let call = Call::from_registers(&thread.registers);
        thread.begun = true;
        let (address, bytes, result) = match change {
            CallChange::Replace(call) => return self.syscall_as(id, call).map(drop),
            CallChange::Fail(errno) => return self.reply(id, (-errno).into()),
            CallChange::Answer(address, bytes, result) => (address, bytes, result),
            CallChange::Rewrite(rewrite) => {
                self.reveal_operands(id, &call)?;
                let (thread, stream) = self.tree.both(id);
                thread.restore_mask()?;
                let (address, result) = (call.pointer(1), thread.tracee.call(call)?);
                if result <= 0 {
                    return self.reply(id, result);
                }
                let bytes = stream.machine.read_vec(address, result as u64);
                let mut bytes = bytes.unwrap_or_default();
                rewrite(&mut bytes);
                (address, bytes, result)
            }
        };
        self.reveal(id, AddressRange::sized(address, bytes.len() as u64))?;
        let stored = self.tree.stream_of(id).store(address, bytes);
        self.reply(id, stored.map_or((-libc::EFAULT).into(), |()| result))
    }
}
