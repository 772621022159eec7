//! Delivering signals. The kernel decides who gets which; we enter and leave the handlers.

mod exception;
mod relay;

use libc::{SIGCHLD, SIGCONT, SIGSEGV, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{AddressRange, Gpr, Registers, SignalInfo, SignalSet, ThreadId, VectorState};
use reprise_cpu::frame::{Action, Delivery, Frame, initial_vectors};
use reprise_machine::layout::STACK;
use reprise_trace::{Effect, Kind};

pub use self::exception::{Access, Exception};
use crate::model::task::{Location, Process, State, Thread};
use crate::recorder::Recorder;
use crate::{Result, procfs};

/// What to do about the signals that are held for a thread.
pub enum SignalOutcome {
    Nothing,
    /// Job control has stopped its process.
    Suspended,
    Handle(SignalInfo, Action),
}

impl Process {
    pub fn ignores(&self, signal: i32) -> bool {
        let action = self.actions[signal as usize];
        action.is_ignore()
            || action.is_default() && matches!(signal, SIGCHLD | SIGCONT | SIGURG | SIGWINCH)
    }

    pub fn ignored(&self) -> SignalSet {
        let ignored = (1..=64).filter(|&it| self.ignores(it)).map(SignalSet::of);
        ignored.fold(SignalSet(0), SignalSet::union)
    }
}

impl Thread {
    /// Whether it has not moved since a timer last interrupted it.
    pub fn is_starved_by_timer(&self) -> bool {
        self.last_timed.is_some_and(|last| last == self.location())
    }
}

fn is_from_timer(info: &SignalInfo) -> bool {
    use libc::{SIGALRM, SIGPROF, SIGVTALRM};
    info.code() == libc::SI_TIMER || matches!(info.signal(), SIGALRM | SIGVTALRM | SIGPROF)
}

impl Recorder<'_> {
    /// Acts on held signals, up to the first that has a handler. `blocked` is the mask in force.
    pub fn handle_held_signals(
        &mut self,
        id: ThreadId,
        blocked: SignalSet,
    ) -> Result<SignalOutcome> {
        loop {
            let thread = &mut self.tree.threads[id];
            let Some(info) = thread.tracee.held.pop_front() else {
                return Ok(SignalOutcome::Nothing);
            };
            let (signal, process) = (info.signal(), &self.tree.processes[thread.pid]);
            let action = process.actions[signal as usize];
            if blocked.contains(signal) {
                thread.tracee.put_back(info);
                continue;
            }
            if thread.pid == self.tree.root {
                self.interrupts.note_received(signal);
            }
            if process.ignores(signal) {
            } else if !action.is_default() {
                return Ok(SignalOutcome::Handle(info, action));
            } else if self.take_default_action(id, signal)? {
                self.note_suspended(id, info);
                return Ok(SignalOutcome::Suspended);
            }
        }
    }

    /// Lets a signal through to a waiting thread, if it was ignored when the call began and is no
    /// longer.
    pub fn unblock_wanted_signals(&mut self) -> Result<()> {
        let is_wanted = |thread: &Thread| {
            let State::InKernel(pending) = &thread.state else {
                return false;
            };
            let ignored = self.tree.processes[thread.pid].ignored();
            let wanted = pending.extra_blocked.without(ignored);
            wanted.0 != 0 && wanted.0 & procfs::pending(thread.tid()).0 != 0
        };
        let threads = self.tree.threads.iter().filter(|(_, it)| is_wanted(it));
        for id in Vec::from_iter(threads.map(|(&id, _)| id)) {
            self.unless_killed(id, |this| {
                if this.end_wait(id)? {
                    let thread = &mut this.tree.threads[id];
                    thread.restore_mask()?;
                    thread.tracee.poll_signals()?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Delivers a held signal before the next instruction.
    pub fn take_signal(&mut self, id: ThreadId) -> Result<()> {
        let blocked = self.tree.threads[id].mask;
        match self.handle_held_signals(id, blocked)? {
            SignalOutcome::Handle(info, action) => self.interrupt(id, info, action, blocked),
            SignalOutcome::Nothing | SignalOutcome::Suspended => Ok(()),
        }
    }

    /// Takes the default action. Says whether that has stopped the process; if it kills, it fails.
    fn take_default_action(&mut self, id: ThreadId, signal: i32) -> Result<bool> {
        let thread = &mut self.tree.threads[id];
        let is_stop = matches!(signal, SIGSTOP | SIGTSTP | SIGTTIN | SIGTTOU);
        let is_pending = |tid| procfs::pending(tid).contains(SIGCONT);
        if is_stop && (thread.tracee.was_continued()? || is_pending(thread.tid())) {
            // It was told to go on while we held the signal.
            return Ok(false);
        }
        let pid = thread.pid;
        if !is_stop {
            self.prepare_death(pid);
            if self.tree.processes[pid].is_undumpable {
                // It must leave no core dump, and we need nothing more from it.
                let call = Call::new(Sysno::prctl, [libc::PR_SET_DUMPABLE as u64, 0]);
                self.tree.threads[id].tracee.call(call)?;
            }
        }
        let thread = &mut self.tree.threads[id];
        let is_suspended = thread.tracee.take_default_action(signal)?;
        thread.is_parked = true;
        if !is_suspended {
            return thread.unpark().map(|()| false);
        }
        // The parent hears of the stop once every thread has come to it.
        self.tree.processes[pid].suspended_by = Some(id);
        for id in self.tree.processes[pid].threads.clone() {
            self.dequeue(id);
            self.tree.threads[id].park()?;
        }
        Ok(true)
    }

    /// Enters the handler of a signal from outside.
    pub fn interrupt(
        &mut self,
        id: ThreadId,
        info: SignalInfo,
        action: Action,
        blocked: SignalSet,
    ) -> Result<()> {
        let thread = &mut self.tree.threads[id];
        if is_from_timer(&info) {
            thread.last_timed = Some(Location {
                begun: false,
                ..thread.location()
            });
        }
        let registers = thread.registers;
        self.enter_handler(id, info, action, blocked, registers, false)
    }

    /// Delivers what the next instruction raises. `after` are the registers that it leaves.
    pub fn raise(
        &mut self,
        id: ThreadId,
        exception: Exception,
        after: Option<Registers>,
    ) -> Result<()> {
        let (thread, signal) = (&mut self.tree.threads[id], exception.info.signal());
        let action = self.tree.processes[thread.pid].actions[signal as usize];
        if action.is_default() || action.is_ignore() || thread.mask.contains(signal) {
            return self.die_of(id, signal);
        }
        thread.trap = exception.trap;
        let blocked = thread.mask;
        let registers = after.unwrap_or(thread.registers);
        self.enter_handler(id, exception.info, action, blocked, registers, true)
    }

    /// Hides a `SIGSEGV` of our own making. If that was blocked or ignored, the kernel has unblocked
    /// it, and reset its action.
    pub fn undo_fault(&mut self, id: ThreadId) -> Result<()> {
        let thread = &mut self.tree.threads[id];
        let action = self.tree.processes[thread.pid].actions[SIGSEGV as usize];
        if !thread.mask.contains(SIGSEGV) && !action.is_ignore() {
            return Ok(());
        }
        (thread.tracee).set_mask(SignalSet::ALL.without(SignalSet::FAULTS))?;
        let room = self.temporary_scratch(id, Action::SIZE as u64)?.start;
        self.tree
            .machine(id)
            .memory()
            .write(room, &action.to_bytes())?;
        let call = Call::new(Sysno::rt_sigaction, [SIGSEGV as u64, room.0, 0, 8]);
        let tracee = &mut self.tree.threads[id].tracee;
        tracee.demand("restore a signal's handler", call)?;
        Ok(())
    }

    fn die_of(&mut self, id: ThreadId, signal: i32) -> Result<()> {
        self.reset_action(id, signal)?;
        self.take_default_action(id, signal)?;
        // The first process of a namespace survives that, though not a real fault.
        let thread = &self.tree.threads[id];
        thread.tracee.send(libc::SIGKILL);
        self.handle_exit(thread.pid, None)
    }

    fn reset_action(&mut self, id: ThreadId, signal: i32) -> Result<()> {
        let thread = &mut self.tree.threads[id];
        self.tree.processes[thread.pid].actions[signal as usize] = Action::default();
        // The far end of the runtime's stack holds zeros, which spell the default action.
        let call = Call::new(Sysno::rt_sigaction, [signal as u64, STACK.start.0, 0, 8]);
        thread.tracee.demand("reset a signal's handler", call)?;
        Ok(())
    }

    fn enter_handler(
        &mut self,
        id: ThreadId,
        info: SignalInfo,
        action: Action,
        blocked: SignalSet,
        registers: Registers,
        is_fault: bool,
    ) -> Result<()> {
        let (number, (thread, stream)) = (info.signal(), self.tree.both(id));
        let delivery = Delivery {
            info,
            action,
            registers,
            vectors: VectorState::clone(&thread.vectors),
            saved_mask: thread.mask,
            trap: thread.trap,
        };
        let frame = Frame::build(&delivery, &mut thread.alt_stack, &stream.machine);
        if let Some(frame) = &frame {
            self.reveal(
                id,
                AddressRange::sized(frame.address, frame.bytes.len() as u64),
            )?;
        }
        let (thread, stream) = self.tree.both(id);
        let entry = frame.and_then(|it| {
            stream
                .store(it.address, it.bytes)
                .ok()
                .and(Some(it.registers))
        });
        let Some(entry) = entry else {
            return match number {
                SIGSEGV => self.die_of(id, SIGSEGV),
                _ => self.raise(id, Exception::general_protection(), Some(registers)),
            };
        };
        let vectors = initial_vectors();
        thread.vectors = thread.tracee.adopt_vectors(&vectors)?.into();
        stream.log_registers(entry);
        stream.effects.push(Effect::Vectors(vectors));
        thread.mask = action.mask_in_handler(number, blocked);
        self.log_and_move(id, Kind::Signal { number, is_fault }, entry)?;
        match action.has(libc::SA_RESETHAND) {
            true => self.reset_action(id, number),
            false => Ok(()),
        }
    }

    /// `rt_sigreturn`.
    pub fn leave_handler(&mut self, id: ThreadId) -> Result<()> {
        let (thread, stream) = self.tree.both(id);
        let registers = thread.registers;
        let Ok(restored) = Frame::restore(&registers, &mut thread.alt_stack, &stream.machine)
        else {
            return self.raise(id, Exception::general_protection(), None);
        };
        thread.vectors = thread.tracee.adopt_vectors(&restored.vectors)?.into();
        thread.mask = restored.mask;
        stream.effects.push(Effect::Vectors(restored.vectors));
        self.reply_with(id, restored.registers[Gpr::Rax] as i64, restored.registers)
    }
}
