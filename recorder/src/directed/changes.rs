//! Changing what the kernel tells a directed run. The trace has each change as an ordinary input.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use reprise_abi::syscall::Call;
use reprise_abi::{Address, AddressRange, Memory, ThreadId};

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

    fn stream_socket(&self, id: ThreadId, number: i32) -> Option<Descriptor> {
        let pid = self.recorder.tree.threads[id].pid.0;
        // SAFETY: both descriptors are new, and each pointer is to a local of the size that is given.
        unsafe {
            let process = own(libc::syscall(libc::SYS_pidfd_open, pid, 0))?;
            let handle = process.as_raw_fd();
            let socket = own(libc::syscall(libc::SYS_pidfd_getfd, handle, number, 0))?;
            let (fd, mut kind, mut len) = (socket.as_raw_fd(), 0_i32, 4);
            let into = (&raw mut kind).cast();
            libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_TYPE, into, &mut len);
            let mut poll = libc::pollfd {
                fd,
                events: libc::POLLIN,
                revents: 0,
            };
            let read_waits = libc::fcntl(fd, libc::F_GETFL) & libc::O_NONBLOCK == 0
                && libc::poll(&mut poll, 1, 0) == 0;
            (kind == libc::SOCK_STREAM).then_some(Descriptor::Stream { read_waits })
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
