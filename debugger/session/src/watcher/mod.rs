//! Finds the writes that change some targets, without stopping at each.
//!
//! A write is noted before it happens, so what it did shows in the bytes at the next. A bare note
//! has no bytes. But few instructions write any one value, so each one that does gets a
//! *snapshot probe*: a probe that copies the targets into its notes from then on.

mod assignment;
mod author;
mod change;
mod target;
mod variable;

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use reprise_abi::{Address, AddressRange, Gpr, Memory, Moment, Registers, Unreadable};
use reprise_replayer::{Capture, Probe, Probes, Write};
use rustc_hash::FxHashMap;

pub(crate) use self::assignment::Assignment;
pub(crate) use self::author::{Author, ReturnProbes};
pub use self::change::Change;
pub(crate) use self::target::{OwningFrame, Target};
pub(crate) use self::variable::Content;
use crate::print::{Evaluation, Tracepoints};
use crate::process::{Filter, LARGE_BATCH, Process};
use crate::{Result, lines};

/// Copying more than this at each write takes about as long as a stop.
const MOST_BYTES: u64 = 4 << 10;
/// How much of the stack a snapshot probe in a library copies, to find the user's line from.
const STACK_BYTES: u16 = 1 << 10;
/// Only a probe without a frame reaches this floor. A snapshot probe has one, so its instruction
/// leaves no note unless it writes a target.
const FLOOR: Address = Address(u64::MAX - 1);

/// Copies of some pieces of memory.
#[derive(Clone, Default)]
pub(crate) struct CopiedMemory(Vec<(Address, Vec<u8>)>);

impl CopiedMemory {
    fn of(memory: &dyn Memory, ranges: impl IntoIterator<Item = AddressRange>) -> Option<Self> {
        let copy = |it: AddressRange| Some((it.start, memory.read_vec(it.start, it.len()).ok()?));
        Some(Self(ranges.into_iter().map(copy).collect::<Option<_>>()?))
    }
}

impl Memory for &CopiedMemory {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let len = buffer.len();
        let found = (self.0.iter())
            .find_map(|(start, bytes)| bytes.get((address - *start) as usize..)?.get(..len));
        buffer.copy_from_slice(found.ok_or(Unreadable(address))?);
        Ok(())
    }
}

/// The state just before a write, as a snapshot probe copied it.
pub(crate) struct Snapshot {
    pub registers: Registers,
    /// The targets, and perhaps the top of the stack.
    pub memory: CopiedMemory,
}

/// A write that seems to have changed a target's bytes, or to have given it a first value. Its
/// frame may not have been alive.
pub(crate) struct ChangingWrite {
    /// The index of the target.
    pub target: usize,
    pub write: Write,
    /// Whether the bytes have changed.
    pub is_change: bool,
    /// The state before it, and that before the next.
    pub before: Option<Rc<Snapshot>>,
    pub after: Option<Rc<Snapshot>>,
}

/// A write that has yet to happen.
struct Pending {
    changing: ChangingWrite,
    /// The part of one target that it covers, and the bytes there.
    range: AddressRange,
    old: Option<Vec<u8>>,
    /// A first value counts even if an earlier one has left the same bytes there.
    initialises: bool,
}

#[derive(Default)]
pub(crate) struct Watcher {
    pub targets: Vec<Target>,
    wants_stacks: bool,
    snapshot_probes: BTreeMap<Address, Probe>,
    /// The probes of the print points, alone and with the snapshot probes.
    probes: Option<(Probes, Probes)>,
    pending: Vec<Pending>,
    /// Whether an instruction gives a target its first value, by the target, the instruction and
    /// the stack pointer.
    initialisers: FxHashMap<(usize, Address, Address), bool>,
    /// It grows for as long as no write has to be gone back to.
    batch: u32,
}

impl Watcher {
    pub fn new(targets: Vec<Target>, wants_stacks: bool) -> Self {
        Self {
            targets,
            wants_stacks,
            ..Self::default()
        }
    }

    /// Whether there is more to be seen up to `until`, or else up to the end.
    pub fn has_more(&self, process: &Process, until: Option<Moment>) -> bool {
        let (now, last) = (process.replay.moment(), process.replay.last_moment());
        now < last && (!self.pending.is_empty() || until.is_none_or(|until| now < until))
    }

