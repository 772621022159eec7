//! Where a variable is kept while one instruction is about to run.

use std::cell::Cell;
use std::rc::Rc;

use reprise_abi::{Address, Gpr};
use reprise_symbols::machine::{Bytecode, Machine, Op};
use reprise_symbols::{Unavailable, registers};

use crate::Change;
use crate::value::At;

pub enum Storage {
    /// In memory, at the address that this computes.
    Memory(Bytecode),
    /// In order, and without gaps.
    Pieces(Vec<Piece>),
    Missing(Unavailable),
}

pub struct Piece {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) source: Source,
}

pub(super) enum Source {
    Memory(Bytecode),
    Register(gimli::Register),
    /// The value itself is computed.
    Computed(Bytecode),
    Constant(Vec<u8>),
    /// What the replay has found at an earlier moment.
    Recovered(Rc<Cell<Option<u128>>>),
    Missing(Unavailable),
}

/// Where one byte of a variable in pieces is kept.
#[derive(Clone, Copy)]
pub enum Home {
    Memory(Address),
    /// A register, and which of its bytes.
    Register(gimli::Register, u8),
    /// It is computed, or a constant.
    Nowhere,
}

pub(super) const GONE: Unavailable = Unavailable::OptimizedOut;

impl Storage {
    #[inline]
    pub fn at(&self, machine: &Machine<'_>) -> At<'_> {
        match self {
            Self::Memory(code) => code
                .run(machine, None)
                .map_or_else(At::Missing, |address| At::Memory(Address(address))),
            Self::Pieces(pieces) => At::Pieces(pieces, 0),
            &Self::Missing(why) => At::Missing(why),
        }
    }

    /// Where the word at `offset` is, if that is simply said: in a register, or else at some
    /// distance from a register or from zero.
    pub fn word_at(&self, offset: i64) -> Option<(Option<Gpr>, Option<i64>)> {
        let (register, start) = match self {
            Self::Memory(Bytecode(code)) => match code[..] {
                [Op::Register(register, start)] => (Some(registers::gpr(register)?), start),
                [Op::Constant(address)] => (None, address as i64),
                _ => return None,
            },
            Self::Pieces(pieces) => {
                let starts_there =
                    |it: &&Piece| it.start == offset as u64 && it.end - it.start >= 8;
                let Source::Register(register) = pieces.iter().find(starts_there)?.source else {
                    return None;
                };
                return Some((Some(registers::gpr(register)?), None));
            }
            Self::Missing(_) => return None,
        };
        Some((register, Some(start.wrapping_add(offset))))
    }

    /// Whether it takes a vector register or the thread pointer.
    pub fn needs_all_registers(&self) -> bool {
        match self {
            Self::Memory(code) => code.needs_all_registers(),
            Self::Pieces(pieces) => pieces.iter().any(|piece| match &piece.source {
                Source::Memory(code) | Source::Computed(code) => code.needs_all_registers(),
                &Source::Register(register) => registers::xmm(register).is_some(),
                Source::Constant(_) | Source::Recovered(_) | Source::Missing(_) => false,
            }),
            Self::Missing(_) => false,
        }
    }

    pub(super) fn whole(source: Source) -> Self {
        match source {
            Source::Memory(code) => Self::Memory(code),
            Source::Missing(why) => Self::Missing(why),
            source => Self::Pieces(vec![Piece {
                start: 0,
                end: u64::MAX,
                source,
            }]),
        }
    }
}

impl Piece {
    /// Fills `buffer` from `offset` in the variable that `pieces` make up.
    #[inline]
    pub fn read_all(
        pieces: &[Self],
        machine: &Machine<'_>,
        mut offset: u64,
        mut buffer: &mut [u8],
    ) -> Result<(), Unavailable> {
        while !buffer.is_empty() {
            let piece = pieces.iter().find(|piece| offset < piece.end).ok_or(GONE)?;
            let len = (piece.end - offset).min(buffer.len() as u64);
            let (part, rest) = buffer.split_at_mut(len as usize);
            piece.read(machine, offset - piece.start, part)?;
            (offset, buffer) = (offset + len, rest);
        }
        Ok(())
    }

    /// The byte at `offset` in the variable that `pieces` make up, and its home.
    pub fn byte(pieces: &[Self], machine: &Machine<'_>, offset: u64) -> Option<(u8, Home)> {
        let piece = pieces.iter().find(|piece| offset < piece.end)?;
        let (within, mut byte) = (offset - piece.start, [0]);
        piece.read(machine, within, &mut byte).ok()?;
        let home = match &piece.source {
            Source::Memory(code) => Home::Memory(Address(code.run(machine, None).ok()?) + within),
            &Source::Register(register) => Home::Register(register, within as u8),
            _ => Home::Nowhere,
        };
        Some((byte[0], home))
    }

    /// The changes that put `bytes` at `offset`, if all of them are in memory or in registers.
    pub fn write_all(
        pieces: &[Self],
        machine: &Machine<'_>,
        mut offset: u64,
        mut bytes: &[u8],
    ) -> Option<Vec<Change>> {
        let mut changes = Vec::new();
        while !bytes.is_empty() {
            let piece = pieces.iter().find(|piece| offset < piece.end)?;
            let (part, rest) =
                bytes.split_at((piece.end - offset).min(bytes.len() as u64) as usize);
            let within = offset - piece.start;
            changes.push(match &piece.source {
                Source::Memory(code) => Change::Memory(
                    Address(code.run(machine, None).ok()?) + within,
                    part.to_vec(),
                ),
                &Source::Register(register) => {
                    let register = registers::gpr(register)?;
                    let mut word = machine.registers.gpr(register)?.to_le_bytes();
                    word.get_mut(within as usize..)?
                        .get_mut(..part.len())?
                        .copy_from_slice(part);
                    Change::Register(register, u64::from_le_bytes(word))
                }
                _ => return None,
            });
            (offset, bytes) = (offset + part.len() as u64, rest);
        }
        Some(changes)
    }

    #[inline]
    fn read(
        &self,
        machine: &Machine<'_>,
        offset: u64,
        buffer: &mut [u8],
    ) -> Result<(), Unavailable> {
        let mut copy = |bytes: &[u8]| {
            let part = bytes
                .get(offset as usize..)
                .and_then(|rest| rest.get(..buffer.len()));
            buffer.copy_from_slice(part.ok_or(GONE)?);
            Ok(())
        };
        match &self.source {
            &Source::Register(register) => {
                let bytes = machine.registers.get(register).ok_or(GONE)?.to_le_bytes();
                copy(if registers::xmm(register).is_some() {
                    &bytes
                } else {
                    &bytes[..8]
                })
            }
            Source::Computed(code) => copy(&code.run(machine, None)?.to_le_bytes()),
            Source::Constant(bytes) => copy(bytes),
            Source::Recovered(value) => copy(&value.get().ok_or(GONE)?.to_le_bytes()),
            Source::Memory(code) => Ok(machine
                .memory
                .read(Address(code.run(machine, None)?) + offset, buffer)?),
            &Source::Missing(why) => Err(why),
        }
    }
}
