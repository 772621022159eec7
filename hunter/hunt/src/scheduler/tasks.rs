//! Holds an async task back, by sending each of its polls to the back of the runtime's queue.
//!
//! The runtime then never sleeps, so time passes whenever it has gone round with nothing else to do.

use std::time::Duration;

use reprise_abi::syscall::{Call, Sysno, classes};
use reprise_abi::{Address, Gpr, Registers, ThreadId};
use reprise_runtimes::tokio;

use super::Scheduler;
use crate::Result;
use crate::limits::Stopwatch;
use crate::step::{Kind, Object, Release, TaskHold};

/// After this many polls of the held task alone, the runtime has seen all that is ready.
const IDLE_POLLS: u32 = tokio::EVENT_INTERVAL + 4;
/// The time that passes at first. It then doubles.
const FIRST_DELAY: Duration = Duration::from_millis(1);

pub struct HeldTask {
    task: Object,
    requeue: Address,
    /// What is left of the hold.
    left: TaskHold,
    /// How often it has been put back since another task was polled, or time passed.
    in_vain: u32,
    /// Whether another task has been polled since the runtime last looked at its sockets.
    is_round_busy: bool,
}

impl Scheduler<'_, '_> {
    /// Says whether the poll that a thread stands before is its next step, and not put off.
    pub(super) fn stops_before_poll(&mut self, id: ThreadId) -> bool {
        let header = Address(self.execution.registers(id)[Gpr::Rdi]);
        let task = Object(self.execution.moment(id).stream, header);
        if self.held_task.as_ref().is_none_or(|it| it.task != task) {
            if !self.arrives(id, Kind::Poll, Some(task), None) {
                return false;
            }
            self.begin_hold(id, task);
        }
        let Some(held) = self.held_task.as_mut().filter(|it| it.task == task) else {
            return true;
        };
        held.in_vain += 1;
        let (pc, registers) = (held.requeue, *self.execution.registers(id));
        let (to, thread) = (Registers { pc, ..registers }, self.thread(id));
        (thread.next, thread.diversion) = (None, Some(to));
        false
    }

    /// Holds a task, if the thread's next step is the poll to begin with.
    fn begin_hold(&mut self, id: ThreadId, task: Object) -> Option<()> {
        let (left, step) = (self.conditions.task_hold?, self.thread(id).next?);
        let is_due = left.from.catches(step.point) && self.search_state.knowledge.is_poll(&step);
        if is_due && self.held_task.is_none() {
            let requeue = (self.code(id)).requeue_of(task.1, &self.execution.memory(id))?;
            self.history.held_task = Some((task, self.history.details.len()));
            self.held_task = Some(HeldTask {
                task,
                requeue,
                left,
                in_vain: 0,
                is_round_busy: false,
            });
        }
        Some(())
    }

    fn end_hold(&mut self) {
        (self.held_task, self.conditions.task_hold) = (None, None);
    }

    /// Takes note of a thread's next step, if it polls a task.
    pub(super) fn note_poll(&mut self, id: ThreadId) {
        let Some(poll) = self.thread(id).next.filter(|it| it.kind == Kind::Poll) else {
            return;
        };
        let is_resumed = poll
            .object
            .is_some_and(|it| !self.polled.insert((poll.point.site, it)));
        self.thread(id).resumed = is_resumed.then_some(poll.point);
        if let Some(held) = &mut self.held_task {
            (held.in_vain, held.is_round_busy) = (0, true);
            match &mut held.left.until {
                Release::Polls(..=1) => self.end_hold(),
                Release::Polls(left) => *left -= 1,
                Release::Rounds(_) => {}
            }
        }
    }

    /// Takes note of a call that a thread stands before, and that others could notice.
    pub(super) fn note_call_of_task(&mut self, id: ThreadId, call: &Call, sysno: Sysno) {
        if let Some(poll) = self.thread(id).resumed.take()
            && (classes::receives_data(sysno) || sysno == Sysno::accept4)
            && self.execution.has_tcp_input(id, call.int(0))
        {
            self.history.receiving_polls.push(poll);
        }
        let ends_round = matches!(sysno, Sysno::epoll_wait | Sysno::epoll_pwait);
        if let Some(held) = self.held_task.as_mut().filter(|_| ends_round)
            && std::mem::take(&mut held.is_round_busy)
        {
            match &mut held.left.until {
                Release::Rounds(..=1) => self.end_hold(),
                Release::Rounds(left) => *left -= 1,
                Release::Polls(_) => {}
            }
        }
    }

    /// If only the held task is left to poll, lets time pass or ends the hold. Says whether it is.
    pub(super) fn waits_for_task(&mut self, watch: &mut Stopwatch<'_>) -> Result<bool> {
        let Some(held) = self.held_task.as_mut().filter(|it| it.in_vain > IDLE_POLLS) else {
            return Ok(false);
        };
        let span = held.left.span.min(self.history.delay.max(FIRST_DELAY));
        (held.left.span, held.in_vain) = (held.left.span - span, 0);
        // The other tasks may be waiting for another thread.
        self.thread(self.current).spins = true;
        match span.is_zero() {
            true => self.end_hold(),
            false => self.delay(span, self.execution.wait_for(span), watch)?,
        }
        Ok(true)
    }
}