    /// Starts afresh, when the replay has been taken elsewhere.
    pub fn reset(&mut self) {
        self.pending.clear();
        self.batch = 0;
    }

    /// Runs some of the way, and evaluates `tracepoints` too.
    pub fn advance(
        &mut self,
        process: &mut Process,
        tracepoints: &mut Tracepoints,
        until: Option<Moment>,
    ) -> Result<(Vec<ChangingWrite>, Vec<Evaluation>)> {
        let until = until.unwrap_or(process.replay.last_moment());
        if self.targets.is_empty() {
            return Ok((Vec::new(), tracepoints.advance(process, until)?));
        }
        let can_snapshot = self.can_snapshot();
        self.batch = match can_snapshot {
            true => (2 * self.batch).clamp(1, LARGE_BATCH),
            false => 1,
        };
        let (watches, turn) = self.schedule(process.replay.moment());
        let mut bound = turn.unwrap_or(until).min(until);
        if !self.pending.is_empty() {
            // The next write may be far off, and the search may end at this one.
            let soon = process.after(u64::from(self.batch) << 10);
            bound = bound.min(soon).max(process.after(1));
        }
        let filter = Filter {
            watches,
            frame_floor: FLOOR,
            ..Filter::new(self.probes_with(&tracepoints.filter.probes))
        };
        process.run(&filter, Some(bound), self.batch)?;

        let end = process.replay.moment();
        let writes = self.noted_writes_with_snapshots(process);
        let evaluations = tracepoints.collect(process)?;
        let mut changing_writes = Vec::new();
        for (write, snapshot) in writes {
            if snapshot.is_none() {
                process.seek(write.moment)?;
                if can_snapshot && !write.is_from_outside {
                    self.add_snapshot_probe(process, write.moment.pc);
                }
            }
            let registers = snapshot.as_ref().map(|it| &it.registers);
            let sp = registers.unwrap_or(process.replay.registers()).sp();
            self.learn_of(process, write, sp)?;
            let live = process.replay.memory();
            let noted = snapshot.as_ref().map(|it| &it.memory);
            let memory = noted.as_ref().map_or(live, |it| it);
            // One store reaches two targets at once, if they show the same shared memory.
            if self.pending_moment().is_some_and(|at| at != write.moment) {
                self.settle(memory, &snapshot, &mut changing_writes);
            }
            if write.moment <= until {
                self.expect(write, sp, memory, &snapshot);
            }
        }
        process.seek(end)?;
        if self.pending_moment().is_some_and(|at| at < end) {
            let (live, registers) = (process.replay.memory(), *process.replay.registers());
            let memory = can_snapshot
                .then(|| CopiedMemory::of(live, self.ranges()))
                .flatten();
            let after = memory.map(|memory| Rc::new(Snapshot { registers, memory }));
            self.settle(live, &after, &mut changing_writes);
        }
        Ok((changing_writes, evaluations))
    }

    fn pending_moment(&self) -> Option<Moment> {
        Some(self.pending.first()?.changing.write.moment)
    }

    /// The memory to watch from `now` on, and the next moment at which that changes.
    fn schedule(&self, now: Moment) -> (Vec<AddressRange>, Option<Moment>) {
        let (mut ranges, mut turns) = (Vec::new(), Vec::new());
        for target in &self.targets {
            match (target.since, target.until) {
                (Some(birth), _) if now < birth => turns.push(birth),
                (_, Some(death)) if now >= death => {}
                (_, death) => {
                    ranges.push(target.range());
                    turns.extend(death);
                }
            }
        }
        (ranges, turns.into_iter().min())
    }

    pub fn ranges(&self) -> impl Iterator<Item = AddressRange> {
        self.targets.iter().map(Target::range)
    }

    fn can_snapshot(&self) -> bool {
        self.targets.len() < Probe::MAX_CAPTURES
            && self.ranges().map(|range| range.len()).sum::<u64>() <= MOST_BYTES
    }

