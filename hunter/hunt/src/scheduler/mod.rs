//! Drives one run: offers the possible steps to a strategy, and takes the one that it chooses.
//!
//! Whatever is chosen, the run goes on: a thread that spins has to let the others run, as in fair
//! stateless model checking (Musuvathi and Qadeer, PLDI 2008), but only once its patience is spent.

mod halts;
mod race_window;
mod steps;
mod thread_state;

use std::rc::Rc;
use std::time::{Duration, Instant};

use reprise_abi::{Address, Moment, StreamId, ThreadId};
use reprise_recorder::directed::Execution;
use rustc_hash::{FxHashMap, FxHashSet};

use self::race_window::RaceWindow;
use self::thread_state::ThreadState;
use crate::code::{Code, Library};
use crate::knowledge::Knowledge;
use crate::leftovers::Leftovers;
use crate::limits::Stopwatch;
use crate::random::{Draws, Source};
use crate::sighting::Sighting;
use crate::step::{Choice, Conditions, Kind, Object, Point, Schedule, SiteId, Step, ThreadName};

type Result<T> = std::result::Result<T, reprise_recorder::Error>;

/// How many steps the others get for each turn of a thread that spins with a deadline. Its clock
/// runs on while they take them, so they must not have to alternate with it.
const BACKOFF: u32 = 200;
/// No more steps of a run are noted, since one that never ends would fill the memory.
const MOST_STEPS: usize = 250_000;

/// Says which step is next.
pub trait Chooser {
    /// The index of one of the offers.
    fn choose(&mut self, choice: Choice<'_>) -> usize;
}

/// What a search keeps from one run to the next.
#[derive(Default)]
pub struct SearchState {
    pub library: Library,
    pub knowledge: Knowledge,
    pub leftovers: Leftovers,
    /// The steps to describe in full, when they are on offer.
    pub sought: Vec<Point>,
}

impl SearchState {
    /// The switch points besides locked instructions.
    pub fn points(&self) -> impl Iterator<Item = Address> {
        (self.knowledge.racy.iter().copied()).chain(self.library.starts())
    }
}

/// What happened in a run.
#[derive(Default)]
pub struct History {
    pub schedule: Schedule,
    /// Each step of the schedule: who took it, when, and on what.
    pub details: Vec<(ThreadId, Moment, Step)>,
    /// The steps that were taken when another could have been.
    pub forks: Vec<Point>,
    pub sightings: FxHashMap<Point, Sighting>,
    /// How much time was let pass while a thread could run.
    pub delay: Duration,
    /// Whether the program's clock was put ahead.
    pub is_hurried: bool,
    /// Whether it was too long for every switch point to be found and heeded.
    pub is_sampled: bool,
    /// How much the search for races had to do.
    pub survey_work: u64,
    /// The random bytes that it took.
    pub draws: Draws,
}

pub struct Scheduler<'a, 't> {
    take: &'a mut Execution<'t>,
    search_state: &'a mut SearchState,
    conditions: Conditions,
    random: Source,
    survey: RaceWindow,
    codes: FxHashMap<(StreamId, usize), Rc<Code>>,
    /// By the number of the thread, from 1.
    thread_states: Vec<ThreadState>,
    /// The thread that took the last step, and the ticks that it has had in a row.
    current: ThreadId,
    turn_ticks: u64,
    /// The sites at which steps have been taken.
    reached: FxHashSet<SiteId>,
    /// The objects that the runtime has used.
    runtimes: FxHashSet<Object>,
    history: History,
}

impl<'a, 't> Scheduler<'a, 't> {
    pub fn new(
        take: &'a mut Execution<'t>,
        search_state: &'a mut SearchState,
        conditions: Conditions,
        random: Source,
        surveys: bool,
    ) -> Self {
        let survey = RaceWindow::new(surveys, &search_state.knowledge);
        take.survey(survey.is_on());
        take.mute_points(if conditions.splits_runtime {
            &[]
        } else {
            &search_state.knowledge.allocator
        });
        Self {
            survey,
            take,
            search_state,
            conditions,
            random,
            codes: FxHashMap::default(),
            thread_states: vec![ThreadState::new(ThreadName::MAIN)],
            current: ThreadId(1),
            turn_ticks: 0,
            reached: FxHashSet::default(),
            runtimes: FxHashSet::default(),
            history: History::default(),
        }
    }

