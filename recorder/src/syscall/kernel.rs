//! The calls that the kernel makes, by the table's plans.

use std::os::unix::fs::FileTypeExt;
use std::task::Poll;
use std::time::Instant;

use reprise_abi::syscall::{Blocking, Call, Plan, Sysno, Written, classes};
use reprise_abi::syscall::{ERESTART_RESTARTBLOCK, ERESTARTNOINTR, ERESTARTSYS, is_restart};
use reprise_abi::{Address, SignalSet, ThreadId};
use reprise_trace::Effect;

use super::scratch::WithScratch;
use super::{Reply, fail};
use crate::access::{self, with_access};
use crate::files::FILE_PIECE;
use crate::model::clock::Timer;
use crate::model::descriptors::Description;
use crate::model::pending::PendingSyscall;
use crate::model::task::State;
use crate::procfs::Link;
use crate::recorder::Recorder;
use crate::signal::SignalOutcome;
use crate::{Result, procfs};

const EINTR: i64 = -libc::EINTR as i64;
const EFAULT: i64 = -libc::EFAULT as i64;
/// A larger output goes to the trace a piece at a time.
const BULK: u64 = 4 << 20;

impl Recorder<'_> {
    pub fn describe(&mut self, id: ThreadId, descriptor: i32) -> Option<Description> {
        let thread = &mut self.tree.threads[id];
        let descriptors = &mut self.tree.processes[thread.pid].descriptors;
        let mut describe = |tid| descriptors.describe(tid, descriptor, &self.kernel.channels);
        // The thread may have mixed ids.
        describe(thread.tid())
            .or_else(|| with_access(&mut thread.tracee, |it| Ok(describe(it.tid()))).ok()?)
    }

    pub(super) fn pass_on(&mut self, id: ThreadId, call: Call) -> Reply {
        self.pass_on_until(id, call, None)
    }

    /// With a `timer`, the call has no timeout of its own, and we end it.
    pub(super) fn pass_on_until(
        &mut self,
        id: ThreadId,
        mut call: Call,
        timer: Option<Timer>,
    ) -> Reply {
        let Poll::Ready(printing) = self.prepare_output(id, &mut call)? else {
            return self.retry_later(id);
        };
        if self.awaits_source(id, &call) {
            return self.retry_later(id);
        }
        let timer = timer.or_else(|| self.take_timeout(&mut call));
        let rest = printing.as_ref().map_or(call, |it| it.rest_of(call));
        let mut plan = match Plan::new(rest, self.tree.machine(id)) {
            Ok(plan) => plan,
            Err(refusal) => {
                if !refusal.expected {
                    self.log.warn_refused(refusal);
                }
                return fail(refusal.errno);
            }
        };
        self.prepare_kill(&call);
        let changes_mapped_file = self.snapshot_target(id, &call)?;
        let file = plan.descriptor.and_then(|it| self.describe(id, it));
        let is_delayed = (self.kernel.settings.iter()).any(|&(it, _)| plan.waits_after == Some(it));
        let waits = is_delayed
            || plan.blocking() == Blocking::Maybe
                && !changes_mapped_file
                && !file.is_some_and(|file| file.is_regular)
                && !self.opens_at_once(id, &call);
        // A file in /proc could show the program that more is blocked than it has asked for.
        let is_safe =
            |it: Description| it.kind.is_file() || it.kind.is_fifo() && plan.is_atomic_on_pipe();
        let blocks_ignored = waits && !plan.resumes && !file.is_some_and(is_safe);
        if is_delayed {
            // The descriptor is free at once, and another thread may get its number.
            self.tree.process_of(id).descriptors.follow(&call);
        }

        let mut reserved = None;
        if waits && self.tree.stream_of(id).thread_count > 1 && plan.scratch_len() > 0 {
            let scratch = *reserved.insert(self.reserve_scratch(id, plan.scratch_len())?);
            let machine = self.tree.machine(id);
            for (address, bytes) in plan.redirect(scratch, &WithScratch(machine, reserved)) {
                machine.memory().write(address, &bytes)?;
            }
        }
        let redirected = plan.call();
        let pending = Box::new(PendingSyscall {
            call,
            plan: Some(plan),
            scratch: reserved,
            waits,
            started: Some(Instant::now()),
            blocks_ignored,
            extra_blocked: SignalSet(0),
            printing,
            timer,
        });
        self.issue(id, pending, redirected)?;
        Ok(None)
    }

    fn issue(&mut self, id: ThreadId, mut pending: Box<PendingSyscall>, call: Call) -> Result<()> {
        let thread = &mut self.tree.threads[id];
        // A signal has come while the call was prepared, and the kernel would not know of it.
        if pending.waits && !thread.tracee.held.is_empty() {
            thread.state = State::Returning(pending, ERESTARTNOINTR);
            return Ok(());
        }
        // The kernel drops a signal that is ignored, unless the thread is traced. Then it interrupts
        // the call, which may end with a short count or forget how long it has waited.
        if pending.blocks_ignored {
            let ignored = self.tree.processes[thread.pid].ignored();
            pending.extra_blocked = ignored.without(thread.mask);
        }
        let mask = thread.mask.union(pending.extra_blocked);
        thread.tracee.set_mask(mask)?;
        thread.tracee.begin(call)?;
        self.kernel.has_acted |= pending.waits;
        thread.state = match pending.waits {
            true => State::InKernel(pending),
            false => State::Returning(pending, thread.tracee.finish()?),
        };
        Ok(())
    }

    fn opens_at_once(&mut self, id: ThreadId, call: &Call) -> bool {
        // Only a FIFO or a device keeps an `open` waiting.
        let is_quick = |path: Link| {
            path.metadata()
                .map_or(true, |it| it.is_file() || it.is_dir())
        };
        matches!(call.sysno(), Some(Sysno::open | Sysno::openat))
            && self.tree.threads.len() > 1
            && self.opened_path(id, call).is_some_and(is_quick)
    }

    /// Shows the program the result of its call, unless a signal has cut that short for nothing.
    pub fn finish_call(
        &mut self,
        id: ThreadId,
        pending: Box<PendingSyscall>,
        result: i64,
    ) -> Result<()> {
        if result == EFAULT && self.reveal_after_failure(id, &pending.call)? {
            return self.reissue(id, pending, result);
        }
        let is_interrupted = is_restart(result) || result == EINTR && pending.waits;
        if !is_interrupted {
            return self.complete(id, &pending, result, result);
        }
        let temporary = pending.plan.as_ref().and_then(Plan::temporary_mask);
        let blocked = temporary.map_or(self.tree.threads[id].mask, SignalSet);
        match self.handle_held_signals(id, blocked)? {
            SignalOutcome::Suspended => {
                self.tree.threads[id].state = State::Returning(pending, result)
            }
            SignalOutcome::Nothing => self.reissue(id, pending, result)?,
            SignalOutcome::Handle(info, action) => {
                let restarts = result == ERESTARTNOINTR
                    || result == ERESTARTSYS && action.has(libc::SA_RESTART);
                if restarts && pending.written() == 0 {
                    // The handler returns to the `syscall` instruction.
                    self.release_scratch(id, &pending);
                } else {
                    self.kernel.interruption = Some(info.signal());
                    self.complete(id, &pending, result, EINTR)?;
                }
                self.interrupt(id, info, action, blocked)?;
            }
        }
        Ok(())
    }

    /// Ends a thread's wait, since its timer has fired.
    pub fn time_out(&mut self, id: ThreadId) -> Result<()> {
        self.end_futex_wait(id, (-libc::ETIMEDOUT).into());
        let thread = &mut self.tree.threads[id];
        if let State::InKernel(pending) = &thread.state {
            let timed_out = match pending.call.sysno() {
                Some(Sysno::futex) => (-libc::ETIMEDOUT).into(),
                _ => 0,
            };
            let result = thread.tracee.cut_short()?;
            let is_ours = (is_restart(result) || result == EINTR) && thread.tracee.held.is_empty();
            thread.return_from_kernel(if is_ours { timed_out } else { result });
        }
        self.make_ready(id);
        Ok(())
    }

    /// Ends what a thread waits for in the kernel, so that it can make a call for us. Says whether
    /// it can: neither job control nor `vfork` lets a thread go for that.
    pub fn end_wait(&mut self, id: ThreadId) -> Result<bool> {
        let thread = &mut self.tree.threads[id];
        let is_in_vfork = matches!(&thread.state, State::InKernel(it) if it.plan.is_none());
        if is_in_vfork || self.tree.processes[thread.pid].is_suspended() {
            return Ok(false);
        }
        thread.unpark()?;
        if let State::InKernel(_) = thread.state {
            let result = thread.tracee.cut_short()?;
            thread.return_from_kernel(result);
            self.make_ready(id);
        }
        Ok(true)
    }

    fn reissue(&mut self, id: ThreadId, pending: Box<PendingSyscall>, result: i64) -> Result<()> {
        let Some(plan) = &pending.plan else {
            self.syscall(id)?;
            if let Some(timer) = pending.timer {
                self.restore_timer(id, timer);
            }
            return Ok(());
        };
        let call = match result {
            ERESTART_RESTARTBLOCK => Call::new(Sysno::restart_syscall, []),
            _ => plan.call_after(pending.started.map(|at| at.elapsed()).unwrap_or_default()),
        };
        self.issue(id, pending, call)
    }

    fn release_scratch(&mut self, id: ThreadId, pending: &PendingSyscall) {
        if let Some(reserved) = pending.scratch {
            self.tree.stream_of(id).scratch.release(reserved);
        }
    }

    /// Whether a read may have written to the end of its buffer, whatever it counts.
    fn has_overrun(&mut self, id: ThreadId, pending: &PendingSyscall, result: i64) -> bool {
        let plan = pending.plan.as_ref().filter(|_| pending.scratch.is_none());
        let Some(descriptor) = plan.and_then(|it| it.descriptor.filter(|_| it.may_overrun(result)))
        else {
            return false;
        };
        let is_direct = |flags| flags & libc::O_DIRECT != 0;
        let file = self.describe(id, descriptor);
        file.is_some_and(|file| file.kind.is_file())
            && procfs::status_flags(self.tree.tid(id), descriptor).is_some_and(is_direct)
    }

    /// Logs what a call has written, and moves that out of scratch memory. Says whether the program's
    /// own memory could take it.
    fn log_outputs(&mut self, id: ThreadId, pending: &PendingSyscall, result: i64) -> Result<bool> {
        let (stream, scratch) = (self.tree.stream_of(id), pending.scratch);
        let plan = pending.plan.as_ref();
        let outputs = plan.map(|it| it.outputs(result, &WithScratch(&stream.machine, scratch)));
        let mut fits = true;
        for (address, output) in outputs.into_iter().flatten() {
            let memory = WithScratch(&stream.machine, scratch);
            // What comes by scratch memory is from a pipe or a socket, and seldom so large.
            if let Written::Span(span) = output
                && span.len() > BULK
                && scratch.is_none()
            {
                let pieces = span
                    .pieces(FILE_PIECE)
                    .map(|it| Written::Span(it).into_bytes(&memory));
                let mut is_whole = true;
                let pieces = pieces.take_while(|piece| {
                    std::mem::replace(&mut is_whole, piece.len() as u64 == FILE_PIECE)
                        && !piece.is_empty()
                });
                let effect = self.log.trace.bulk(address, pieces)?;
                stream.effects.push(effect);
                continue;
            }
            let bytes = output.into_bytes(&memory);
            match scratch {
                _ if bytes.is_empty() => {}
                None => stream.effects.push(Effect::Write(address, bytes)),
                Some(_) => fits &= stream.store(address, bytes).is_ok(),
            }
        }
        Ok(fits)
    }

    /// `raw` is what the kernel returned, and `result` what the program is told.
    fn complete(
        &mut self,
        id: ThreadId,
        pending: &PendingSyscall,
        raw: i64,
        mut result: i64,
    ) -> Result<()> {
        self.follow_file_times(id, &pending.call, raw);
        let filled = match self.has_overrun(id, pending, raw) {
            true => i64::MAX,
            false => raw,
        };
        if !self.log_outputs(id, pending, filled)? {
            result = EFAULT;
        }
        if pending.written() > 0 {
            result = pending.written() + result.max(0);
        }
        let (call, plan, stream) = (
            &pending.call,
            pending.plan.as_ref(),
            self.tree.stream_of(id),
        );
        stream.log_outside_changes();
        if call.sysno() == Some(Sysno::futex) && plan.is_some() {
            // The word is in a file, and an outside process may have changed it before it woke us.
            // A semaphore has its count of waiters beside it.
            stream.capture(Address(call.args[0] & !7), 8);
        }
        self.end_own_change();
        self.release_scratch(id, pending);
        let thread = &mut self.tree.threads[id];
        let process = &mut self.tree.processes[thread.pid];
        process.descriptors.follow(call);
        if result >= 0 {
            let memory = &self.tree.streams[thread.stream].machine;
            process.timers.follow(call, memory);
            self.kernel.isolation.follow(call, memory);
            if call.sysno().is_some_and(classes::sets_ids) {
                process.is_undumpable |= access::regain(&mut thread.tracee)?;
            }
            if let Some(printing) = &pending.printing {
                self.log_output(id, call, printing, result);
            }
            self.follow_sent_files(id, call, result)?;
            self.note_signals_taken(id, call, result);
            if let Some(setting) = plan.and_then(|plan| plan.sets)
                && self.kernel.settings.iter().all(|it| it.0 != setting)
            {
                (self.kernel.settings).push((setting, setting.delayed_calls().collect()));
            }
            result = self.check_opened(id, call, result)?;
            self.park_signalled(call)?;
        }
        self.reply(id, result)
    }

    /// Lets a signal for one thread reach it at once, if it waits on a futex.
    fn park_signalled(&mut self, call: &Call) -> Result<()> {
        let target = call.signalled_thread();
        let Some(&id) = target.and_then(|tid| self.tree.by_tid.get(&tid)) else {
            return Ok(());
        };
        self.tree.threads[id].may_borrow = false;
        match self.tree.threads[id].state {
            State::OnFutex(..) => self.unless_killed(id, |this| this.tree.threads[id].park()),
            _ => Ok(()),
        }
    }
}
