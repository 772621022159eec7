//! Two replays of one program in lockstep: one with the true environment, and one with stand-ins.
//!
//! A value is needed if its stand-in changes the path that the program takes, the bytes that leave it,
//! or anything that the user's code holds and that is not a mere copy of the value.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use reprise_abi::syscall::{Call, Sysno, classes, paths, sent};
use reprise_abi::{Address, AddressRange, StreamId, Ticks, stand_in};
use reprise_replayer::{CallFilter, Error as ReplayError, Family, FamilyStop, Replay};
use reprise_trace::{Edits, Event, Kind, VariableId, Withholding};

use super::scrub::Scrubber;
use super::variables::{VariableCheck, saved_registers};
use crate::inputs::Environment;
use crate::{Binaries, Result, lines};

/// These are [quiet](classes::is_quiet) too, until the program has opened `/proc/PID/environ`.
const READS: [Sysno; 2] = [Sysno::read, Sysno::pread64];
/// The kernel's limit on one string of an `exec`.
const LONGEST: usize = 128 << 10;
/// Deep recursion must not make each event cost megabytes.
const STACK_COMPARED: u64 = 64 << 10;

pub enum Verdict {
    Same,
    /// The stand-ins have made a difference, after so many stops that were compared.
    Differs {
        step: usize,
    },
    /// Even with the true values, the replay diverges.
    Unfaithful,
}

pub struct Comparison {
    with_values: Family,
    with_stand_ins: Family,
    places: Vec<(Address, VariableId)>,
    environment: Environment,
    reads_environ: Rc<Cell<bool>>,
    /// Whether the user can look at its variables.
    pub has_user_code: bool,
    /// The variables that `getenv` has found. `None` once that has turned out to be a walk.
    lookups: Option<BTreeSet<VariableId>>,
    /// What the last call that was compared sent, with the true values and with stand-ins.
    outgoing: [Vec<Vec<u8>>; 2],
    /// While the variables are compared: how that starts, and how far the last run has got.
    variables: Option<[VariableCheck; 2]>,
    /// What the last run found that the trace needs.
    edits: HashMap<StreamId, Edits>,
}

impl Comparison {
    pub fn open(binaries: &Binaries, root: StreamId) -> Result<Self> {
        let (trace, reads_environ) = (binaries.trace(), Rc::new(Cell::new(false)));
        let flag = reads_environ.clone();
        let filter: CallFilter = Rc::new(move |number| {
            Sysno::new(number as usize)
                .is_none_or(|it| !classes::is_quiet(it) && (flag.get() || !READS.contains(&it)))
        });
        let environment = Environment::of(&binaries.program(root)?);
        let mut with_values = Family::open(trace.clone(), root, filter.clone())?;
        with_values.set_probes(environment.probes(), 1);
        Ok(Self {
            with_values,
            with_stand_ins: Family::open(trace.clone(), root, filter)?,
            places: trace.environment().places(root).to_vec(),
            environment,
            reads_environ,
            has_user_code: binaries.has_user_code(root)?,
            lookups: Some(BTreeSet::new()),
            outgoing: Default::default(),
            variables: None,
            edits: HashMap::new(),
        })
    }

    /// Has the runs from now on compare the user's variables too, or no longer.
    pub fn check_variables(&mut self, check: Option<VariableCheck>) {
        const BATCH: u32 = 4096;
        let (real, other, batch) = match &check {
            Some(check) => (check.probes.clone(), check.probes.clone(), BATCH),
            None => (self.environment.probes(), lines::fixed([]), 1),
        };
        self.with_values.set_probes(real, batch);
        self.with_stand_ins.set_probes(other, batch);
        self.variables = check.map(|it| [it.clone(), it]);
    }

    /// From when on the last run has left the user's variables unchecked, if ever.
    pub fn unchecked_from(&self) -> Option<Ticks> {
        self.variables.as_ref()?[1].unchecked_from
    }

