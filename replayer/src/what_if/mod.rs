//! What-ifs: a replay whose state has been changed, and that runs on without touching the world.
//!
//! A what-if makes up its own events as it goes, from the recording where that still fits, and else
//! by a harmless imitation. They are kept, so it can be run backward and forward like any replay.

mod generate;
mod imitate;
mod mappings;
mod script;
mod withheld;

use std::fmt;
use std::rc::Rc;

use reprise_abi::{Address, AddressRange, Gpr, Moment, Protection, Registers, Ticks, VectorState};
use reprise_trace::{Backing, Effect, Event};

use self::generate::EventGenerator;
use self::script::Script;
use crate::checkpoints::Checkpoints;
use crate::{Error, Replay, Result, Run, Stop};

/// A function that is called for its result gets about a second.
const CALL_TICKS: u64 = 500_000_000;

/// How a what-if has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The program exited with this status.
    Exited(i32),
    /// It raised this signal.
    Killed(i32),
    /// Every thread waits for another.
    Deadlock,
    /// It did this, which only the real world could answer.
    Unresolved(String),
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "it exited with status {status}"),
            Self::Killed(signal) => match nix::sys::signal::Signal::try_from(*signal) {
                Ok(name) => write!(f, "it raised {name}"),
                Err(_) => write!(f, "it raised signal {signal}"),
            },
            Self::Deadlock => write!(f, "it waits for ever"),
            Self::Unresolved(what) => write!(f, "it {what}, which the recording cannot answer"),
        }
    }
}

#[derive(Clone)]
pub struct WhatIf {
    /// Where it left the recording.
    origin: Moment,
    /// Where it was last changed. It cannot go back beyond that.
    changed_at: Moment,
    first: EventGenerator,
    /// The events so far, each with the generator as it left that.
    events: Vec<(Rc<Event>, EventGenerator)>,
    /// The furthest that it has been seen at. No new event may come before that.
    frontier: Moment,
    end: Option<(Moment, Fate)>,
}

impl WhatIf {
    pub fn event(&self, index: usize) -> Option<Rc<Event>> {
        Some(self.events.get(index)?.0.clone())
    }

    pub fn span(&self) -> (Moment, Moment) {
        let open = Moment {
            ticks: Ticks(u64::MAX),
            ..self.frontier
        };
        (
            self.changed_at,
            self.end.as_ref().map_or(open, |(at, _)| *at),
        )
    }

    fn generator(&self) -> &EventGenerator {
        self.events.last().map_or(&self.first, |(_, after)| after)
    }
}

impl Replay {
    /// If this is a what-if, the moment at which it left the recording.
    pub fn what_if_origin(&self) -> Option<Moment> {
        Some(self.what_if.as_ref()?.origin)
    }

    /// How the what-if ends, once it has been run that far.
    pub fn fate(&self) -> Option<&Fate> {
        Some(&self.what_if.as_ref()?.end.as_ref()?.1)
    }

    /// Writes to memory, which makes this a what-if that begins here.
    pub fn change_memory(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        let range = AddressRange::sized(address, bytes.len() as u64);
        if !self.machine.space().allows(range, Protection::writable) {
            return Err(Error::Unwritable(address));
        }
        self.change(|this| this.write(address, bytes))
    }

    /// Sets the running thread's general-purpose registers, likewise.
    pub fn change_registers(&mut self, gprs: [u64; 16]) -> Result<()> {
        self.change(|this| {
            this.state.threads.running.registers.gprs = gprs;
            Ok(())
        })
    }

    /// Sets the running thread's vector registers, likewise.
    pub fn change_vectors(&mut self, vectors: &VectorState) -> Result<()> {
        self.change(|this| this.state.threads.set_vectors(&this.stub, vectors))
    }

    /// Maps zeros that the program may read, write and run, likewise.
    pub fn allocate(&mut self, len: u64) -> Result<Address> {
        let range = self
            .free_range(len)
            .ok_or(Error::Unwritable(Address::NULL))?;
        let map = Effect::Map(range, Protection::from_bits(7), Backing::Anonymous);
        self.change(|this| this.change_mappings(&map))?;
        Ok(range.start)
    }

