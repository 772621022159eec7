//! Drives one run: offers the possible steps to a strategy, and takes the one that it chooses.

mod deviations;
mod fairness;
mod halts;
mod race_window;
mod run_ahead;
mod steps;
mod store_buffer;
mod tasks;
mod thread_state;

use std::rc::Rc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, Moment, StreamId, ThreadId};
use reprise_recorder::directed::{Execution, Wait};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use self::race_window::RaceWindow;
use self::run_ahead::Marks;
pub use self::run_ahead::Stay;
use self::store_buffer::StoreBuffer;
use self::tasks::HeldTask;
use self::thread_state::ThreadState;
use crate::Result;
use crate::code::{Code, LoadedCode};
use crate::description::StepDescription;
use crate::knowledge::Knowledge;
use crate::limits::Stopwatch;
use crate::races::Races;
use crate::random::{Draws, Source};
use crate::step::{
    Choice, Conditions, Kind, Object, Point, Schedule, SiteId, Step, ThreadName, mix,
};
use crate::variation::{Variation, VariationId};

/// No more steps of a run are noted, since one that never ends would fill the memory.
const MOST_STEPS: usize = 250_000;

/// A thread outlasts no longer sleep than this, since confirming the failure takes as long.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// What a run, a thread, a halt and a tick cost a hunt.
const RUN_NANOS: u64 = 2_000_000;
const BIRTH_NANOS: u64 = 500_000;
const HALT_NANOS: u64 = 15_000;
const TICK_NANOS: u64 = 2;

/// Says which step is next.
pub trait Chooser {
    /// The index of one of the offers.
    fn choose(&mut self, choice: Choice<'_>) -> usize;

    /// For how long it is sure to go on with the thread whose step it has just chosen, if the other
    /// offers stay as they are. That thread then need not stop for each.
    fn stay(&self, _chosen: &Step) -> Option<Stay> {
        None
    }
}

/// What a search keeps from one run to the next.
#[derive(Default)]
pub struct SearchState {
    pub loaded_code: LoadedCode,
    pub knowledge: Knowledge,
    marks: Marks,
    races: Races,
    /// The steps to describe in full, when they are on offer.
    pub sought: Vec<Point>,
    /// Whether runs look for calls that could be varied, which takes some calls of our own.
    pub surveys: bool,
}

impl SearchState {
    /// The switch points besides locked instructions.
    pub fn points(&self) -> impl Iterator<Item = Address> {
        let known = self.knowledge.racy.iter().chain(&self.knowledge.watched);
        known.copied().chain(self.loaded_code.starts())
    }

