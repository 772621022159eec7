//! The program's threads, which take turns on one kernel thread.

use std::collections::BTreeMap;
use std::rc::Rc;

use reprise_abi::{Address, Pid, Registers, ThreadId, VectorState};
use reprise_machine::journal::Entry;
use reprise_machine::{Context, Machine, Pause, ResumeRequest, Slot, Tracee};

use crate::{Error, Result};

/// A thread of the program, at the moment where the replay stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadView {
    /// Its number in the trace.
    pub id: ThreadId,
    /// The kernel's number for it, in the recording.
    pub tid: Pid,
    /// Its registers.
    pub registers: Registers,
    /// Whether it has begun its next instruction, a system call that has yet to return.
    pub in_call: bool,
    /// The word that is cleared when it exits, and that a `join` waits on. It may be null.
    pub clear_tid: Address,
}

#[derive(Clone)]
pub struct Threads {
    pub running: ThreadView,
    /// Its vector registers.
    vectors: Rc<VectorState>,
    waiting: BTreeMap<ThreadId, (ThreadView, Rc<VectorState>)>,
}

impl Threads {
    /// With the vector registers that a new program has.
    pub fn new(vectors: VectorState) -> Self {
        Self {
            running: ThreadView::default(),
            vectors: vectors.into(),
            waiting: BTreeMap::new(),
        }
    }

    /// Leaves one thread, which has the running one's registers.
    pub fn start(&mut self, id: ThreadId, tid: Pid) {
        self.waiting.clear();
        self.running = ThreadView {
            id,
            tid,
            in_call: false,
            ..self.running
        };
    }

    /// Adds one with the running thread's vector registers.
    pub fn spawn(&mut self, thread: ThreadView) {
        (self.waiting).insert(thread.id, (thread, self.vectors.clone()));
    }

    pub fn count(&self) -> usize {
        1 + self.waiting.len()
    }

    pub fn has(&self, id: ThreadId) -> bool {
        id == self.running.id || self.waiting.contains_key(&id)
    }

    pub fn retire(&mut self, id: ThreadId) {
        self.waiting.remove(&id);
    }

    pub fn set_vectors(&mut self, tracee: &Tracee, vectors: &VectorState) -> Result<()> {
        self.vectors = tracee.adopt_vectors(vectors)?.into();
        Ok(())
    }

    pub fn switch(&mut self, to: ThreadId) -> Result<()> {
        let next = self.waiting.remove(&to);
        let (next, vectors) = next.ok_or(Error::Nonsense("a thread runs before it is born"))?;
        let last = std::mem::replace(&mut self.running, next);
        let saved = std::mem::replace(&mut self.vectors, vectors);
        self.waiting.insert(last.id, (last, saved));
        Ok(())
    }

    /// Runs the running thread. The journal may switch among those of `slots`, unless that is empty.
    pub fn run(
        &mut self,
        machine: &mut Machine,
        tracee: &mut Tracee,
        slots: &[ThreadId],
        request: ResumeRequest,
    ) -> Result<Pause> {
        let context_of = |view: &ThreadView, vectors: &Rc<_>| Context {
            registers: view.registers,
            vectors: Rc::clone(vectors),
        };
        let mut slot = Slot(0);
        for (index, id) in slots.iter().enumerate() {
            match self.waiting.get(id) {
                Some((view, vectors)) => {
                    machine.fill_slot(Slot(index), &context_of(view, vectors), view.in_call)
                }
                None => slot = Slot(index),
            }
        }
        machine.use_slots(slots.len(), slot);
        let mut context = context_of(&self.running, &self.vectors);
        let pause = machine.run(tracee, &mut context, request)?;

        // For each slot that has been left, whether that was last done in a call.
        let mut left = vec![None; slots.len()];
        let journal = machine.journal().take_while(|_| !slots.is_empty());
        for switch in journal.filter(Entry::is_switch) {
            left[slot.0] = Some(switch.number == Entry::SWITCH_IN_CALL);
            slot = Slot(switch.result as usize % slots.len());
        }
        if let Some(&id) = slots.get(slot.0).filter(|&&id| id != self.running.id) {
            self.switch(id)?;
            self.running.in_call = false;
        }
        (self.running.registers, self.vectors) = (context.registers, context.vectors);
        for (index, (id, in_call)) in slots.iter().zip(left).enumerate() {
            if let (Some(in_call), Some((view, vectors))) = (in_call, self.waiting.get_mut(id)) {
                let context = machine.context_in(Slot(index));
                (view.registers, view.in_call, *vectors) =
                    (context.registers, in_call, context.vectors);
            }
        }
        Ok(pause)
    }

    pub fn view(&self, id: ThreadId) -> &ThreadView {
        self.waiting
            .get(&id)
            .map_or(&self.running, |(view, _)| view)
    }

    /// All of them, in the order of their birth.
    pub fn views(&self) -> Vec<ThreadView> {
        let waiting = self.waiting.values().map(|(view, _)| *view);
        let mut views: Vec<_> = waiting.chain([self.running]).collect();
        views.sort_by_key(|view| view.id);
        views
    }

    pub fn vectors(&self, id: ThreadId) -> Option<&VectorState> {
        match id == self.running.id {
            true => Some(&self.vectors),
            false => Some(&self.waiting.get(&id)?.1),
        }
    }
}
