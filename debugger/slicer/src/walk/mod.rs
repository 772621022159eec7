//! The backward walk through the log, one stretch at a time.

mod control;
mod data;
mod events;
mod moves;
mod questions;
mod stack;
mod statements;

use std::rc::Rc;

use reprise_abi::{Address, AddressRange, Gpr, Moment, ThreadId};
use reprise_replayer::{InstructionLog, LoggedRun};
use reprise_trace::FileId;
use rustc_hash::FxHashMap;

pub use self::events::Received;
pub use self::moves::Move;
use self::stack::{Frame, Owner, Thread};
use self::statements::Statement;
use crate::code::{Bytes, Op, Operands, Transfer};
use crate::shadow::{self, Span};
use crate::{Cause, Code, Demand, Instance, Slice, StepId};

/// Which dependences a walk follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Follow {
    /// Those of data, of addresses and of control. They make its [`Walk::slice`].
    Everything,
    /// Only the moves of one value. They make its [`Walk::path`].
    Moves,
    /// Likewise, of an enum's tag, also through the methods that test it and make it anew.
    Variant,
}

/// What a process is like at the end of a stretch.
pub struct Surroundings<'a> {
    /// The thread that runs.
    pub thread: ThreadId,
    /// Gives a living thread's stack, innermost first, and the base of its thread-locals.
    pub unwind: &'a dyn Fn(ThreadId) -> Option<(Vec<reprise_symbols::Frame>, Address)>,
    /// The code and the constants of its modules.
    pub constants: Vec<AddressRange>,
    /// The files of those modules.
    pub modules: Vec<FileId>,
}

/// How much a stretch has added.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// How many instructions it has.
    pub instructions: u64,
    /// How many are in the slice.
    pub relevant: u64,
    /// How many pieces of code ran, or were in the slice, for the first time.
    pub novel: u64,
}

/// An instruction that matters if a thread runs it with its stack pointer at or above `sp`.
#[derive(Clone, Copy, Debug)]
pub struct Landmark {
    /// The instruction.
    pub pc: Address,
    /// The thread.
    pub thread: ThreadId,
    /// That of the frame which waits for it.
    pub sp: Address,
}

/// All that could add to the slice. A stretch that has none of it can be passed over.
#[derive(Debug, Default)]
pub struct Interest {
    /// Any write to this memory.
    pub memory: Vec<AddressRange>,
    /// These branches, and these entries of functions.
    pub landmarks: Vec<Landmark>,
    /// Any instruction of these threads, since they have demands on registers.
    pub threads: Vec<ThreadId>,
}

/// One run of an instruction.
struct Now<'a> {
    op: &'a Op,
    operands: Operands<'a>,
    moment: Moment,
    thread: ThreadId,
}

impl Now<'_> {
    fn instance(&self) -> Instance {
        Instance::at(self.moment, self.thread)
    }
}

/// A slice in the making.
pub struct Walk {
    /// The steps so far.
    pub slice: Slice,
    /// If it follows one value, the lines that moved it, the latest first. The last has made it.
    pub path: Vec<Move>,
    /// The demands that inputs have met.
    pub received: Vec<Received>,
    /// Demands on what the system calls at their moments sent. The latest is last.
    pub seeds: Vec<Received>,
    /// Which dependences it follows.
    pub follow: Follow,
    code: Rc<Code>,
    memory: shadow::Memory,
    running: ThreadId,
    thread: Thread,
    others: FxHashMap<ThreadId, Thread>,
    constants: Vec<AddressRange>,
    modules: Vec<FileId>,
    /// The one that the last instruction of the slice belongs to, and how many there have been.
    statement: Option<Statement>,
    statements: u16,
    /// How often a step has begun at an instruction of the user's, and at one of any code, and when first.
    runs: FxHashMap<(StepId, Address, Address), (u64, Option<Moment>)>,
    /// The least distance of each instruction that has met another line's demand, by its context.
    distances: FxHashMap<(u64, Address), u8>,
    /// The line whose test of a variant the path has last come to.
    tested: Option<Owner>,
    progress: Progress,
    /// A buffer.
    found: Vec<Span>,
}

impl Walk {
    /// One for a question that is asked at a moment, in a frame.
    pub fn new(
        code: Rc<Code>,
        follow: Follow,
        (moment, thread): (Moment, ThreadId),
        frame: &reprise_symbols::Frame,
    ) -> Self {
        let (mut slice, line) = (Slice::default(), code.line(frame));
        let asked = Instance {
            frame: frame.cfa.unwrap_or_default(),
            ..Instance::at(moment, thread)
        };
        let question = slice.step(line, Cause::Question, asked);
        (slice[question].distance, slice[question].count) = (Some(0), 1);
        Self {
            slice,
            path: Vec::new(),
            received: Vec::new(),
            seeds: Vec::new(),
            code,
            follow,
            memory: shadow::Memory::default(),
            running: thread,
            thread: Thread::default(),
            others: FxHashMap::default(),
            constants: Vec::new(),
            modules: Vec::new(),
            statement: None,
            statements: 0,
            runs: FxHashMap::default(),
            distances: FxHashMap::default(),
            tested: None,
            progress: Progress::default(),
            found: Vec::new(),
        }
    }

    fn threads(&self) -> impl Iterator<Item = (ThreadId, &Thread)> {
        let others = self.others.iter().map(|(&id, thread)| (id, thread));
        others.chain([(self.running, &self.thread)])
    }

    fn has_live_registers(&self) -> bool {
        self.threads().any(|(_, it)| it.has_live_registers())
    }

