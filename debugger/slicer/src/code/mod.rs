//! The program's code, as the slicer sees it. Each instruction is learnt when it is translated.

mod control;
mod flows;
mod function;
mod lines;
mod operands;
mod skipped;

use std::cell::{Cell, OnceCell, RefCell};
use std::path::Path;
use std::rc::Rc;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory};
use reprise_abi::{Address, AddressRange, Gpr};
use reprise_replayer::{LogEntry, Logged, Logger};
use reprise_runtimes::glibc;
use reprise_symbols::points::decode;
use reprise_symbols::{Frame, Place as SourcePlace, Program};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::control::{BlockId, UNCONDITIONAL};
pub(crate) use self::flows::{Flow, Mapping};
pub(crate) use self::function::{Function, Role};
pub(crate) use self::lines::Attribution;
use self::lines::Lines;
pub use self::lines::{LineId, is_punctuation};
use self::operands::Requests;
pub(crate) use self::operands::{Bytes, Operands, Place};
use self::skipped::Skipped;

/// The registers that are logged at a call, as its last words.
pub(crate) const LOGGED_ARGUMENTS: [Gpr; 3] = [Gpr::Rdi, Gpr::Rsi, Gpr::Rdx];

/// What an instruction does to the program counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    None,
    Branch,
    Call,
    Return,
}

/// One instruction.
pub(crate) struct Op {
    pub pc: Address,
    pub transfer: Transfer,
    pub flows: Vec<Flow>,
    /// A bit for each register that it writes.
    pub writes: u64,
    pub stores: bool,
    /// For a branch, the stores that it may skip, and the index of its first logged slot.
    pub skipped: Option<(Rc<Skipped>, u8)>,
    /// How often those have been compared with what is demanded.
    pub checks: Cell<u32>,
    /// Whether `rbp` is the frame pointer here, and so as uninteresting as `rsp`.
    pub has_frame_pointer: OnceCell<bool>,
    pub attribution: OnceCell<Attribution>,
    pub region: OnceCell<BlockId>,
    words: usize,
}

impl Op {
    /// Whether it only puts a constant, an address or a word of the stack into a register.
    fn only_loads(&self) -> bool {
        let is_plain =
            |place: &Place| matches!(place, Place::Memory(it) if it.pointers == [None; 2]);
        self.writes != 0
            && !self.stores
            && (self.flows.iter())
                .all(|it| it.from.is_empty() || it.is_move() && it.from.iter().all(is_plain))
    }
}

/// The instructions from one entry of the log up to the last that can come before the next.
pub(crate) struct Block {
    pub function: Rc<Function>,
    /// Each with the index of its first logged word.
    pub ops: Vec<(Rc<Op>, usize)>,
}

/// All that has been learnt of a program's code.
pub struct Code {
    program: RefCell<Program>,
    factory: RefCell<InstructionInfoFactory>,
    instructions: RefCell<FxHashMap<Address, Instruction>>,
    ops: RefCell<FxHashMap<Address, Rc<Op>>>,
    /// Those that have run.
    blocks: RefCell<FxHashMap<Address, Rc<Block>>>,
    functions: RefCell<FxHashMap<Address, Rc<Function>>>,
    /// The last that was asked for. The translator goes through one function at a time.
    last_function: RefCell<Option<Rc<Function>>>,
    allocator: RefCell<Vec<Address>>,
    attributions: RefCell<FxHashMap<Address, Attribution>>,
    lines: RefCell<Lines>,
}

impl Code {
    /// Takes a way to read the user's source files.
    pub fn new(sources: impl Fn(&Path) -> Option<String> + 'static) -> Self {
        Self {
            program: RefCell::default(),
            factory: RefCell::new(InstructionInfoFactory::new()),
            instructions: RefCell::default(),
            ops: RefCell::default(),
            blocks: RefCell::default(),
            functions: RefCell::default(),
            last_function: RefCell::default(),
            allocator: RefCell::default(),
            attributions: RefCell::default(),
            lines: RefCell::new(Lines::new(Box::new(sources))),
        }
    }

