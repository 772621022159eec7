//! Going forward: running the program to its next event, and checking that it gets there.

use std::rc::Rc;
use std::sync::atomic::Ordering;

use reprise_abi::Moment;
use reprise_abi::syscall::Call;
use reprise_machine::{Phase, ProbeFilter, ResumeRequest, Stop as Pause};
use reprise_trace::{Backing, Cursor, Effect, Ending, Event, Kind};

use crate::error::describe;
use crate::hits::Stretch;
use crate::run::{Run, Stop};
use crate::{Divergence, Error, Replay, Result, Write, feed};

/// The next event, held without a borrow of the replay.
enum Next {
    Recorded(Cursor),
    Generated(Option<Rc<Event>>),
}

impl Next {
    /// A what-if makes up only one at a time.
    fn event(&self, ahead: usize) -> Option<&Event> {
        match self {
            Self::Recorded(cursor) => cursor.event(ahead),
            Self::Generated(event) => event.as_deref(),
        }
    }
}

impl Replay {
    /// Runs forward.
    pub fn run(&mut self, run: Run) -> Result<Stop> {
        self.clear_hits();
        self.outside_write = None;
        self.watches.forget_history();
        self.follow_aliases();
        self.checkpoints.replay_times.resume(self.stub.cpu_time());
        let (start, mut phase) = (self.moment(), Phase::PastProbe);
        let stop = loop {
            if !run.is_quiet() && self.moment() > start {
                self.note_outside_write();
            }
            if let Some(stop) = self.step(&run, &mut phase)? {
                break stop;
            }
        };
        (self.checkpoints.replay_times).lap(self.state.ticks, self.stub.cpu_time());
        if stop == Stop::End && self.what_if.is_none() {
            let len = self.state.ticks.since(self.first_moment().ticks);
            self.coverage_log.finish(&mut self.machine, len);
        }
        Ok(stop)
    }

    pub(crate) fn clear_hits(&mut self) {
        self.machine.clear_records();
        self.stretches.clear();
    }

    fn next(&self) -> Next {
        match &self.what_if {
            Some(what_if) => Next::Generated(what_if.event(self.state.generated)),
            None => Next::Recorded(self.state.events.clone()),
        }
    }

    fn note_outside_write(&mut self) {
        let (next, moment) = (self.next(), self.moment());
        if let Some(event) = next.event(0)
            && event.moment(moment.stream) == moment
            && let Some(range) = self.watched_by(event)
        {
            let (thread, space) = (self.thread(), self.machine.space());
            let is_reachable = (space.within(range)).all(|it| it.backing != Backing::Anonymous);
            self.outside_write = Some(Write {
                moment,
                thread,
                range,
                is_from_outside: true,
                is_from_process: is_reachable
                    && matches!(event.kind, Kind::Outside | Kind::Switch { .. }),
            });
        }
    }

    /// Applies one event, or runs the program some way toward it. `phase` says how much of what
    /// stands before the next instruction has been passed.
    pub(crate) fn step(&mut self, run: &Run, phase: &mut Phase) -> Result<Option<Stop>> {
        let next = self.next();
        let Some(event) = next.event(0) else {
            return self.generate_events(run, phase);
        };
        let (now, is_due) = (self.moment(), self.is_due(event));
        let is_last = match self.what_if {
            Some(_) => matches!(event.kind, Kind::End(_)),
            None => event.serial == self.state.last.0,
        };
        if is_due && is_last {
            self.check(event)?;
            // A line that crashes has been entered, as a `println!` before it would show.
            let crashes = matches!(event.kind, Kind::End(Ending::Killed(_)));
            let is_full = crashes && self.fire_probe(run, *phase)?;
            return Ok(Some(if is_full { Stop::Probe } else { Stop::End }));
        }
        if is_due && event.kind == Kind::Outside {
            return self.pass_outside(&next, event, run, phase);
        }
        if let Some(stop) = self.stop_here(run, *phase, is_due)? {
            return Ok(Some(stop));
        }
        if is_due {
            self.apply(event)?;
            *phase = Phase::Arrived;
            return Ok(None);
        }
        if self.state.threads.running.in_call || now > event.moment(now.stream) {
            return Err(self.diverged(event, "the program went on past it"));
        }
        self.run_toward(&next, run, phase)
    }