    fn change(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let now = self.moment();
        let checkpoints = self.start_checkpoints();
        let (origin, first) = match self.what_if.take() {
            Some(mut earlier) => {
                drop(checkpoints);
                earlier.events.truncate(self.state.generated);
                (earlier.origin, earlier.generator().clone())
            }
            None => {
                self.shelved = Some(checkpoints);
                self.guard_withheld_values()?;
                let script = Script::new(self.state.events.clone(), self.thread(), now.ticks);
                (
                    now,
                    EventGenerator::following(script, &self.trace, now.ticks)?,
                )
            }
        };
        self.state.generated = 0;
        let outcome = change(self);
        let now = self.moment();
        self.what_if = Some(WhatIf {
            origin,
            changed_at: now,
            first,
            events: Vec::new(),
            frontier: now,
            end: None,
        });
        self.checkpoint()?;
        outcome
    }

    /// Begins an empty set of checkpoints, and gives the old one.
    fn start_checkpoints(&mut self) -> Checkpoints {
        std::mem::replace(&mut self.checkpoints, Checkpoints::new(self.state.ticks))
    }

    /// Drops a what-if, and returns to where it left the recording.
    pub fn rejoin(&mut self) -> Result<()> {
        let (Some(what_if), Some(checkpoints)) = (self.what_if.take(), self.shelved.take()) else {
            return Ok(());
        };
        self.checkpoints = checkpoints;
        self.restore_up_to(what_if.origin)?;
        self.seek(what_if.origin)
    }

    /// Lets `experiment` do as it likes with a scratch copy, and leaves the replay as it was.
    pub fn experiment<T>(&mut self, experiment: impl FnOnce(&mut Self) -> T) -> Result<T> {
        self.aside(false, experiment)
    }

    /// Like [`Self::experiment`], but it can only go forward. That takes one fork, whatever it changes.
    pub fn trial<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> Result<T> {
        self.aside(true, trial)
    }

    fn aside<T>(&mut self, is_one_way: bool, action: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let home = self.freeze()?;
        let was_one_way = std::mem::replace(&mut self.is_one_way, is_one_way);
        let checkpoints = self.start_checkpoints();
        let kept = (
            checkpoints,
            self.shelved.take(),
            self.what_if.clone(),
            self.printed.take(),
        );
        let outcome = self.checkpoint().map(|()| action(self));
        self.is_one_way = was_one_way;
        (self.checkpoints, self.shelved, self.what_if, self.printed) = kept;
        self.thaw(home).and(outcome)
    }

    /// Has the running thread call a function with up to six integer arguments, while the others
    /// stand still. Gives the registers that it returns with. It is for an
    /// [experiment](Self::experiment), since the thread has nowhere to go afterwards.
    pub fn call(
        &mut self,
        function: Address,
        arguments: &[u64],
    ) -> Result<std::result::Result<Registers, Fate>> {
        const ORDER: [Gpr; 6] = [Gpr::Rdi, Gpr::Rsi, Gpr::Rdx, Gpr::Rcx, Gpr::R8, Gpr::R9];
        let mut registers = *self.registers();
        let sp = Address(registers.red_zone().0 & !15) - 8;
        (registers.pc, registers[Gpr::Rsp]) = (function, sp.0);
        registers.flags &= !Registers::DIRECTION;
        for (register, &argument) in ORDER.into_iter().zip(arguments) {
            registers[register] = argument;
        }
        // It returns to the null address, which ends the what-if.
        self.change_memory(sp, &[0; 8])?;
        self.change(|this| {
            this.state.ticks += 1;
            this.state.threads.running.registers = registers;
            this.state.threads.running.in_call = false;
            Ok(())
        })?;
        if let Some(what_if) = &mut self.what_if {
            what_if.first = EventGenerator::alone();
        }
        let limit = Moment {
            ticks: self.state.ticks + CALL_TICKS,
            pc: Address::NULL,
            ..self.moment()
        };
        let stop = self.run(Run::quietly(Some(limit)))?;
        let after = *self.registers();
        Ok(match self.fate() {
            _ if stop == Stop::Interrupted => return Err(Error::Interrupted),
            Some(_) if after.pc.is_null() && after.sp() == sp + 8 => Ok(after),
            Some(fate) => Err(fate.clone()),
            None => Err(Fate::Deadlock),
        })
    }
}