    fn add_snapshot_probe(&mut self, process: &Process, pc: Address) {
        if self.snapshot_probes.contains_key(&pc) {
            return;
        }
        let copy = |it: AddressRange| Capture::new(Probe::ZERO, it.start.0 as i64, it.len() as u16);
        let mut captures: Vec<_> = self.ranges().map(copy).collect();
        if self.wants_stacks && !process.program().describe(pc).iter().any(|it| it.is_user) {
            captures.push(Capture::new(Probe::register(Gpr::Rsp), 0, STACK_BYTES));
        }
        let snapshot_probe = Probe {
            address: pc,
            frame: Some((Gpr::Rsp, 0)),
            captures,
        };
        self.snapshot_probes.insert(pc, snapshot_probe);
        (self.probes, self.batch) = (None, 0);
    }

    fn probes_with(&mut self, tracepoints: &Probes) -> Probes {
        self.probes
            .take_if(|(known, _)| !Rc::ptr_eq(known, tracepoints));
        let combine = || {
            let others = tracepoints.clone();
            let frameless: Probes = Rc::new(move |range| {
                let mut probes = others(range);
                probes.iter_mut().for_each(|probe| probe.frame = None);
                probes
            });
            let snapshot_probes = lines::fixed(self.snapshot_probes.values().cloned());
            (tracepoints.clone(), lines::both(frameless, snapshot_probes))
        };
        self.probes.get_or_insert_with(combine).1.clone()
    }

    /// The writes of the last run.
    fn noted_writes_with_snapshots(&self, process: &Process) -> Vec<(Write, Option<Rc<Snapshot>>)> {
        let snapshot_of = |hit: reprise_replayer::Hit<'_>| {
            let snapshot_probe = self.snapshot_probes.get(&hit.moment.pc);
            let snapshot_probe = snapshot_probe.filter(|_| !hit.record.is_probed(FLOOR))?;
            let (registers, noted) = (hit.registers(), hit.record.memory(snapshot_probe));
            let stack = AddressRange::sized(registers.sp(), STACK_BYTES.into());
            let stack = (snapshot_probe.captures.len() > self.targets.len()).then_some(stack);
            let memory = CopiedMemory::of(&noted, self.ranges().chain(stack))?;
            Some(Rc::new(Snapshot { registers, memory }))
        };
        let writes = process.replay.writes_with_hits();
        (writes.map(|(write, hit)| (write, hit.and_then(snapshot_of)))).collect()
    }

    /// Sees what the pending write has done, in the memory that it left.
    fn settle(
        &mut self,
        memory: &dyn Memory,
        after: &Option<Rc<Snapshot>>,
        to: &mut Vec<ChangingWrite>,
    ) {
        for Pending {
            changing,
            range,
            old,
            initialises,
        } in self.pending.drain(..)
        {
            let is_change = memory.read_vec(range.start, range.len()).ok() != old;
            if initialises || is_change && self.targets[changing.target].depends_on(memory, range) {
                let after = after.clone();
                to.push(ChangingWrite {
                    is_change,
                    after,
                    ..changing
                });
            }
        }
    }

    /// Finds out whether a write gives a target its first value. That may take the process there.
    fn learn_of(&mut self, process: &mut Process, write: Write, sp: Address) -> Result<()> {
        for (index, target) in self.targets.iter().enumerate() {
            if target.range().overlaps(write.range)
                && let Entry::Vacant(entry) = self.initialisers.entry((index, write.moment.pc, sp))
            {
                process.seek(write.moment)?;
                entry.insert(target.is_alive(process) && target.author(process).initialises);
            }
        }
        Ok(())
    }

    fn expect(
        &mut self,
        write: Write,
        sp: Address,
        memory: &dyn Memory,
        before: &Option<Rc<Snapshot>>,
    ) {
        for (target, whole) in self.targets.iter().map(Target::range).enumerate() {
            // An event may write several ranges, of which it names one.
            let range = write.is_from_outside.then_some(whole);
            let is_known = (self.pending.iter()).any(|it| it.changing.target == target);
            if let Some(range) = range.or(whole.intersect(write.range)).filter(|_| !is_known) {
                let initialises = self.initialisers.get(&(target, write.moment.pc, sp));
                self.pending.push(Pending {
                    changing: ChangingWrite {
                        target,
                        write,
                        is_change: false,
                        before: before.clone(),
                        after: None,
                    },
                    range,
                    old: memory.read_vec(range.start, range.len()).ok(),
                    initialises: initialises == Some(&true),
                });
            }
        }
    }
}