    /// Whether nothing is demanded, the seeds aside.
    pub fn is_idle(&self) -> bool {
        let is_waiting = self.threads().any(|(_, it)| it.is_waiting());
        self.memory.is_empty() && !self.has_live_registers() && !is_waiting
    }

    /// About how much of the debugger's memory the demands take.
    pub fn size(&self) -> usize {
        self.memory.size() + self.distances.len() * 32
    }

    /// What could add to the slice next.
    pub fn interest(&mut self) -> Interest {
        let mut interest = Interest::default();
        for span in self.memory.spans(false) {
            let range = AddressRange::sized(Address(span.offset), span.len);
            match interest.memory.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => interest.memory.push(range),
            }
        }
        let seeks_stores = self.follow == Follow::Everything && !self.memory.is_empty();
        for (id, thread) in self.threads() {
            interest
                .threads
                .extend(thread.has_live_registers().then_some(id));
            for frame in &thread.frames {
                let function = &frame.function;
                let regions = frame.waiting.iter().map(|&(region, _)| region);
                let branches = regions.flat_map(|it| function.flow().branches_of(it));
                let entry = (!frame.waiting.is_empty()).then_some(function.range.start);
                let is_unchecked =
                    |pc: &Address| self.code.op(*pc).is_none_or(|it| it.checks.get() == 0);
                let guards = function
                    .skipped()
                    .keys()
                    .copied()
                    .filter(|it| seeks_stores && is_unchecked(it));
                interest
                    .landmarks
                    .extend(branches.chain(entry).chain(guards).map(|pc| Landmark {
                        pc,
                        thread: id,
                        sp: frame.sp,
                    }));
            }
        }
        interest
    }

    /// Says that the next stretch does not end where the last began.
    pub fn skip(&mut self) {
        self.statement = None;
        for thread in self.others.values_mut().chain([&mut self.thread]) {
            thread.is_current = false;
        }
    }

    /// Goes on from the start of a forked process into the thread that forked it.
    pub fn leave_fork(&mut self, parent: ThreadId) {
        (self.thread.registers).find(Bytes::gpr(Gpr::Rax), true, &mut Vec::new());
        self.running = parent;
        self.others.clear();
    }

    /// Gives up all that is demanded, and returns the part that is on memory.
    pub fn take_demands(&mut self) -> Vec<(AddressRange, Demand)> {
        (self.thread, self.statement) = (Thread::default(), None);
        self.others.clear();
        let place = |it: Span| (AddressRange::sized(Address(it.offset), it.len), it.demand);
        let demands = self.memory.spans(true).into_iter().map(place).collect();
        self.memory.shrink();
        demands
    }

    fn switch_to(&mut self, id: ThreadId, around: &Surroundings<'_>) {
        if id != self.running {
            let next = self.others.remove(&id).unwrap_or_default();
            let last = std::mem::replace(&mut self.thread, next);
            self.others
                .insert(std::mem::replace(&mut self.running, id), last);
            self.statement = None;
        }
        if !self.thread.is_current || self.thread.fs_base.is_null() {
            let (stack, fs_base) = (around.unwind)(id).unwrap_or_default();
            self.thread.fs_base = fs_base;
            self.thread.unwind(&self.code, &stack);
        }
    }

    /// Goes backward through a stretch.
    pub fn run(&mut self, logged: &LoggedRun, end: Moment, around: &Surroundings<'_>) -> Progress {
        (self.constants, self.modules) = (around.constants.clone(), around.modules.clone());
        self.switch_to(around.thread, around);
        self.plant_seeds(end);
        let (log, mut events) = (&logged.log, logged.events.iter().rev().peekable());
        for index in (0..=log.entries.len()).rev() {
            if log.entries.get(index).is_some_and(|it| !it.is_stop) {
                self.undo_block(log, index, end);
            }
            while let Some(event) = events.next_if(|it| it.after == index) {
                self.undo_event(event, around);
            }
        }
        self.memory.shrink();
        std::mem::take(&mut self.progress)
    }

    /// Undoes the instructions from an entry of the log up to the next.
    fn undo_block(&mut self, log: &InstructionLog, index: usize, end: Moment) {
        let (entry, next) = (&log.entries[index], &log.entries[index + 1]);
        let (block, is_new) = self.code.block(entry.pc);
        // Until there is a tick, the program counter only rises.
        let ran = match entry.ticks == next.ticks {
            true => &block.ops[..block.ops.partition_point(|(op, _)| op.pc < next.pc)],
            false => &block.ops[..],
        };
        self.progress.instructions += ran.len() as u64;
        self.progress.novel += u64::from(is_new);
        let words = log
            .words
            .get(entry.first_word as usize..)
            .unwrap_or_default();
        match ran.last() {
            Some((last, _)) if matches!(last.transfer, Transfer::Call | Transfer::Return) => {}
            Some(_) => self.thread.enter(&self.code, &block.function, entry.sp),
            None => {}
        }
        for (op, first_word) in ran.iter().rev() {
            let may_matter = op.writes & self.thread.registers.live != 0 || op.stores;
            if !may_matter && op.transfer == Transfer::None {
                continue;
            }
            let now = Now {
                op,
                operands: Operands {
                    sp: entry.sp,
                    fs_base: self.thread.fs_base,
                    words: words.get(*first_word..).unwrap_or_default(),
                },
                moment: Moment {
                    ticks: entry.ticks,
                    pc: op.pc,
                    ..end
                },
                thread: self.running,
            };
            match op.transfer {
                Transfer::None => self.undo(&now),
                Transfer::Branch => self.undo_branch(&now, next.pc),
                Transfer::Call => self.undo_call(&now, &block),
                Transfer::Return => self.undo_return(&now, &block, log, index),
            }
        }
    }
}
