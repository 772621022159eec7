//! Making a held thread do a system call.
//!
//! The thread stands inside its trap, which is itself a call. We change that into the one we want,
//! and have it return to code that traps again. So a call costs one stop.

use libc::user_regs_struct;
use reprise_abi::syscall::{Call, ERESTARTNOINTR, Sysno, is_restart};
use reprise_abi::{Address, Pid, SignalSet};
use reprise_translator::runtime::Routine;

use super::{Status, Tracee, status};
use crate::{Doing, Error, Result};

const SYSCALL_LEN: u64 = 2;
/// In `orig_rax`, it keeps the kernel from running or restarting a call.
const NO_CALL: u64 = u64::MAX;

/// The progress of a system call that a thread has been made to begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It is still in the kernel.
    Pending,
    /// It has made this thread or process, and goes on.
    Spawned(Pid),
    /// The thread has become another program, and stands before its first instruction.
    Replaced,
    /// It has returned this, and the thread is held again.
    Returned(i64),
}

fn after_call() -> u64 {
    Routine::Syscall.address().0 + SYSCALL_LEN
}

fn with_arguments(call: Call, others: user_regs_struct) -> user_regs_struct {
    let [rdi, rsi, rdx, r10, r8, r9] = call.args;
    user_regs_struct {
        rdi,
        rsi,
        rdx,
        r10,
        r8,
        r9,
        ..others
    }
}

impl Tracee {
    /// Starts a call. Hand each later status to [`Self::advance`].
    pub fn begin(&self, call: Call) -> Result<()> {
        self.set_registers(&user_regs_struct {
            orig_rax: call.number,
            rip: after_call(),
            ..with_arguments(call, self.registers()?)
        })?;
        self.resume()
    }

    /// Takes a call on from a stop. A signal ends it, perhaps with [a restart code](is_restart).
    pub fn advance(&mut self, status: Status) -> Result<Progress> {
        let mut progress = Progress::Pending;
        match status {
            Status::Dead(death) => return Err(Error::Died(death)),
            Status::Exec => return Ok(Progress::Replaced),
            Status::Suspended => return self.restart(libc::PTRACE_LISTEN, 0).map(|()| progress),
            Status::Trap => {
                let registers = self.registers()?;
                if registers.rip == Routine::Trapped.address().0 {
                    return Ok(Progress::Returned(registers.rdi as i64));
                }
            }
            Status::Signal(_) => {
                self.hold(self.signal_info()?)?;
                self.cancel_restart()?;
            }
            Status::Spawned => progress = Progress::Spawned(Pid(self.event_message()? as i32)),
            Status::Woken | Status::SyscallEdge => {}
        }
        self.resume().map(|()| progress)
    }

    /// Keeps the kernel from making again the call that this stop has cut short.
    pub(crate) fn cancel_restart(&self) -> Result<()> {
        let mut registers = self.registers()?;
        if registers.rip == Routine::Syscall.address().0 {
            (registers.rip, registers.rax) = (after_call(), ERESTARTNOINTR as u64);
        }
        registers.orig_rax = NO_CALL;
        self.set_registers(&registers)
    }

    /// Waits until the call has returned.
    pub fn finish(&mut self) -> Result<i64> {
        loop {
            let status = self.wait()?;
            if let Progress::Returned(result) = self.advance(status)? {
                return Ok(result);
            }
        }
    }

    /// Makes a call that does not block, and gives its raw result.
    pub fn call(&mut self, call: Call) -> Result<i64> {
        loop {
            self.begin(call)?;
            let result = self.finish()?;
            if !is_restart(result) {
                return Ok(result);
            }
        }
    }

    /// Makes a call that must succeed. `what` completes the words "cannot …".
    pub fn demand(&mut self, what: &'static str, call: Call) -> Result<u64> {
        checked(what, self.call(call)?)
    }

    /// Forks the process. The copy is held at the trap, as a child of ours.
    pub fn duplicate(&mut self) -> Result<Self> {
        let flags = (libc::CLONE_PARENT | libc::SIGCHLD) as u64;
        let clone = Call::new(Sysno::clone, [flags]);
        let tid = self.demand("copy the replay's process", clone)?;
        let mut copy = Self::new(Pid(tid as i32), false);
        copy.reach_trap().map(|()| copy)
    }