    /// Compares the replays up to step `last`. The one with stand-ins has the used values and `extra`.
    /// Whatever the program asks `getenv` for becomes used.
    pub fn run(
        &mut self,
        withholding: &mut Withholding,
        extra: &[VariableId],
        last: usize,
    ) -> Result<Verdict> {
        self.rewind(withholding, extra)?;
        let mut scrubber = Scrubber::new(withholding, extra);
        for step in 0..=last {
            let stop = match unless_diverged(self.next_stop(withholding))? {
                Some(FamilyStop::Done) => break,
                Some(stop) => stop,
                None => return Ok(Verdict::Unfaithful),
            };
            let has_arrived = unless_diverged(self.with_stand_ins.advance())?.is_some();
            if !has_arrived || !self.agree_at(&stop) {
                return Ok(Verdict::Differs { step });
            }
            if self.variables.as_ref().is_some_and(|[_, it]| it.is_over()) {
                break;
            }
            let FamilyStop::Event(mut event) = stop else {
                continue;
            };
            let recorded = event.clone();
            let replays = [&self.with_values, &self.with_stand_ins].map(Family::replay);
            scrubber.scrub(&mut event, replays, self.reads_environ.get());
            if event.effects != recorded.effects {
                let edits = self.edits.entry(replays[0].moment().stream).or_default();
                edits.effects.insert(event.serial, event.effects.clone());
            }
            if unless_diverged(self.with_values.apply(&recorded))?.is_none() {
                return Ok(Verdict::Unfaithful);
            }
            if unless_diverged(self.with_stand_ins.apply(&event))?.is_none() {
                return Ok(Verdict::Differs { step });
            }
        }
        Ok(Verdict::Same)
    }

    /// Node.js copies its environment by looking up each name in turn. If the runs so far show that,
    /// this says so once, and lookups no longer count as uses.
    pub fn finds_walk_by_lookups(&mut self) -> bool {
        const FEWEST: usize = 16;
        let least = FEWEST.max(self.places.len() / 2);
        let is_walk = |found: &mut BTreeSet<_>| found.len() > least;
        self.lookups.take_if(is_walk).is_some()
    }

    /// The withheld values that the call at which the last run differed has sent as they are.
    pub fn sent_verbatim(&self, withholding: &Withholding) -> Vec<VariableId> {
        let [expected, found] = self.outgoing.each_ref().map(|parts| parts.join(&0));
        let pairs: Vec<_> = expected.into_iter().zip(found).collect();
        let runs = pairs.split(|(expected, found)| expected == found);
        let sent = BTreeSet::from_iter(runs.map(|run| Vec::from_iter(run.iter().map(|it| it.0))));
        let unused = withholding.unused();
        let is_sent = |value: &[u8]| !value.is_empty() && sent.contains(value);
        let sent = unused.filter(|(_, it)| is_sent(it.value.as_encoded_bytes()));
        sent.map(|(id, _)| id).collect()
    }

    /// What makes the trace replay as the last run did with its stand-ins.
    pub fn take_edits(&mut self) -> HashMap<StreamId, Edits> {
        // The registers hold what is left of a copy, so the digest would betray a piece of the value.
        for &(stream, serial) in &self.with_stand_ins.mismatches {
            self.edits.entry(stream).or_default().unchecked.push(serial);
        }
        std::mem::take(&mut self.edits)
    }

    fn rewind(&mut self, withholding: &Withholding, extra: &[VariableId]) -> Result<()> {
        self.with_values.rewind()?;
        self.with_stand_ins.rewind()?;
        self.reads_environ.set(false);
        self.edits.clear();
        if let Some([first, check]) = &mut self.variables {
            check.clone_from(first);
        }
        for &(address, id) in &self.places {
            let value = withholding.variable(id).value.as_encoded_bytes();
            self.with_values.write(address, value)?;
            match withholding.used.contains(&id) || extra.contains(&id) {
                true => self.with_stand_ins.write(address, value)?,
                false => self.with_stand_ins.write(address, &stand_in::of(value))?,
            }
        }
        Ok(())
    }

