//! Every line that a process ran, with the thread, the task and the call that it ran in.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use reprise_abi::{Address, Gpr, Memory, Moment, StreamId, ThreadId, Ticks};
use reprise_replayer::{Hit, Probe, Probes};
use reprise_runtimes::{parking_lot, tokio};
use reprise_symbols::{LinePoint, Place, ScopeId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::lines::{self, Lines, Whose};
use crate::process::{Filter, Next, Scan};
use crate::{Position, Result, Session};

/// A part of one process.
#[derive(Clone, Copy)]
pub struct Span {
    /// It begins after this moment.
    pub after: Moment,
    /// And goes up to this one.
    pub until: Moment,
}

/// Which lines a line trace is to have.
#[derive(Clone, Default)]
pub struct LineFilter {
    /// Whether the lines of the crates that the user depends on count too.
    pub has_libraries: bool,
    /// Lines to leave out.
    pub excluded: BTreeSet<(Arc<Path>, u32)>,
}

/// The lines that a process ran, in order.
#[derive(Default)]
pub struct LineTrace {
    /// The hits.
    pub steps: Vec<Step>,
    /// The lines that they refer to. A line may be here several times, if its code is.
    pub places: Vec<Place>,
    /// Whether it ends early, for having too many steps.
    pub is_full: bool,
    stream: StreamId,
    sites: Vec<Site>,
    workers: Vec<Worker>,
}

/// One hit of a line.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// An index of [`LineTrace::places`].
    pub place: u32,
    /// The thread that ran it.
    pub thread: ThreadId,
    /// The task or thread whose work it was.
    pub worker_id: WorkerId,
    /// How many calls with steps of their own are open around its own.
    pub level: u32,
    /// Whether it is the first of its call.
    pub is_first: bool,
    ticks: Ticks,
}

/// A worker is a task, on whichever threads it runs, or else a thread. They are numbered as they
/// first run a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(pub u32);

/// The code of one of [`LineTrace::places`].
struct Site {
    point: LinePoint,
    /// What a position must add to the moment.
    depth: Option<u32>,
    /// Whether its function begins with it.
    is_entry: bool,
}

impl LineTrace {
    /// One ends at about this many steps.
    pub const MOST_STEPS: usize = 1 << 21;

    /// When a step was.
    pub fn position(&self, step: usize) -> Position {
        let Step { place, ticks, .. } = self.steps[step];
        let Site { point, depth, .. } = &self.sites[place as usize];
        let moment = Moment {
            stream: self.stream,
            ticks,
            pc: point.address,
        };
        Position {
            moment,
            depth: *depth,
        }
    }

    /// The thread that a worker is, unless it is a task.
    pub fn thread_of(&self, worker_id: WorkerId) -> Option<ThreadId> {
        match self.workers[worker_id.0 as usize] {
            Worker::Thread(thread) => Some(thread),
            Worker::Task(_) => None,
        }
    }

    /// The first step that is not before `moment`, or else their number.
    pub fn step_from(&self, moment: Moment) -> usize {
        let when = |step: &Step| (step.ticks, self.sites[step.place as usize].point.address);
        self.steps
            .partition_point(|step| when(step) < (moment.ticks, moment.pc))
    }
}

impl Session {
    /// Runs a span of the present process, and notes each line. The session stays where it is.
    pub fn trace_lines(&mut self, span: Span, filter: &LineFilter) -> Result<LineTrace> {
        self.attempt(|Self { process, .. }| {
            let mut walker = Walker::new(process.lines.clone(), Rc::new(filter.clone()));
            walker.trace.stream = span.after.stream;
            let scan = Scan::until(span.until).from(span.after);
            let is_full =
                process.scan(scan, &Filter::new(walker.probes()), |process, is_last| {
                    let hit = process.replay.hits().find(|hit| walker.take(hit));
                    let new_probe = hit.map(|hit| hit.moment);
                    if let Some(moment) = new_probe {
                        process.seek(moment)?;
                    }
                    Ok(match new_probe {
                        _ if walker.trace.steps.len() >= LineTrace::MOST_STEPS => {
                            Next::Stop(new_probe.is_some() || !is_last)
                        }
                        Some(_) => Next::Refilter(Filter::new(walker.probes())),
                        None => Next::Continue,
                    })
                })?;
            walker.trace.is_full = is_full == Some(true);
            Ok(walker.trace)
        })
    }
}

