//! The probes that follow calls, and the loop that hands their passes to a [`Tracker`].

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use reprise_abi::{Address, Gpr, Memory, Moment, ThreadId};
use reprise_replayer::{Capture, Probe};
use reprise_runtimes::stdlib;
use reprise_symbols::Program;
use reprise_values::value::Code;
use rustc_hash::FxHashMap;

use super::tracker::{Callee, Miss, Role, State, Tracker};
use crate::Result;
use crate::epochs::ModuleEpoch;
use crate::lines::{self, Lines};
use crate::print::{Partial, PlannedProbe, Watched, batch_after};
use crate::process::{Filter, Process, Scan};

/// One probed address.
struct Site {
    roles: Vec<(ModuleEpoch, Role)>,
    planned: PlannedProbe,
}

#[derive(Default)]
pub(super) struct CallProbes {
    sites: FxHashMap<Address, Site>,
    /// The one thread to look at, and its lowest frame that matters.
    pub only: Option<(ThreadId, Address)>,
}

impl CallProbes {
    pub fn add(&mut self, epoch: ModuleEpoch, address: Address, role: Role) {
        let (order, cfa) = order_and_frame(&role);
        let site = self.sites.entry(address).or_insert_with(|| Site {
            roles: Vec::new(),
            planned: PlannedProbe::new(lines::probe(address, cfa)),
        });
        let at = (site.roles).partition_point(|(_, other)| order_and_frame(other).0 <= order);
        site.roles.insert(at, (epoch, role));
    }

    /// Probes the entry of a function, and its `ret`s.
    pub fn add_callee(&mut self, epoch: ModuleEpoch, callee: &Rc<Callee>) {
        self.add(epoch, callee.entry, Role::Entry(callee.clone()));
        for &ret in &callee.result.exits().returns {
            self.add(epoch, ret, Role::Ret(callee.clone()));
        }
    }

    /// Probes the calls that return to these addresses, for callees whose own code does not show
    /// where a call begins or ends.
    pub fn add_callers(
        &mut self,
        epoch: ModuleEpoch,
        program: &Program,
        return_addresses: BTreeSet<Address>,
    ) {
        for back in return_addresses {
            self.add(epoch, back, Role::ReturnAddress);
            if let Some(call) = program.call_before(back) {
                self.add(epoch, call, Role::Call);
            }
        }
        for entry in program.symbols(stdlib::PANIC.matches) {
            self.add(epoch, entry, Role::Unwind);
        }
    }

    fn filter(&self) -> Filter {
        let probes = self.sites.values().map(|site| site.planned.probe.clone());
        Filter {
            thread: self.only.map(|it| it.0),
            frame_floor: self.only.map_or(Address::NULL, |it| it.1),
            ..Filter::new(lines::fixed(probes))
        }
    }

    /// Runs from the present up to `until`. `goes_on` is asked after each batch of passes.
    pub fn run(
        &mut self,
        process: &mut Process,
        tracker: &mut Tracker,
        until: Option<Moment>,
        mut goes_on: impl FnMut(&mut Tracker) -> Result<bool>,
    ) -> Result<()> {
        let (mut filter, mut streak) = (self.filter(), 0_u32);
        loop {
            let more = process.run(&filter, until, batch_after(streak))?;
            let missed = process.replay.hits().find_map(|hit| {
                let site = self.sites.get(&hit.moment.pc)?;
                let memory = Partial::new(hit.record.memory(&site.planned.probe));
                let needs_code = Cell::new(false);
                let state = State {
                    moment: hit.moment,
                    thread: hit.thread,
                    registers: &hit.registers(),
                    memory: &memory,
                    code: Code::Deferred(&needs_code),
                    program: process.program(),
                    vectors: None,
                    is_whole: &|| memory.sufficed(),
                };
                streak = streak.saturating_add(1);
                let miss = site.pass(&process.lines, tracker, 0, &state).err()?;
                Some((hit.moment, miss))
            });
            // The passes after it depend on it, so the run goes on from there.
            if let Some((moment, (role, miss))) = &missed {
                process.seek(*moment)?;
                streak = 0;
                if self.pass_live(process, tracker, *role, matches!(miss, Miss::Memory))? {
                    filter = self.filter();
                }
            }
            if !goes_on(tracker)? || !more && missed.is_none() {
                return Ok(());
            }
        }
    }

    /// Takes the pass at which the process stands, from one of its roles on. Returns whether the
    /// probe has learnt to copy more.
    pub fn pass_live(
        &mut self,
        process: &mut Process,
        tracker: &mut Tracker,
        first: usize,
        learns: bool,
    ) -> Result<bool> {
        let (replay, lines) = (&process.replay, process.lines.clone());
        let (moment, thread, registers) = (replay.moment(), replay.thread(), *replay.registers());
        let Some(site) = self.sites.get_mut(&moment.pc) else {
            return Ok(false);
        };
        let mut pass = |first, memory: &dyn Memory, code: Code<'_>, vectors: &dyn Fn() -> _| {
            let state = State {
                moment,
                thread,
                registers: &registers,
                memory,
                code,
                program: lines.program(),
                vectors: Some(vectors),
                is_whole: &|| true,
            };
            site.pass(&lines, tracker, first, &state).err()
        };
        let (watched, needs_code) = (Watched::new(replay.memory()), Cell::new(false));
        let vectors = || replay.vectors(thread);
        let Some((role, _)) = pass(first, &watched, Code::Deferred(&needs_code), &vectors) else {
            return Ok(
                learns && (site.planned).learn(&registers, &watched.reads(), replay.memory())
            );
        };
        let vectors = vectors();
        process.in_scratch(|copy| pass(role, copy, Code::Allowed(copy), &|| vectors.clone()))?;
        Ok(false)
    }
}

impl Site {
    /// After a miss, says which role has met it.
    fn pass(
        &self,
        lines: &Lines,
        tracker: &mut Tracker,
        first: usize,
        state: &State<'_>,
    ) -> Result<(), (usize, Miss)> {
        let roles = self.roles.iter().enumerate().skip(first);
        let mut present = roles.filter(|(_, it)| it.0 == lines.epoch.get());
        present.try_for_each(|(index, it)| tracker.pass(&it.1, state).map_err(|miss| (index, miss)))
    }
}

/// When a role applies among those of one address, and where the callee's frame is then.
fn order_and_frame(role: &Role) -> (u8, Option<(Gpr, i64)>) {
    let above = |bytes| Some((Gpr::Rsp, bytes));
    match role {
        Role::ReturnAddress => (0, above(0)),
        Role::Entry(_) => (1, above(8)),
        Role::FirstLine(line) => (2, line.point.cfa),
        Role::Call => (3, above(0)),
        Role::Ret(_) => (4, above(8)),
        Role::Unwind => (5, None),
    }
}

impl Process {
    /// Runs the whole stream, to find the addresses that calls of these functions return to.
    pub(super) fn return_addresses(&mut self, entries: &[Address]) -> Result<BTreeSet<Address>> {
        let mut probe = lines::probe(Address::NULL, None);
        (probe.captures).push(Capture::new(Probe::register(Gpr::Rsp), 0, 8));
        let at = |&address| Probe {
            address,
            ..probe.clone()
        };
        let filter = Filter::new(lines::fixed(entries.iter().map(at)));
        let (scan, mut found) = (Scan::until(None), BTreeSet::new());
        self.scan_hits(scan.from(self.replay.first_moment()), &filter, |hit| {
            let memory = hit.record.memory(&probe);
            found.extend(memory.read_u64(hit.registers().sp()).map(Address));
        })?;
        Ok(found)
    }
}
