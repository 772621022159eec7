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
use reprise_debugger::state::{Experiment, ExperimentRunner};
use reprise_statediff::Differences;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Tally;
use super::cause_search::CauseSearch;
use super::oracle::{Oracle, Resemblance};
use crate::delta::{self, Outcome};
use crate::limits::{self, Caveats};
use crate::{Both, Progress, Result, Spot, Variable};

/// Up to this many values are each tried alone.
const FEW: usize = 16;

pub struct Cause {
    pub at: Both<Spot>,
    pub parts: Vec<Part>,
    /// For how many words the message of its failure is that of the real one.
    pub likeness: usize,
}

pub struct Part {
    pub variable: Variable,
    /// Where the passing run has it, if that is one address.
    address: Option<Address>,
    /// What its copies have in common.
    pub value_hash: u64,
}

impl Part {
    /// Whether the two are one variable. A callee may know it by another name.
    pub fn is_same(&self, other: &Self) -> bool {
        let has_same_name = self.variable.expression == other.variable.expression;
        let is_alias = self.address.is_some() && self.address == other.address;
        has_same_name && self.variable.function == other.variable.function
            || self.value_hash == other.value_hash && (has_same_name || is_alias)
    }
}

impl Cause {
    pub fn is_same(&self, other: &Self) -> bool {
        self.parts.len() == other.parts.len() && self.includes(other)
    }

    pub fn includes(&self, other: &Self) -> bool {
        (other.parts.iter()).all(|part| self.parts.iter().any(|own| own.is_same(part)))
    }
}

impl CauseSearch<'_> {
    pub(super) fn cause_at(&mut self, at: &Both<Spot>) -> Result<Option<Cause>> {
        self.runs.goto(at)?;
        let differences = (self.runs.sessions.pass).differences(&self.runs.sessions.fail);
        let applicable = (0..differences.all.len()).filter(|&it| differences.all[it].is_applicable);
        let (meaningful, incidental): (Vec<_>, Vec<_>) =
            applicable.partition(|&it| self.runs.is_meaningful(&differences.all[it]));
        self.tally.places += 1;
        if differences.is_partial {
            self.tally.is_partial = true;
            self.runs.caveats.limit(limits::LARGE_STATE);
        }
        self.tally.different += usize::from(meaningful.len() + incidental.len() > 0);

        let now = at.as_ref().map(|spot| spot.position.moment);
        let oracle = self.target.oracle(now.fail, &differences, self.is_strict);
        let earlier = self.causes.iter().flat_map(|it| &it.parts);
        let Both { pass, fail } = &mut self.runs.sessions;
        let report = |count| (self.runs.progress)(Progress::Experimenting(&at.fail.place, count));
        let mut experiments = Experiments {
            ticks: oracle.ticks(pass.last_moment().ticks.since(now.pass.ticks)),
            runner: ExperimentRunner::new(pass, fail, &differences, &self.panic_probes),
            differences: &differences,
            oracle,
            deadline: self.deadline,
            tally: &mut self.tally,
            report: &report,
            caveats: &mut self.runs.caveats,
            suspected: earlier.map(|it| it.value_hash).collect(),
            known: FxHashMap::default(),
        };
        let Some(found) = experiments.isolate(&meaningful, &incidental)? else {
            return Ok(None);
        };
        if found.len() > limits::CAUSE_PARTS {
            (experiments.caveats).limit("at some place the cause had too many parts to be shown");
            return Ok(None);
        }
        let part = |index: usize| Part {
            variable: Variable::from(&differences.all[index]),
            address: differences.address_of(index),
            value_hash: differences.all[index].value_hash,
        };
        Ok(Some(Cause {
            likeness: experiments.test(&found)?.1.message,
            at: at.clone(),
            parts: found.into_iter().map(part).collect(),
        }))
    }
}

/// The experiments at one place. Differences are known by their indexes.
struct Experiments<'a> {
    runner: ExperimentRunner<'a>,
    differences: &'a Differences,
    oracle: Oracle<'a>,
    ticks: u64,
    deadline: Option<Instant>,
    tally: &'a mut Tally,
    caveats: &'a mut Caveats,
    report: &'a dyn Fn(usize),
    /// The values, by [`Part::value_hash`], that are the cause at other places.
    suspected: FxHashSet<u64>,
    /// What came of each set, and how much that resembles the failing run.
    known: FxHashMap<Vec<usize>, (Outcome, Resemblance)>,
}

