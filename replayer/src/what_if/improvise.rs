//! Running a what-if into its unknown future, and deciding on each event as it comes.

use reprise_abi::{Address, ThreadId, Ticks};
use reprise_machine::{Phase, Stop as Pause};
use reprise_trace::{Effect, Ending, Event, Kind, Trace};

use super::Fate;
use super::imitate::Reply;
use super::script::{Script, Turn};
use crate::{Replay, Result, Run, Stop};

/// The length of a turn that the recording says nothing of.
const SLICE: u64 = 500_000;
/// They are all kept in memory.
const MAX_EVENTS: usize = 1 << 20;

/// What decides the next event.
#[derive(Clone)]
pub struct Improviser {
    /// `None` while one thread runs alone.
    pub script: Option<Script>,
    /// The recorded turn that the running thread follows.
    turn: Option<Turn>,
    turn_began: Ticks,
    /// How many turns in a row have passed with nothing but a wait.
    pub idle_turns: usize,
}

impl Improviser {
    pub fn following(mut script: Script, trace: &Trace, now: Ticks) -> Result<Self> {
        Ok(Self {
            turn: script.next_turn(trace)?,
            script: Some(script),
            turn_began: now,
            idle_turns: 0,
        })
    }

    pub fn alone() -> Self {
        Self {
            script: None,
            turn: None,
            turn_began: Ticks(0),
            idle_turns: 0,
        }
    }

    /// The ticks at which the turn ends, and the instruction if that is known.
    fn turn_end(&self) -> (Ticks, Option<Address>) {
        match self.turn {
            Some(turn) if turn.ends_in_call => (self.turn_began + turn.ticks + SLICE, None),
            Some(turn) => (self.turn_began + turn.ticks, Some(turn.pc)),
            None => (self.turn_began + SLICE, None),
        }
    }
}

impl Replay {
    /// Like [`Self::step`], where there is no next event yet.
    pub(crate) fn improvise(&mut self, run: &Run, phase: &mut Phase) -> Result<Option<Stop>> {
        let (now, in_call) = (self.moment(), self.state.threads.running.in_call);
        let Some(what_if) = &self.what_if else {
            return Ok(Some(Stop::End));
        };
        let mut improviser = what_if.improviser().clone();
        if in_call {
            return self.improvise_answer(improviser).map(|()| None);
        }
        let has_company = improviser.script.is_some() && self.state.threads.count() > 1;
        let (end, gate) = improviser.turn_end();
        let is_over = now.ticks > end || now.ticks == end && gate == Some(now.pc);
        if has_company && is_over && now > what_if.frontier {
            improviser.idle_turns = 0;
            return self.pass_turn(improviser, Vec::new()).map(|()| None);
        }
        self.push_frontier();
        if let Some(stop) = self.stop_here(run, *phase, false)? {
            return Ok(Some(stop));
        }
        let mut most = u64::MAX;
        if has_company {
            most = end.since(now.ticks);
            gate.inspect(|&pc| self.gates.need(&mut self.machine, pc));
        }
        match self.proceed(run, phase, most)? {
            Pause::Probe => {
                self.push_frontier();
                return Ok(Some(Stop::Probe));
            }
            Pause::Syscall | Pause::Special => self.state.threads.running.in_call = true,
            Pause::Fault(info) => self.conclude(improviser, Fate::Killed(info.number())),
            Pause::Budget | Pause::Gate | Pause::Signalled => {}
        }
        Ok(None)
    }

    fn push_frontier(&mut self) {
        let now = self.moment();
        if let Some(what_if) = &mut self.what_if {
            what_if.frontier = what_if.frontier.max(now);
        }
    }

    fn improvise_answer(&mut self, mut improviser: Improviser) -> Result<()> {
        let elapsed = self.state.ticks.since(improviser.turn_began);
        let is_over = improviser
            .turn
            .is_some_and(|turn| turn.ends_in_call && elapsed >= turn.ticks);
        let reply = match is_over && self.state.threads.count() > 1 && !self.is_exiting() {
            _ if self.state.improvised >= MAX_EVENTS => Reply::End(Fate::Unresolved(
                "went on for a million system calls".into(),
            )),
            true => return self.pass_turn(improviser, Vec::new()),
            false => self.imitate(&mut improviser)?,
        };
        improviser.idle_turns = match reply {
            Reply::Wait if elapsed == 0 && improviser.turn.is_none() => improviser.idle_turns + 1,
            _ => 0,
        };
        match reply {
            Reply::Event(kind, effects) => self.decide(improviser, kind, effects),
            Reply::Wait if improviser.idle_turns > 2 * self.state.threads.count() => {
                self.conclude(improviser, Fate::Deadlock)
            }
            Reply::Wait => self.pass_turn(improviser, Vec::new())?,
            Reply::Exit(effects) => self.pass_turn(improviser, effects)?,
            Reply::End(fate) => self.conclude(improviser, fate),
        }
        Ok(())
    }

    /// Switches to the thread that the recording has next, or else to the next in number.
    fn pass_turn(&mut self, mut improviser: Improviser, effects: Vec<Effect>) -> Result<()> {
        let running = self.thread();
        let mut others: Vec<ThreadId> = self.threads().iter().map(|thread| thread.id).collect();
        others.retain(|&id| id != running);
        let in_order = others.iter().find(|&&id| id > running).or(others.first());
        let (Some(script), Some(&in_order)) = (&mut improviser.script, in_order) else {
            self.conclude(improviser, Fate::Deadlock);
            return Ok(());
        };
        let recorded = improviser
            .turn
            .map(|turn| turn.next)
            .filter(|next| others.contains(next));
        improviser.turn = script.next_turn(&self.trace)?;
        improviser.turn_began = self.state.ticks + 1;
        let to = recorded.unwrap_or(in_order);
        self.decide(
            improviser,
            Kind::Switch {
                to,
                own_ticks: Ticks(0),
            },
            effects,
        );
        Ok(())
    }

    fn conclude(&mut self, improviser: Improviser, fate: Fate) {
        let ending = match fate {
            Fate::Exited(status) => Ending::Exited(status),
            Fate::Killed(signal) => Ending::Killed(signal),
            Fate::Deadlock | Fate::Unresolved(_) => Ending::Deadlock,
        };
        self.decide(improviser, Kind::End(ending), Vec::new());
        let now = self.moment();
        if let Some(what_if) = &mut self.what_if {
            what_if.end = Some((now, fate));
        }
    }

    /// Adds an event where the replay stands.
    fn decide(&mut self, improviser: Improviser, kind: Kind, effects: Vec<Effect>) {
        let running = &self.state.threads.running;
        let event = Event {
            serial: self.state.improvised as u64,
            ticks: self.state.ticks,
            pc: running.registers.pc,
            digest: running.registers.digest(),
            begun: running.in_call,
            kind,
            effects,
        };
        if let Some(what_if) = &mut self.what_if {
            what_if.events.push((event.into(), improviser));
        }
    }
}