    /// Brings a new thread from its birth to the trap.
    pub fn reach_trap(&mut self) -> Result<()> {
        self.finish().map(drop)
    }

    /// Makes an `exec` in the process `pid`, whose number the thread takes if it succeeds.
    pub fn exec(&mut self, call: Call, pid: Pid) -> Result<Progress> {
        self.begin(call)?;
        loop {
            let is_ours = |from, status| from == self.tid || (from, status) == (pid, Status::Exec);
            let status = self.note(status::wait_for(None, is_ours, || {})?);
            match self.advance(status)? {
                Progress::Pending => {}
                Progress::Replaced => {
                    status::forget(pid);
                    (self.tid, self.may_have_threads) = (pid, true);
                    return Ok(Progress::Replaced);
                }
                other => return Ok(other),
            }
        }
    }

    /// Takes a thread to the trap from a stop of any other kind.
    pub(crate) fn return_to_trap(&mut self) -> Result<()> {
        self.divert(after_call())?;
        self.reach_trap()
    }

    /// Lets a thread go on at `rip`, without the call that it may have stopped in.
    pub(super) fn divert(&self, rip: u64) -> Result<()> {
        self.set_registers(&user_regs_struct {
            orig_rax: NO_CALL,
            rip,
            ..self.registers()?
        })?;
        self.resume()
    }

    /// Lets the thread sleep where a signal can reach it, which it cannot while we hold it.
    pub fn park(&self) -> Result<()> {
        self.begin(Call::new(Sysno::pause, []))
    }

    /// Holds a parked thread again.
    pub fn unpark(&mut self) -> Result<()> {
        self.cut_short().map(drop)
    }

    /// Ends the call that it waits in, as a signal would, and gives the result.
    pub fn cut_short(&mut self) -> Result<i64> {
        self.interrupt()?;
        loop {
            let status = self.wait()?;
            if status == Status::Woken {
                self.cancel_restart()?;
            }
            if let Progress::Returned(result) = self.advance(status)? {
                return Ok(result);
            }
        }
    }

    /// Lets the thread hear of what has come while it was held. It then holds any signal.
    pub fn poll_signals(&mut self) -> Result<()> {
        self.call(Call::new(Sysno::getpid, [])).map(drop)
    }

    /// Whether a `SIGCONT` has come since it took its last signal that stops, which is then void.
    /// Another thread may have taken the `SIGCONT`, but the kernel wakes them all.
    pub fn was_continued(&mut self) -> Result<bool> {
        self.poll_signals().map(|()| self.is_continued)
    }

    /// Has the kernel take its default action on `signal`. If the thread lives, it is left parked,
    /// and the answer says whether job control has stopped its process.
    pub fn take_default_action(&mut self, signal: i32) -> Result<bool> {
        self.set_mask(SignalSet::ALL.without(SignalSet::of(signal)))?;
        self.send(signal);
        self.park()?;
        while self.wait_alive()? != Status::Signal(signal) {
            self.resume()?;
        }
        self.restart(libc::PTRACE_CONT, signal)?;
        // This makes it report even where the kernel ignores the signal. It fails if that kills.
        let _ = self.interrupt();
        let status = self.wait_alive()?;
        self.advance(status)?;
        Ok(status == Status::Suspended)
    }

    /// Makes a call where there is no runtime yet, through the `syscall` instruction at `at`.
    pub(crate) fn call_bare(&mut self, at: Address, call: Call) -> Result<i64> {
        self.set_registers(&user_regs_struct {
            rax: call.number,
            rip: at.0,
            ..with_arguments(call, self.registers()?)
        })?;
        self.run_to_syscall_edge()?;
        self.run_to_syscall_edge()?;
        Ok(self.registers()?.rax as i64)
    }

    pub(crate) fn run_to_syscall_edge(&mut self) -> Result<()> {
        loop {
            self.restart(libc::PTRACE_SYSCALL, 0)?;
            match self.wait_alive()? {
                Status::SyscallEdge => return Ok(()),
                Status::Signal(_) => self.hold(self.signal_info()?)?,
                _ => {}
            }
        }
    }
}

pub(crate) fn checked(what: &'static str, result: i64) -> Result<u64> {
    match result {
        -4095..0 => Err(std::io::Error::from_raw_os_error(-result as i32)).doing(what),
        _ => Ok(result as u64),
    }
}