impl Experiments<'_> {
    fn isolate(
        &mut self,
        meaningful: &[usize],
        incidental: &[usize],
    ) -> Result<Option<Vec<usize>>> {
        let (all, mut is_doubtful) = ([meaningful, incidental].concat(), false);
        let function = |index: usize| &self.differences.all[index].function;
        let mut frames = meaningful.chunk_by(|&a, &b| function(a) == function(b));
        let innermost = frames.next().unwrap_or_default();
        let mut found = None;
        for (suspects, is_last_resort) in
            [(meaningful, false), (&all[..], false), (innermost, true)]
        {
            if found.is_none() && !suspects.is_empty() && (is_doubtful || !is_last_resort) {
                match self.test(suspects)?.0 {
                    Outcome::Fail => found = Some(self.narrow(suspects)?),
                    Outcome::Unresolved => is_doubtful |= suspects == meaningful,
                    Outcome::Pass => {}
                }
            }
        }
        // One difference that cannot be carried over spoils every set that it is in.
        if found.is_none() && is_doubtful {
            let groups = self.groups(meaningful);
            let best = self.best_alone(&groups[..groups.len().min(FEW)])?;
            found = best.map(|group| self.trim(&group)).transpose()?;
        }
        // A what-if of several threads may fail by its schedule alone.
        let is_sound = found.is_some() && self.run(&[])?.0 != Outcome::Fail;
        Ok(found.filter(|_| is_sound))
    }

    /// Makes a failing set minimal.
    fn narrow(&mut self, suspects: &[usize]) -> Result<Vec<usize>> {
        let groups = self.groups(suspects);
        let mut candidates = groups.clone();
        if groups.len() > FEW {
            candidates.retain(|group| {
                self.suspected
                    .contains(&self.differences.all[group[0]].value_hash)
            });
        }
        if groups.len() > FEW || self.best_alone(&candidates)?.is_none() {
            let least = delta::minimize(&groups, |some| self.test(&some.concat()).map(|it| it.0))?;
            // One value is a better cause than several that are as telling.
            match least.len() {
                1 => candidates.insert(0, least.concat()),
                _ => candidates.push(least.concat()),
            }
        }
        let needed = self.best_alone(&candidates)?;
        self.trim(needed.as_deref().unwrap_or(suspects))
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
    fn groups(&self, suspects: &[usize]) -> Vec<Vec<usize>> {
        let (mut groups, mut places) = (Vec::<Vec<usize>>::new(), FxHashMap::default());
        for &index in suspects {
            let hash = self.differences.all[index].value_hash;
            let place = *places.entry(hash).or_insert(groups.len());
            groups.resize(groups.len().max(place + 1), Vec::new());
            groups[place].push(index);
        }
        groups
    }

    fn best_alone(&mut self, groups: &[Vec<usize>]) -> Result<Option<Vec<usize>>> {
        let mut best = None;
        for group in groups {
            if let (Outcome::Fail, resemblance) = self.test(group)?
                && best.is_none_or(|(_, most)| resemblance.total() > most)
            {
                best = Some((group, resemblance.total()));
            }
        }
        Ok(best.map(|(group, _)| group.clone()))
    }

    fn test(&mut self, chosen: &[usize]) -> Result<(Outcome, Resemblance)> {
        let mut chosen = chosen.to_vec();
        chosen.sort_unstable();
        if let Some(&known) = self.known.get(&chosen) {
            return Ok(known);
        }
        let is_over_limit = self.known.len() >= limits::EXPERIMENTS;
        if is_over_limit {
            (self.caveats).limit("some place had more differences than there were experiments for");
        }
        if !self.tally.has_time(self.deadline) || is_over_limit {
            return Ok((Outcome::Unresolved, Resemblance::default()));
        }
        let result = self.run(&chosen)?;
        self.known.insert(chosen, result);
        Ok(result)
    }

    fn run(&mut self, chosen: &[usize]) -> Result<(Outcome, Resemblance)> {
        let (oracle, tally, started) = (&self.oracle, &mut *self.tally, Instant::now());
        (self.report)(tally.experiments());
        let is_final = |panic: &_| oracle.is_alike(panic);
        let Some(experiment) = self.runner.run(chosen, self.ticks, is_final)? else {
            return Ok((Outcome::Unresolved, Resemblance::default()));
        };
        tally.elapsed += started.elapsed();
        let outcome = oracle.outcome(&experiment);
        match outcome {
            Outcome::Pass => tally.passed += 1,
            Outcome::Fail => tally.failed += 1,
            Outcome::Unresolved => {
                tally.unresolved += 1;
                tally.obstacle.get_or_insert_with(|| describe(&experiment));
            }
        }
        Ok((outcome, oracle.resemblance(&experiment)))
    }
}

fn describe(experiment: &Experiment) -> String {
    let first = experiment.symptoms.first().map(|it| &it.failure);
    match (first, &experiment.fate) {
        (Some(Failure::Panic(Some(message))), _) => {
            let first = message.lines().next().unwrap_or_default();
            format!("it panicked with {first:?}")
        }
        (Some(Failure::Panic(None)), _) => "it panicked elsewhere".into(),
        (_, Some(fate)) => fate.to_string(),
        (_, None) => "it ran for far longer than either run".into(),
    }
}
