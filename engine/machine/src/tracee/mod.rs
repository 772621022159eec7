//! One kernel thread under ptrace.

mod call;
mod hardware_watch;
mod launch;
mod status;

use std::collections::VecDeque;
use std::io;
use std::mem::offset_of;

use libc::user_regs_struct;
use reprise_abi::{Address, Pid, SignalInfo, SignalSet, VectorState};

use crate::{Error, Result};

pub use call::Progress;
pub(crate) use call::checked;
pub(crate) use hardware_watch::is_hardware_watch;
pub use launch::{Isolated, Launch};
pub use status::{Death, Status, next_status};

/// The x87, SSE and AVX state, with the header.
const MIN_LEN: usize = 832;

const NT_X86_XSTATE: usize = 0x202;
/// Room for the largest `xsave` image, which has AMX tiles.
const MAX_XSTATE: usize = 16 << 10;
const XSTATE_BV: usize = 512;

/// A traced thread.
#[derive(Debug, Default)]
pub struct Tracee {
    tid: Pid,
    /// Whether its process may have other threads, which must be reaped before it can be.
    may_have_threads: bool,
    /// How it ended, once it has been reaped.
    death: Option<Death>,
    /// What the kernel blocks, if we know.
    mask: Option<SignalSet>,
    /// Whether its debug registers watch some memory.
    has_hardware_watch: bool,
    /// For how many more reports a [`Status::Woken`] may be of our own making.
    interrupted_for: u8,
    /// Whether job control has continued it since it last took a signal that stops.
    is_continued: bool,
    /// Signals that were sent to it again, as they were at first.
    put_back: Vec<SignalInfo>,
    /// Signals that were taken from the kernel and have yet to reach the program. After the first,
    /// the kernel is told to keep the rest until the next [`Self::set_mask`].
    pub held: VecDeque<SignalInfo>,
}

impl Tracee {
    /// A thread that is traced already. One that a call has [spawned](Progress::Spawned) has yet to
    /// [reach the trap](Self::reach_trap).
    pub fn new(tid: Pid, may_have_threads: bool) -> Self {
        Self {
            tid,
            may_have_threads,
            ..Self::default()
        }
    }

    /// The kernel's number for it.
    pub fn tid(&self) -> Pid {
        self.tid
    }

    /// Declares that its process may start more threads.
    pub fn expect_threads(&mut self) {
        self.may_have_threads = true;
    }

    /// # Safety
    ///
    /// `address` and `data` must be what `request` expects, and any pointer valid for it.
    unsafe fn request(&self, request: u32, address: usize, data: usize) -> Result<()> {
        // SAFETY: the caller's.
        if unsafe { libc::syscall(libc::SYS_ptrace, request, self.tid.0, address, data) } >= 0 {
            return Ok(());
        }
        let error = io::Error::last_os_error();
        Err(match error.raw_os_error() {
            // We only ask things of stopped threads, and only SIGKILL ends such a stop.
            Some(libc::ESRCH) => Error::Died(Death::Killed(libc::SIGKILL)),
            _ => Error::System("control the traced process", error),
        })
    }

    fn restart(&self, request: u32, signal: i32) -> Result<()> {
        // SAFETY: requests that restart take no pointer.
        unsafe { self.request(request, 0, signal as usize) }
    }

    pub(crate) fn resume(&self) -> Result<()> {
        self.restart(libc::PTRACE_CONT, 0)
    }

    /// Makes it stop. If it has stopped already, that report comes first.
    fn interrupt(&mut self) -> Result<()> {
        self.interrupted_for = 2;
        self.restart(libc::PTRACE_INTERRUPT, 0)
    }

    pub(crate) fn registers(&self) -> Result<user_regs_struct> {
        let mut registers = std::mem::MaybeUninit::<user_regs_struct>::uninit();
        // SAFETY: the kernel fills the whole struct, or fails.
        unsafe {
            self.request(libc::PTRACE_GETREGS, 0, registers.as_mut_ptr() as usize)?;
            Ok(registers.assume_init())
        }
    }

    pub(crate) fn set_registers(&self, registers: &user_regs_struct) -> Result<()> {
        // SAFETY: the kernel reads one such struct.
        unsafe { self.request(libc::PTRACE_SETREGS, 0, &raw const *registers as usize) }
    }

    /// The bases of `fs` and `gs`.
    pub fn bases(&self) -> Result<(Address, Address)> {
        let registers = self.registers()?;
        Ok((Address(registers.fs_base), Address(registers.gs_base)))
    }

    /// Sets the bases of `fs` and `gs`.
    pub(crate) fn set_bases(&self, (fs, gs): (Address, Address)) -> Result<()> {
        self.set_register(offset_of!(user_regs_struct, fs_base), fs.0)?;
        self.set_register(offset_of!(user_regs_struct, gs_base), gs.0)
    }

    fn set_register(&self, offset: usize, value: u64) -> Result<()> {
        // SAFETY: it takes no pointer.
        unsafe { self.request(libc::PTRACE_POKEUSER, offset, value as usize) }
    }

    fn transfer_xstate(&self, request: u32, image: &mut Vec<u8>) -> Result<()> {
        let mut vector = libc::iovec {
            iov_base: image.as_mut_ptr().cast(),
            iov_len: image.len(),
        };
        // SAFETY: the kernel stays within the vector, and says how much of it it used.
        unsafe { self.request(request, NT_X86_XSTATE, &raw mut vector as usize)? };
        image.truncate(vector.iov_len);
        Ok(())
    }

    /// The x87 and vector registers, without trailing zeros.
    pub fn vectors(&self) -> Result<VectorState> {
        let mut image = vec![0; MAX_XSTATE];
        self.transfer_xstate(libc::PTRACE_GETREGSET, &mut image)?;
        Ok(trimmed(&image))
    }

