//! Experiments: giving one run part of another's state, and seeing how it ends.

use reprise_abi::{AddressRange, Gpr, Moment};
use reprise_replayer::{self as replayer, Replay, Run, Stop};
use reprise_statediff::{Differences, Write};
use reprise_symbols::Program;
use rustc_hash::FxHashMap;

use super::{Symptom, Tripwires, copies};
use crate::session::ending_of;
use crate::what_if::shadow::Cell;
use crate::{Error, Failure, Fate, Result, Session};

/// Runs experiments on two sessions that stand at corresponding places, given their differences.
pub struct Laboratory<'a> {
    subject: &'a mut Session,
    donor: &'a Session,
    differences: &'a Differences,
    tripwires: &'a Tripwires,
    /// For each variable that has been written to, the parts of it that the code has copies of.
    variables: FxHashMap<AddressRange, Vec<(AddressRange, Cell)>>,
    /// Each register that has a copy, and that copy.
    registers: Vec<[Gpr; 2]>,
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
            registers: copies::of_registers(subject.program(), &subject.process.replay),
            variables: FxHashMap::default(),
            subject,
            donor,
            differences,
            tripwires,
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
            variables,
            registers,
        } = self;
        let until = subject.process.after(ticks);
        let (lines, frames) = (subject.process.lines.clone(), subject.focus.frames.clone());
        subject.process.install(&tripwires.probes);
        subject.program().note_experiment();
        subject.process.replay.trial(|replay| {
            let arena = replay.allocate(Differences::ARENA)?;
            let Some(mut writes) =
                differences.patch(chosen, [replay.memory(), donor.memory()], arena)
            else {
                return Ok(None);
            };
            let copy =
                |write: &Write| match *write {
                    Write::Memory(address, ref bytes) => differences
                        .variable_at(address)
                        .map_or_else(Vec::new, |variable| {
                            let find = || {
                                copies::of_variable(
                                    lines.program(),
                                    replay,
                                    &frames,
                                    differences,
                                    variable,
                                )
                            };
                            copies::copied(
                                address,
                                bytes,
                                variables.entry(variable).or_insert_with(find),
                            )
                        }),
                    Write::Register(gpr, index, byte) => {
                        let pairs = registers.iter().filter(|[original, _]| *original == gpr);
                        pairs
                            .map(|&[_, mirror]| Write::Register(mirror, index, byte))
                            .collect()
                    }
                    Write::Vector(..) => Vec::new(),
                };
            // If a copy is a variable that has been chosen too, its own value prevails.
            let mut copies: Vec<_> = writes.iter().flat_map(copy).collect();
            copies.append(&mut writes);
            carry_out(replay, copies)?;
            observe(replay, lines.program(), tripwires, until, is_final).map(Some)
        })?
    }
}

fn carry_out(replay: &mut Replay, writes: Vec<Write>) -> Result<()> {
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
                if let Some(xmm) = vectors.as_mut().and_then(|it| it.xmm_mut(number)) {
                    xmm[index] = byte;
                }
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
    let ending = fate.as_ref().and_then(ending_of);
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