    /// Applies an event that takes no time. A change of memory is a write like any other, which
    /// has yet to happen at its moment, so a stop or a probe there comes first.
    fn pass_outside(
        &mut self,
        next: &Next,
        event: &Event,
        run: &Run,
        phase: &mut Phase,
    ) -> Result<Option<Stop>> {
        use Effect::{Discard, Write, WriteShared};
        let is_write = |it: &Effect| matches!(it, Write(..) | WriteShared(..) | Discard(_));
        if self.what_if.is_none() && event.effects.iter().all(is_write) {
            let now = self.moment();
            let same_moment = (1..).map_while(|ahead| next.event(ahead));
            let mut same_moment = same_moment.take_while(|it| it.moment(now.stream) == now);
            let is_preempted = event.begun || same_moment.any(|it| it.kind.ticks() && !it.begun);
            if let Some(stop) = self.stop_here(run, *phase, is_preempted)? {
                return Ok(Some(stop));
            }
            if !is_preempted {
                if self.fire_probe(run, *phase)? {
                    return Ok(Some(Stop::Probe));
                }
                *phase = Phase::PastProbe;
            }
            self.changed_at = Some(now);
        }
        self.apply(event).map(|()| None)
    }

    /// Ends the run, if there is a reason to. An event that is due keeps the probe here from firing.
    pub(crate) fn stop_here(
        &mut self,
        run: &Run,
        phase: Phase,
        is_due: bool,
    ) -> Result<Option<Stop>> {
        let stop = if self.outside_write.is_some() {
            Stop::Probe
        } else if run.until.is_some_and(|until| until <= self.moment()) {
            Stop::Reached
        } else if self.interrupt.load(Ordering::Relaxed) {
            Stop::Interrupted
        } else {
            return Ok(None);
        };
        let is_full = !is_due && self.fire_probe(run, phase)?;
        Ok(Some(if is_full { Stop::Probe } else { stop }))
    }

    pub(crate) fn is_due(&self, event: &Event) -> bool {
        let now = self.moment();
        event.moment(now.stream) == now && event.begun == self.state.threads.running.in_call
    }

    /// Runs the program for `most` ticks at most, or a few more, and not past `until`.
    pub(crate) fn run_for(&mut self, run: &Run, phase: &mut Phase, most: u64) -> Result<Pause> {
        let mut to_go = u64::MAX;
        if let Some(until) = run.until {
            to_go = until.ticks.since(self.state.ticks);
            self.breakpoints.need(&mut self.machine, until.pc);
        }
        if self.what_if.is_none() {
            (self.coverage_log).collect(&mut self.machine, self.state.ticks);
        }
        if self.changed_at != Some(self.moment()) {
            self.checkpoint_if_due()?;
        }
        let budget = self.checkpoints.budget(self.state.ticks);
        let filter = run.filter(self.thread());
        let pause = self.execute(*phase, most.min(to_go).min(budget), filter)?;
        *phase = match pause {
            Pause::Budget | Pause::Signalled => Phase::Arrived,
            Pause::Breakpoint => Phase::PastBreakpoint,
            _ => Phase::PastProbe,
        };
        Ok(pause)
    }

