//! Refusing a trace that needs more of the processor than this one has.

use iced_x86::{FlowControl, Mnemonic};
use reprise_cpu::Cpu;
use reprise_trace::{Effect, Event};

use crate::{Error, Replay, Result};

impl Replay {
    /// Checks the answer to a `cpuid`, if `event` is one. Some instructions that a processor lacks
    /// do not fault, but do something else, so it will not do to wait and see.
    pub(crate) fn check_features(&mut self, event: &Event) -> Result<()> {
        let is_cpuid =
            (self.machine.decode(event.pc)).is_ok_and(|it| it.mnemonic() == Mnemonic::Cpuid);
        let lacking = match &event.effects[..] {
            [Effect::Registers(told)] if is_cpuid => Cpu::host().lacks(self.registers(), told),
            _ => Vec::new(),
        };
        match lacking.is_empty() {
            true => Ok(()),
            false => Err(self.lacking(&lacking)),
        }
    }

    /// Why the next instruction is illegal here, if it is one that some processors have. A program
    /// that was built for its machine does not ask first.
    pub(crate) fn missing_feature(&mut self) -> Option<Error> {
        let instruction = self.machine.decode(self.registers().pc).ok()?;
        let names = (instruction.cpuid_features().iter()).map(|it| format!("{it:?}"));
        (instruction.flow_control() != FlowControl::Exception)
            .then(|| self.lacking(&Vec::from_iter(names)))
    }

    fn lacking(&self, features: &[String]) -> Error {
        Error::Lacking {
            features: features.join(", "),
            recorded_on: self.trace.header().cpu.clone(),
        }
    }
}
