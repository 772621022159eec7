//! Who took the permits of a tokio semaphore, which is what its locks are made of.
//!
//! A semaphore only counts. But each taking and giving back is a call, and a scan sees them all.

use reprise_abi::{Address, Gpr, Memory, Moment, ThreadId};
use reprise_replayer::Hit;
use reprise_runtimes::futures::Permits;
use reprise_runtimes::tokio::{self, PermitStep};
use reprise_values::value::{Context, Object};
use rustc_hash::FxHashMap;

use super::functions;
use super::history::History;
use super::parts::part;
use crate::process::{Filter, Process, Scan};
use crate::{Caveat, Result, lines};

/// The offsets in the future that waits for permits.
#[derive(Clone, Copy)]
pub struct AcquireLayout {
    size: u16,
    semaphore: u64,
    wanted: u64,
    /// The count of those that it has yet to be handed.
    lacking: u64,
}

/// Some permits that were taken together.
#[derive(Clone, Copy)]
pub struct Hold {
    pub moment: Moment,
    pub thread: ThreadId,
    pub task: Option<usize>,
    pub count: u64,
    /// The future that was handed them, if it has not been polled since. The moment is its last poll.
    pub claim: Option<Address>,
}

/// The permits of one semaphore that are out.
struct Ledger {
    of: Permits,
    holds: Vec<Hold>,
    /// The futures that wait in its queue, or have been handed their permits there.
    claims: FxHashMap<Address, Hold>,
}

impl AcquireLayout {
    pub fn of(cx: &Context<'_>, acquire: Object<'_>) -> Option<Self> {
        let offset = |name| Some(part(cx, acquire, name)?.at.address()? - acquire.at.address()?);
        Some(Self {
            size: acquire.ty.size.try_into().ok()?,
            semaphore: offset("semaphore")?,
            wanted: offset("num_permits")?,
            lacking: offset("state")?,
        })
    }
}

impl Ledger {
    fn take(&mut self, hold: Hold) {
        self.holds.retain(|_| self.of != Permits::Mutex);
        self.holds.push(hold);
    }

    /// A guard may have been moved. Then it is taken to be the oldest of those with so many permits.
    fn give_back(&mut self, by: Hold) {
        let is_own =
            |it: &Hold| it.task == by.task && (by.task.is_some() || it.thread == by.thread);
        let index = (self.holds.iter().rposition(is_own))
            .or_else(|| self.holds.iter().position(|it| it.count >= by.count));
        if let Some(index) = index {
            let hold = &mut self.holds[index];
            hold.count = hold.count.saturating_sub(by.count);
            self.holds.retain(|it| it.count > 0);
        }
    }
}

impl Process {
    /// The holds on each of some semaphores at `now`, oldest first. The replay ends up there.
    pub(super) fn holds(
        &mut self,
        semaphores: impl IntoIterator<Item = (Address, Permits)>,
        layout: AcquireLayout,
        history: &History,
        now: Moment,
    ) -> Result<FxHashMap<Address, Vec<Hold>>> {
        let ledger = |(address, of)| {
            let (holds, claims) = Default::default();
            (address, Ledger { of, holds, claims })
        };
        let mut ledgers: FxHashMap<_, _> = semaphores.into_iter().map(ledger).collect();
        let entries = functions::find(self.program(), tokio::permit_step);
        for (step, name) in [(PermitStep::Poll, "poll"), (PermitStep::Release, "release")] {
            if entries.iter().all(|it| it.1 != step) {
                let name = format!("batch_semaphore::{name}");
                self.monitor.add_caveat(Caveat::missing("tokio", &name));
                return Ok(FxHashMap::default());
            }
        }
        let probe = |address| lines::copying(address, Gpr::Rdi, 0, layout.size);
        let takers = entries
            .iter()
            .filter(|it| matches!(it.1, PermitStep::Poll | PermitStep::Try));
        let returns = takers.flat_map(|&(entry, _)| self.program().returns(entry));
        let probes = (entries.iter().map(|&(entry, _)| probe(entry)))
            .chain(returns.map(|it| lines::probe(it, None)));
        let filter = Filter::new(lines::fixed(probes));

        // The call that each thread is in: its step, its semaphore, and what it would hold.
        let mut calls = FxHashMap::<ThreadId, (PermitStep, Address, Hold)>::default();
        let read_call = |step, hit: &Hit<'_>| {
            let (registers, probe) = (hit.registers(), probe(hit.moment.pc));
            let (first, memory) = (Address(registers[Gpr::Rdi]), hit.record.memory(&probe));
            let field = |offset| memory.read_u64(first + offset).unwrap_or(0);
            let (semaphore, count, claim) = match step {
                PermitStep::Poll | PermitStep::Abandon => (
                    Address(field(layout.semaphore)),
                    field(layout.wanted),
                    Some(first),
                ),
                _ => (first, registers[Gpr::Rsi], None),
            };
            let hold = Hold {
                moment: hit.moment,
                thread: hit.thread,
                task: history.task_at(hit.thread, hit.moment),
                count,
                claim,
            };
            (step, semaphore, hold)
        };
        let scan = Scan::until(now).from(self.replay.first_moment());
        self.scan_hits(scan, &filter, |hit| {
            let entered = entries.iter().find(|it| it.0 == hit.moment.pc);
            let call = match entered.map(|&(_, step)| read_call(step, &hit)) {
                Some(call @ (PermitStep::Poll | PermitStep::Try | PermitStep::Add, ..)) => {
                    calls.insert(hit.thread, call);
                    return;
                }
                Some(call @ (PermitStep::Release, ..)) => match calls.get(&hit.thread) {
                    Some((PermitStep::Add, ..)) => {
                        calls.remove(&hit.thread);
                        return;
                    }
                    _ => Some(call),
                },
                call => call.or_else(|| calls.remove(&hit.thread)),
            };
            let Some((step, semaphore, hold)) = call else {
                return;
            };
            let Some(ledger) = ledgers.get_mut(&semaphore) else {
                return;
            };
            hold.claim.map(|it| ledger.claims.remove(&it));
            match (step, hit.registers()[Gpr::Rax] as u8) {
                (PermitStep::Release, _) => ledger.give_back(hold),
                (PermitStep::Poll, tokio::ACQUIRED) | (PermitStep::Try, tokio::TRIED) => {
                    ledger.take(Hold {
                        claim: None,
                        ..hold
                    });
                }
                (PermitStep::Poll, tokio::PENDING) => {
                    ledger.claims.extend(hold.claim.map(|it| (it, hold)));
                }
                _ => {}
            }
        })?;
        let memory = self.replay.memory();
        let close = |(address, mut ledger): (Address, Ledger)| {
            for (claim, hold) in std::mem::take(&mut ledger.claims) {
                if memory.read_u64(claim + layout.lacking) == Ok(0) {
                    ledger.take(hold);
                }
            }
            ledger.holds.sort_by_key(|it| it.moment);
            (address, ledger.holds)
        };
        Ok(ledgers.into_iter().map(close).collect())
    }
}
