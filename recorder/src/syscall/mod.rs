//! The program's system calls: who carries each out, and how it is answered.

mod buffered;
mod clone;
mod exit;
mod file_changes;
mod file_times;
mod futex;
mod futex2;
mod journal;
mod kernel;
mod locking;
mod mapping;
mod opened;
mod output;
mod own;
mod ptrace;
mod robust;
mod scratch;
mod time;

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Registers, ThreadId, Unreadable};
use reprise_trace::Kind;

pub use self::futex::ANY;
pub use self::journal::Journaled;
use crate::recorder::Recorder;
use crate::{Error, Result};

/// Why a call that we carry out has no result.
enum Failure {
    /// It fails, with this error number.
    Errno(i32),
    /// The recording does.
    Fatal(Error),
}

impl From<Unreadable> for Failure {
    fn from(_: Unreadable) -> Self {
        Self::Errno(libc::EFAULT)
    }
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

/// What a call returns.
type Answer<T = i64> = std::result::Result<T, Failure>;

/// The result of a call, or `None` if it has been answered already, or is yet to be.
type Reply = Answer<Option<i64>>;

fn fail<T>(errno: i32) -> Answer<T> {
    Err(Failure::Errno(errno))
}

impl Recorder<'_> {
    /// Makes the call that the thread stands at, and says which it is. It may be left waiting.
    pub fn syscall(&mut self, id: ThreadId) -> Result<Option<Sysno>> {
        self.syscall_as(id, Call::from_registers(&self.tree.threads[id].registers))
    }

    /// Likewise, with the arguments of `call`.
    pub fn syscall_as(&mut self, id: ThreadId, call: Call) -> Result<Option<Sysno>> {
        let thread = &mut self.tree.threads[id];
        thread.begun = true;
        thread.may_borrow &= call.sysno() == Some(Sysno::sched_yield);
        thread.restore_mask()?;
        if call.times_threads() {
            self.tree.stream_of(id).machine.keep_threads_apart();
        }
        self.announce(id, &call);
        self.reveal_operands(id, &call)?;
        match self.dispatch(id, call) {
            Ok(Some(result)) => self.reply(id, result)?,
            Ok(None) => {}
            Err(Failure::Errno(errno)) => self.reply(id, (-errno).into())?,
            Err(Failure::Fatal(error)) => return Err(error),
        }
        Ok(call.sysno())
    }

    /// Tells a directed run of a call that is about to be made.
    fn announce(&mut self, id: ThreadId, call: &Call) {
        if let Some(observer) = &mut self.call_observer {
            observer(call, self.tree.tid(id), self.tree.machine(id));
        }
        self.kernel.has_acted |= call.may_wake_sleeper();
    }

    fn dispatch(&mut self, id: ThreadId, call: Call) -> Reply {
        use Sysno::*;
        let Some(sysno) = call.sysno() else {
            return self.pass_on(id, call);
        };
        let result = match sysno {
            mmap => self.mmap(id, call)?,
            munmap => self.munmap(id, call)?,
            mprotect => self.mprotect(id, call)?,
            mremap => self.mremap(id, call)?,
            madvise => self.madvise(id, call)?,
            shmat => self.shmat(id, call)?,
            shmdt => self.shmdt(id, call)?,
            brk => self.brk(id, call)?,

            rt_sigprocmask => self.sigprocmask(id, call)?,
            rt_sigaction => self.sigaction(id, call)?,
            sigaltstack => self.sigaltstack(id, call)?,
            set_tid_address => self.set_tid_address(id, call)?,
            set_robust_list => self.set_robust_list(id, call)?,
            get_robust_list => self.get_robust_list(id, call)?,
            sched_getaffinity | sched_setaffinity => self.affinity(id, call)?,
            getcpu => self.getcpu(id, call)?,
            sched_yield => 0,
            mlockall => self.mlockall(id, call)?,
            ptrace => self.ptrace(id, call)?,
            wait4 => return self.wait4(id, call),
            prctl => return self.prctl(id, call),

            futex => return self.futex(id, call),
            futex_wait | futex_wake | futex_requeue => return self.futex2(id, call),
            futex_waitv => return self.futex_waitv(id, call),
            _ if self.steers(call) => return self.steer(id, call),
            _ => {
                match sysno {
                    arch_prctl => self.arch_prctl(id, call)?,
                    rt_sigreturn => self.leave_handler(id)?,
                    clone | fork | vfork => self.clone(id, call)?,
                    execve | execveat => self.exec(id, call)?,
                    exit | exit_group => self.exit(id, call)?,
                    _ => return self.pass_on(id, call),
                }
                return Ok(None);
            }
        };
        Ok(Some(result))
    }

    /// Has the kernel make a call that does not wait, and fails as that does.
    fn attempt(&mut self, id: ThreadId, call: Call) -> Answer {
        match self.tree.threads[id].tracee.call(call)? {
            error @ -4095..0 => fail(-error as i32),
            result => Ok(result),
        }
    }

    /// Ends the call that the thread is in.
    pub fn reply(&mut self, id: ThreadId, result: i64) -> Result<()> {
        const LEN: usize = 2;
        let (thread, stream) = self.tree.both(id);
        let instruction = stream.machine.decode(thread.registers.pc);
        if let Some(long) = instruction.ok().filter(|it| it.len() > LEN) {
            let mut registers = thread.registers;
            registers.pc.0 = long.next_ip() - LEN as u64;
            return self.reply_with(id, result, registers.after_syscall(result));
        }
        let registers = thread.registers.after_syscall(result);
        self.log_return(id, result, registers)
    }

    /// Ends a call that leaves other registers than most do.
    pub fn reply_with(&mut self, id: ThreadId, result: i64, registers: Registers) -> Result<()> {
        self.tree.stream_of(id).log_registers(registers);
        self.log_return(id, result, registers)
    }

    fn log_return(&mut self, id: ThreadId, result: i64, registers: Registers) -> Result<()> {
        let number = Call::from_registers(&self.tree.threads[id].registers).number;
        self.log_and_move(id, Kind::Syscall { number, result }, registers)
    }
}
