//! Who waits for whom, among threads and tasks together.

use std::collections::BTreeMap;

use reprise_abi::{Address, Gpr, ThreadId};
use reprise_runtimes::futures::Permits;
use reprise_runtimes::tokio;
use reprise_symbols::Place;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::cycle::{self, Actor, Need, Needs};
use super::functions;
use super::futures::{Awaited, Resource, Within};
use super::history::History;
use super::permits::Hold;
use super::snapshot::{Live, Snapshot};
use super::{TaskKind, TaskState};
use crate::process::{Filter, Process, Scan};
use crate::stack::{name, users_place};
use crate::{CaveatKind, Holder, Reason, Result, Session, Thread, Wait, limits};

/// The threads and tasks that wait for others.
#[derive(Debug, Default, Serialize)]
pub struct Locks {
    /// The threads of those of which each waits for the next, and the last for the first.
    pub cycle: Option<Vec<ThreadId>>,
    /// The task of each of those, if any is one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cycle_tasks: Vec<Option<usize>>,
    /// One for each thing that is waited for.
    pub waits: Vec<Wait>,
}

impl Locks {
    /// The thread and the task of each in the cycle.
    pub fn members(&self) -> Vec<(ThreadId, Option<usize>)> {
        let tasks = self
            .cycle_tasks
            .iter()
            .copied()
            .chain(std::iter::repeat(None));
        self.cycle.iter().flatten().copied().zip(tasks).collect()
    }

    /// The cycle as `task 1 -> thread 2 -> task 1`.
    pub fn describe_cycle(&self) -> Option<String> {
        self.cycle.as_ref()?;
        let members = self.members().into_iter();
        let mut names: Vec<_> = members.map(|(it, task)| super::name(it, task)).collect();
        names.extend(names.first().cloned());
        Some(names.join(" -> "))
    }
}

/// A lock or a semaphore that tasks wait for.
struct AsyncLock {
    reason: Reason,
    need: Need,
    /// While readers hold it, another waits only for the writers in the queue.
    readers_need: Option<Need>,
}

/// The waits that have been found so far.
struct Graph<'a> {
    history: &'a History,
    snapshot: &'a Snapshot,
    waits: Vec<Wait>,
    needs: Needs,
}

impl Session {
    /// Who waits for whom. The holders of the locks of threads are looked for if `with_threads`.
    pub(crate) fn find_locks(&mut self, with_threads: bool) -> Result<Locks> {
        let threads = self.threads();
        let of_threads = with_threads.then(|| self.waits()).transpose()?;
        self.attempt(|session| {
            let (history, snapshot) = session.snapshot()?;
            let mut graph = Graph {
                history: &history,
                snapshot: &snapshot,
                waits: Vec::new(),
                needs: Needs::new(),
            };
            graph.add_threads(of_threads.unwrap_or_default());
            graph.add_tasks(&mut session.process)?;
            graph.add_unpolled(&threads);
            Ok(graph.finish(&session.process))
        })
    }
}

