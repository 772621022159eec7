//! The calls that the kernel makes, by the table's plans.

use std::task::Poll;

use reprise_abi::syscall::{Blocking, Call, Plan, Sysno};
use reprise_abi::{AddressRange, Pid, ThreadId};
use reprise_cpu::frame::SignalSet;
use reprise_machine::{Tracee, is_restart};
use reprise_trace::Effect;

use super::output::Printing;
use super::{Answer, fail};
use crate::Result;
use crate::clock::Timer;
use crate::descriptors::Description;
use crate::recorder::Recorder;
use crate::signal::Verdict;
use crate::task::State;

/// Restart if the handler has `SA_RESTART`.
pub const ERESTARTSYS: i64 = -512;
/// Restart whatever the handler.
pub const ERESTARTNOINTR: i64 = -513;
/// Restart only without a handler, and then by `restart_syscall`.
pub const ERESTART_RESTARTBLOCK: i64 = -516;
const EINTR: i64 = -libc::EINTR as i64;

/// A call that the program has made, and whose result it has not seen.
pub struct Underway {
    /// As the program made it.
    call: Call,
    /// `None` for a call that we have a hand in.
    plan: Option<Plan>,
    /// The scratch memory that its outputs go to.
    loan: Option<AddressRange>,
    /// Whether other threads run meanwhile.
    waits: bool,
    /// Its part in the recorded output.
    pub(super) printing: Option<Printing>,
    /// Its timeout, if we have taken that over.
    pub timer: Option<Timer>,
}

impl Underway {
    pub fn unplanned(call: Call) -> Box<Self> {
        Box::new(Self {
            call,
            plan: None,
            loan: None,
            waits: false,
            printing: None,
            timer: None,
        })
    }

    pub fn waits_for_child(&self) -> bool {
        matches!(
            self.call.sysno(),
            Some(Sysno::wait4 | Sysno::waitid | Sysno::vfork | Sysno::clone)
        )
    }

    /// The call, unless we are to end it at some time.
    pub fn untimed(&self) -> Option<&Call> {
        self.timer.is_none().then_some(&self.call)
    }

    pub fn loan(&self) -> Option<AddressRange> {
        self.loan
    }

    /// The state of a thread that has begun this call.
    fn await_result(self: Box<Self>, tracee: &mut Tracee) -> Result<State> {
        Ok(match self.waits {
            true => State::InKernel(self),
            false => State::Returning(self, tracee.finish()?),
        })
    }
}

