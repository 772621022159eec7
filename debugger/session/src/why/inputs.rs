//! Naming the inputs at which a slice ends: a file, a socket, a variable or an argument, and the offset.

use std::fmt;

use reprise_abi::syscall::Call;
use reprise_abi::{Address, AddressRange, Memory, Moment};
use reprise_runtimes::stdlib;
use reprise_slicer::Input;
use serde::Serialize;

use super::transfers::Transfers;
use crate::Result;
use crate::inputs::calls;
use crate::process::Process;
use crate::stack::name;

/// The kernel's limit on one argument or variable.
const LONGEST: usize = 128 << 10;

/// The name of the random bytes that decide the order of hash tables.
pub const HASH_SEED: &str = "the random seed of hash tables";

/// Where an input came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Source {
    /// A path, `stdin`, `a pipe`, `a socket`, `$NAME`, `argument 1`, or what a system call asked for.
    pub name: String,
    /// That of the byte which mattered most.
    pub offset: Option<u64>,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offset {
            Some(offset) => write!(f, "byte {offset} of {}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// The arguments and the values of the variables that a program began with.
pub struct Initial(Vec<(String, AddressRange)>);

impl Initial {
    /// From a process that stands at its first moment.
    pub fn of(process: &Process) -> Self {
        let (memory, sp) = (process.replay.memory(), process.replay.registers().sp());
        let arguments = memory.read_pointers(sp + 8).unwrap_or_default();
        let variables = memory.read_pointers(sp + 8 * (arguments.len() as u64 + 2));
        let text = |at: Address| memory.read_c_string(at, LONGEST).unwrap_or_default();
        let mut all = Vec::new();
        for (index, &start) in arguments.iter().enumerate() {
            let range = AddressRange::sized(start, text(start).len() as u64);
            all.push((format!("argument {index}"), range));
        }
        for start in variables.unwrap_or_default() {
            let text = text(start);
            if let Some(equals) = text.iter().position(|&it| it == b'=') {
                let value = AddressRange::new(start + equals as u64 + 1, start + text.len() as u64);
                all.push((
                    format!("${}", String::from_utf8_lossy(&text[..equals])),
                    value,
                ));
            }
        }
        Self(all)
    }

    /// The first byte in `range` of each that has one.
    pub fn within(&self, range: AddressRange) -> impl Iterator<Item = Address> {
        (self.0.iter()).filter_map(move |(_, it)| Some(it.intersect(range)?.start))
    }

    fn source(&self, address: Address) -> Option<Source> {
        let (name, range) = self.0.iter().find(|(_, it)| it.contains(address))?;
        let (name, offset) = (name.clone(), Some(address - range.start));
        Some(Source { name, offset })
    }
}

impl Process {
    pub(super) fn name_input(
        &mut self,
        input: Input,
        transfers: &Transfers,
    ) -> Result<Option<Source>> {
        let (moment, address) = match input {
            Input::Initial(first, address) => {
                self.jump(first)?;
                return Ok(Initial::of(self).source(address));
            }
            Input::Outside(_) => {
                let name = "a signal or another process".into();
                return Ok(Some(Source { name, offset: None }));
            }
            Input::Byte(moment, address) => (moment, Some(address)),
            Input::Result(moment) => (moment, None),
        };
        let (name, offset) = match (transfers.source(moment, address), address) {
            (Some((name, None)), None) => (format!("the length of a read from {name}"), None),
            (Some((name, offset)), _) => (name.into(), offset),
            (None, _) => (self.name_event(moment)?, None),
        };
        Ok(Some(Source { name, offset }))
    }

    fn name_event(&mut self, moment: Moment) -> Result<String> {
        self.jump(moment)?;
        let memory: &dyn Memory = self.replay.memory();
        if let Some(access) = calls::of_instruction(moment.pc, memory) {
            return Ok(access.subject);
        }
        if self.next_instruction().mnemonic() != iced_x86::Mnemonic::Syscall {
            return Ok("the processor".into());
        }
        let frames = self.frames(self.replay.thread()).unwrap_or_default();
        if frames
            .iter()
            .any(|it| name(it).contains(stdlib::HASH_SEEDER))
        {
            return Ok(HASH_SEED.into());
        }
        let call = Call::from_registers(self.replay.registers());
        let path = reprise_abi::syscall::paths(&call).last();
        Ok(
            match path
                .and_then(|it| memory.read_c_string(it, LONGEST).ok())
                .filter(|it| !it.is_empty())
            {
                Some(path) => format!(
                    "the system call `{call}` on {}",
                    String::from_utf8_lossy(&path)
                ),
                None => format!("the system call `{call}`"),
            },
        )
    }
}
