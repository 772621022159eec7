//! The copies of a variable that the debug info does not name. An experiment must change them too.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use reprise_abi::{Address, AddressRange, Gpr};
use reprise_replayer::Replay;
use reprise_statediff::{Differences, Write};
use reprise_symbols::{Frame, Program};

use crate::what_if::shadow::{Cell, Code};

fn function(program: &Program, replay: &Replay, pc: Address) -> Option<Vec<Instruction>> {
    let range = program.function_range(pc)?;
    let bytes = replay.memory().read_vec(range.start, range.len()).ok()?;
    Some(
        Decoder::with_ip(64, &bytes, range.start.0, DecoderOptions::NONE)
            .into_iter()
            .collect(),
    )
}

/// The pairs of registers of which one has just been copied to the other. Optimised code does that
/// ahead of a line, and debug info names only one of the two.
pub fn of_registers(program: &Program, replay: &Replay) -> Vec<[Gpr; 2]> {
    let registers = replay.registers();
    let code = function(program, replay, registers.pc).unwrap_or_default();
    let before = code.iter().rev().skip_while(|it| it.ip() >= registers.pc.0);
    let moves = before
        .take_while(|it| it.flow_control() == FlowControl::Next)
        .filter(|it| it.mnemonic() == Mnemonic::Mov);
    let pairs = moves.filter_map(|it| {
        let both = [it.op0_register(), it.op1_register()];
        both.iter()
            .all(|it| it.is_gpr32() || it.is_gpr64())
            .then_some(())?;
        let [to, from] = both.map(|it| Gpr::ALL[it.number()]);
        let mask = u64::MAX >> (64 - 8 * both[0].size());
        (registers[to] == registers[from] & mask).then_some([[to, from], [from, to]])
    });
    pairs.flatten().collect()
}

/// In a debug build, a variable may be only the debugger's shadow of what the code works with.
pub fn of_variable(
    program: &Program,
    replay: &Replay,
    frames: &[Frame],
    differences: &Differences,
    variable: AddressRange,
) -> Vec<(AddressRange, Cell)> {
    let holds = |frame: &&Frame| {
        let extent = frame.register(Gpr::Rsp).zip(frame.cfa);
        // A function that calls no other keeps its variables below the stack pointer.
        extent.is_some_and(|(sp, cfa)| AddressRange::new(Address(sp) - 128, cfa).covers(variable))
    };
    let code = frames.iter().find(holds).and_then(|frame| {
        let instructions = function(program, replay, frame.lookup_pc)?;
        Some(Code {
            instructions,
            frame,
        })
    });
    let Some(code) = code.filter(|code| code.ignores(variable)) else {
        return Vec::new();
    };
    let is_innermost = code.frame.cfa == frames[0].cfa;
    let read = |cell, len: u64| match cell {
        Cell::Slot(address) => replay.memory().read_vec(address, len).ok(),
        Cell::Register(it) if it.is_gpr() => replay.registers().gprs[it.number()]
            .to_le_bytes()
            .get(..len as usize)
            .map(Vec::from),
        Cell::Register(it) => replay
            .vectors(replay.thread())?
            .xmm(it.number())?
            .get(..len as usize)
            .map(Vec::from),
    };
    let is_copy = |&(slot, cell): &(AddressRange, Cell)| {
        let is_nameless = match cell {
            Cell::Slot(address) => differences.variable_at(address).is_none(),
            Cell::Register(_) => is_innermost,
        };
        is_nameless && read(cell, slot.len()) == read(Cell::Slot(slot.start), slot.len())
    };
    let mirrors = code.stores_with_copies(variable).into_iter();
    mirrors
        .flat_map(|(slot, cells)| cells.into_iter().map(move |cell| (slot, cell)))
        .filter(is_copy)
        .collect()
}

/// The writes that do to `mirrors` what this one does to their variable.
pub fn copied(address: Address, bytes: &[u8], mirrors: &[(AddressRange, Cell)]) -> Vec<Write> {
    let mut writes = Vec::new();
    for &(slot, cell) in mirrors {
        let Some(both) = slot.intersect(AddressRange::sized(address, bytes.len() as u64)) else {
            continue;
        };
        let (offset, part) = (
            both.start - slot.start,
            &bytes[(both.start - address) as usize..][..both.len() as usize],
        );
        match cell {
            Cell::Slot(other) => writes.push(Write::Memory(other + offset, part.into())),
            Cell::Register(it) => writes.extend((offset as usize..).zip(part).map(
                |(index, &byte)| match it.is_gpr() {
                    true => Write::Register(Gpr::ALL[it.number()], index, byte),
                    false => Write::Vector(it.number(), index, byte),
                },
            )),
        }
    }
    writes
}