    /// Turns to a program, and returns what tells its translation what to log. Lines keep their ids.
    pub fn load(self: &Rc<Self>, program: &Program) -> Logger {
        self.program.replace(program.clone());
        let allocator = glibc::ALLOCATOR.iter().filter_map(|it| program.symbol(it));
        self.allocator.replace(allocator.collect());
        self.instructions.take();
        self.ops.take();
        self.blocks.take();
        self.functions.take();
        self.last_function.take();
        self.attributions.take();
        let code = self.clone();
        Rc::new(move |instruction| code.learn(instruction))
    }

    fn learn(&self, instruction: &Instruction) -> Vec<Logged> {
        let pc = Address(instruction.ip());
        let earlier = self.instructions.borrow_mut().insert(pc, *instruction);
        // The program has rewritten its code.
        if earlier.is_some_and(|it| it != *instruction) {
            self.ops.take();
            self.blocks.take();
        }
        // Most instructions need nothing logged, and never run.
        match flows::logs_nothing(instruction) {
            true => Vec::new(),
            false => self.lower(instruction).1.0.into_vec(),
        }
    }

    fn lower(&self, instruction: &Instruction) -> (Op, Requests) {
        let (pc, mut log) = (Address(instruction.ip()), Requests::default());
        let mut factory = self.factory.borrow_mut();
        let flows = flows::flows(instruction, factory.info(instruction), &mut log);
        let transfer = match instruction.flow_control() {
            flow if control::is_branch(flow) => Transfer::Branch,
            _ if instruction.is_call_near() || instruction.is_call_near_indirect() => {
                Transfer::Call
            }
            FlowControl::Return => Transfer::Return,
            _ => Transfer::None,
        };
        let mut skipped = None;
        if transfer == Transfer::Call {
            log.0.extend(LOGGED_ARGUMENTS.map(Logged::Register));
        } else if transfer == Transfer::Branch
            && let Some(stores) = self.function(pc).skipped().get(&pc)
        {
            skipped = Some((stores.clone(), log.0.len() as u8));
            (log.0).extend(stores.slots.iter().copied().map(Logged::StackWord));
        }
        let destinations = || flows.iter().flat_map(|flow| &flow.to);
        let bit = |place: &Place| match place {
            Place::Register(bytes) => bytes.bit(),
            Place::Memory(_) => 0,
        };
        let op = Op {
            writes: destinations().fold(0, |all, it| all | bit(it)),
            stores: destinations().any(|it| matches!(it, Place::Memory(_))),
            words: log.0.len(),
            checks: Cell::new(0),
            has_frame_pointer: OnceCell::new(),
            attribution: OnceCell::new(),
            region: OnceCell::new(),
            pc,
            transfer,
            flows,
            skipped,
        };
        (op, log)
    }

    fn instruction(&self, pc: Address) -> Option<Instruction> {
        self.instructions.borrow().get(&pc).copied()
    }

    /// The instruction at `pc`, if it has been translated.
    pub(crate) fn op(&self, pc: Address) -> Option<Rc<Op>> {
        if let Some(known) = self.ops.borrow().get(&pc) {
            return Some(known.clone());
        }
        let op = Rc::new(self.lower(&self.instruction(pc)?).0);
        self.ops.borrow_mut().insert(pc, op.clone());
        Some(op)
    }

    /// The block that begins at `start`, and whether it runs for the first time.
    pub(crate) fn block(&self, start: Address) -> (Rc<Block>, bool) {
        if let Some(known) = self.blocks.borrow().get(&start) {
            return (known.clone(), false);
        }
        let (mut ops, mut words, mut next) = (Vec::new(), 0, self.instruction(start));
        while let Some((instruction, op)) =
            next.and_then(|it| Some((it, self.op(Address(it.ip()))?)))
        {
            words += op.words;
            ops.push((op.clone(), words - op.words));
            next = self.instruction(Address(instruction.next_ip()));
            next = next.filter(|_| !LogEntry::follows(&instruction));
        }
        let function = self.function(start);
        let block = Rc::new(Block { function, ops });
        self.blocks.borrow_mut().insert(start, block.clone());
        (block, true)
    }

