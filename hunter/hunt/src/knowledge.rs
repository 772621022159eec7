//! What the runs so far have shown of the program.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reprise_abi::Address;
use reprise_symbols::Place;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::random::Purpose;
use crate::role::Role;
use crate::step::{Kind, Object, Point, SiteId, Step, ThreadName};
use crate::variation::VariationId;

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Line {
    /// Its file.
    #[serde(serialize_with = "reprise_words::lossy_path")]
    pub file: Arc<Path>,
    /// Its number, from 1.
    pub line: u32,
}

impl Line {
    pub(crate) fn of(place: &Place) -> Option<Self> {
        Some(Self {
            file: place.file.clone()?,
            line: place.line?,
        })
    }
}

pub struct Site {
    pub role: Role,
    pub kind: Kind,
    /// The nearest line of the user's own, or else of a crate.
    pub place: Option<Place>,
    /// Whether it is inside the poll of an async task.
    pub is_in_task: bool,
    /// The [line of its task's or thread's own body](crate::role::outer_place).
    pub outer_place: Option<Place>,
    /// Whether its place is a call of `block_on`, and so says nothing of what the future is doing.
    pub is_in_executor: bool,
    /// The instruction, if it accesses memory.
    pub access: Option<Address>,
    /// Whether the user's code takes the step itself, or through no more than a lock or a channel.
    pub is_direct: bool,
    /// Whether it is a plain store that a load has followed, which could pass it.
    pub precedes_load: bool,
    /// The threads that have taken a step here.
    pub threads: FxHashSet<ThreadName>,
    /// The most steps that one thread has taken here in one run.
    pub most_visits: u32,
    /// Whether another thread has used the same memory in the same run, and one of them wrote.
    is_contended: bool,
    /// Whether it has touched memory that the runtime has not. If not, it is the runtime, inlined.
    has_own_object: bool,
}

impl Site {
    pub fn new(role: Role, kind: Kind, place: Option<Place>) -> Self {
        Self {
            role,
            kind,
            place,
            is_in_task: false,
            outer_place: None,
            is_in_executor: false,
            access: None,
            is_direct: false,
            precedes_load: false,
            threads: FxHashSet::default(),
            most_visits: 0,
            is_contended: false,
            has_own_object: !kind.reads() && !kind.writes(),
        }
    }

    pub fn line(&self) -> Option<Line> {
        Line::of(self.place.as_ref()?)
    }

    /// Its place, and that in its task's body.
    pub fn places(&self) -> impl Iterator<Item = &Place> + Clone {
        let in_task = self.outer_place.as_ref().filter(|_| self.is_in_task);
        self.place.iter().chain(in_task)
    }

    pub fn is_user(&self) -> bool {
        self.place.as_ref().is_some_and(|it| it.is_user)
    }

    /// How likely it is that a switch here matters, from 0 to 1.
    pub fn weight(&self) -> f64 {
        let by_role = match self.role {
            Role::Runtime => 0.02,
            _ if !self.has_own_object => 0.05,
            Role::Count => 0.1,
            Role::Lock => 0.1,
            Role::Program => 1.0,
        };
        let by_kind = match self.kind {
            Kind::Read | Kind::Write | Kind::Update if self.is_contended => 1.0,
            Kind::Read | Kind::Write | Kind::Update | Kind::Slice => 0.05,
            Kind::Call => 0.5,
            Kind::Start | Kind::Yield | Kind::Wake | Kind::Poll => 0.2,
            Kind::Reading => 0.05,
        };
        by_role * by_kind
    }
}

/// Whether some [polls](Knowledge::polls) are all made by one thread.
pub fn is_serial(polls: &[(Step, Vec<Step>)]) -> bool {
    (polls.windows(2)).all(|it| it[0].0.point.thread == it[1].0.point.thread)
}

