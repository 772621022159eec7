//! The program's threads, which take turns on one kernel thread.

use std::collections::BTreeMap;
use std::rc::Rc;

use reprise_abi::{Address, Pid, Registers, ThreadId, VectorState};
use reprise_machine::{Machine, Pause, ResumeRequest, Tracee};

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

/// A thread's vector registers, or `None` if they are in the processor.
type SavedVectors = Option<Rc<VectorState>>;

#[derive(Clone, Default)]
pub struct Threads {
    /// Its segment bases are in the processor.
    pub running: ThreadView,
    /// Its vector registers get there only when it next runs.
    own: SavedVectors,
    /// Until then, this thread's are still there.
    resident: ThreadId,
    waiting: BTreeMap<ThreadId, (ThreadView, SavedVectors)>,
}

impl Threads {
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
    pub fn spawn(&mut self, tracee: &Tracee, thread: ThreadView) -> Result<()> {
        let vectors = saved_vectors(tracee, &self.own)?.into();
        self.waiting.insert(thread.id, (thread, Some(vectors)));
        Ok(())
    }

    pub fn count(&self) -> usize {
        1 + self.waiting.len()
    }

    pub fn retire(&mut self, id: ThreadId) {
        self.waiting.remove(&id);
    }

    pub fn set_registers(&mut self, tracee: &Tracee, registers: Registers) -> Result<()> {
        self.running.registers = registers;
        Ok(tracee.set_bases((registers.fs_base, registers.gs_base))?)
    }

    pub fn set_vectors(&mut self, tracee: &Tracee, vectors: &VectorState) -> Result<()> {
        if self.own.is_some() {
            self.displace(tracee.vectors()?);
        }
        Ok(tracee.set_vectors(vectors)?)
    }

    /// Remembers that the running thread's vector registers replace these in the processor.
    fn displace(&mut self, vectors: VectorState) {
        self.own = None;
        if let Some((_, saved)) = self.waiting.get_mut(&self.resident) {
            *saved = Some(vectors.into());
        }
    }

    pub fn switch(&mut self, tracee: &Tracee, to: ThreadId) -> Result<()> {
        let next = self.waiting.remove(&to);
        let (next, vectors) = next.ok_or(Error::Nonsense("a thread runs before it is born"))?;
        let last = std::mem::replace(&mut self.running, next);
        let saved = std::mem::replace(&mut self.own, vectors);
        if saved.is_none() {
            self.resident = last.id;
        }
        self.waiting.insert(last.id, (last, saved));
        match next.registers.gs_base == last.registers.gs_base {
            true => Ok(tracee.set_fs_base(next.registers.fs_base)?),
            false => self.set_registers(tracee, next.registers),
        }
    }

    /// Runs the running thread.
    pub fn run(
        &mut self,
        machine: &mut Machine,
        tracee: &mut Tracee,
        request: ResumeRequest,
    ) -> Result<Pause> {
        let registers = &mut self.running.registers;
        let Some(vectors) = &self.own else {
            return Ok(machine.run(tracee, registers, request)?);
        };
        let (pause, replaced) = machine.run_with_vectors(tracee, (registers, vectors), request)?;
        if let Some(replaced) = replaced {
            self.displace(replaced);
        }
        Ok(pause)
    }

    /// All of them, in the order of their birth.
    pub fn views(&self) -> Vec<ThreadView> {
        let waiting = self.waiting.values().map(|(view, _)| *view);
        let mut views: Vec<_> = waiting.chain([self.running]).collect();
        views.sort_by_key(|view| view.id);
        views
    }

    pub fn vectors(&self, tracee: &Tracee, id: ThreadId) -> Option<VectorState> {
        let saved = match id == self.running.id {
            true => &self.own,
            false => &self.waiting.get(&id)?.1,
        };
        saved_vectors(tracee, saved).ok()
    }
}

fn saved_vectors(tracee: &Tracee, saved: &SavedVectors) -> Result<VectorState> {
    match saved {
        Some(vectors) => Ok(VectorState::clone(vectors)),
        None => Ok(tracee.vectors()?),
    }
}
