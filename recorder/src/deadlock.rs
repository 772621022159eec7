//! Deadlock detection: telling that no thread will ever run again.

use std::ops::Range;
use std::time::{Duration, Instant};

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, Memory, ThreadId};
use reprise_cpu::frame::SignalSet;

use crate::procfs;
use crate::recorder::Recorder;
use crate::syscall::FutexKey;
use crate::task::{Process, State};

/// Time for the waiting threads to be parked, and for any pending signal to reach them.
const SETTLING: Duration = Duration::from_millis(100);

/// Whether a signal tells of what the program or its children have done. Runtimes handle these as
/// a matter of course. A program that handles any other may be waiting for it.
fn is_caused_by_program(signal: i32) -> bool {
    use libc::{
        SIGABRT, SIGBUS, SIGCHLD, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU,
        SIGXFSZ,
    };
    /// The C library's own, for cancelling threads and changing their user.
    const BETWEEN_THREADS: Range<i32> = 32..34;
    let is_crash = matches!(
        signal,
        SIGSEGV | SIGBUS | SIGFPE | SIGILL | SIGTRAP | SIGSYS | SIGABRT
    );
    is_crash
        || matches!(signal, SIGPIPE | SIGXFSZ | SIGXCPU | SIGCHLD)
        || BETWEEN_THREADS.contains(&signal)
}

/// The timers that could send a process a signal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timers {
    /// When its alarm rings first, and whether that repeats.
    alarm: Option<(Instant, bool)>,
    posix: u32,
    /// The signals of the interval timers that it has ever set. It handles those for its own sake.
    signals: SignalSet,
}

impl Timers {
    /// Updates this after a call that has succeeded.
    pub fn follow(&mut self, call: &Call, memory: &dyn Memory) {
        let after = |seconds: u64| Instant::now().checked_add(Duration::from_secs(seconds));
        let own = match (call.sysno(), call.args[0] as i32) {
            (Some(Sysno::alarm), 1..) | (Some(Sysno::setitimer), libc::ITIMER_REAL) => {
                libc::SIGALRM
            }
            (Some(Sysno::setitimer), libc::ITIMER_VIRTUAL) => libc::SIGVTALRM,
            (Some(Sysno::setitimer), libc::ITIMER_PROF) => libc::SIGPROF,
            _ => 0,
        };
        if own != 0 {
            self.signals = self.signals.union(SignalSet::of(own));
        }
        match call.sysno() {
            Some(Sysno::alarm) => {
                let seconds = u64::from(call.args[0] as u32);
                self.alarm = after(seconds).filter(|_| seconds > 0).map(|at| (at, false));
            }
            Some(Sysno::setitimer) if call.args[0] as i32 == libc::ITIMER_REAL => {
                let field = |index: u64| {
                    memory
                        .read_u64(Address(call.args[1]) + 8 * index)
                        .unwrap_or(0)
                };
                let (repeats, is_set) = (field(0) | field(1) != 0, field(2) | field(3) != 0);
                let at = after(field(2).saturating_add(1)).filter(|_| is_set);
                self.alarm = at.map(|at| (at, repeats));
            }
            Some(Sysno::timer_create) => self.posix += 1,
            Some(Sysno::timer_delete) => self.posix = self.posix.saturating_sub(1),
            _ => {}
        }
    }

    fn are_set(&self) -> bool {
        let will_ring = |(at, repeats): (Instant, bool)| repeats || at.elapsed() < SETTLING;
        self.posix > 0 || self.alarm.is_some_and(will_ring)
    }
}

impl Recorder<'_> {
    /// Whether every thread waits for another, given how long none has run.
    pub fn is_deadlocked(&self, idle: Duration) -> bool {
        // Nobody sends signals to a steered run from a terminal, and there are many such runs.
        let settling = if self.kernel.clock.is_steered {
            SETTLING / 5
        } else {
            SETTLING
        };
        // On a busy machine, a thread that has been woken may take a long time to tell us.
        idle >= settling
            && self.kernel.objects.outsiders.released.is_empty()
            && self
                .tree
                .processes
                .0
                .values()
                .all(|process| self.is_stuck(process))
            && self
                .tree
                .threads
                .0
                .values()
                .all(|thread| procfs::is_asleep(thread.tid()))
    }

    /// Rust's test harness wakes a minute after it starts a test, only to say that it is slow.
    pub fn is_test_reminder(&self, id: ThreadId, deadline: Instant) -> bool {
        const MINUTE: Range<Duration> = Duration::from_secs(59)..Duration::from_secs(61);
        let harness = &self.tree.threads[id];
        let mut tests = self.tree.processes[harness.pid]
            .threads
            .iter()
            .filter(|&&test| test != id);
        harness.tid() == harness.pid
            && tests.any(|&test| MINUTE.contains(&(deadline - self.tree.threads[test].born)))
            && self
                .kernel
                .files
                .has_test_harness(self.tree.streams[harness.stream].inherited.program)
    }

    fn is_stuck(&self, process: &Process) -> bool {
        let mut waits_for_child = false;
        for &id in &process.threads {
            let thread = &self.tree.threads[id];
            let is_enclosed = |call| {
                (self.kernel.isolation).is_internal_wait(
                    thread.tid(),
                    call,
                    &self.tree.streams[thread.stream].machine,
                )
            };
            match &thread.state {
                State::OnFutex(FutexKey::Sleep(_), _) => return false,
                State::OnFutex(key, None) if !key.is_in_file() => {}
                State::OnFutex(_, Some(timer)) if self.is_test_reminder(id, timer.deadline) => {}
                State::InKernel(pending) if pending.waits_for_child() => waits_for_child = true,
                State::InKernel(pending) if pending.untimed().is_some_and(is_enclosed) => {}
                _ => return false,
            }
        }
        let is_own =
            |signal| is_caused_by_program(signal) || process.timers.signals.contains(signal);
        let listens = (1..=64).filter(|&signal| !is_own(signal)).any(|signal| {
            let action = process.actions[signal as usize];
            !action.is_default() && !action.is_ignore()
        });
        !process.is_suspended && !process.timers.are_set() && (waits_for_child || !listens)
    }
}