    /// The switch points that a run passes without a halt.
    fn muted(&self, conditions: &Conditions) -> Vec<Address> {
        let known = &self.knowledge;
        let watched = known.watched_in_vain.iter().copied();
        let mut muted = Vec::from_iter(watched.filter(|it| !known.racy.contains(it)));
        match conditions.only_at {
            Some(site) => {
                // One instruction may be both a thread's start and its first access.
                let starts = FxHashSet::from_iter(self.loaded_code.starts());
                let others = known.accesses_besides(site).into_iter();
                muted.extend(others.filter(|it| !starts.contains(it)));
            }
            None if conditions.splits_runtime => {}
            None => {
                let locks = known.libc_locks.iter();
                muted.extend(locks.filter_map(|(&pc, &is_runtimes)| is_runtimes.then_some(pc)));
            }
        }
        muted
    }
}

/// What happened in a run.
#[derive(Default)]
pub struct History {
    pub conditions: Conditions,
    pub schedule: Schedule,
    /// Each step of the schedule: who took it, when, and on what.
    pub details: Vec<(ThreadId, Moment, Step)>,
    /// The steps that were taken when another could have been.
    pub forks: Vec<Point>,
    pub descriptions: FxHashMap<Point, StepDescription>,
    /// How much time was let pass while a thread could run.
    pub delay: Duration,
    /// The steps that were on offer meanwhile, and for how much of that time each was.
    pub lateness: IndexMap<Point, Duration, FxBuildHasher>,
    /// The first call at each site that the run's deviation has changed.
    pub deviated: Vec<StepDescription>,
    /// The last call that a signal has interrupted, and that signal.
    pub interruption: Option<(Point, i32)>,
    /// The task that was held, and how many steps had been taken by then.
    pub held_task: Option<(Object, usize)>,
    /// The polls that have resumed a task, and begun by reading what has come over TCP.
    pub receiving_polls: Vec<Point>,
    /// The last call that has started a slow child.
    pub slow_fork: Option<Point>,
    /// How long it has waited for its timers, or would have.
    pub waits: Duration,
    /// Whether the program's clock was put ahead.
    pub has_skipped_time: bool,
    /// Whether that clock was virtual to the end.
    pub is_virtual: bool,
    /// Whether its schedule has failed with real waits too, in another run.
    pub fails_waiting: bool,
    /// The shortest timer that it has left to the kernel.
    pub kernel_timer: Option<Duration>,
    /// About how long an idle machine takes for it, without its waits. Unlike its time, that repeats.
    pub work: Duration,
    /// Whether it was too long for every switch point to be found and heeded.
    pub is_sampled: bool,
    /// How many instructions were known to race when it ran. Those found later were no steps in it.
    pub known_racy: usize,
    /// How much the search for races had to do.
    pub race_work: u64,
    /// The random bytes that it took.
    pub draws: Draws,
}

impl History {
    fn note_wait(&mut self, steps: &[Step], span: Duration) {
        for step in steps {
            *self.lateness.entry(step.point).or_default() += span;
        }
    }
}

pub struct Scheduler<'a, 't> {
    execution: &'a mut Execution<'t>,
    search_state: &'a mut SearchState,
    conditions: Conditions,
    random: Source,
    variations: Vec<(VariationId, Box<dyn Variation>)>,
    race_window: RaceWindow,
    held_task: Option<HeldTask>,
    /// The tasks that have been polled.
    polled: FxHashSet<(SiteId, Object)>,
    store_buffer: Option<StoreBuffer>,
    codes: FxHashMap<(StreamId, usize), Rc<Code>>,
    /// By the number of the thread, from 1.
    threads: Vec<ThreadState>,
    /// The thread that took the last step, and the ticks that it has had in a row.
    current: ThreadId,
    turn_ticks: u64,
    /// The ticks that threads have run for while they read the clock over and over.
    stamped_ticks: u64,
    /// What the chooser has said of that thread's next steps, and how many threads were ready then.
    stay: Option<(Stay, usize)>,
    /// The sites at which steps have been taken.
    reached: FxHashSet<SiteId>,
    /// The objects that the runtime has used.
    runtimes: FxHashSet<Object>,
    history: History,
}

impl<'a, 't> Scheduler<'a, 't> {
    pub fn new(
        execution: &'a mut Execution<'t>,
        search_state: &'a mut SearchState,
        conditions: Conditions,
        random: Source,
        logs_accesses: bool,
    ) -> Self {
        let races = std::mem::take(&mut search_state.races);
        let race_window = RaceWindow::new(logs_accesses, &search_state.knowledge, races);
        execution.log_accesses(race_window.is_on());
        if conditions.stall.is_some() {
            execution.halt_at_readings();
        }
        let store_buffer = StoreBuffer::under(&conditions);
        execution.mute_points(match store_buffer {
            // Any lock empties the buffer, so none may pass unseen.
            Some(_) => Vec::new(),
            None => search_state.muted(&conditions),
        });
        let mut variations = Vec::new();
        for id in VariationId::ALL {
            let mut variation = id.create();
            let tried = conditions.deviation.filter(|it| it.variation == id);
            if let Some(deviation) = tried {
                variation.prepare(execution, mix((conditions.entropy, deviation.value)));
            }
            variations.extend((tried.is_some() || search_state.surveys).then_some((id, variation)));
        }
        Self {
            variations,
            race_window,
            held_task: None,
            polled: FxHashSet::default(),
            store_buffer,
            execution,
            search_state,
            conditions,
            random,
            codes: FxHashMap::default(),
            threads: vec![ThreadState::new(ThreadName::MAIN)],
            current: ThreadId(1),
            turn_ticks: 0,
            stamped_ticks: 0,
            stay: None,
            reached: FxHashSet::default(),
            runtimes: FxHashSet::default(),
            history: History {
                conditions,
                ..History::default()
            },
        }
    }

    fn thread(&mut self, id: ThreadId) -> &mut ThreadState {
        &mut self.threads[id.0 as usize - 1]
    }

