//! Who waits for whom: the holder of each lock that a thread is blocked on, and where it took it.
//!
//! No lock records its holder. But the recording has every write to the lock's word, and the
//! holder is whoever made the last that took it.

use std::collections::BTreeMap;

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, Gpr, Moment, Registers, ThreadId};
use reprise_replayer::ThreadView;
use reprise_runtimes::{LOCKS, Lock, parking_lot, stdlib};
use reprise_symbols::Place;

use crate::process::{Filter, Process, Scan};
use crate::stack::{name, users_place};
use crate::{Caveat, CaveatKind, Direction, Result, Session, Thread, limits, task_name};

/// A thread or a task that cannot go on until another does something.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Wait {
    /// The thread, or the one that last polled the task.
    pub thread: ThreadId,
    /// The task, or 0 for the future in the thread's `block_on`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<usize>,
    /// The end of a sentence that begins "It waits for".
    pub waits_for: String,
    /// Whether a task waits inside a poll, so that its thread can poll no other.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub blocks_worker: bool,
    /// Where it waits, in the user's code if it can be.
    #[serde(flatten)]
    pub place: Place,
    /// What it waits for.
    #[serde(flatten)]
    pub reason: Reason,
}

/// What a thread waits for.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(untagged)]
pub enum Reason {
    /// The end of a thread.
    Join {
        /// That thread.
        joins: ThreadId,
    },
    /// A lock, or a semaphore.
    Lock {
        /// The name of its type.
        #[serde(skip)]
        kind: &'static str,
        /// Its word.
        #[serde(rename = "lock", serialize_with = "crate::caveat::as_text")]
        address: Address,
        /// Those who hold it, as far as they can be told.
        holders: Vec<Holder>,
    },
    /// Anything else that a task waits for.
    Other {
        /// Those who could end the wait, such as the task that has the other end of a channel.
        peers: Vec<Holder>,
    },
}

/// A thread or a task that holds a lock, or something else that others wait for.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Holder {
    /// The thread.
    pub thread: ThreadId,
    /// The task, or 0 for the future in the thread's `block_on`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<usize>,
    /// Whether it is a future that nothing polls any more.
    pub stalled: bool,
    /// What it has done, as in `took it`.
    #[serde(skip)]
    pub does: &'static str,
    /// When it took the lock.
    #[serde(serialize_with = "crate::caveat::as_text")]
    pub moment: Moment,
    /// Where it took it.
    #[serde(flatten)]
    pub place: Place,
}

impl Wait {
    /// Who waits for what, as the start of a sentence.
    pub fn describe(&self) -> String {
        let (who, what) = (task_name(self.thread, self.task), &self.waits_for);
        match self.blocks_worker {
            true => format!("{who} blocks thread {}, waiting for {what}", self.thread),
            false => format!("{who} waits for {what}"),
        }
    }
}

impl Reason {
    /// The holders, or the peers.
    pub fn others(&self) -> &[Holder] {
        match self {
            Self::Join { .. } => &[],
            Self::Lock { holders: all, .. } | Self::Other { peers: all } => all,
        }
    }

    fn of_thread(&self) -> String {
        match self {
            Self::Join { joins } => format!("the end of thread {joins}"),
            Self::Lock { kind, address, .. } => format!("the {kind} at {address}"),
            Self::Other { .. } => String::new(),
        }
    }
}

impl Holder {
    /// A sentence on it, given a phrase for its place, such as `here`.
    pub fn describe(&self, place: &str) -> String {
        let (who, does) = (task_name(self.thread, self.task), self.does);
        match self.stalled {
            true => format!("{who} {does} {place}, in a future that nothing polls any more"),
            false => format!("{who} {does} {place}"),
        }
    }

    /// The thread that takes a lock where the process stands.
    fn here(process: &Process, thread: ThreadId, moment: Moment) -> Self {
        Self {
            thread,
            task: None,
            stalled: false,
            does: "took it",
            moment,
            place: users_place(&process.places()),
        }
    }
}

