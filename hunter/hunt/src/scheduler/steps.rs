//! Runs a thread from one switch point to the next.

use reprise_abi::{Address, Memory, ThreadId};
use reprise_recorder::directed::Halt;

use super::Scheduler;
use super::thread_state::{Readings, ThreadState, Unfinished};
use crate::Result;
use crate::knowledge::Site;
use crate::step::{Kind, SiteId, mix};

impl Scheduler<'_, '_> {
    /// Has a thread take its next step.
    pub(super) fn proceed(&mut self, id: ThreadId) -> Result<()> {
        self.note_poll(id);
        self.buffer_stores(id);
        self.thread(id).proceed();
        let has_next = match self.thread(id).unfinished.take() {
            Some(Unfinished::Access(access)) => self.stops_before(id, access),
            Some(Unfinished::Load(address, len)) => self.load(id, address, len).is_some(),
            Some(Unfinished::Store(address, loaded)) => {
                let now = (self.execution.memory(id)).read_vec(address, loaded.len() as u64);
                if now.as_ref() != Ok(&loaded) {
                    self.execution.write(id, address, loaded);
                }
                false
            }
            None => false,
        };
        if has_next { Ok(()) } else { self.advance(id) }
    }

    /// A compiler turns an atomic load, add and store into one instruction that is not locked. Other
    /// processors can get in between its halves, so it makes two steps: the first only looks at the
    /// memory, and the second puts back what that saw before the instruction runs.
    fn load(&mut self, id: ThreadId, address: Address, len: u8) -> Option<()> {
        let loaded = (self.execution.memory(id))
            .read_vec(address, len.into())
            .ok()?;
        let load = self.thread(id).last()?;
        let sites = &mut self.search_state.knowledge.sites;
        let (site, like) = (SiteId(mix(load.point.site)), sites.get(&load.point.site)?);
        let store = Site::new(like.role, Kind::Write, like.place.clone());
        sites.entry(site).or_insert(store);
        self.search_state.marks.note_split(load.point.site, site);
        let (conditions, thread) = (self.conditions, self.thread(id));
        thread.arrive(site, Kind::Write, load.object, mix(&loaded), &conditions);
        thread.unfinished = Some(Unfinished::Store(address, loaded));
        Some(())
    }

    /// Runs a thread up to its next switch point, or until it waits.
    pub(super) fn advance(&mut self, id: ThreadId) -> Result<()> {
        loop {
            let births = self.execution.births();
            let halt = self.run(id)?;
            if halt == Halt::Off || self.stops_at(id, halt) {
                return Ok(());
            }
            // A new thread first runs up to its own code. The locks that it takes on its way would
            // else order it after all that its parent does next, and hide their races.
            let child = ThreadId(births + 1);
            let is_thread = self.execution.share_process(id, child) && !self.execution.is_ahead();
            if is_thread && self.thread(child).next.is_none() {
                return self.advance(child);
            }
        }
    }

    fn run(&mut self, id: ThreadId) -> Result<Halt> {
        if let Some(call) = self.thread(id).call.take() {
            self.vary(id, call);
        }
        // Any other thread may change what is on offer.
        self.stay.take_if(|_| id != self.current);
        if let Some(to) = self.thread(id).diversion.take() {
            self.execution.divert(id, to)?;
        }
        let code = self.code(id);
        let (births, before) = (self.execution.births(), self.execution.ticks());
        let (stream, readings) = (self.execution.moment(id).stream, self.execution.readings());
        let leeway = self.leeway(id);
        let seen = &mut |access| self.race_window.see(id, stream, access);
        let halt = self.execution.step(id, leeway, seen)?;
        self.end_stale_load(id, halt);
        if let Some(signal) = self.execution.take_interruption() {
            self.history.interruption = self.thread(id).last().map(|it| (it.point, signal));
        }
        let ticks = self.execution.ticks() - before;
        self.turn_ticks += ticks;
        let (count, thread) = (self.execution.readings() - readings, self.thread(id));
        match halt {
            Halt::Off => thread.readings = Readings::default(),
            _ => thread.readings.add(count, ticks),
        }
        self.execution.log_accesses(self.race_window.is_on());
        for child in (births + 1..=self.execution.births()).map(ThreadId) {
            let parent = self.thread(id);
            parent.children += 1;
            let mut thread = ThreadState::new(parent.name.child(parent.children));
            thread.has_prelude = code.has_spawn_hooks;
            if code.starts.is_empty() {
                thread.arrive(SiteId(0), Kind::Start, None, 0, &self.conditions);
            }
            if !self.execution.share_process(id, child) {
                self.search_state.knowledge.forks = true;
                let is_other = |it: ThreadId| {
                    it != id
                        && self
                            .threads
                            .get(it.0 as usize - 1)
                            .is_some_and(|it| !it.is_slow_child)
                };
                thread.is_slow_child =
                    self.conditions.slow_children && self.execution.ready().any(is_other);
            }
            if thread.is_slow_child {
                self.history.slow_fork = self.thread(id).last().map(|it| it.point);
            }
            self.threads.push(thread);
            self.race_window.races.spawn(id, child);
        }
        Ok(halt)
    }
}