    /// Drives the run to its end, or until it must be cut short.
    pub fn run_to_end(
        mut self,
        chooser: &mut dyn Chooser,
        watch: &mut Stopwatch<'_>,
    ) -> Result<History> {
        let mut ready = Vec::new();
        while watch.cut().is_none() && self.execution.settle()? {
            ready.clear();
            ready.extend(self.execution.ready());
            ready.sort_unstable();
            let without_step = ready.iter().find(|&&id| self.thread(id).next.is_none());
            match without_step {
                Some(&id) => self.advance(id)?,
                None if ready.is_empty() => self.idle(watch)?,
                None if self.wakes_sleepers(&ready)? || self.waits_for_task(watch)? => {}
                None => self.decide(&ready, chooser, watch)?,
            }
            watch.work = self.work();
        }
        Ok(self.close())
    }

    /// With no thread ready, time goes on to the next timer.
    fn idle(&mut self, watch: &mut Stopwatch<'_>) -> Result<()> {
        let Some((id, span)) = self.execution.sleepers().next() else {
            let since = Instant::now();
            self.execution.idle();
            watch.idle += since.elapsed();
            return Ok(());
        };
        let call = Call::from_registers(self.execution.registers(id)).sysno();
        if let Some(Sysno::nanosleep | Sysno::clock_nanosleep) = call {
            let site = self.thread(id).wake().point.site;
            self.search_state.knowledge.sleeps.insert(site);
        }
        let (before, since) = (self.execution.skipped(), Instant::now());
        let wait = self.execution.wait_for_sleepers(span);
        if self.execution.let_pass(wait)? {
            self.history.waits += span;
        }
        watch.slept += since.elapsed();
        watch.count(self.execution.skipped() - before);
        Ok(())
    }

    /// Whether a thread's wait may end while others could run, though it is beyond the allowance.
    /// A sleep orders nothing, however long it is.
    fn may_outlast(&self, id: ThreadId, span: Duration) -> bool {
        let site = || self.threads[id.0 as usize - 1].wake().point.site;
        self.conditions.outlasts_sleep
            && span <= LONGEST_SLEEP
            && self.history.delay < self.conditions.allowance
            && self.search_state.knowledge.sleeps.contains(&site())
    }

    /// Lets time pass though threads are ready, as if they were slow.
    fn delay(&mut self, span: Duration, wait: Wait, watch: &mut Stopwatch<'_>) -> Result<()> {
        let since = Instant::now();
        while !self.execution.let_pass(wait)? && self.execution.settle()? && !watch.is_stopped() {}
        self.history.waits += span;
        watch.discount(since.elapsed());
        self.history.delay += span;
        Ok(())
    }