impl Session {
    /// What each thread that is blocked on a lock or a join waits for.
    pub fn waits(&mut self) -> Result<Vec<Wait>> {
        let (threads, now) = (self.threads(), self.position().moment);
        self.attempt(|Self { process, .. }| {
            let mut waits = Vec::new();
            for thread in threads.iter().filter(|thread| thread.in_call) {
                let reason = match thread.joins {
                    Some(joins) => Some(Reason::Join { joins }),
                    None => process.awaited_lock(thread, now)?,
                };
                if reason.is_none() {
                    process.monitor.add_caveats(unrecognised_wait(thread));
                }
                let place = users_place(thread.frames.iter().map(|frame| &frame.place));
                waits.extend(reason.map(|reason| Wait {
                    thread: thread.id,
                    task: None,
                    waits_for: reason.of_thread(),
                    blocks_worker: false,
                    place,
                    reason,
                }));
            }
            Ok(waits)
        })
    }
}

/// A caveat if a thread is blocked in a lock or a join, but not in a function that is known to wait.
fn unrecognised_wait(thread: &Thread) -> Option<Caveat> {
    let is_in = |test: &dyn Fn(&str) -> bool| thread.frames.iter().any(|it| test(name(it)));
    let is_futex = Call::from_registers(&thread.registers).sysno() == Some(Sysno::futex);
    if !is_futex || awaited_design(thread).is_some() {
        return None;
    }
    let (runtime, what) = match LOCKS.iter().find(|it| is_in(&it.is_acquire)) {
        Some(lock) => (lock.runtime, "lock"),
        None if is_in(&stdlib::is_join) => ("the C library", "join"),
        None => return None,
    };
    let missing = format!("thread {} waits in a {what} that is not listed", thread.id);
    Some(Caveat::runtime(runtime, missing))
}

/// The kind of lock that a thread waits for, and the entry of the function in which it does.
fn awaited_design(thread: &Thread) -> Option<(Address, &'static Lock)> {
    (thread.frames.iter().filter(|frame| !frame.is_inlined)).find_map(|frame| {
        let design = LOCKS.iter().find(|it| it.waits_in(name(frame)))?;
        Some((frame.scope.function(), design))
    })
}

/// The thread that a system call joins. It waits on the word that the kernel clears when that ends.
pub(crate) fn joined(registers: &Registers, all: &[ThreadView]) -> Option<ThreadId> {
    let call = Call::from_registers(registers);
    let [word, operation, expected, ..] = call.args;
    let is_shared = operation & libc::FUTEX_PRIVATE_FLAG as u64 == 0;
    let is_joined = |other: &&ThreadView| match other.clear_tid {
        // The first thread's word is not known. Before glibc 2.43, it holds the thread's id.
        Address::NULL => is_shared && other.tid.0 == expected as i32,
        cleared => cleared.0 == word,
    };
    let other = all.iter().find(is_joined)?;
    (call.sysno() == Some(Sysno::futex)).then_some(other.id)
}

impl Process {
    fn awaited_lock(&mut self, thread: &Thread, now: Moment) -> Result<Option<Reason>> {
        let Some((entry, design)) = awaited_design(thread) else {
            return Ok(None);
        };
        self.seek(now)?;
        if self
            .search(
                Direction::Backward,
                &Filter::at([entry]).on(thread.id),
                Some,
            )?
            .is_none()
        {
            return Ok(None);
        }
        let address = Address(self.replay.registers()[Gpr::Rdi]);
        self.seek(now)?;
        let (mut holders, mut handoffs) = (Vec::new(), Vec::new());
        // parking_lot's writer claims the lock first, and then waits for the readers.
        let mut has_claim =
            (thread.frames.iter()).any(|it| name(it).ends_with(parking_lot::WAIT_FOR_READERS));
        for holder in self.holders(design, address)? {
            let only_claims = holder.thread == thread.id && std::mem::take(&mut has_claim);
            let is_gone =
                design.hands_over && self.has_handed_over(design, address, &holder, now)?;
            match (only_claims, is_gone) {
                (true, _) => {}
                (_, true) => handoffs.push(holder.moment),
                _ => holders.push(holder),
            }
        }
        if let Some(&since) = handoffs.iter().min() {
            let mut receivers = self.receivers(design, address, now)?;
            receivers.retain(|receiver| {
                receiver.moment > since && holders.iter().all(|it| it.thread != receiver.thread)
            });
            receivers.sort_by_key(|receiver| receiver.moment);
            holders.extend(receivers.into_iter().rev().take(handoffs.len()));
        }
        Ok(Some(Reason::Lock {
            kind: design.kind,
            address,
            holders,
        }))
    }