#[derive(Default)]
pub struct Knowledge {
    pub sites: FxHashMap<SiteId, Site>,
    /// The plain accesses that have been found to race.
    pub racy: Vec<Address>,
    /// The C library's locked instructions, each with whether only the runtime has come to it. Those
    /// make most of all halts, and seldom a step.
    pub libc_locks: BTreeMap<Address, bool>,
    /// The instructions at which a thread halts for the sake of the store buffer alone.
    pub watched: FxHashSet<Address>,
    /// Those of them that a thread has come to, and that other runs can therefore do without.
    pub watched_in_vain: BTreeSet<Address>,
    /// Where the next search for races begins, if a run is too long to be searched whole.
    pub window_from: Option<SiteId>,
    /// The sites that such searches have covered.
    pub searched: FxHashSet<SiteId>,
    /// What the bytes are for, at each site that calls `getrandom`.
    pub purposes: FxHashMap<SiteId, Purpose>,
    /// For each site of a call that could be varied, the [code that wants it](crate::role::caller).
    pub callers: FxHashMap<SiteId, Option<Place>>,
    /// The program's own calls that each variation could change.
    pub opportunities: BTreeMap<(VariationId, SiteId), Place>,
    /// The variations whose side effects alone have failed a run.
    pub refuted: FxHashSet<VariationId>,
    /// The sleeps that a run has sat out, each by the site of its early end. One that guards
    /// against a hang is never among them.
    pub sleeps: FxHashSet<SiteId>,
    /// The longest wait with a timeout that another thread could have outlasted.
    pub longest_timeout: Duration,
    /// Whether the program starts other processes.
    pub forks: bool,
    /// Whether it has waited for a timer of its own accord.
    pub has_timers: bool,
    /// The [polls that have received data](crate::scheduler::History::receiving_polls) in the last run.
    pub last_receiving: Vec<Point>,
    /// The steps of the last run that has had all its switch points, and its [work](crate::scheduler::History::work).
    pub last_steps: Vec<Step>,
    pub last_work: Duration,
    /// How many threads have taken those steps, and how many of them each instruction has begun.
    pub last_threads: usize,
    pub last_accesses: FxHashMap<Address, u32>,
    /// The fewest ticks that a whole run has taken.
    pub least_ticks: Option<u64>,
}

/// The steps that touch each object, in order.
pub fn by_object(steps: &[Step]) -> FxHashMap<Object, Vec<&Step>> {
    let mut groups = FxHashMap::<_, Vec<_>>::default();
    for (object, step) in steps.iter().filter_map(|step| Some((step.object?, step))) {
        groups.entry(object).or_default().push(step);
    }
    groups
}

impl Knowledge {
    /// [`Site::weight`], or zero for a site that is not known.
    pub fn weight(&self, site: SiteId) -> f64 {
        self.sites.get(&site).map_or(0.0, Site::weight)
    }

    /// Whether a run with all its switch points is quick enough to be made freely.
    pub fn has_short_runs(&self) -> bool {
        self.last_work < Duration::from_millis(200)
    }

    /// The variations that the program has a use for, each with a site that it could change.
    pub fn variations(&self) -> impl Iterator<Item = (VariationId, Option<SiteId>)> {
        let at_calls = self
            .opportunities
            .keys()
            .map(|&(id, site)| (id, Some(site)));
        // The first thread has its stack and its heap before the runs part.
        at_calls.chain((self.last_threads > 1).then_some((VariationId::Addresses, None)))
    }

    /// The instructions of all accesses but that of one site, the most visited last.
    pub fn accesses_besides(&self, site: SiteId) -> Vec<Address> {
        let kept = self.sites.get(&site).and_then(|it| it.access);
        let sites = self.sites.values().filter(|it| it.access != kept);
        let mut all = Vec::from_iter(sites.filter_map(|it| Some((it.most_visits, it.access?))));
        all.sort_unstable();
        all.into_iter().map(|(_, pc)| pc).collect()
    }

    /// Whether a step polls a task that its runtime could as well poll later.
    pub fn is_poll(&self, step: &Step) -> bool {
        let site = || self.sites.get(&step.point.site);
        step.kind == Kind::Poll && site().is_some_and(|it| it.role == Role::Program)
    }

    /// The polls among some steps, each with the steps that it takes at the user's lines.
    pub fn polls<'a>(&self, steps: impl Iterator<Item = &'a Step>) -> Vec<(Step, Vec<Step>)> {
        let (mut polls, mut open) = (Vec::new(), FxHashMap::default());
        for step in steps {
            let site = self.sites.get(&step.point.site);
            if self.is_poll(step) {
                open.insert(step.point.thread, polls.len());
                polls.push((*step, Vec::new()));
            } else if site.is_some_and(|it| it.is_in_task && it.is_user())
                && let Some(&index) = open.get(&step.point.thread)
            {
                polls[index].1.push(*step);
            }
        }
        polls
    }

    /// Takes in a run, with the objects that the runtime used in it.
    pub fn absorb(&mut self, steps: Vec<Step>, runtimes: &FxHashSet<Object>) {
        self.last_threads = FxHashSet::from_iter(steps.iter().map(|it| it.point.thread)).len();
        self.last_accesses.clear();
        for Step { point, .. } in &steps {
            if let Some(site) = self.sites.get_mut(&point.site) {
                if let Some(pc) = site.access {
                    *self.last_accesses.entry(pc).or_default() += 1;
                }
                site.threads.insert(point.thread);
                site.most_visits = site.most_visits.max(point.visit);
            }
        }
        for (object, group) in by_object(&steps) {
            let first = group[0].point.thread;
            let is_shared = group.iter().any(|it| it.point.thread != first);
            let is_contended = is_shared && group.iter().any(|step| step.kind.writes());
            for step in group {
                if let Some(site) = self.sites.get_mut(&step.point.site) {
                    site.is_contended |= is_contended;
                    site.has_own_object |= !runtimes.contains(&object);
                }
            }
        }
        self.last_steps = steps;
    }
}
