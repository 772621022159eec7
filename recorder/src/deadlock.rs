//! Deadlock detection: telling that no thread will ever run again.

use std::ops::Range;
use std::time::{Duration, Instant};

use reprise_abi::{SignalSet, ThreadId};

use crate::model::futex::FutexKey;
use crate::model::task::{Process, State};
use crate::model::timers::SETTLING;
use crate::procfs;
use crate::recorder::Recorder;

/// Whether a signal tells of what the program or its children have done. Runtimes handle these as
/// a matter of course. A program that handles any other may be waiting for it.
fn is_caused_by_program(signal: i32) -> bool {
    use libc::{SIGABRT, SIGCHLD, SIGPIPE, SIGSYS, SIGURG, SIGXCPU, SIGXFSZ};
    /// The C library's own, for cancelling threads and changing their user.
    const BETWEEN_THREADS: Range<i32> = 32..34;
    let is_crash = SignalSet::FAULTS.contains(signal) || matches!(signal, SIGSYS | SIGABRT);
    is_crash
        || matches!(signal, SIGPIPE | SIGXFSZ | SIGXCPU | SIGCHLD | SIGURG)
        || BETWEEN_THREADS.contains(&signal)
}

impl Recorder<'_> {
    /// Whether every thread waits for another, given how long none has run.
    pub fn is_deadlocked(&self, idle: Duration) -> bool {
        // Nobody sends signals to a steered run from a terminal, and there are many such runs.
        let settling = match self.kernel.clock.is_steered {
            true if self.waits_only_on_futexes() => SETTLING / 100,
            true => SETTLING / 5,
            false => SETTLING,
        };
        // On a busy machine, a thread that has been woken may take a long time to tell us.
        idle >= settling
            && self.outsiders.untraced.is_empty()
            && self.tree.processes.values().all(|it| self.is_stuck(it))
            && (self.tree.threads.values()).all(|it| procfs::Stat::of(it.tid()).is_asleep())
    }

    /// Whether no thread is in the kernel, where something could still be on its way to it.
    pub fn waits_only_on_futexes(&self) -> bool {
        (self.tree.threads.values()).all(|it| matches!(it.state, State::OnFutex(..)))
    }

    /// Rust's test harness wakes a minute after it starts a test, only to say that it is slow.
    pub fn is_test_reminder(&self, id: ThreadId, deadline: Instant) -> bool {
        const MINUTE: Range<Duration> = Duration::from_secs(59)..Duration::from_secs(61);
        let harness = &self.tree.threads[id];
        let program = self.tree.streams[harness.stream].inherited.program;
        let is_slow = |test| MINUTE.contains(&(deadline - self.tree.threads[test].born));
        let mut tests = self.tree.processes[harness.pid].threads.iter();
        harness.tid() == harness.pid
            && tests.any(|&test| test != id && is_slow(test))
            && self.kernel.files.has_test_harness(program)
    }

    fn is_stuck(&self, process: &Process) -> bool {
        let mut waits_for_child = false;
        for &id in &process.threads {
            let thread = &self.tree.threads[id];
            let (isolation, memory) = (self.kernel.isolation, self.tree.machine(id));
            let is_internal = |call| isolation.is_internal_wait(thread.tid(), call, memory);
            match &thread.state {
                State::OnFutex(FutexKey::Sleep(_), _) => return false,
                State::OnFutex(key, None) if !key.is_in_file() => {}
                State::OnFutex(_, Some(timer)) if self.is_test_reminder(id, timer.deadline) => {}
                State::InKernel(pending) if pending.waits_for_child() => waits_for_child = true,
                State::InKernel(it) if it.timer.is_none() && is_internal(&it.call) => {}
                _ => return false,
            }
        }
        let is_own =
            |signal| is_caused_by_program(signal) || process.timers.signals.contains(signal);
        let listens = (1..=64).filter(|&signal| !is_own(signal)).any(|signal| {
            let action = process.actions[signal as usize];
            !action.is_default() && !action.is_ignore()
        });
        !process.is_suspended() && !process.timers.are_set() && (waits_for_child || !listens)
    }
}
