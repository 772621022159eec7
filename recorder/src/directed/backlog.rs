//! Letting a thread run ahead of its halts.
//!
//! The director often knows that it will not switch threads for a while. So the process logs its switch
//! points and goes on, and the director is told of each afterwards, as if the thread had halted there.

use std::collections::VecDeque;

use reprise_abi::syscall::classes;
use reprise_abi::{Registers, ThreadId};
use reprise_machine::{Machine, PassedPoint};

use super::step::halt_at;
use super::{Execution, Halt};

/// The halts of a thread that the director has yet to hear of.
pub struct Backlog {
    /// Where the director believes it to stand. `None` only before it is first told.
    pub present: Option<PassedPoint>,
    pub thread: ThreadId,
    points: VecDeque<PassedPoint>,
    /// Where it really stands.
    last: Halt,
}

fn is_skipped(halt: Halt, machine: &mut Machine, registers: &Registers) -> bool {
    matches!(halt, Halt::Point(..)) && machine.take_skip(registers)
}

impl Execution<'_> {
    /// Whether a thread has really gone further than the director believes.
    pub fn is_ahead(&self) -> bool {
        self.backlog.is_some()
    }

    /// Whether the recorder would know if another thread came to be ready before this one next halts.
    pub(super) fn is_undisturbed(&self, id: ThreadId) -> bool {
        let call = self.next_call(id).and_then(|it| it.sysno());
        !call.is_some_and(classes::sends_signal) && !self.may_have_woken()
    }

    /// Keeps the points that a thread has passed on its way to `last`, if there are any.
    pub(super) fn open_backlog(&mut self, thread: ThreadId, last: Halt) {
        let tree = &self.recorder.tree;
        // What it has passed just before its death would have led to no switch.
        if last != Halt::Off {
            let (machine, registers) = (tree.machine(thread), tree.threads[thread].registers);
            self.last_stop = machine.stopping_point(registers).map(|it| (thread, it));
            let points = VecDeque::from_iter(machine.passed_points(registers));
            self.backlog = (!points.is_empty()).then_some(Backlog {
                present: None,
                thread,
                points,
                last,
            });
        }
    }

    /// The next halt in the backlog. Those are left out that the director has since said to skip.
    pub(super) fn next_in_backlog(&mut self) -> Option<Halt> {
        let backlog = self.backlog.as_mut()?;
        let (thread, stream) = self.recorder.tree.both(backlog.thread);
        while let Some(point) = backlog.points.pop_front() {
            let halt = halt_at(&mut stream.machine, &point.registers);
            if !is_skipped(halt, &mut stream.machine, &point.registers) {
                backlog.present = Some(point);
                return Some(halt);
            }
        }
        let last = self.backlog.take()?.last;
        (!is_skipped(last, &mut stream.machine, &thread.registers)).then_some(last)
    }

    /// Where the director believes a thread to stand, if it has really gone further.
    pub(super) fn passed_point(&self, id: ThreadId) -> Option<&PassedPoint> {
        self.backlog
            .as_ref()
            .filter(|it| it.thread == id)?
            .present
            .as_ref()
    }

    /// The ticks that have been run, and that the director has yet to hear of.
    pub(super) fn ticks_ahead(&self) -> u64 {
        let ahead = |backlog: &Backlog| {
            let now = self.recorder.tree.moment_of(backlog.thread).ticks;
            Some(now.since(backlog.present?.ticks))
        };
        self.backlog.as_ref().and_then(ahead).unwrap_or(0)
    }
}
