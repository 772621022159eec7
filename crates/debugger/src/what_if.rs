//! What-ifs: changing a value, and running on in a copy. The recording stays as it is.

use reprise_debuginfo::Change;
use reprise_replayer::Fate;
use reprise_trace::Ending;

use crate::{Error, Result, Session};

impl Session {
    /// Whether the session has left the recording.
    pub fn is_what_if(&self) -> bool {
        self.process.replay.what_if_origin().is_some()
    }

    /// How the what-if ends, once it has been run that far.
    pub fn fate(&self) -> Option<&Fate> {
        self.process.replay.fate()
    }

    /// Gives `target` the value of an expression. That begins a what-if, in which the present is
    /// the earliest moment.
    pub fn set(&mut self, target: &str, value: &str) -> Result<()> {
        let (target, value) = (target.parse()?, value.parse()?);
        let changes = (self.program()).assignment(self.frame(), self.memory(), &target, &value)?;
        let (thread, frame) = (self.thread(), self.frame_index());
        let is_register = |change: &Change| matches!(change, Change::Register(..));
        let replay = &mut self.process.replay;
        if thread != replay.thread() && changes.iter().any(is_register) {
            return Err(Error::NotRunning);
        }
        let changed = changes.into_iter().try_for_each(|change| match change {
            Change::Memory(address, bytes) => replay.change_memory(address, &bytes),
            Change::Register(register, value) => {
                let mut registers = *replay.registers();
                registers[register] = value;
                replay.change_registers(registers.gprs)
            }
        });
        self.select_thread(thread)?;
        self.select_frame(frame)?;
        Ok(changed?)
    }

    /// Drops the what-if, if this is one, and returns to where it began.
    pub fn rejoin(&mut self) -> Result<()> {
        self.attempt(|session| {
            if !session.is_what_if() {
                return Ok(());
            }
            let rejoined = session.process.replay.rejoin();
            session.arrive(session.process.replay.moment().into())?;
            Ok(rejoined?)
        })
    }
}

pub(crate) fn ending(fate: &Fate) -> Option<Ending> {
    match *fate {
        Fate::Exited(status) => Some(Ending::Exited(status)),
        Fate::Killed(signal) => Some(Ending::Killed(signal)),
        Fate::Deadlock => Some(Ending::Deadlock),
        Fate::Unresolved(_) => None,
    }
}
