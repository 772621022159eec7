//! Experiments: giving one run part of another's state, and seeing how it ends.

use reprise_abi::Moment;
use reprise_replayer::{self as replayer, Replay, Run, Stop};
use reprise_statediff::{Differences, Write};
use reprise_symbols::Program;

use super::copies::Copies;
use super::{PanicProbes, Symptom};
use crate::session::ending_of;
use crate::{Error, Failure, Fate, Result, Session};

/// Runs experiments on two sessions that stand at corresponding places, given their differences.
pub struct ExperimentRunner<'a> {
    subject: &'a mut Session,
    donor: &'a Session,
    differences: &'a Differences,
    panic_probes: &'a PanicProbes,
    copies: Copies<'a>,
}

/// What came of an experiment.
#[derive(Clone, Debug)]
pub struct Experiment {
    /// How it ended, unless it ran out of ticks or was stopped at a panic.
    pub fate: Option<Fate>,
    /// Its panics, and last its ending if that is one that a process can have.
    pub symptoms: Vec<Symptom>,
    /// What it wrote to stdout and stderr.
    pub output: String,
}

impl<'a> ExperimentRunner<'a> {
    /// `differences` must be those of `subject` from `donor`, where they stand.
    pub fn new(
        subject: &'a mut Session,
        donor: &'a Session,
        differences: &'a Differences,
        panic_probes: &'a PanicProbes,
    ) -> Self {
        Self {
            copies: Copies::new(subject, differences),
            subject,
            donor,
            differences,
            panic_probes,
        }
    }

    /// Gives a scratch copy of the subject the `chosen` differences, and runs it for `ticks` at
    /// most, or up to a panic that `is_final`. `None` if they cannot be applied on their own.
    pub fn run(
        &mut self,
        chosen: &[usize],
        ticks: u64,
        is_final: impl Fn(&Symptom) -> bool,
    ) -> Result<Option<Experiment>> {
        let process = &mut self.subject.process;
        let (until, lines) = (process.after(ticks), process.lines.clone());
        process.install(&self.panic_probes.probes);
        process.program().note_experiment();
        process.replay.trial(|replay| {
            let arena = replay.allocate(Differences::ARENA)?;
            let memories = [replay.memory(), self.donor.memory()];
            let Some(writes) = self.differences.patch(chosen, memories, arena) else {
                return Ok(None);
            };
            // If a copy is a variable that has been chosen too, its own value prevails.
            let mut all = Vec::from_iter(writes.iter().flat_map(|it| self.copies.of(it, replay)));
            all.extend(writes);
            apply(replay, all)?;
            observe(replay, lines.program(), self.panic_probes, until, is_final).map(Some)
        })?
    }
}

fn apply(replay: &mut Replay, writes: Vec<Write>) -> Result<()> {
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
    panic_probes: &PanicProbes,
    until: Moment,
    is_final: impl Fn(&Symptom) -> bool,
) -> Result<Experiment> {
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
        let (panic, is_raised) = panic_probes.panic(program, replay);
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
        _ => Symptom::new(Failure::Ending(ending), [].iter()),
    }));
    let output = Vec::from_iter(replay.take_output().into_iter().flat_map(|it| it.bytes));
    Ok(Experiment {
        fate,
        symptoms,
        output: String::from_utf8_lossy(&output).into_owned(),
    })
}