impl Recorder<'_> {
    pub(super) fn describe(&mut self, id: ThreadId, descriptor: i32) -> Option<Description> {
        let thread = &self.threads[id];
        let descriptors = &mut self.processes[thread.pid].descriptors;
        descriptors
            .describe(thread.tid(), descriptor, &self.channels)
            .or_else(|| self.describe_as_root(id, descriptor))
    }

    pub(super) fn pass_on(&mut self, id: ThreadId, mut call: Call) -> Answer<()> {
        let Poll::Ready(printing) = self.prepare_output(id, &mut call)? else {
            self.retry_later(id);
            return Ok(());
        };
        if self.awaits_source(id, &call) {
            self.retry_later(id);
            return Ok(());
        }
        let timer = self.take_timeout(&mut call);
        let mut plan = match Plan::new(call, &self.stream_of(id).machine) {
            Ok(plan) => plan,
            Err(refusal) => {
                if !refusal.expected {
                    self.warn_refused(refusal);
                }
                return fail(refusal.errno);
            }
        };
        self.foresee_kill(&call);
        let changes_mapped_file = self.expose_target(id, &call);
        let waits = plan.blocking() == Blocking::Maybe
            && !changes_mapped_file
            && !self.is_file_io(id, &call);

        let (thread, stream) = self.both(id);
        let mut loan = None;
        if waits && stream.population > 1 && plan.scratch_len() > 0 {
            let scratch = *loan.insert(stream.scratch.lend(plan.scratch_len()));
            for (address, bytes) in plan.redirect(scratch, &stream.machine) {
                stream.machine.memory().write(address, &bytes)?;
            }
        }
        thread.tracee.begin(plan.call())?;
        let plan = Some(plan);
        let underway = Box::new(Underway {
            call,
            plan,
            loan,
            waits,
            printing,
            timer,
        });
        thread.state = underway.await_result(&mut thread.tracee)?;
        Ok(())
    }

    fn is_file_io(&mut self, id: ThreadId, call: &Call) -> bool {
        use Sysno::*;
        match call.sysno() {
            Some(read | pread64 | readv | preadv | write | pwrite64 | writev | pwritev) => self
                .describe(id, call.args[0] as i32)
                .is_some_and(|file| file.is_regular),
            // Only a FIFO or a device keeps an `open` waiting.
            Some(open | openat) if self.threads.0.len() > 1 => {
                let path = self.opened_path(id, call);
                path.is_some_and(|path| {
                    path.metadata()
                        .map_or(true, |found| found.is_file() || found.is_dir())
                })
            }
            _ => false,
        }
    }

    /// Shows the program the result of its call, unless a signal has cut that short for nothing.
    pub fn conclude(&mut self, id: ThreadId, underway: Box<Underway>, result: i64) -> Result<()> {
        let is_interrupted = is_restart(result) || result == EINTR && underway.waits;
        if !is_interrupted {
            return self.complete(id, &underway, result, result);
        }
        let temporary = underway.plan.as_ref().and_then(Plan::temporary_mask);
        let blocked = temporary.map_or(self.threads[id].mask, SignalSet);
        match self.judge_signals(id, blocked)? {
            Verdict::Suspended => self.threads[id].state = State::Returning(underway, result),
            Verdict::Nothing => self.reissue(id, underway, result)?,
            Verdict::Handle(info, action) => {
                if result == ERESTARTNOINTR || result == ERESTARTSYS && action.has(libc::SA_RESTART)
                {
                    // The handler returns to the `syscall` instruction.
                    self.return_loan(id, &underway);
                } else {
                    self.complete(id, &underway, result, EINTR)?;
                }
                self.interrupt(id, info, action, blocked)?;
            }
        }
        Ok(())
    }

    /// Ends a thread's wait, since its timer has fired.
    pub fn time_out(&mut self, id: ThreadId) -> Result<()> {
        self.end_futex_wait(id, (-libc::ETIMEDOUT).into());
        let thread = &mut self.threads[id];
        thread.state = match std::mem::take(&mut thread.state) {
            State::InKernel(underway) => {
                let result = thread.tracee.cut_short()?;
                let is_ours =
                    (is_restart(result) || result == EINTR) && thread.tracee.held.is_empty();
                State::Returning(underway, if is_ours { 0 } else { result })
            }
            other => other,
        };
        self.make_ready(id);
        Ok(())
    }

    fn reissue(&mut self, id: ThreadId, underway: Box<Underway>, result: i64) -> Result<()> {
        let Some(plan) = &underway.plan else {
            return self.syscall(id).map(drop);
        };
        let thread = &mut self.threads[id];
        thread.restore_mask()?;
        thread.tracee.begin(match result {
            ERESTART_RESTARTBLOCK => Call::new(Sysno::restart_syscall, []),
            _ => plan.call(),
        })?;
        thread.state = underway.await_result(&mut thread.tracee)?;
        Ok(())
    }

    fn return_loan(&mut self, id: ThreadId, underway: &Underway) {
        if let Some(loan) = underway.loan {
            self.stream_of(id).scratch.take_back(loan);
        }
    }

    /// `raw` is what the kernel returned, and `result` what the program is told.
    fn complete(
        &mut self,
        id: ThreadId,
        underway: &Underway,
        raw: i64,
        mut result: i64,
    ) -> Result<()> {
        let (call, stream) = (&underway.call, self.stream_of(id));
        let writes = underway
            .plan
            .as_ref()
            .map(|plan| plan.written(raw, &stream.machine));
        for (address, bytes) in writes.into_iter().flatten() {
            if underway.loan.is_none() {
                stream.effects.push(Effect::Write(address, bytes));
            } else if stream.store(address, bytes).is_err() {
                result = -i64::from(libc::EFAULT);
            }
        }
        stream.catch_up();
        self.end_own_change();
        self.return_loan(id, underway);
        let (thread, process) = (&self.threads[id], self.threads[id].pid);
        let process = &mut self.processes[process];
        process.descriptors.follow(call);
        if result >= 0 {
            let memory = &self.streams[thread.stream].machine;
            process.timers.follow(call, memory);
            self.enclosure.follow(call, memory);
            if let Some(printing) = &underway.printing {
                self.log_output(id, call, printing, result);
            }
            self.follow_credentials(id, call)?;
            result = self.vet_opened(id, call, result)?;
            self.nudge(call)?;
        }
        self.reply(id, result)
    }

    /// Lets a signal for one thread reach it at once, if it waits on a futex.
    fn nudge(&mut self, call: &Call) -> Result<()> {
        let tid = match call.sysno() {
            Some(Sysno::tkill) => call.args[0],
            Some(Sysno::tgkill | Sysno::rt_tgsigqueueinfo) => call.args[1],
            _ => return Ok(()),
        };
        match self.by_tid.0.get(&Pid(tid as i32)) {
            Some(&id) if matches!(self.threads[id].state, State::OnFutex(..)) => {
                self.surviving(id, |this| this.threads[id].park())
            }
            _ => Ok(()),
        }
    }
}