impl LineFilter {
    fn whose(&self) -> Whose {
        match self.has_libraries {
            true => Whose::Anyone,
            false => Whose::User,
        }
    }

    fn wants(&self, point: &LinePoint) -> bool {
        (point.is_user || self.has_libraries && is_library(&point.file))
            && !self.excluded.contains(&(point.file.clone(), point.line))
    }
}

/// Whether a file is of a downloaded crate that does more than run tasks.
fn is_library(file: &Path) -> bool {
    let text = file.to_string_lossy();
    reprise_symbols::is_downloaded(file)
        && !(tokio::SOURCES.iter().chain([&parking_lot::SOURCES])).any(|it| text.contains(it))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Worker {
    Thread(ThreadId),
    Task(Address),
}

/// What is known of an address that has a probe.
#[derive(Clone)]
struct ProbeInfo {
    sites: std::ops::Range<u32>,
    role: Option<Role>,
    /// Whether a function with lines returns here.
    is_exit: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Poll,
    /// Where a poll comes back to.
    Return,
    Free,
}

/// An open call: how far down its stack it is, how deeply inlined, and of what.
type Call = (i64, u32, ScopeId);

struct Walker {
    lines: Rc<Lines>,
    filter: Rc<LineFilter>,
    trace: LineTrace,
    roles: FxHashMap<Address, Role>,
    probe_infos: FxHashMap<Address, ProbeInfo>,
    /// The tasks that each thread is polling, one within the other, with the frames of the polls.
    polls: FxHashMap<ThreadId, Vec<(Address, Address)>>,
    worker_ids: FxHashMap<Worker, WorkerId>,
    stacks: Vec<Vec<Call>>,
}

impl Walker {
    fn new(lines: Rc<Lines>, filter: Rc<LineFilter>) -> Self {
        let program = lines.program();
        let role = |entry| {
            let name = program.describe(entry).pop()?.function?;
            let method = name.strip_prefix(tokio::RAW_TASKS)?;
            match method.split(['<', ':']).next()? {
                "poll" => Some((entry, Role::Poll)),
                "dealloc" => Some((entry, Role::Free)),
                _ => None,
            }
        };
        let is_wanted = |name: &str| {
            name.strip_prefix(tokio::RAW_TASKS)
                .is_some_and(|it| it.starts_with("poll") || it.starts_with("dealloc"))
        };
        let entries = program.symbols(is_wanted);
        Self {
            roles: entries.into_iter().filter_map(role).collect(),
            trace: LineTrace::default(),
            lines,
            filter,
            probe_infos: FxHashMap::default(),
            polls: FxHashMap::default(),
            worker_ids: FxHashMap::default(),
            stacks: Vec::new(),
        }
    }

    fn probes(&self) -> Probes {
        let (lines, filter) = (self.lines.clone(), self.filter.clone());
        let own_filter = filter.clone();
        let own = lines.user_probes(move |point| own_filter.wants(point));
        let others = lines::fixed(self.roles.keys().map(|&at| return_address_probe(at)));
        let of_lines: Probes = Rc::new(move |range| {
            let (mut probes, program) = (own(range), lines.program());
            // Most code is the standard library's, and finding its lines takes long.
            let host = || program.describe(range.start).pop();
            if filter.has_libraries
                && host().is_some_and(|it| it.is_user || it.file.is_some_and(|it| is_library(&it)))
            {
                let points = program.line_points(range).into_iter();
                let wanted = points.filter(|it| range.contains(it.address) && filter.wants(it));
                probes.extend(wanted.map(|it| lines::probe(it.address, it.cfa)));
            }
            let hosts = probes.iter().map(|it| program.function_range(it.address));
            for host in FxHashSet::from_iter(hosts.flatten()) {
                let returns = program.returns(host.start).into_iter();
                let within = returns.filter(|&at| range.contains(at));
                probes.extend(within.map(|at| lines::probe(at, None)));
            }
            probes
        });
        lines::both(of_lines, others)
    }

    /// Takes in a hit, and says whether it calls for another probe.
    fn take(&mut self, hit: &Hit<'_>) -> bool {
        let pc = hit.moment.pc;
        let known = self.probe_infos.get(&pc).cloned();
        let info = known.unwrap_or_else(|| self.learn(pc));
        for site in info.sites {
            self.step(hit, site);
        }
        if info.is_exit {
            self.leave(hit);
        }
        let Some(role) = info.role else { return false };
        let registers = hit.registers();
        let (task, sp) = (Address(registers[Gpr::Rdi]), registers.sp());
        let polls = self.polls.entry(hit.thread).or_default();
        polls.retain(|&(_, frame)| frame > sp);
        match role {
            Role::Return => {}
            Role::Free => drop(self.worker_ids.remove(&Worker::Task(task))),
            Role::Poll => {
                polls.push((task, sp + 8));
                let back = hit.record.memory(&return_address_probe(pc)).read_u64(sp);
                if let Ok(back) = back.map(Address)
                    && !self.roles.contains_key(&back)
                {
                    self.roles.insert(back, Role::Return);
                    self.probe_infos.remove(&back);
                    return true;
                }
            }
        }
        false
    }

    fn learn(&mut self, pc: Address) -> ProbeInfo {
        let points = self.lines.of_function(pc, self.filter.whose());
        let places = self.lines.program().describe(pc);
        let first = self.trace.sites.len() as u32;
        for point in lines::at(&points, pc)
            .iter()
            .filter(|it| self.filter.wants(it))
        {
            let depth = point.scope.depth();
            let frame = places.iter().nth_back(depth as usize);
            self.trace.places.push(Place {
                function: frame.and_then(|place| place.function.clone()),
                file: Some(point.file.clone()),
                line: Some(point.line),
                column: None,
                is_user: point.is_user,
            });
            self.trace.sites.push(Site {
                point: point.clone(),
                depth: self.lines.suffix(pc, depth),
                is_entry: points.iter().find(|it| it.scope == point.scope) == Some(point),
            });
        }
        let probe_info = ProbeInfo {
            sites: first..self.trace.sites.len() as u32,
            role: self.roles.get(&pc).copied(),
            is_exit: self.lines.program().returns(pc).contains(&pc),
        };
        self.probe_infos.insert(pc, probe_info.clone());
        probe_info
    }

    /// Whose work a thread is doing, and what its frames are measured from. A task's are as far
    /// below its poll on one thread as on another.
    fn worker(&self, thread: ThreadId) -> (Worker, Address) {
        match self.polls.get(&thread).and_then(|polls| polls.last()) {
            Some(&(task, base)) => (Worker::Task(task), base),
            None => (Worker::Thread(thread), Address::NULL),
        }
    }

    /// Closes a call. A library may make the next from further down, which would pass for its callee.
    fn leave(&mut self, hit: &Hit<'_>) {
        let (worker, base) = self.worker(hit.thread);
        let depth = (base - (hit.registers().sp() + 8)) as i64;
        if let Some(worker_id) = self.worker_ids.get(&worker) {
            let stack = &mut self.stacks[worker_id.0 as usize];
            while stack.pop_if(|open| open.0 == depth).is_some() {}
        }
    }

    fn step(&mut self, hit: &Hit<'_>, place: u32) {
        let Site {
            point, is_entry, ..
        } = &self.trace.sites[place as usize];
        let frame = match point.cfa {
            Some(_) => hit.record.frame(),
            None => hit.registers().sp(),
        };
        let (worker, base) = self.worker(hit.thread);
        let worker_id = *self.worker_ids.entry(worker).or_insert_with(|| {
            self.stacks.push(Vec::new());
            self.trace.workers.push(worker);
            WorkerId(self.stacks.len() as u32 - 1)
        });
        let stack = &mut self.stacks[worker_id.0 as usize];
        let call = ((base - frame) as i64, point.scope.depth(), point.scope);
        while stack.last().is_some_and(|open| {
            (open.0, open.1) >= (call.0, call.1) && (*open != call || *is_entry)
        }) {
            stack.pop();
        }
        let is_first = stack.last() != Some(&call);
        stack.extend(is_first.then_some(call));
        self.trace.steps.push(Step {
            place,
            thread: hit.thread,
            worker_id,
            level: stack.len() as u32 - 1,
            is_first,
            ticks: hit.moment.ticks,
        });
    }
}

/// A probe for the entry of a function, that copies the return address.
fn return_address_probe(address: Address) -> Probe {
    lines::copying(address, Gpr::Rsp, 0, 8)
}
