//! The program's threads, which take turns on one kernel thread.

use std::collections::BTreeMap;
use std::rc::Rc;

use reprise_abi::{Address, Pid, Registers, ThreadId, VectorState};
use reprise_machine::Tracee;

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

#[derive(Clone, Default)]
pub struct Threads {
    /// Its vector registers and segment bases are in the processor.
    pub running: ThreadView,
    waiting: BTreeMap<ThreadId, (ThreadView, Rc<VectorState>)>,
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

    pub fn spawn(&mut self, thread: ThreadView, vectors: VectorState) {
        self.waiting.insert(thread.id, (thread, vectors.into()));
    }

    pub fn count(&self) -> usize {
        1 + self.waiting.len()
    }

    pub fn retire(&mut self, id: ThreadId) {
        self.waiting.remove(&id);
    }

    /// The program can change them without a system call.
    pub fn read_bases(&mut self, tracee: &Tracee) -> Result<()> {
        let registers = &mut self.running.registers;
        (registers.fs_base, registers.gs_base) = tracee.bases()?;
        Ok(())
    }

    pub fn set_registers(&mut self, tracee: &Tracee, registers: Registers) -> Result<()> {
        self.running.registers = registers;
        Ok(tracee.set_bases((registers.fs_base, registers.gs_base))?)
    }

    pub fn switch(&mut self, tracee: &Tracee, to: ThreadId) -> Result<()> {
        let next = self.waiting.remove(&to);
        let (next, vectors) = next.ok_or(Error::Nonsense("a thread runs before it is born"))?;
        self.read_bases(tracee)?;
        self.spawn(self.running, tracee.vectors()?);
        self.running = next;
        tracee.set_vectors(&vectors)?;
        self.set_registers(tracee, next.registers)
    }

    /// All of them, in the order of their birth.
    pub fn views(&self) -> Vec<ThreadView> {
        let waiting = self.waiting.values().map(|(view, _)| *view);
        let mut views: Vec<_> = waiting.chain([self.running]).collect();
        views.sort_by_key(|view| view.id);
        views
    }

    pub fn vectors(&self, tracee: &Tracee, id: ThreadId) -> Option<VectorState> {
        match id == self.running.id {
            true => tracee.vectors().ok(),
            false => Some(VectorState::clone(&self.waiting.get(&id)?.1)),
        }
    }
}