    /// Sets the x87 and vector registers. Parts that this processor lacks are dropped.
    pub fn set_vectors(&self, vectors: &VectorState) -> Result<()> {
        let mut image = vec![0; MAX_XSTATE.max(vectors.0.len())];
        image[..vectors.0.len()].copy_from_slice(&vectors.0);
        let written = self.transfer_xstate(libc::PTRACE_SETREGSET, &mut image);
        if written.is_ok() {
            return Ok(());
        }
        const UP_TO_AVX: u64 = 0b111;
        let parts = u64::from(image[XSTATE_BV]) & UP_TO_AVX;
        image[XSTATE_BV..][..8].copy_from_slice(&parts.to_le_bytes());
        self.transfer_xstate(libc::PTRACE_SETREGSET, &mut image)
    }

    /// Vector registers from anywhere, as this processor would hold them. The kernel checks them.
    pub fn adopt_vectors(&self, vectors: &VectorState) -> Result<VectorState> {
        self.set_vectors(vectors)?;
        self.vectors()
    }

    /// Sets the signals that the kernel blocks. It costs nothing if they already are.
    pub fn set_mask(&mut self, mask: SignalSet) -> Result<()> {
        if self.mask.replace(mask) == Some(mask) {
            return Ok(());
        }
        // SAFETY: the kernel reads as many bytes as we name.
        unsafe { self.request(libc::PTRACE_SETSIGMASK, 8, &raw const mask.0 as usize) }
    }

    pub(crate) fn signal_info(&self) -> Result<SignalInfo> {
        let mut info = SignalInfo([0; 128]);
        // SAFETY: a `siginfo_t` is 128 bytes.
        unsafe { self.request(libc::PTRACE_GETSIGINFO, 0, info.0.as_mut_ptr() as usize)? };
        Ok(info)
    }

    /// Keeps the signal that it has stopped for.
    pub(crate) fn hold(&mut self, info: SignalInfo) -> Result<()> {
        self.is_continued &= !info.is_stop();
        let is_echo = |first: &SignalInfo| first.signal() == info.signal();
        let first = self.put_back.iter().position(is_echo);
        let info = first.map_or(info, |index| self.put_back.remove(index));
        self.held.push_back(info);
        // A call such as `ppoll` may have swapped the mask. A fault on a blocked signal would erase
        // its handler.
        self.mask = None;
        self.set_mask(SignalSet::ALL.without(SignalSet::FAULTS))
    }

    /// Makes a signal that was held pending again.
    pub fn put_back(&mut self, info: SignalInfo) {
        self.put_back.push(info);
        self.send(info.signal());
    }

    fn event_message(&self) -> Result<u64> {
        let mut message = 0_u64;
        // SAFETY: the kernel writes one word.
        unsafe { self.request(libc::PTRACE_GETEVENTMSG, 0, &raw mut message as usize)? };
        Ok(message)
    }

    /// Waits for its next stop, or its death.
    pub fn wait(&mut self) -> Result<Status> {
        self.wait_periods(u64::MAX)
    }

    /// Waits for it to stop, and forces that once it has run through more than `patience` periods
    /// of the preemption timer.
    pub(crate) fn wait_periods(&mut self, mut patience: u64) -> Result<Status> {
        if let Some(death) = self.death {
            return Ok(Status::Dead(death));
        }
        let (tid, among) = (self.tid, (!self.may_have_threads).then_some(self.tid));
        let on_interrupt = || match patience.checked_sub(1) {
            Some(left) => patience = left,
            // If it is dead, the wait will say so.
            None => drop(self.interrupt()),
        };
        let status = status::wait_for(among, |from, _| from == tid, on_interrupt)?;
        Ok(self.note(status))
    }

    /// Updates its state from a status that the kernel has reported. Call this once for each.
    pub fn note(&mut self, status: Status) -> Status {
        let may_be_ours = self.interrupted_for > 0;
        self.interrupted_for = self.interrupted_for.saturating_sub(1);
        match status {
            Status::Dead(death) => self.death = Some(death),
            Status::Woken if may_be_ours => self.interrupted_for = 0,
            Status::Woken => self.is_continued = true,
            _ => {}
        }
        status
    }

    /// Waits for its next stop.
    pub(crate) fn wait_alive(&mut self) -> Result<Status> {
        match self.wait()? {
            Status::Dead(death) => Err(Error::Died(death)),
            status => Ok(status),
        }
    }

    /// Sends a signal to this thread.
    pub fn send(&self, signal: i32) {
        if self.death.is_none() {
            // SAFETY: it takes no pointer. The number is not reused until we reap the thread.
            unsafe { libc::syscall(libc::SYS_tkill, self.tid.0, signal) };
        }
    }

    /// Waits for the end of a thread that is dying.
    pub fn reap(&mut self) -> Death {
        loop {
            match self.wait() {
                Ok(Status::Dead(death)) => return death,
                Ok(_) => {}
                Err(_) => return Death::Killed(libc::SIGKILL),
            }
        }
    }

    /// Kills its process, and reaps it.
    pub fn kill(&mut self) {
        self.send(libc::SIGKILL);
        self.reap();
    }
}

/// An `xsave` image, without its trailing zeros.
pub(crate) fn trimmed(image: &[u8]) -> VectorState {
    let blocks = image.as_chunks::<64>().0;
    let used = blocks.iter().rposition(|block| *block != [0; 64]);
    let mut kept = image[..used.map_or(0, |last| 64 * (last + 1))].to_vec();
    kept.resize(kept.len().max(MIN_LEN), 0);
    VectorState(kept)
}
