//! Isolates the cause at one place: the fewest differences that make the passing run fail.
//!
//! A state that is part one run's and part the other's can fail just for being at odds with itself,
//! as when a list is changed and its copy is not. Three things keep such causes out, where the
//! papers have none: copies of a value are changed together; a place counts only if all its
//! differences do not pass; and of several causes, the one whose failure reads most like the real
//! one is taken.

use std::time::Instant;

use reprise_abi::Address;
use reprise_debugger::Failure;
use reprise_debugger::state::{Laboratory, Trial};
use reprise_debuginfo::graph::Differences;
use rustc_hash::FxHashMap;

use super::judge::Hearing;
use super::{Inquiry, Tally};
use crate::delta::{self, Outcome};
use crate::{Both, Progress, Result, Spot, Variable};

/// Up to this many values are each tried alone.
const FEW: usize = 16;
/// A place gets no more experiments than this.
const MOST_EXPERIMENTS: usize = 250;
/// A cause of more parts than this explains nothing.
const MOST_PARTS: usize = 8;

pub struct Cause {
    pub at: Both<Spot>,
    /// Each with its address in the passing run, if it has one.
    pub parts: Vec<(Variable, Option<Address>)>,
}

impl Cause {
    /// Whether the two are the same variables. A callee may know one by another name.
    pub fn is_same(&self, other: &Self) -> bool {
        let is_in = |(own, address): &(Variable, Option<Address>), cause: &Self| {
            cause.parts.iter().any(|(other, other_address)| {
                let is_namesake = own.expression == other.expression;
                is_namesake && own.function == other.function
                    || own.values == other.values
                        && (is_namesake || address.is_some() && address == other_address)
            })
        };
        self.parts.len() == other.parts.len() && self.parts.iter().all(|part| is_in(part, other))
    }
}

impl Inquiry<'_> {
    pub(super) fn cause_at(&mut self, at: &Both<Spot>, is_strict: bool) -> Result<Option<Cause>> {
        self.runs.goto(at)?;
        let differences = self
            .runs
            .sessions
            .pass
            .differences(&self.runs.sessions.fail);
        let applicable = (0..differences.all.len()).filter(|&it| differences.all[it].is_applicable);
        let (telling, incidental): (Vec<_>, Vec<_>) =
            applicable.partition(|&it| self.runs.is_telling(&differences.all[it]));
        self.tally.places += 1;
        self.tally.different += usize::from(telling.len() + incidental.len() > 0);

        let hearing = self
            .judge
            .hearing(at.fail.position.moment, &differences, is_strict);
        let Both { pass, fail } = &mut self.runs.sessions;
        let report = |count| (self.runs.progress)(Progress::Experimenting(&at.fail.place, count));
        let mut bench = Bench {
            ticks: hearing.ticks(
                pass.last_moment()
                    .ticks
                    .since(at.pass.position.moment.ticks),
            ),
            laboratory: Laboratory::new(pass, fail, &differences, &self.tripwires),
            differences: &differences,
            hearing,
            deadline: self.deadline,
            tally: &mut self.tally,
            report: &report,
            known: FxHashMap::default(),
        };
        let found = bench
            .isolate(&telling, &incidental)?
            .filter(|it| it.len() <= MOST_PARTS);
        let part = |index: usize| {
            (
                Variable::from(&differences.all[index]),
                differences.address_of(index),
            )
        };
        Ok(found.map(|found| Cause {
            at: at.clone(),
            parts: found.into_iter().map(part).collect(),
        }))
    }
}

/// The experiments at one place. Differences are known by their indexes.
struct Bench<'a> {
    laboratory: Laboratory<'a>,
    differences: &'a Differences,
    hearing: Hearing<'a>,
    ticks: u64,
    deadline: Option<Instant>,
    tally: &'a mut Tally,
    report: &'a dyn Fn(usize),
    /// What came of each set, and how much that resembles the failing run.
    known: FxHashMap<Vec<usize>, (Outcome, usize)>,
}