    fn thread_state(&mut self, id: ThreadId) -> &mut ThreadState {
        &mut self.thread_states[id.0 as usize - 1]
    }

    /// Conducts the run to its end, or until it must be cut short.
    pub fn run_to_end(
        mut self,
        chooser: &mut dyn Chooser,
        watch: &mut Stopwatch<'_>,
    ) -> Result<History> {
        let mut ready = Vec::new();
        while watch.cut().is_none() && self.take.settle()? {
            ready.clear();
            ready.extend(self.take.ready());
            ready.sort_unstable();
            match ready
                .iter()
                .find(|&&id| self.thread_state(id).next.is_none())
            {
                Some(&id) => self.lead(id)?,
                None if ready.is_empty() => self.idle(watch)?,
                None if self.wakes_sleepers(&ready)? => {}
                None => self.decide(&ready, chooser, watch)?,
            }
        }
        Ok(self.close())
    }

    /// With no thread ready, time goes on to the next timer.
    fn idle(&mut self, watch: &mut Stopwatch<'_>) -> Result<()> {
        let Some((_, span)) = self.take.sleepers().next() else {
            let since = Instant::now();
            self.take.idle();
            watch.idle += since.elapsed();
            return Ok(());
        };
        let (before, since) = (self.take.skipped(), Instant::now());
        self.take.let_pass(span, self.take.now())?;
        watch.slept += since.elapsed();
        watch.count(self.take.skipped() - before);
        Ok(())
    }

    /// Lets time pass though threads are ready, as if they were slow.
    fn delay(&mut self, span: Duration, watch: &mut Stopwatch<'_>) -> Result<()> {
        let (since, start) = (Instant::now(), self.take.now());
        while !self.take.let_pass(span, start)? && self.take.settle()? && !watch.is_stopped() {}
        watch.discount(since.elapsed());
        self.history.delay += span;
        Ok(())
    }

    /// A thread that spins may be waiting for one that sleeps, which must then wake on time. Says
    /// whether any has.
    fn wakes_sleepers(&mut self, ready: &[ThreadId]) -> Result<bool> {
        let (is_alone, thread_state) = (ready == [self.current], self.thread_state(self.current));
        let (watches_clock, spins) = (thread_state.watches_clock(), thread_state.spins);
        let is_waiting = watches_clock || spins && is_alone && self.take.sleepers().count() > 0;
        if is_waiting && is_alone {
            self.take.count_spin();
        }
        Ok(is_waiting && self.take.fire_due()?)
    }

    /// Puts a thread that spins, or has had a long turn, behind the others that are ready.
    fn keep_fair(&mut self, ready: &[ThreadId]) {
        let (id, is_long) = (self.current, self.turn_ticks > self.conditions.longest_turn);
        let thread_state = self.thread_state(id);
        let watches_clock = thread_state.watches_clock();
        if watches_clock {
            (thread_state.readings, thread_state.backoff) = (0, BACKOFF);
        }
        if std::mem::take(&mut thread_state.spins) || is_long || watches_clock {
            thread_state.behind = ready.iter().copied().filter(|&it| it != id).collect();
            self.turn_ticks = 0;
            // No two may wait for each other.
            for other in &mut self.thread_states {
                other.behind.retain(|&ahead| ahead != id);
            }
        }
        for &id in ready {
            let behind = &mut self.thread_state(id).behind;
            behind.retain(|other| ready.binary_search(other).is_ok());
        }
    }