    pub(crate) fn function(&self, pc: Address) -> Rc<Function> {
        let mut last = self.last_function.borrow_mut();
        if let Some(last) = last.as_ref().filter(|it| it.range.contains(pc)) {
            return last.clone();
        }
        let program = self.program.borrow();
        let start = program.function_range(pc).unwrap_or_default().start;
        let new = || Rc::new(Function::at(&program, pc, &self.allocator.borrow()));
        let mut functions = self.functions.borrow_mut();
        last.insert(functions.entry(start).or_insert_with(new).clone())
            .clone()
    }

    pub(crate) fn attribution(&self, function: &Function, pc: Address) -> Attribution {
        if function.user.is_none() {
            return Attribution::Library;
        }
        let find = || (self.lines.borrow_mut()).attribute(&self.program.borrow(), function, pc);
        *self
            .attributions
            .borrow_mut()
            .entry(pc)
            .or_insert_with(find)
    }

    /// Unoptimised code loads a register just before the instruction that needs it, and often under the
    /// line before. So such a load counts as that instruction.
    pub(crate) fn attribution_of(&self, function: &Function, op: &Op) -> Attribution {
        let own = self.attribution(function, op.pc);
        if function.user.as_ref().is_none_or(|it| it.is_optimised) || !op.only_loads() {
            return own;
        }
        let next = |op: &Op| self.op(Address(self.instruction(op.pc)?.next_ip()));
        let mut following = std::iter::successors(next(op), |it| next(it));
        let user = following.find(|it| !it.only_loads());
        let user = user.filter(|it| {
            !it.flows.iter().all(|it| it.to.is_empty()) || it.transfer == Transfer::Call
        });
        match user.map(|it| self.attribution(function, it.pc)) {
            Some(line @ Attribution::Line { .. }) if own != Attribution::Library => line,
            _ => own,
        }
    }

    pub(crate) fn has_frame_pointer(&self, pc: Address) -> bool {
        let rule = self.program.borrow().cfa_rule(pc);
        rule.is_some_and(|(base, _)| base == Gpr::Rbp)
    }

    /// The id of a frame's line, if that is the user's.
    pub(crate) fn line(&self, frame: &Frame) -> Option<LineId> {
        let function = self.function(frame.lookup_pc);
        let user = function.user.as_ref().filter(|_| frame.place.is_user)?;
        self.lines.borrow_mut().id(&frame.place, user.is_optimised)
    }

    /// Where a line is.
    pub fn place(&self, line: LineId) -> SourcePlace {
        self.lines.borrow().place(line).0.clone()
    }

    /// Whether a line's code is optimised, so that its instructions may be another line's too.
    pub fn is_optimised(&self, line: LineId) -> bool {
        self.lines.borrow().place(line).1
    }

    /// The text of a line, without its indentation.
    pub fn text(&self, place: &SourcePlace) -> Option<String> {
        self.lines.borrow_mut().text(place)
    }

    /// The starts of the blocks in `range` that have not run in any stretch so far.
    pub fn unseen_blocks(&self, range: AddressRange) -> Vec<Address> {
        let program = self.program.borrow();
        let Some(image) = program.image_at(range.start) else {
            return Vec::new();
        };
        let code = image.linked(range.start)..image.linked(range.end);
        let mut starts =
            FxHashSet::from_iter(program.function_range(range.start).map(|it| it.start));
        for instruction in decode(&image.module.elf, code) {
            if instruction.flow_control() != FlowControl::Next {
                let ways = [instruction.next_ip(), instruction.near_branch_target()];
                starts.extend(ways.map(|it| image.loaded(it)));
            }
        }
        let blocks = self.blocks.borrow();
        let is_unseen = |it: &Address| range.contains(*it) && !blocks.contains_key(it);
        let mut unseen = Vec::from_iter(starts.into_iter().filter(is_unseen));
        unseen.sort_unstable();
        unseen
    }
}
