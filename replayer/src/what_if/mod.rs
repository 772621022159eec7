//! What-ifs: a replay whose state has been changed, and that runs on without touching the world.
//!
//! A what-if makes up its own events as it goes, from the recording where that still fits, and else
//! by a harmless imitation. They are kept, so it can be run backward and forward like any replay.

mod generate;
mod imitate;
mod mappings;
mod script;
mod state;
mod withheld;

use reprise_abi::{Address, AddressRange, Gpr, Moment, Protection, Registers, VectorState};
use reprise_trace::{Backing, Effect};

use self::script::Script;
use self::state::EventGenerator;
pub use self::state::{Fate, WhatIf};
use crate::checkpoints::Checkpoints;
use crate::{Error, Replay, Result, Run, Stop};

/// A function that is called for its result gets about a second.
const CALL_TICKS: u64 = 500_000_000;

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
        let range = self.free_range(len);
        let range = range.ok_or(Error::Unwritable(Address::NULL))?;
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
                self.recording_checkpoints = Some(checkpoints);
                self.guard_withheld_values()?;
                let script = Script::new(self.state.events.clone(), self.thread(), now.ticks);
                let first = EventGenerator::following(script, &self.trace, now.ticks)?;
                (now, first)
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
        let (Some(what_if), Some(checkpoints)) =
            (self.what_if.take(), self.recording_checkpoints.take())
        else {
            return Ok(());
        };
        self.checkpoints = checkpoints;
        self.restore_up_to(what_if.origin)?;
        self.seek(what_if.origin)
    }

    /// Lets `experiment` do as it likes with a scratch copy, and leaves the replay as it was.
    pub fn experiment<T>(&mut self, experiment: impl FnOnce(&mut Self) -> T) -> Result<T> {
        self.on_scratch_copy(false, experiment)
    }

    /// Like [`Self::experiment`], but it can only go forward. That takes one fork, whatever it changes.
    pub fn trial<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> Result<T> {
        self.on_scratch_copy(true, trial)
    }

    fn on_scratch_copy<T>(
        &mut self,
        is_one_way: bool,
        action: impl FnOnce(&mut Self) -> T,
    ) -> Result<T> {
        let saved = self.fork_checkpoint()?;
        let was_one_way = std::mem::replace(&mut self.is_one_way, is_one_way);
        let checkpoints = self.start_checkpoints();
        let (recording_checkpoints, printed) =
            (self.recording_checkpoints.take(), self.printed.take());
        let kept = (
            checkpoints,
            recording_checkpoints,
            self.what_if.clone(),
            printed,
        );
        let outcome = self.checkpoint().map(|()| action(self));
        self.is_one_way = was_one_way;
        (
            self.checkpoints,
            self.recording_checkpoints,
            self.what_if,
            self.printed,
        ) = kept;
        self.resume_from(saved).and(outcome)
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
            what_if.first = EventGenerator::default();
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
