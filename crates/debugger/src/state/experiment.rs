//! Experiments: giving one run part of another's state, and seeing how it ends.

use reprise_abi::{Address, AddressRange, Gpr, Moment};
use reprise_debuginfo::graph::{Differences, Write};
use reprise_debuginfo::{Frame, Program};
use reprise_replayer::{self as replayer, Replay, Run, Stop};
use rustc_hash::FxHashMap;

use super::{Symptom, Tripwires};
use crate::what_if::shadow::{Cell, Code};
use crate::{Error, Failure, Fate, Result, Session, what_if};

/// Two sessions that stand at corresponding places, and what differs between them.
pub struct Laboratory<'a> {
    subject: &'a mut Session,
    donor: &'a Session,
    differences: &'a Differences,
    tripwires: &'a Tripwires,
    /// For each variable that has been written to, the parts of it that the code has copies of.
    twins: FxHashMap<AddressRange, Vec<(AddressRange, Cell)>>,
}

/// What came of an experiment.
#[derive(Clone, Debug)]
pub struct Trial {
    /// How it ended, unless it ran out of ticks or was stopped at a panic.
    pub fate: Option<Fate>,
    /// Its panics, and last its ending if that is one that a process can have.
    pub symptoms: Vec<Symptom>,
    /// What it wrote to stdout and stderr.
    pub output: String,
}

impl<'a> Laboratory<'a> {
    /// `differences` must be those of `subject` from `donor`, where they stand.
    pub fn new(
        subject: &'a mut Session,
        donor: &'a Session,
        differences: &'a Differences,
        tripwires: &'a Tripwires,
    ) -> Self {
        Self {
            subject,
            donor,
            differences,
            tripwires,
            twins: FxHashMap::default(),
        }
    }

    /// Gives a scratch copy of the subject the `chosen` differences, and runs it for `ticks` at
    /// most, or up to a panic that `is_final`. There is no trial if they cannot be had by themselves.
    pub fn run(
        &mut self,
        chosen: &[usize],
        ticks: u64,
        is_final: impl Fn(&Symptom) -> bool,
    ) -> Result<Option<Trial>> {
        let Self {
            subject,
            donor,
            differences,
            tripwires,
            twins,
        } = self;
        let until = subject.process.after(ticks);
        let (lines, frames) = (subject.process.lines.clone(), subject.focus.frames.clone());
        subject.process.install(&tripwires.probes);
        subject.process.replay.trial(|replay| {
            let arena = replay.allocate(Differences::ARENA)?;
            let Some(mut writes) =
                differences.patch(chosen, [replay.memory(), donor.memory()], arena)
            else {
                return Ok(None);
            };
            let mut copies = Vec::new();
            for write in &writes {
                if let Write::Memory(address, bytes) = write
                    && let Some(variable) = differences.variable_at(*address)
                {
                    let find =
                        || find_twins(lines.program(), replay, &frames, differences, variable);
                    copies.extend(copied(
                        *address,
                        bytes,
                        twins.entry(variable).or_insert_with(find),
                    ));
                }
            }
            writes.extend(copies);
            carry_out(replay, writes)?;
            observe(replay, lines.program(), tripwires, until, is_final).map(Some)
        })?
    }
}

/// In a debug build, a variable may be only the debugger's shadow of what the code works with.
fn find_twins(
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
        let range = program.function_range(frame.lookup_pc)?;
        let bytes = replay.memory().read_vec(range.start, range.len()).ok()?;
        let decoder =
            iced_x86::Decoder::with_ip(64, &bytes, range.start.0, iced_x86::DecoderOptions::NONE);
        Some(Code {
            instructions: decoder.into_iter().collect(),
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
    let twins = code.twins(variable).into_iter();
    twins
        .flat_map(|(slot, cells)| cells.into_iter().map(move |cell| (slot, cell)))
        .filter(is_copy)
        .collect()
}

/// The writes that do to `twins` what this one does to their variable.
fn copied(address: Address, bytes: &[u8], twins: &[(AddressRange, Cell)]) -> Vec<Write> {
    let mut writes = Vec::new();
    for &(slot, cell) in twins {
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

fn carry_out(replay: &mut Replay, writes: Vec<Write>) -> Result<()> {
    /// Where `xsave` puts `xmm0`.
    const XMM: usize = 160;
    let (mut registers, mut vectors) = (*replay.registers(), None);
    for write in writes {
        match write {
            Write::Memory(address, bytes) => match replay.change_memory(address, &bytes) {
                // A stale pointer has led there. The outcome will tell if it mattered.
                Ok(()) | Err(replayer::Error::Unwritable(_)) => {}
                Err(error) => return Err(error.into()),
            },
            Write::Register(gpr, index, byte) => {
                let mut word = registers[gpr].to_le_bytes();
                word[index] = byte;
                registers[gpr] = u64::from_le_bytes(word);
            }
            Write::Vector(number, index, byte) => {
                vectors = vectors.or_else(|| replay.vectors(replay.thread()));
                vectors
                    .iter_mut()
                    .for_each(|state| state.0[XMM + 16 * number + index] = byte);
            }
        }
    }
    vectors.map_or(Ok(()), |vectors| replay.change_vectors(&vectors))?;
    Ok(replay.change_registers(registers.gprs)?)
}

fn observe(
    replay: &mut Replay,
    program: &Program,
    tripwires: &Tripwires,
    until: Moment,
    is_final: impl Fn(&Symptom) -> bool,
) -> Result<Trial> {
    let (mut symptoms, mut is_in_hook) = (Vec::new(), false);
    replay.keep_output(true);
    loop {
        match replay.run(Run {
            until: Some(until),
            ..Run::default()
        })? {
            Stop::Interrupted => return Err(Error::Interrupted),
            Stop::Reached | Stop::End => break,
            Stop::Probe => {}
        }
        let (panic, is_raised) = tripwires.panic(program, replay);
        let is_over = is_raised && is_final(&panic);
        symptoms.truncate(symptoms.len() - usize::from(is_in_hook && is_raised));
        symptoms.push(panic);
        is_in_hook = !is_raised;
        if is_over {
            break;
        }
    }
    let fate = replay.fate().cloned();
    let ending = fate.as_ref().and_then(what_if::ending);
    symptoms.extend(ending.map(|ending| match ending {
        reprise_trace::Ending::Killed(_) => Symptom::here(Failure::Ending(ending), program, replay),
        _ => Symptom::new(Failure::Ending(ending), &[]),
    }));
    let output: Vec<_> = replay
        .take_output()
        .into_iter()
        .flat_map(|it| it.bytes)
        .collect();
    Ok(Trial {
        fate,
        symptoms,
        output: String::from_utf8_lossy(&output).into_owned(),
    })
}