    fn decide(
        &mut self,
        ready: &[ThreadId],
        chooser: &mut dyn Chooser,
        watch: &mut Stopwatch<'_>,
    ) -> Result<()> {
        self.keep_fair(ready);
        let (mut threads, mut offers) = (Vec::new(), Vec::new());
        for &id in ready {
            let thread_state = self.thread_state(id);
            if let Some(step) = thread_state.next.filter(|_| thread_state.behind.is_empty()) {
                threads.push((id, Duration::ZERO));
                offers.push(step);
            }
        }
        let current = threads.iter().position(|&(id, _)| id == self.current);
        let allowance = self.conditions.allowance.saturating_sub(self.history.delay);
        for (id, span) in self
            .take
            .sleepers()
            .take_while(|&(_, span)| span <= allowance)
        {
            threads.push((id, span));
            offers.push(self.thread_state(id).wake());
        }
        for (&(id, _), step) in threads.iter().zip(&offers) {
            if self.search_state.sought.contains(&step.point)
                && !self.history.sightings.contains_key(&step.point)
            {
                let sighting = Sighting::new(&self.code(id), self.take, id, step);
                self.history.sightings.insert(step.point, sighting);
            }
        }
        let offers = &offers[..];
        let index = chooser.choose(Choice { offers, current });
        let ((id, span), step) = (threads[index], offers[index]);
        let passed_over = current.filter(|&current| current != index);
        if self.history.details.len() < MOST_STEPS {
            let history = &mut self.history;
            let preempted = passed_over.map(|it| offers[it].point);
            history.schedule.preemptions.extend(preempted);
            history.schedule.order.push(step.point);
            history
                .forks
                .extend((offers.len() > 1).then_some(step.point));
            history.details.push((id, self.take.moment(id), step));
        } else {
            self.history.is_sampled = true;
        }
        if std::mem::replace(&mut self.current, id) != id {
            self.turn_ticks = 0;
        }
        for &other in ready {
            let thread_state = self.thread_state(other);
            thread_state.backoff = thread_state.backoff.saturating_sub(1);
            if thread_state.backoff == 0 {
                thread_state.behind.retain(|&ahead| ahead != id);
            }
        }
        // A slice may end anywhere in a loop.
        if step.kind != Kind::Slice && self.reached.insert(step.point.site) {
            watch.note_progress();
        }
        self.survey.reach(step.point.site);
        self.take.survey(self.survey.is_on());
        if step.kind == Kind::Wake {
            return self.delay(span, watch);
        }
        if let Some((_, span)) = self
            .conditions
            .stall
            .take_if(|(site, _)| *site == step.point.site)
        {
            self.delay(span, watch)?;
        }
        // It may have been killed during the stall.
        let is_ready = self.take.ready().any(|ready| ready == id);
        if is_ready { self.proceed(id) } else { Ok(()) }
    }

    fn close(mut self) -> History {
        let untaken = self
            .thread_states
            .iter()
            .filter_map(|thread_state| thread_state.next);
        self.history.schedule.untaken = untaken.map(|step| step.point).collect();
        self.history.is_hurried = !self.take.skipped().is_zero();
        self.history.draws = self.random.draws;
        let knowledge = &mut self.search_state.knowledge;
        let steps: Vec<_> = self
            .history
            .details
            .iter()
            .map(|&(.., step)| step)
            .collect();
        self.survey.plan_next(knowledge, &steps);
        self.history.is_sampled |= knowledge.survey_from.is_some();
        self.history.survey_work = self.survey.races.work();
        let mut found = self.survey.races.found();
        // A race inside the allocator, or `memcpy`'s side of one, is not worth its stops.
        found.retain(|&pc| !self.codes.values().any(|code| code.is_libc(pc)));
        knowledge.racy.extend(found);
        knowledge.absorb(steps, &self.runtimes);
        let ticks = self.take.ticks();
        knowledge.least_ticks = Some(
            knowledge
                .least_ticks
                .map_or(ticks, |least| least.min(ticks)),
        );
        self.history
    }
}
