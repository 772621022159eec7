//! Running a what-if beyond its known events, and generating each new one.

use reprise_abi::{ThreadId, Ticks};
use reprise_machine::{Phase, Stop as Pause};
use reprise_trace::{Effect, Ending, Event, Kind};

use super::imitate::Reply;
use super::state::{EventGenerator, Fate};
use crate::{Replay, Result, Run, Stop};

/// They are all kept in memory.
const MAX_EVENTS: usize = 1 << 20;

impl Replay {
    /// Like [`Self::step`], where there is no next event yet.
    pub(crate) fn generate_events(&mut self, run: &Run, phase: &mut Phase) -> Result<Option<Stop>> {
        let (now, in_call) = (self.moment(), self.state.threads.running.in_call);
        let Some(what_if) = &self.what_if else {
            return Ok(Some(Stop::End));
        };
        let mut generator = what_if.generator().clone();
        if in_call {
            return self.generate_answer(generator).map(|()| None);
        }
        let is_concurrent = generator.script.is_some() && self.state.threads.count() > 1;
        let (end, breakpoint) = generator.timeslice_end();
        let is_over = now.ticks > end || now.ticks == end && breakpoint == Some(now.pc);
        if is_concurrent && is_over && now > what_if.frontier {
            generator.idle_timeslices = 0;
            return self.switch_thread(generator, Vec::new()).map(|()| None);
        }
        self.push_frontier();
        if let Some(stop) = self.stop_here(run, *phase, false)? {
            return Ok(Some(stop));
        }
        let mut most = u64::MAX;
        if is_concurrent {
            most = end.since(now.ticks);
            breakpoint.inspect(|&pc| self.breakpoints.need(&mut self.machine, pc));
        }
        match self.run_for(run, phase, most)? {
            Pause::Probe => {
                self.push_frontier();
                return Ok(Some(Stop::Probe));
            }
            Pause::Syscall | Pause::Special => self.state.threads.running.in_call = true,
            Pause::Fault(info) => {
                let lack = self.lack_at(info.address());
                let fate = lack.map_or(Fate::Killed(info.signal()), Fate::Unresolved);
                self.end_with(generator, fate);
            }
            Pause::Budget | Pause::Breakpoint | Pause::Signalled => {}
        }
        Ok(None)
    }

    fn push_frontier(&mut self) {
        let now = self.moment();
        if let Some(what_if) = &mut self.what_if {
            what_if.frontier = what_if.frontier.max(now);
        }
    }

    fn generate_answer(&mut self, mut generator: EventGenerator) -> Result<()> {
        let elapsed = self.state.ticks.since(generator.timeslice_began);
        let is_over =
            (generator.timeslice).is_some_and(|it| it.ends_in_call && elapsed >= it.ticks);
        let reply = match is_over && self.state.threads.count() > 1 && !self.is_exiting() {
            _ if self.state.generated >= MAX_EVENTS => Reply::End(Fate::Unresolved(
                "went on for a million system calls".into(),
            )),
            true => return self.switch_thread(generator, Vec::new()),
            false => self.imitate(&mut generator)?,
        };
        generator.idle_timeslices = match reply {
            Reply::Wait if elapsed == 0 && generator.timeslice.is_none() => {
                generator.idle_timeslices + 1
            }
            _ => 0,
        };
        match reply {
            Reply::Event(kind, effects) => self.add_event(generator, kind, effects),
            Reply::Wait if generator.idle_timeslices > 2 * self.state.threads.count() => {
                self.end_with(generator, Fate::Deadlock)
            }
            Reply::Wait => self.switch_thread(generator, Vec::new())?,
            Reply::Exit(effects) => self.switch_thread(generator, effects)?,
            Reply::End(fate) => self.end_with(generator, fate),
        }
        Ok(())
    }

    /// Switches to the thread that the recording has next, or else to the next in number.
    fn switch_thread(&mut self, mut generator: EventGenerator, effects: Vec<Effect>) -> Result<()> {
        let running = self.thread();
        let mut others: Vec<ThreadId> = self.threads().iter().map(|thread| thread.id).collect();
        others.retain(|&id| id != running);
        let in_order = others.iter().find(|&&id| id > running).or(others.first());
        let (Some(script), Some(&in_order)) = (&mut generator.script, in_order) else {
            self.end_with(generator, Fate::Deadlock);
            return Ok(());
        };
        let recorded = generator.timeslice.map(|timeslice| timeslice.next);
        let recorded = recorded.filter(|next| others.contains(next));
        generator.timeslice = script.next_timeslice(&self.trace)?;
        generator.timeslice_began = self.state.ticks + 1;
        let (to, own_ticks) = (recorded.unwrap_or(in_order), Ticks(0));
        self.add_event(generator, Kind::Switch { to, own_ticks }, effects);
        Ok(())
    }

    fn end_with(&mut self, generator: EventGenerator, fate: Fate) {
        let ending = match fate {
            Fate::Exited(status) => Ending::Exited(status),
            Fate::Killed(signal) => Ending::Killed(signal),
            Fate::Deadlock | Fate::Unresolved(_) => Ending::Deadlock,
        };
        self.add_event(generator, Kind::End(ending), Vec::new());
        let now = self.moment();
        if let Some(what_if) = &mut self.what_if {
            what_if.end = Some((now, fate));
        }
    }

    /// Adds an event where the replay stands.
    fn add_event(&mut self, generator: EventGenerator, kind: Kind, effects: Vec<Effect>) {
        let running = &self.state.threads.running;
        let event = Event {
            serial: self.state.generated as u64,
            ticks: self.state.ticks,
            pc: running.registers.pc,
            digest: running.registers.digest(),
            begun: running.in_call,
            kind,
            effects,
        };
        if let Some(what_if) = &mut self.what_if {
            what_if.events.push((event.into(), generator));
        }
    }
}
