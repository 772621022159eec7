//! Having a thread take a step, and leading it on to its next.

use reprise_abi::{Address, ThreadId};
use reprise_recorder::directed::Halt;

use super::thread_state::{ThreadState, Unfinished};
use super::{Result, Scheduler};
use crate::knowledge::Site;
use crate::step::{Kind, SiteId, mix};

impl Scheduler<'_, '_> {
    /// Has a thread take its next step.
    pub(super) fn proceed(&mut self, id: ThreadId) -> Result<()> {
        self.thread_state(id).proceed();
        let has_next = match self.thread_state(id).unfinished.take() {
            Some(Unfinished::Access(touch)) => self.stops_before(id, touch),
            Some(Unfinished::Load(address, len)) => self.load(id, address, len).is_some(),
            Some(Unfinished::Store(address, loaded)) => {
                let now = self.take.memory(id).read_vec(address, loaded.len() as u64);
                if now.as_ref() != Ok(&loaded) {
                    self.take.write(id, address, loaded);
                }
                false
            }
            None => false,
        };
        if has_next { Ok(()) } else { self.lead(id) }
    }

    /// A compiler turns an atomic load, add and store into one instruction that is not locked. Other
    /// processors can get in between its halves, so it makes two steps: the first only looks at the
    /// memory, and the second puts back what that saw before the instruction runs.
    fn load(&mut self, id: ThreadId, address: Address, len: u8) -> Option<()> {
        let loaded = self.take.memory(id).read_vec(address, len.into()).ok()?;
        let (load, sites) = (
            self.thread_state(id).last()?,
            &mut self.search_state.knowledge.sites,
        );
        let (site, like) = (SiteId(mix(load.point.site)), sites.get(&load.point.site)?);
        let store = Site::new(like.role, Kind::Write, like.line.clone());
        sites.entry(site).or_insert(store);
        let (conditions, thread_state) = (self.conditions, self.thread_state(id));
        thread_state.arrive(site, Kind::Write, load.object, mix(&loaded), &conditions);
        thread_state.unfinished = Some(Unfinished::Store(address, loaded));
        Some(())
    }

    /// Runs a thread up to its next switch point, or until it waits.
    pub(super) fn lead(&mut self, id: ThreadId) -> Result<()> {
        loop {
            let halt = self.run(id)?;
            if halt == Halt::Off || self.stops_at(id, halt) {
                return Ok(());
            }
        }
    }

    fn run(&mut self, id: ThreadId) -> Result<Halt> {
        let (code, births, before) = (self.code(id), self.take.births(), self.take.ticks());
        let (stream, readings) = (self.take.moment(id).stream, self.take.readings());
        let halt = self
            .take
            .step(id, &mut |touch| self.survey.see(id, stream, touch))?;
        self.turn_ticks += self.take.ticks() - before;
        let (readings, thread_state) = (self.take.readings() - readings, self.thread_state(id));
        thread_state.readings = match halt {
            Halt::Off => 0,
            _ => thread_state.readings + readings,
        };
        self.take.survey(self.survey.is_on());
        for child in (births + 1..=self.take.births()).map(ThreadId) {
            let parent = self.thread_state(id);
            parent.children += 1;
            let mut thread_state = ThreadState::new(parent.actor.child(parent.children));
            thread_state.has_prelude = code.has_spawn_hooks;
            if code.starts.is_empty() {
                thread_state.arrive(SiteId(0), Kind::Start, None, 0, &self.conditions);
            }
            self.thread_states.push(thread_state);
            self.survey.races.spawn(id, child);
        }
        Ok(halt)
    }
}
