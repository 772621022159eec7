//! Threads and processes: the part of the kernel's state that we keep ourselves.

use std::ops::{Deref, DerefMut, Index, IndexMut};
use std::rc::Rc;
use std::time::Instant;

use reprise_abi::{Address, Moment, Pid, Registers, SignalSet, StreamId, ThreadId, VectorState};
use reprise_cpu::frame::{Action, AltStack, Trap};
use reprise_machine::{Context, Stop, Tracee};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::model::clock::Timer;
use crate::model::descriptors::Descriptors;
use crate::model::futex::FutexKey;
use crate::model::pending::PendingSyscall;
use crate::model::timers::Timers;

/// A map that can also be indexed for writing, by a key that must be in it.
pub struct Table<K, V>(FxHashMap<K, V>);

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Copy, V> Table<K, V> {
    /// A list of the keys, which lets the table change meanwhile.
    pub fn ids(&self) -> Vec<K> {
        self.0.keys().copied().collect()
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = FxHashMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V> DerefMut for Table<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Eq + std::hash::Hash, V> Index<K> for Table<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        &self.0[&key]
    }
}

impl<K: Eq + std::hash::Hash, V> IndexMut<K> for Table<K, V> {
    fn index_mut(&mut self, key: K) -> &mut V {
        self.0.get_mut(&key).expect("only the living are looked up")
    }
}

/// What a thread is doing.
#[derive(Default)]
pub enum State {
    /// It can run its next instruction.
    #[default]
    Ready,
    /// It is in a real system call.
    InKernel(Box<PendingSyscall>),
    /// It waits on one of our futexes, until its timer if any.
    OnFutex(FutexKey, Option<Timer>),
    /// Its call has this result, which the program has yet to see.
    Returning(Box<PendingSyscall>, i64),
}

/// Where a thread is, in the terms that an event records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub pc: Address,
    pub digest: u32,
    pub begun: bool,
}

pub struct Thread {
    pub tracee: Tracee,
    pub pid: Pid,
    pub stream: StreamId,
    pub state: State,
    pub registers: Registers,
    pub vectors: Rc<VectorState>,
    /// Whether it has begun its next instruction.
    pub begun: bool,
    pub born: Instant,
    /// The ticks that were left of its timeslice when it went into the kernel.
    pub unused_ticks: u64,
    pub is_queued: bool,
    /// Whether its last run was a long one, without a call.
    pub is_computing: bool,
    /// Whether it may run on another's kernel thread. After most calls it must first run on its own,
    /// where a signal may be waiting.
    pub may_borrow: bool,
    /// Whether it sleeps in the kernel, only so that a signal can reach it.
    pub is_parked: bool,
    pub mask: SignalSet,
    pub alt_stack: AltStack,
    pub trap: Trap,
    /// Where a timer's signal last interrupted it.
    pub last_timed: Option<Location>,
    /// Where its call was last made again, since it may have failed on a [hidden](crate::paging) page.
    pub retried_at: Option<Moment>,
    /// The word to clear when it exits.
    pub clear_tid: Address,
    pub robust_list: Address,
    /// Whether the kernel has yet to be told of that list.
    pub has_new_robust_list: bool,
    /// Whether it has set `no_new_privs`, which we have set for all in any case.
    pub has_no_new_privs: bool,
    /// The CPUs that it believes it may use.
    pub affinity: Rc<[u8]>,
    /// The switch point or call that it was last halted before, in a directed run.
    pub halted: Option<(Address, Stop)>,
}

impl Thread {
    pub fn new(tracee: Tracee, pid: Pid, mask: SignalSet, affinity: Rc<[u8]>) -> Self {
        Self {
            tracee,
            pid,
            stream: StreamId::default(),
            state: State::Ready,
            registers: Registers::default(),
            vectors: Rc::default(),
            begun: false,
            born: Instant::now(),
            unused_ticks: 0,
            is_queued: false,
            is_computing: false,
            may_borrow: false,
            is_parked: false,
            mask,
            alt_stack: AltStack::default(),
            trap: Trap::default(),
            last_timed: None,
            retried_at: None,
            clear_tid: Address::NULL,
            robust_list: Address::NULL,
            has_new_robust_list: false,
            has_no_new_privs: false,
            affinity,
            halted: None,
        }
    }

    pub fn tid(&self) -> Pid {
        self.tracee.tid()
    }

    pub fn location(&self) -> Location {
        Location {
            pc: self.registers.pc,
            digest: self.registers.digest(),
            begun: self.begun,
        }
    }

    pub fn context(&self) -> Context {
        Context {
            registers: self.registers,
            vectors: self.vectors.clone(),
        }
    }

    pub fn set_context(&mut self, context: Context) {
        (self.registers, self.vectors) = (context.registers, context.vectors);
    }

    /// The timer that it waits for, if that is ours to fire.
    pub fn timer(&self) -> Option<Timer> {
        match &self.state {
            State::OnFutex(_, timer) => *timer,
            State::InKernel(pending) => pending.timer,
            _ => None,
        }
    }

    /// Whether we hold it at a stop, where no signal reaches it.
    pub fn is_held(&self) -> bool {
        !self.is_parked && !matches!(self.state, State::InKernel(_))
    }

    pub fn park(&mut self) -> Result<()> {
        if self.is_held() {
            self.restore_mask()?;
            self.tracee.park()?;
            self.is_parked = true;
        }
        Ok(())
    }

    pub fn unpark(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_parked) {
            self.tracee.unpark()?;
        }
        Ok(())
    }

    /// Gives the real call that it is in, if any, its result.
    pub fn return_from_kernel(&mut self, result: i64) {
        self.state = match std::mem::take(&mut self.state) {
            State::InKernel(call) => State::Returning(call, result),
            other => other,
        };
    }

    /// Holding a signal blocks the others, until this.
    pub fn restore_mask(&mut self) -> Result<()> {
        Ok(self.tracee.set_mask(self.mask)?)
    }
}

pub struct Process {
    /// Its living threads, in the order of their birth.
    pub threads: Vec<ThreadId>,
    /// The first thread, if it has exited before the others. It is reaped last.
    pub dead_leader: Option<Tracee>,
    /// By signal, from 0.
    pub actions: [Action; 65],
    /// While job control has stopped it, the thread that has taken the signal.
    pub suspended_by: Option<ThreadId>,
    /// Whether it believes that it is not dumpable. If it were not, we would be shut out of it.
    pub is_undumpable: bool,
    pub descriptors: Descriptors,
    pub timers: Timers,
}

impl Process {
    /// Whether job control has stopped it.
    pub fn is_suspended(&self) -> bool {
        self.suspended_by.is_some()
    }

    pub fn new(actions: [Action; 65]) -> Self {
        Self {
            threads: Vec::new(),
            dead_leader: None,
            actions,
            suspended_by: None,
            is_undumpable: false,
            descriptors: Descriptors::default(),
            timers: Timers::default(),
        }
    }
}