impl Bench<'_> {
    fn isolate(&mut self, telling: &[usize], incidental: &[usize]) -> Result<Option<Vec<usize>>> {
        let (all, mut is_doubtful) = ([telling, incidental].concat(), false);
        let function = |index: usize| &self.differences.all[index].function;
        let innermost = telling
            .chunk_by(|&a, &b| function(a) == function(b))
            .next()
            .unwrap_or_default();
        let mut found = None;
        for (suspects, is_last_resort) in [(telling, false), (&all[..], false), (innermost, true)] {
            if found.is_none() && !suspects.is_empty() && (is_doubtful || !is_last_resort) {
                match self.test(suspects)?.0 {
                    Outcome::Fail => found = Some(self.narrow(suspects)?),
                    Outcome::Unresolved => is_doubtful |= suspects == telling,
                    Outcome::Pass => {}
                }
            }
        }
        // One difference that cannot be carried over spoils every set that it is in.
        if found.is_none() && is_doubtful {
            let kins = self.kins(telling);
            let best = self.best_alone(&kins[..kins.len().min(FEW)])?;
            found = best.map(|kin| self.trim(&kin)).transpose()?;
        }
        // A what-if of several threads may fail by its schedule alone.
        let is_sound = found.is_some() && self.try_out(&[])?.0 != Outcome::Fail;
        Ok(found.filter(|_| is_sound))
    }

    /// Makes a failing set minimal.
    fn narrow(&mut self, suspects: &[usize]) -> Result<Vec<usize>> {
        let kins = self.kins(suspects);
        let alone = if kins.len() <= FEW {
            self.best_alone(&kins)?
        } else {
            None
        };
        let needed = match alone {
            Some(kin) => kin,
            None => {
                delta::minimize(&kins, |some| self.test(&some.concat()).map(|it| it.0))?.concat()
            }
        };
        self.trim(&needed)
    }

    /// The copies that matter. It is mostly the first, which is the innermost.
    fn trim(&mut self, failing: &[usize]) -> Result<Vec<usize>> {
        let mut failing = failing.to_vec();
        failing.sort_unstable();
        match self.test(&failing[..1])?.0 {
            Outcome::Fail => Ok(failing[..1].into()),
            _ => delta::minimize(&failing, |some| self.test(some).map(|it| it.0)),
        }
    }

    /// Groups the copies of each value.
    fn kins(&self, suspects: &[usize]) -> Vec<Vec<usize>> {
        let (mut kins, mut places) = (Vec::<Vec<usize>>::new(), FxHashMap::default());
        for &index in suspects {
            let place = *places
                .entry(self.differences.all[index].kin)
                .or_insert(kins.len());
            kins.resize(kins.len().max(place + 1), Vec::new());
            kins[place].push(index);
        }
        kins
    }

    fn best_alone(&mut self, kins: &[Vec<usize>]) -> Result<Option<Vec<usize>>> {
        let mut best = None;
        for kin in kins {
            if let (Outcome::Fail, resemblance) = self.test(kin)?
                && best.is_none_or(|(_, most)| resemblance > most)
            {
                best = Some((kin, resemblance));
            }
        }
        Ok(best.map(|(kin, _)| kin.clone()))
    }

    fn test(&mut self, chosen: &[usize]) -> Result<(Outcome, usize)> {
        let mut chosen = chosen.to_vec();
        chosen.sort_unstable();
        if let Some(&known) = self.known.get(&chosen) {
            return Ok(known);
        }
        self.tally.is_cut_short |= self
            .deadline
            .is_some_and(|deadline| Instant::now() > deadline);
        if self.tally.is_cut_short || self.known.len() >= MOST_EXPERIMENTS {
            return Ok((Outcome::Unresolved, 0));
        }
        let result = self.try_out(&chosen)?;
        self.known.insert(chosen, result);
        Ok(result)
    }

    fn try_out(&mut self, chosen: &[usize]) -> Result<(Outcome, usize)> {
        let (hearing, tally, started) = (&self.hearing, &mut *self.tally, Instant::now());
        (self.report)(tally.passed + tally.failed + tally.unresolved);
        let Some(trial) = self
            .laboratory
            .run(chosen, self.ticks, |panic| hearing.is_alike(panic))?
        else {
            return Ok((Outcome::Unresolved, 0));
        };
        tally.elapsed += started.elapsed();
        let outcome = hearing.outcome(&trial);
        match outcome {
            Outcome::Pass => tally.passed += 1,
            Outcome::Fail => tally.failed += 1,
            Outcome::Unresolved => {
                tally.unresolved += 1;
                tally.obstacle.get_or_insert_with(|| describe(&trial));
            }
        }
        Ok((outcome, hearing.resemblance(&trial)))
    }
}

fn describe(trial: &Trial) -> String {
    match (trial.symptoms.first().map(|it| &it.failure), &trial.fate) {
        (Some(Failure::Panic(Some(message))), _) => {
            format!(
                "it panicked with {:?}",
                message.lines().next().unwrap_or_default()
            )
        }
        (Some(Failure::Panic(None)), _) => "it panicked elsewhere".into(),
        (_, Some(fate)) => fate.to_string(),
        (_, None) => "it ran for far longer than either run".into(),
    }
}