    /// Goes back through the writes to a lock's word, until all its holders have taken it.
    fn holders(&mut self, design: &Lock, address: Address) -> Result<Vec<Holder>> {
        let count = |process: &Self| -> Result<u64> {
            let mut bytes = [0; 8];
            (process.replay.memory()).read(address, &mut bytes[..design.size as usize])?;
            Ok((design.count)(u64::from_le_bytes(bytes)))
        };
        let all = count(self)?;
        let (mut holders, mut releases, mut after) = (Vec::new(), Vec::new(), all);
        for count_so_far in 0.. {
            if holders.len() as u64 == all || after == 0 {
                break;
            }
            if count_so_far == limits::LOCK_WRITES {
                let text = format!(
                    "the {} at {address} has holders that took it before its last {count_so_far} changes; \
                     they are not listed",
                    design.kind
                );
                self.add_caveat(CaveatKind::Limit, text);
                break;
            }
            let Some(write) = self.last_write(AddressRange::sized(address, design.size))? else {
                break;
            };
            let (thread, before) = (write.thread, count(self)?);
            if before > after {
                releases.push(thread);
            } else if before < after {
                match releases.iter().position(|&other| other == thread) {
                    Some(release) => drop(releases.swap_remove(release)),
                    None => holders.push(Holder::here(self, thread, write.moment)),
                }
            }
            after = before;
        }
        Ok(holders)
    }

    /// For each thread, the end of its last wait for a lock. It may have been handed the lock then.
    fn receivers(&mut self, design: &Lock, address: Address, now: Moment) -> Result<Vec<Holder>> {
        let filter = Filter::at(self.program().symbols(|name| design.waits_in(name)));
        // The very last may not be over.
        let mut last_two = BTreeMap::<ThreadId, [Option<Moment>; 2]>::new();
        let scan = Scan::until(now).from(self.replay.first_moment());
        self.scan_hits(scan, &filter, |hit| {
            if hit.registers()[Gpr::Rdi] == address.0 {
                let waits = last_two.entry(hit.thread).or_default();
                *waits = [Some(hit.moment), waits[0]];
            }
        })?;
        let mut receivers = Vec::new();
        for (thread, waits) in last_two {
            for wait in waits.into_iter().flatten() {
                self.seek(wait)?;
                // In optimised code, the return may be to the next line.
                let waiter = Holder::here(self, thread, wait);
                if self.run_to_return(now)? {
                    let moment = self.replay.moment();
                    receivers.push(Holder { moment, ..waiter });
                    break;
                }
            }
        }
        Ok(receivers)
    }

    /// Whether one who took a lock has unlocked it since, though its word never showed that.
    fn has_handed_over(
        &mut self,
        design: &Lock,
        address: Address,
        holder: &Holder,
        now: Moment,
    ) -> Result<bool> {
        let unlocks = |name: &str| design.hands_over_in(name);
        let filter = Filter::at(self.program().symbols(unlocks)).on(holder.thread);
        self.seek(holder.moment)?;
        let found = self.scan(Scan::until(now).live(), &filter, |process, is_last| {
            let mut hits = process.replay.hits();
            // An unlock that is only entered now has handed nothing over yet.
            let is_unlock = !is_last && hits.any(|it| it.registers()[Gpr::Rdi] == address.0);
            Ok(is_unlock.then_some(()).into())
        })?;
        Ok(found.is_some())
    }
}