    fn run_toward(&mut self, next: &Next, run: &Run, phase: &mut Phase) -> Result<Option<Stop>> {
        let offered = match next {
            // A logged run must see each event.
            Next::Recorded(cursor) if self.machine.log.is_none() => self.offer(cursor, run),
            _ => 0,
        };
        let event_at = |ahead| (next.event(ahead)).ok_or(Error::Nonsense("an event is missing"));
        let goal = event_at(offered)?;
        if goal.ticks < event_at(0)?.ticks {
            return Err(Error::Nonsense("time runs backward"));
        }
        // An event that an instruction begins stops the program by itself.
        if !goal.begun {
            self.breakpoints.need(&mut self.machine, goal.pc);
        }
        let first = self.thread();
        let pause = self.run_for(run, phase, goal.ticks.since(self.state.ticks))?;
        let event = event_at(self.collect_offer(offered, first)?)?;
        let next = event.moment(self.moment().stream);
        let has_arrived = self.moment() == next;
        match pause {
            Pause::Budget | Pause::Signalled | Pause::Breakpoint => {}
            Pause::Probe if self.moment() <= next => return Ok(Some(Stop::Probe)),
            Pause::Syscall | Pause::Special if has_arrived => {
                self.state.threads.running.in_call = event.begun;
            }
            Pause::Probe => return Err(self.diverged(event, "the program went on past it")),
            Pause::Syscall => {
                let call = Call::from_registers(self.registers());
                return Err(self.diverged(event, format!("the program called {call}")));
            }
            Pause::Special => {
                return Err(self.diverged(event, "the program came to an input or a trap"));
            }
            Pause::Fault(info) => {
                if info.signal() == libc::SIGILL
                    && let Some(error) = self.missing_feature()
                {
                    return Err(error);
                }
                let happened = format!("signal {} was raised", info.signal());
                return Err(self.diverged(event, happened));
            }
        }
        Ok(None)
    }

    fn execute(&mut self, phase: Phase, budget: u64, filter: ProbeFilter) -> Result<Pause> {
        self.machine.set_probe_filter(filter);
        let (start, spent_at) = (self.machine.records().len(), self.state.ticks + budget);
        let (first, slots) = (self.thread(), self.feed.take_slots());
        let request = ResumeRequest {
            phase,
            start: self.state.ticks,
            budget,
            eager: false,
        };
        let pause = (self.state.threads).run(&mut self.machine, &mut self.stub, &slots, request)?;
        self.state.ticks += pause.ticks;
        self.breakpoints.age(&mut self.machine, pause.ticks);
        for (thread, records) in feed::turns(&self.machine, &slots, first, start) {
            let registers = &self.state.threads.view(thread).registers;
            self.stretches.push(Stretch {
                start: records.start,
                end: records.end,
                spent_at,
                thread,
                frame_floor: filter.frame_floor,
                bases: (registers.fs_base, registers.gs_base),
            });
        }
        Ok(pause.stop)
    }

    /// Records the hit at this moment, if there is one, and stays. Says whether that fills the batch.
    fn fire_probe(&mut self, run: &Run, phase: Phase) -> Result<bool> {
        let running = self.state.threads.running;
        let filter = run.filter(running.id);
        if phase == Phase::PastProbe
            || running.in_call
            || !self.machine.would_record(&running.registers, filter)
        {
            return Ok(false);
        }
        self.execute(Phase::PastBreakpoint, 0, ProbeFilter { limit: 0, ..filter })?;
        Ok(self.machine.records().len() as u64 > filter.limit)
    }

    /// Makes sure that the registers are those of the recording.
    pub(crate) fn check(&mut self, event: &Event) -> Result<()> {
        let agrees = |this: &Self| this.is_due(event) && event.agrees_with(this.registers());
        let may_have_faulted = matches!(
            event.kind,
            Kind::Signal { is_fault: true, .. } | Kind::End(Ending::Killed(_))
        );
        if !agrees(self) && may_have_faulted && !event.begun {
            // A string instruction does part of its work before it faults.
            self.execute(Phase::PastProbe, 0, ProbeFilter::NONE)?;
        }
        match agrees(self) || self.has_unchecked_walk && self.is_due(event) {
            true => Ok(()),
            false => Err(self.diverged(event, "the registers there hold other values")),
        }
    }

    /// Goes up to the very point at which the event at `at` forks the process.
    pub(crate) fn run_to_fork(&mut self, at: Moment) -> Result<()> {
        let mut phase = Phase::Arrived;
        while self.moment() != at || self.next_event_forks().is_none() {
            if self.moment() > at || self.step(&Run::quietly(None), &mut phase)?.is_some() {
                return Err(Error::Nonsense("a process was never forked"));
            }
        }
        Ok(())
    }

    pub(crate) fn diverged(&self, event: &Event, happened: impl Into<String>) -> Error {
        let moment = self.moment();
        Error::Diverged(Box::new(Divergence {
            moment,
            thread: self.thread(),
            registers: *self.registers(),
            expected: describe(event, moment.stream),
            happened: happened.into(),
        }))
    }
}
