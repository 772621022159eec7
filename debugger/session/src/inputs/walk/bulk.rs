//! Long runs of calls such as clock reads, which probes follow without a stop for each.

use std::collections::{BTreeMap, VecDeque};

use reprise_abi::syscall::{Call, Contact, Sysno};
use reprise_abi::{Address, Gpr, Moment};
use reprise_replayer::{Probe, Run, Stop};
use reprise_trace::{Event, Kind};

use super::Walk;
use crate::inputs::{Caller, calls};
use crate::print::Partial;
use crate::process::LARGE_BATCH;
use crate::routes::Routes;
use crate::{Result, lines};

/// Fewer calls than this are not worth the risk of having to go back to one.
const FEWEST: usize = 64;
const MOST: usize = 1 << 14;
/// The most of a stack that a probe copies.
const DEEPEST: u64 = 32 << 10;

/// A system call whose stack will be read from a probe, without stopping at it.
#[derive(Clone, Copy)]
struct DeferredCall {
    moment: Moment,
    serial: u64,
    result: i64,
}

#[derive(Default)]
pub(super) struct Bulk {
    queue: VecDeque<DeferredCall>,
    /// For each `syscall` instruction, a probe and how much of the stack it copies.
    probes: BTreeMap<Address, (Probe, u64)>,
    routes: Routes<Option<Caller>>,
}

impl Bulk {
    /// Takes a call that changes no context, and that its registers mostly describe.
    pub fn defer(&mut self, event: &Event, moment: Moment) -> bool {
        let Kind::Syscall { number, result } = event.kind else {
            return false;
        };
        let contact = Sysno::new(number as usize).and_then(Contact::of);
        let can_defer = self.queue.len() < MOST
            && !matches!(contact, None | Some(Contact::Socket("bind" | "connect")));
        self.queue.extend(can_defer.then_some(DeferredCall {
            moment,
            serial: event.serial,
            result,
        }));
        can_defer
    }
}

impl Walk<'_, '_> {
    /// Visits the deferred calls.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        let mut batch = 1;
        while let Some(&next) = self.bulk.queue.front() {
            if self.bulk.queue.len() < FEWEST || !self.bulk.probes.contains_key(&next.moment.pc) {
                self.bulk.queue.pop_front();
                self.go_to(next.moment, next.serial)?;
                self.visit_deferred(next);
            } else {
                let is_served = self.run_batch(batch)?;
                batch = LARGE_BATCH.min(if is_served { 2 * batch } else { 1 });
            }
        }
        Ok(())
    }

    /// Returns whether the probes have copied enough to describe each call.
    fn run_batch(&mut self, batch: u32) -> Result<bool> {
        let stop = self.replay.run(Run {
            until: self.bulk.queue.back().map(|last| last.moment),
            batch,
            ..Run::default()
        })?;
        let (end, mut missed) = (self.replay.moment(), Vec::new());
        let queue = &mut self.bulk.queue;
        let count = queue.partition_point(|it| it.moment <= end || stop == Stop::End);
        let serial = queue.front().map_or(0, |first| first.serial);
        let mut passed = Vec::from_iter(queue.drain(..count)).into_iter().peekable();
        for hit in self.replay.hits() {
            let Some((probe, _)) = self.bulk.probes.get(&hit.moment.pc) else {
                missed.push((hit.moment, None));
                continue;
            };
            // A call that had to wait returns at a later moment than its probe's.
            while let Some(deferred) = passed.next_if(|it| it.moment <= hit.moment) {
                let (registers, memory) = (hit.registers(), Partial::new(hit.record.memory(probe)));
                let call = Call::from_registers(&registers);
                let access = calls::of_call(&call, &[], self.context_of(hit.thread), &memory);
                let is_known = deferred.moment == hit.moment && memory.sufficed();
                let access = access.and_then(|access| access.with_result(deferred.result));
                let epoch = self.epochs.at(hit.moment);
                match (access, self.bulk.routes.find(epoch, &registers, &memory)) {
                    (None, _) if is_known => {}
                    (Some(access), Some(caller)) if is_known => {
                        let input = self.input(access, caller.clone(), hit.moment, hit.thread);
                        self.found.add(deferred.serial, input);
                    }
                    _ => missed.push((deferred.moment, Some(deferred))),
                }
            }
        }
        missed.extend(passed.map(|deferred| (deferred.moment, Some(deferred))));
        missed.sort_by_key(|&(moment, _)| moment);
        for &(moment, deferred) in &missed {
            self.replay.seek(moment)?;
            match deferred {
                Some(deferred) => self.visit_deferred(deferred),
                None => self.visit_probe(serial),
            }
        }
        self.replay.seek(end)?;
        Ok(missed.is_empty())
    }

    /// Visits a call that the replay stands at, and gets ready for more of its kind.
    fn visit_deferred(&mut self, deferred: DeferredCall) {
        self.visit_call(deferred.result, deferred.serial);
        if self.bulk.queue.len() < FEWEST {
            return;
        }
        let (registers, route) = (*self.replay.registers(), self.route());
        let depth = route.depth(registers.sp()).min(DEEPEST);
        (self.bulk.routes).add(self.epochs.at(deferred.moment), &registers, route);
        let probes = &mut self.bulk.probes;
        if probes
            .get(&registers.pc)
            .is_none_or(|&(_, known)| known < depth)
        {
            let probe = lines::copying(registers.pc, Gpr::Rsp, 0, depth as u16);
            probes.insert(registers.pc, (probe, depth));
            let own = lines::fixed(probes.values().map(|(probe, _)| probe.clone()));
            self.replay
                .set_probes(lines::both(own, self.environment.probes()));
        }
    }
}
