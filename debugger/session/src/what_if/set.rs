//! Changing a variable.

use reprise_abi::{Address, AddressRange, Gpr};
use reprise_values::{Change, Style};

use super::shadow::{Cell, Code};
use crate::{Error, Result, Session};

/// How far a change reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The code will go on with the new value.
    Code,
    /// The code never reads the variable again: it is dead, or a constant that is built in.
    DisplayOnly,
}

impl Session {
    /// Gives `target` the value of an expression. That begins a what-if, in which the present is
    /// the earliest moment.
    pub fn set(&mut self, target: &str, value: &str) -> Result<Reach> {
        let (place, value) = (target.parse()?, value.parse()?);
        let changes = self.inspector().assignment(&place, &value)?;
        let (mut writes, mut reach) = (Vec::new(), Reach::Code);
        for change in changes {
            match change {
                Change::Register(register, value) => {
                    let register = iced_x86::Register::RAX + register as u32;
                    writes.push((Cell::Register(register), value.to_le_bytes().to_vec()));
                }
                Change::Memory(address, bytes) => {
                    if let Some(copies) = self.working_copies(address, &bytes) {
                        if copies.is_empty() {
                            reach = Reach::DisplayOnly;
                        }
                        writes.extend(copies);
                    }
                    writes.push((Cell::Slot(address), bytes));
                }
            }
        }
        let (thread, frame) = (self.thread(), self.frame_index());
        let is_register = |(cell, _): &(Cell, _)| matches!(cell, Cell::Register(_));
        if thread != self.process.replay.thread() && writes.iter().any(is_register) {
            return Err(Error::NotRunning);
        }
        let written = (writes.iter()).try_for_each(|(cell, bytes)| self.write(*cell, bytes));
        self.select_thread(thread)?;
        self.select_frame(frame)?;
        written.map(|()| reach)
    }

    /// If `address` is only the shadow of a variable, the writes that give `bytes` to what the code uses.
    fn working_copies(&self, address: Address, bytes: &[u8]) -> Option<Vec<(Cell, Vec<u8>)>> {
        let range = AddressRange::sized(address, bytes.len() as u64);
        let locals = self.locals(Style::BRIEF).ok()?.into_iter();
        let named: Vec<_> = locals
            .filter_map(|it| Some(self.locate(&it.name).ok()?.range()))
            .collect();
        let variable = named.iter().find(|variable| variable.covers(range))?;
        let function = self.program().function_range(self.frame().lookup_pc)?;
        let code = Code {
            instructions: self.process.decode(function),
            frame: self.frame(),
        };
        code.ignores(*variable).then_some(())?;

        let is_innermost = self.frame().cfa == self.frames()[0].cfa;
        let mut writes = Vec::new();
        for (slot, cells) in code.stores_with_copies(range) {
            let old = self.read(Cell::Slot(slot.start), slot.len());
            let new = &bytes[(slot.start - address) as usize..][..slot.len() as usize];
            let is_copy = |cell: &Cell| match *cell {
                Cell::Slot(other) => !named.iter().any(|variable| variable.contains(other)),
                Cell::Register(_) => is_innermost,
            };
            let copies = cells.into_iter().filter(is_copy);
            let current = copies.filter(|&cell| self.read(cell, slot.len()) == old);
            writes.extend(current.map(|cell| (cell, new.to_vec())));
        }
        Some(writes)
    }

    /// The low bytes of a cell of the selected thread.
    fn read(&self, cell: Cell, len: u64) -> Option<Vec<u8>> {
        let whole = match cell {
            Cell::Slot(address) => return self.memory().read_vec(address, len).ok(),
            Cell::Register(it) if it.is_gpr() => {
                let value = self.frames()[0].register(Gpr::ALL[it.number()])?;
                u128::from(value).to_le_bytes()
            }
            Cell::Register(it) => (self.process.replay.vectors(self.thread())?).xmm(it.number())?,
        };
        whole.get(..len as usize).map(Vec::from)
    }

    fn write(&mut self, cell: Cell, bytes: &[u8]) -> Result<()> {
        let replay = &mut self.process.replay;
        match cell {
            Cell::Slot(address) => replay.change_memory(address, bytes)?,
            Cell::Register(register) if register.is_gpr() => {
                let mut gprs = replay.registers().gprs;
                let mut word = gprs[register.number()].to_le_bytes();
                word[..bytes.len()].copy_from_slice(bytes);
                gprs[register.number()] = u64::from_le_bytes(word);
                replay.change_registers(gprs)?;
            }
            Cell::Register(register) => {
                let mut vectors = replay.vectors(replay.thread()).ok_or(Error::NotRunning)?;
                let xmm = vectors
                    .xmm_mut(register.number())
                    .ok_or(Error::NotRunning)?;
                xmm[..bytes.len()].copy_from_slice(bytes);
                replay.change_vectors(&vectors)?;
            }
        }
        Ok(())
    }
}