    /// Brings the true replay to its next event or batch of hits, and gives the other each value that
    /// is looked up.
    fn next_stop(&mut self, withholding: &mut Withholding) -> Result<FamilyStop, ReplayError> {
        loop {
            match self.with_values.advance()? {
                FamilyStop::Probe if self.variables.is_none() => {}
                stop => return Ok(stop),
            }
            let replay = self.with_values.replay();
            let Some((name, found)) = self.environment.lookup(replay.registers(), replay.memory())
            else {
                continue;
            };
            let Some(lookups) = &mut self.lookups else {
                continue;
            };
            for &(address, id) in &self.places {
                let variable = withholding.variable(id);
                let value = variable.value.as_encoded_bytes();
                if variable.name.as_encoded_bytes() == name && value == found {
                    self.with_stand_ins.write(address, value)?;
                    withholding.used.insert(id);
                    lookups.insert(id);
                }
            }
        }
    }

    fn agree_at(&mut self, stop: &FamilyStop) -> bool {
        let replays = [&self.with_values, &self.with_stand_ins].map(Family::replay);
        self.outgoing = Default::default();
        if let Some([_, check]) = &mut self.variables {
            let is_end = matches!(stop, FamilyStop::Event(it) if matches!(it.kind, Kind::End(_)));
            if !check.agree(replays, is_end) {
                return false;
            }
        }
        let FamilyStop::Event(event) = stop else {
            return true;
        };
        if !event.begun || matches!(event.kind, Kind::Instruction | Kind::FarReturn) {
            return true;
        }
        self.outgoing = replays.map(|replay| outgoing(replay, event));
        let [expected, found] = &self.outgoing;
        if expected.iter().any(|path| path.ends_with(b"environ")) {
            self.reads_environ.set(true);
        }
        expected == found
            && (!self.has_user_code || stand_in::is_copy(&locals(replays[0]), &locals(replays[1])))
    }
}

/// `None` if the replay has left the recording.
fn unless_diverged<T>(result: Result<T, ReplayError>) -> Result<Option<T>> {
    match result {
        Err(ReplayError::Diverged(_) | ReplayError::Nonsense(_)) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// All that the call of the running thread hands to the world, but for a child's environment.
fn outgoing(replay: &Replay, event: &Event) -> Vec<Vec<u8>> {
    let (call, memory) = (Call::from_registers(replay.registers()), replay.memory());
    let list = |index: usize| memory.read_pointers(Address(call.args[index]));
    let arguments = match call.sysno() {
        Some(Sysno::exit | Sysno::exit_group) => return vec![vec![call.args[0] as u8]],
        Some(Sysno::execve) => list(1).unwrap_or_default(),
        Some(Sysno::execveat) => list(2).unwrap_or_default(),
        _ => Vec::new(),
    };
    let strings = paths(&call).chain(arguments);
    let strings = strings.filter_map(|address| memory.read_c_string(address, LONGEST).ok());
    let data = match event.kind {
        Kind::Syscall { result, .. } => sent(&call, result, memory).unwrap_or_default().1,
        _ => Vec::new(),
    };
    let read = |range: &AddressRange| memory.read_vec(range.start, range.len()).ok();
    strings.chain(data.iter().filter_map(read)).collect()
}

/// Where the callers of the running thread keep their variables: its stack, and the saved registers.
fn locals(replay: &Replay) -> Vec<u8> {
    let (registers, sp) = (replay.registers(), replay.registers().sp());
    let stack = replay.regions().find(|region| region.range.contains(sp));
    let len = stack.map_or(0, |stack| STACK_COMPARED.min(stack.range.end - sp));
    let stack = replay.memory().read_vec(sp, len).unwrap_or_default();
    [saved_registers(registers).as_flattened(), &stack].concat()
}