impl Graph<'_> {
    /// The task that a thread is in at the present, or 0 if it is running the user's code in a root.
    fn task_on(&self, thread: ThreadId) -> Option<usize> {
        let root = self.snapshot.position(thread, None);
        let root = root.filter(|&it| self.snapshot.tasks[it].runs_users_code());
        (self.history.task_at(thread, self.snapshot.now)).or(root.map(|_| 0))
    }

    fn add(&mut self, wait: Wait, need: Need) {
        let actor = Actor::new(wait.thread, wait.task);
        self.needs.entry(actor).or_default().push(need);
        self.waits.push(wait);
    }

    /// The waits of blocked threads, each as that of the task which the thread is in.
    fn add_threads(&mut self, waits: Vec<Wait>) {
        for mut wait in waits {
            wait.task = self.task_on(wait.thread);
            let live = wait
                .task
                .and_then(|it| self.snapshot.position(wait.thread, Some(it)));
            wait.blocks_worker = live.is_some_and(|it| self.snapshot.tasks[it].blocked.is_some());
            let awaited = match &mut wait.reason {
                &mut Reason::Join { joins } => vec![Actor::new(joins, self.task_on(joins))],
                Reason::Lock { holders, .. } => {
                    let name = |holder: &mut Holder| {
                        holder.task = self.history.task_at(holder.thread, holder.moment);
                        Actor::new(holder.thread, holder.task)
                    };
                    holders.iter_mut().map(name).collect()
                }
                Reason::Other { .. } => Vec::new(),
            };
            self.add(wait, Need::Each(awaited));
        }
        for live in &self.snapshot.tasks {
            if let Some(blocked) = &live.blocked
                && !self.needs.contains_key(&actor(live))
            {
                let text = blocked.strip_prefix("for ").map(String::from);
                let text = text.unwrap_or_else(|| format!("a call {blocked}"));
                let mut wait = wait(live, live.main_place(), text, peers(Vec::new()));
                wait.blocks_worker = true;
                // If it is in a `block_on`, what the future in that needs is what it needs.
                let is_inside = |it: &Live| it.thread == live.thread && it.enclosing.is_some();
                match self.snapshot.roots().any(is_inside) {
                    true => self.waits.push(wait),
                    false => self.add(wait, Need::Outside),
                }
            }
        }
    }

    fn add_tasks(&mut self, process: &mut Process) -> Result<()> {
        let snapshot = self.snapshot;
        let (locks, notices) = (self.locks(process)?, self.notices(process)?);
        for live in &snapshot.tasks {
            if live.state == TaskState::Waiting && live.futures.is_none() {
                let text = "the future of some tasks cannot be read in this build, so what they \
                            wait for is left out";
                process.add_caveat(CaveatKind::Lost, text);
            }
            for (within, awaited) in live.leaves() {
                let mut text = snapshot.describe(live, awaited);
                let (reason, need) = match *awaited {
                    Awaited::Permits {
                        of: Permits::Channel,
                        semaphore,
                        ..
                    } => self.ends(Resource::Receiver(semaphore), "has the receiver", 1),
                    Awaited::Permits {
                        semaphore, wanted, ..
                    } => {
                        let lock = &locks[&semaphore];
                        let need = lock.readers_need.as_ref().filter(|_| wanted == 1);
                        if need.is_some() {
                            text += ", behind a writer";
                        }
                        (lock.reason.clone(), need.unwrap_or(&lock.need).clone())
                    }
                    Awaited::Message { channel, senders } => {
                        self.ends(Resource::Sender(channel), "has a sender", senders)
                    }
                    Awaited::Reply { channel } => {
                        self.ends(Resource::OneshotSender(channel), "has the sender", 1)
                    }
                    Awaited::Task(header) => {
                        let other = snapshot
                            .by_header
                            .get(&header)
                            .map(|&it| &snapshot.tasks[it]);
                        let peer = other.map(|it| self.peer(it, "is", it.main_place()));
                        (
                            peers(Vec::from_iter(peer)),
                            Need::Each(Vec::from_iter(other.map(actor))),
                        )
                    }
                    Awaited::Notice { notify } => (
                        peers(Vec::from_iter(notices.get(&notify).cloned())),
                        Need::Outside,
                    ),
                    Awaited::Unknown(_) if live.has_no_waker => (peers(Vec::new()), Need::Outside),
                    Awaited::Plain(_) | Awaited::Unknown(_) => {
                        self.needs
                            .entry(actor(live))
                            .or_default()
                            .push(Need::Outside);
                        continue;
                    }
                };

                self.add(wait(live, live.place(within.frame), text, reason), need);
            }
        }
        Ok(())
    }

    /// The holders of each lock and semaphore that a task waits for.
    fn locks(&self, process: &mut Process) -> Result<FxHashMap<Address, AsyncLock>> {
        let (mut wanted, mut known_layout) = (BTreeMap::new(), None);
        let mut writers = FxHashMap::<_, Vec<_>>::default();
        for live in &self.snapshot.tasks {
            for (_, awaited) in live.leaves() {
                if let Awaited::Permits {
                    of,
                    semaphore,
                    wanted: count,
                    layout,
                } = *awaited
                    && of != Permits::Channel
                {
                    wanted.insert(semaphore, of);
                    known_layout = Some(layout);
                    if of == Permits::RwLock && count > 1 {
                        writers.entry(semaphore).or_default().push(actor(live));
                    }
                }
            }
        }
        let Some(layout) = known_layout else {
            return Ok(FxHashMap::default());
        };
        let mut all = process.holds(wanted.clone(), layout, self.history, self.snapshot.now)?;
        let mut locks = FxHashMap::default();
        for (address, of) in wanted {
            let holds = all.remove(&address).unwrap_or_default();
            let (mut holders, mut sure) = (Vec::new(), Vec::new());
            for (hold, owner) in holds.iter().zip(self.owners(address, &holds)) {
                let (mut holder, is_sure) = self.holder(hold, owner);
                sure.extend(is_sure.then(|| Actor::new(holder.thread, holder.task)));
                if holders.len() < limits::HOLDERS {
                    process.seek(hold.moment)?;
                    holder.place = users_place(&process.places());
                    holders.push(holder);
                }
            }
            if holders.len() < holds.len() {
                let text = format!("the first {} holders of a lock are listed", holders.len());
                process.add_caveat(CaveatKind::Limit, text);
            }
            let need = match of {
                Permits::Semaphore if sure.len() < holds.len() => Need::Outside,
                Permits::Semaphore => Need::Any(sure),
                _ => Need::Each(sure),
            };
            let is_read = of == Permits::RwLock && holds.iter().all(|it| it.count == 1);
            let kind = of.name();
            let lock = AsyncLock {
                reason: Reason::Lock {
                    kind,
                    address,
                    holders,
                },
                need,
                readers_need: is_read
                    .then(|| Need::Each(writers.remove(&address).unwrap_or_default())),
            };
            locks.insert(address, lock);
        }
        Ok(locks)
    }

    /// Where the guard of each hold is now: with the task that took it, or else with another.
    fn owners(&self, semaphore: Address, holds: &[Hold]) -> Vec<Option<(usize, Within)>> {
        let mut guards = self.snapshot.owners(Resource::Guard(semaphore)).to_vec();
        let with_taker = |hold: &Hold| match hold.claim {
            Some(claim) => self
                .snapshot
                .owners(Resource::Claim(claim))
                .first()
                .copied(),
            None => {
                let taker = self.snapshot.position(hold.thread, hold.task)?;
                Some(guards.remove(guards.iter().position(|it| it.0 == taker)?))
            }
        };
        let owners: Vec<_> = holds.iter().map(with_taker).collect();
        let mut moved = guards.into_iter();
        let or_moved = |(owner, hold): (Option<_>, &Hold)| {
            owner.or_else(|| hold.claim.is_none().then(|| moved.next())?)
        };
        owners.into_iter().zip(holds).map(or_moved).collect()
    }

    /// A holder without its place, and whether it surely is the one that has to give the permits back.
    fn holder(&self, hold: &Hold, owner: Option<(usize, Within)>) -> (Holder, bool) {
        let taker = self.snapshot.position(hold.thread, hold.task);
        let live = owner
            .map(|it| it.0)
            .or(taker)
            .map(|it| &self.snapshot.tasks[it]);
        let stalled = match (live, owner) {
            (Some(live), Some((_, within))) if hold.claim.is_none() => live.is_stalled(within),
            (Some(live), _) if hold.claim.is_some() && live.futures.is_some() => {
                live.state == TaskState::Waiting && owner.is_none_or(|it| !it.1.is_polled)
            }
            _ => false,
        };
        let holder = Holder {
            thread: live.map_or(hold.thread, |it| it.thread),
            task: live.map(Live::task).or(hold.task),
            moment: hold.moment,
            place: Place::default(),
            stalled,
            does: match hold.claim {
                Some(_) => "was handed it while it waited",
                None if owner.is_some_and(|it| Some(it.0) != taker) => "has it, as it was taken",
                None => "took it",
            },
        };
        // A future in which no guard is found may have passed it on.
        let is_sure = owner.is_some() || hold.claim.is_some();
        (
            holder,
            is_sure || live.is_none_or(|it| it.futures.is_none()),
        )
    }

    /// The tasks that have some ends of a channel. Unless all `count` are found, others may act.
    fn ends(&self, end: Resource, does: &'static str, count: u64) -> (Reason, Need) {
        let owners = self.snapshot.owners(end).iter();
        let owners = owners.map(|&(index, within)| (&self.snapshot.tasks[index], within));
        let peer = |(live, within): (&Live, Within)| Holder {
            stalled: live.is_stalled(within),
            ..self.peer(live, does, live.place(within.frame))
        };
        let listed = owners.clone().take(limits::HOLDERS).map(peer).collect();
        let need = match owners.len() as u64 == count {
            true => Need::Any(owners.map(|(live, _)| actor(live)).collect()),
            false => Need::Outside,
        };
        (peers(listed), need)
    }

    fn peer(&self, live: &Live, does: &'static str, place: Place) -> Holder {
        let record = self.history.get(live.number);
        let poll = record.and_then(|it| it.polls_until(self.snapshot.now).last());
        Holder {
            thread: live.thread,
            task: Some(live.task()),
            moment: poll.map_or(self.snapshot.now, |it| it.start),
            place,
            stalled: false,
            does,
        }
    }

    /// The last call of `notify_waiters` on each `Notify` that a task waits for. It came too early.
    fn notices(&self, process: &mut Process) -> Result<FxHashMap<Address, Holder>> {
        let leaves = self.snapshot.tasks.iter().flat_map(Live::leaves);
        let notifies = leaves.filter_map(|(_, awaited)| match *awaited {
            Awaited::Notice { notify } => Some((notify, None)),
            _ => None,
        });
        let (mut calls, mut notices) = (BTreeMap::from_iter(notifies), FxHashMap::default());
        let is_it = |path: &str| (path == tokio::NOTIFY_WAITERS).then_some(());
        let entries = functions::find(process.program(), is_it);
        if !calls.is_empty() && !entries.is_empty() {
            let scan = Scan::until(self.snapshot.now).from(process.replay.first_moment());
            process.scan_hits(scan, &Filter::at(entries.iter().map(|it| it.0)), |hit| {
                let call = calls.entry(Address(hit.registers()[Gpr::Rdi]));
                call.and_modify(|it| *it = Some((hit.moment, hit.thread)));
            })?;
        }
        let calls = calls
            .into_iter()
            .filter_map(|(notify, call)| Some((notify, call?)));
        for (notify, (moment, thread)) in calls.take(limits::HOLDERS) {
            process.seek(moment)?;
            let notice = Holder {
                thread,
                task: self.history.task_at(thread, moment),
                moment,
                place: users_place(&process.places()),
                stalled: false,
                does: "last called `notify_waiters`, which wakes only those who already wait,",
            };
            notices.insert(notify, notice);
        }
        Ok(notices)
    }

    /// A task also waits for its threads, if other tasks block all that could poll it. That is listed
    /// where it is all that holds up a task which others wait for.
    fn add_unpolled(&mut self, threads: &[Thread]) {
        let snapshot = self.snapshot;
        let blockers: Vec<_> = snapshot
            .tasks
            .iter()
            .filter(|it| it.blocked.is_some())
            .collect();
        let is_worker = |it: &&Thread| it.frames.iter().any(|it| name(it).contains(tokio::WORKER));
        let workers: Vec<_> = threads.iter().filter(is_worker).map(|it| it.id).collect();
        for live in snapshot
            .tasks
            .iter()
            .filter(|it| it.state != TaskState::Running)
        {
            let design = self
                .history
                .get(live.number)
                .and_then(|it| it.design.as_ref());
            let pollers = match design {
                None if live.kind == TaskKind::Root && live.enclosing.is_none() => {
                    &[live.thread][..]
                }
                Some(design) if design.is_single_threaded => &[live.thread],
                Some(design) if design.future.is_none() && !design.is_blocking => &workers,
                _ => &[],
            };
            let blocker = |&thread: &ThreadId| blockers.iter().find(|it| it.thread == thread);
            let blocking: Option<Vec<_>> = pollers.iter().map(blocker).collect();
            let Some(blocking) = blocking.filter(|it| !it.is_empty()) else {
                continue;
            };
            let need = Need::Any(blocking.iter().map(|it| actor(it)).collect());
            let is_awaited = || {
                self.needs
                    .values()
                    .flatten()
                    .any(|it| it.mentions(actor(live)))
            };
            if live.state == TaskState::Ready
                || !live.has_no_waker && is_awaited() && !self.is_listed(live)
            {
                let peer = |it: &&&Live| self.peer(it, "blocks it", it.main_place());
                let reason = peers(blocking.iter().map(peer).collect());
                let text = "a thread to poll it".into();
                self.waits.push(wait(live, live.main_place(), text, reason));
            }
            self.needs.insert(actor(live), vec![need]);
        }
    }

    fn is_listed(&self, live: &Live) -> bool {
        (self.waits.iter()).any(|it| Actor::new(it.thread, it.task) == actor(live))
    }

    fn finish(self, process: &Process) -> Locks {
        let (cycle, mut waits) = (cycle::find(self.needs), self.waits);
        let is_async = |it: &Wait| it.task.is_some() && !it.blocks_worker;
        if waits.iter().any(is_async) && !functions::is_debug_build(process.program()) {
            let text = "in an optimised build, a permit or an end of a channel may be shown with \
                        a task that no longer has it";
            process.add_caveat(CaveatKind::Lost, text);
        }
        let members = cycle.iter().flatten().map(|&member| {
            let own = waits
                .iter()
                .find(|it| Actor::new(it.thread, it.task) == member);
            own.map(|it| (it.thread, it.task)).unwrap_or(match member {
                Actor::Thread(thread) => (thread, Some(0)),
                Actor::Task(task) => {
                    let index = self.snapshot.position(ThreadId::default(), Some(task));
                    (
                        index.map_or_else(ThreadId::default, |it| self.snapshot.tasks[it].thread),
                        Some(task),
                    )
                }
            })
        });
        let (threads, mut cycle_tasks): (Vec<_>, Vec<_>) = members.unzip();
        if cycle_tasks.iter().all(Option::is_none) {
            cycle_tasks.clear();
        }
        if waits.len() > limits::WAITS {
            let is_in_cycle = |it: &Wait| {
                cycle
                    .iter()
                    .flatten()
                    .any(|&member| member == Actor::new(it.thread, it.task))
            };
            waits.sort_by_key(|it| !is_in_cycle(it));
            let text = format!(
                "{} of {} waits are listed; `tasks` groups them",
                limits::WAITS,
                waits.len()
            );
            process.add_caveat(CaveatKind::Limit, text);
            waits.truncate(limits::WAITS);
        }
        Locks {
            cycle: cycle.map(|_| threads),
            cycle_tasks,
            waits,
        }
    }
}

fn actor(live: &Live) -> Actor {
    Actor::new(live.thread, Some(live.task()))
}

fn peers(peers: Vec<Holder>) -> Reason {
    Reason::Other { peers }
}

fn wait(live: &Live, place: Place, waits_for: String, reason: Reason) -> Wait {
    Wait {
        thread: live.thread,
        task: Some(live.task()),
        place,
        waits_for,
        blocks_worker: false,
        reason,
    }
}
