//! The copies of a variable that the debug info does not name. An experiment must change them too.

use std::rc::Rc;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, Register};
use reprise_abi::{Address, AddressRange, Gpr};
use reprise_replayer::Replay;
use reprise_statediff::{Differences, Write};
use reprise_symbols::Frame;
use rustc_hash::FxHashMap;

use crate::Session;
use crate::lines::Lines;
use crate::what_if::shadow::{Cell, Code};

/// The copies at the place where a session stands.
pub struct Copies<'a> {
    lines: Rc<Lines>,
    frames: Rc<[Frame]>,
    differences: &'a Differences,
    /// For each variable that has been written to, the parts of it that the code has copies of.
    variables: FxHashMap<AddressRange, Vec<(AddressRange, Cell)>>,
    /// Each register that has a copy, and that copy.
    registers: Vec<[Gpr; 2]>,
}

impl<'a> Copies<'a> {
    pub fn new(session: &Session, differences: &'a Differences) -> Self {
        let (lines, replay) = (&session.process.lines, &session.process.replay);
        Self {
            lines: lines.clone(),
            frames: session.focus.frames.clone(),
            differences,
            variables: FxHashMap::default(),
            registers: register_copies(lines, replay),
        }
    }

    /// The writes that do to the copies what `write` does to their original.
    pub fn of(&mut self, write: &Write, replay: &Replay) -> Vec<Write> {
        match *write {
            Write::Memory(address, ref bytes) => {
                let Some(variable) = self.differences.variable_at(address) else {
                    return Vec::new();
                };
                if !self.variables.contains_key(&variable) {
                    let found = self.find(replay, variable).unwrap_or_default();
                    self.variables.insert(variable, found);
                }
                mirrored(address, bytes, &self.variables[&variable])
            }
            Write::Register(gpr, index, byte) => {
                let pairs = self.registers.iter().filter(|it| it[0] == gpr);
                (pairs.map(|it| Write::Register(it[1], index, byte))).collect()
            }
            Write::Vector(..) => Vec::new(),
        }
    }

    /// In a debug build, a variable may be only the debugger's shadow of what the code works with.
    fn find(&self, replay: &Replay, variable: AddressRange) -> Option<Vec<(AddressRange, Cell)>> {
        let frame = self.frames.iter().find(|frame| {
            let extent = frame.register(Gpr::Rsp).zip(frame.cfa);
            // A function that calls no other keeps its variables below the stack pointer.
            extent
                .is_some_and(|(sp, cfa)| AddressRange::new(Address(sp) - 128, cfa).covers(variable))
        })?;
        let code = Code {
            instructions: function(&self.lines, replay, frame.lookup_pc)?,
            frame,
        };
        if !code.ignores(variable) {
            return None;
        }
        let read = |cell, len: u64| {
            let first = |bytes: &[u8]| bytes.get(..len as usize).map(Vec::from);
            match cell {
                Cell::Slot(address) => replay.memory().read_vec(address, len).ok(),
                Cell::Register(it) if it.is_gpr() => {
                    first(&replay.registers()[gpr(it)].to_le_bytes())
                }
                Cell::Register(it) => {
                    first(&replay.vectors(replay.thread())?.xmm(it.number())?[..])
                }
            }
        };
        let is_copy = |&(slot, cell): &(AddressRange, Cell)| {
            let is_nameless = match cell {
                Cell::Slot(address) => self.differences.variable_at(address).is_none(),
                Cell::Register(_) => frame.cfa == self.frames[0].cfa,
            };
            is_nameless && read(cell, slot.len()) == read(Cell::Slot(slot.start), slot.len())
        };
        let stores = code.stores_with_copies(variable).into_iter();
        let cells =
            stores.flat_map(|(slot, cells)| cells.into_iter().map(move |cell| (slot, cell)));
        Some(cells.filter(is_copy).collect())
    }
}

fn gpr(register: Register) -> Gpr {
    Gpr::ALL[register.number()]
}

fn function(lines: &Lines, replay: &Replay, pc: Address) -> Option<Vec<Instruction>> {
    let range = lines.program().function_range(pc)?;
    let bytes = replay.memory().read_vec(range.start, range.len()).ok()?;
    let decoder = Decoder::with_ip(64, &bytes, range.start.0, DecoderOptions::NONE);
    Some(Vec::from_iter(decoder))
}

/// The pairs of registers of which one has just been copied to the other. Optimised code does that
/// ahead of a line, and debug info names only one of the two.
fn register_copies(lines: &Lines, replay: &Replay) -> Vec<[Gpr; 2]> {
    let registers = replay.registers();
    let code = function(lines, replay, registers.pc).unwrap_or_default();
    let before = code.iter().rev().skip_while(|it| it.ip() >= registers.pc.0);
    let moves = before
        .take_while(|it| it.flow_control() == FlowControl::Next)
        .filter(|it| it.mnemonic() == Mnemonic::Mov)
        .map(|it| [it.op0_register(), it.op1_register()])
        .filter(|both| both.iter().all(|it| it.is_gpr32() || it.is_gpr64()));
    let pairs = moves.filter_map(|both| {
        let ([to, from], mask) = (both.map(gpr), u64::MAX >> (64 - 8 * both[0].size()));
        (registers[to] == registers[from] & mask).then_some([[to, from], [from, to]])
    });
    pairs.flatten().collect()
}

fn mirrored(address: Address, bytes: &[u8], copies: &[(AddressRange, Cell)]) -> Vec<Write> {
    let mut writes = Vec::new();
    for &(slot, cell) in copies {
        let Some(both) = slot.intersect(AddressRange::sized(address, bytes.len() as u64)) else {
            continue;
        };
        let offset = both.start - slot.start;
        let part = &bytes[(both.start - address) as usize..][..both.len() as usize];
        let each = (offset as usize..).zip(part.iter().copied());
        match cell {
            Cell::Slot(other) => writes.push(Write::Memory(other + offset, part.into())),
            Cell::Register(it) => writes.extend(each.map(|(index, byte)| match it.is_gpr() {
                true => Write::Register(gpr(it), index, byte),
                false => Write::Vector(it.number(), index, byte),
            })),
        }
    }
    writes
}