    fn decide(
        &mut self,
        ready: &[ThreadId],
        chooser: &mut dyn Chooser,
        watch: &mut Stopwatch<'_>,
    ) -> Result<()> {
        // A thread that has run ahead can only go on. It stops there in later runs, if it spins.
        let is_ahead = self.execution.is_ahead();
        if !is_ahead || ready.len() == 1 {
            self.keep_fair(ready);
        }
        let (mut threads, mut offers) = (Vec::new(), Vec::new());
        let is_prompt = |it: &ThreadState| it.behind.is_empty() && !it.is_slow_child;
        let has_prompt = ready.iter().any(|&id| is_prompt(self.thread(id)));
        for &id in ready {
            let thread = self.thread(id);
            let may_go = is_prompt(thread) || !has_prompt && thread.behind.is_empty();
            if let Some(step) = thread.next.filter(|_| may_go) {
                threads.push((id, Duration::ZERO));
                offers.push(step);
            }
        }
        let current = threads.iter().position(|&(id, _)| id == self.current);
        let allowance = self.conditions.allowance.saturating_sub(self.history.delay);
        let runnable = offers.len();
        for (index, (id, span)) in self.execution.sleepers().enumerate() {
            if span > allowance && (index > 0 || !self.may_outlast(id, span)) {
                let longest = &mut self.search_state.knowledge.longest_timeout;
                *longest = span.max(*longest);
                break;
            }
            threads.push((id, span));
            offers.push(self.thread(id).wake());
        }
        for (&(id, _), step) in threads.iter().zip(&offers) {
            if self.search_state.sought.contains(&step.point)
                && !self.history.descriptions.contains_key(&step.point)
            {
                let description = StepDescription::new(&self.code(id), self.execution, id, step);
                self.history.descriptions.insert(step.point, description);
            }
        }
        let offers = &offers[..];
        let chosen = chooser.choose(Choice { offers, current });
        let index = current.filter(|_| is_ahead).unwrap_or(chosen);
        let ((id, span), step) = (threads[index], offers[index]);
        tracing::trace!(thread = %id, at = %self.execution.moment(id), kind = ?step.kind, "step");
        let is_steady = index == chosen && runnable == ready.len() && step.kind != Kind::Wake;
        let stay = is_steady.then(|| chooser.stay(&step)).flatten();
        self.stay = stay.map(|it| (it, runnable));
        let passed_over = current.filter(|&current| current != index);
        if self.history.details.len() < MOST_STEPS {
            let history = &mut self.history;
            let preempted = passed_over.map(|it| offers[it].point);
            history.schedule.preemptions.extend(preempted);
            history.schedule.order.push(step.point);
            history
                .forks
                .extend((offers.len() > 1).then_some(step.point));
            history.details.push((id, self.execution.moment(id), step));
        } else {
            self.history.is_sampled = true;
        }
        if std::mem::replace(&mut self.current, id) != id {
            self.turn_ticks = 0;
        }
        for &other in ready {
            let thread = self.thread(other);
            thread.backoff = thread.backoff.saturating_sub(1);
            if thread.backoff == 0 {
                thread.behind.retain(|&ahead| ahead != id);
            }
        }
        // A slice may end anywhere in a loop.
        if step.kind != Kind::Slice && self.reached.insert(step.point.site) {
            watch.note_progress();
        }
        self.race_window.reach(step.point.site);
        self.execution.log_accesses(self.race_window.is_on());
        if step.kind == Kind::Wake {
            if self.history.details.len() < MOST_STEPS {
                self.history.note_wait(&offers[..runnable], span);
            }
            return self.delay(span, self.execution.wait_for_sleepers(span), watch);
        }
        let stall = &mut self.conditions.stall;
        if let Some((_, span)) = stall.take_if(|(hold, _)| hold.catches(step.point)) {
            let span = span.saturating_sub(self.history.delay);
            self.history.note_wait(&[step], span);
            self.delay(span, self.execution.wait_for(span), watch)?;
        }
        // It may have been killed during the stall.
        let is_ready = self.execution.ready().any(|ready| ready == id);
        if is_ready { self.proceed(id) } else { Ok(()) }
    }

    /// The [work](History::work) of the run so far.
    fn work(&self) -> Duration {
        let (halts, births) = (self.execution.halts(), u64::from(self.execution.births()));
        let ticks = self.execution.ticks();
        Duration::from_nanos(
            RUN_NANOS + births * BIRTH_NANOS + halts * HALT_NANOS + ticks * TICK_NANOS,
        )
    }

    fn close(mut self) -> History {
        let untaken = self.threads.iter().filter_map(|it| it.next);
        self.history.schedule.untaken = untaken.map(|step| step.point).collect();
        self.history.has_skipped_time = !self.execution.skipped().is_zero();
        self.history.is_virtual = self.execution.is_virtual();
        self.history.work = self.work();
        self.history.draws = self.random.draws;
        self.history.known_racy = self.search_state.knowledge.racy.len();
        match self.conditions.sees_all_accesses() {
            true => self.add_to_knowledge(),
            // Its few steps would give a wrong picture of the program.
            false => self.history.is_sampled = true,
        }
        self.search_state.races = self.race_window.races;
        self.history
    }

    fn add_to_knowledge(&mut self) {
        let knowledge = &mut self.search_state.knowledge;
        let steps = Vec::from_iter(self.history.details.iter().map(|&(.., step)| step));
        self.race_window.plan_next(knowledge, &steps);
        self.history.is_sampled |= knowledge.window_from.is_some();
        self.history.race_work = self.race_window.races.work();
        // A race inside the allocator, or `memcpy`'s side of one, is not worth its stops.
        let is_wanted = |&&pc: &&Address| !self.codes.values().any(|code| code.is_libc(pc));
        (knowledge.racy).extend(self.race_window.races.found().iter().filter(is_wanted));
        knowledge.has_timers |= !self.history.waits.is_zero() && self.history.delay.is_zero();
        knowledge
            .last_receiving
            .clone_from(&self.history.receiving_polls);
        knowledge.absorb(steps, &self.runtimes);
        knowledge.last_work = self.history.work;
        let least = knowledge.least_ticks.get_or_insert(u64::MAX);
        *least = self.execution.ticks().min(*least);
    }
}
