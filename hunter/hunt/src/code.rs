//! The program's code, as far as a hunt needs it: telling sites apart, and saying what each is.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use reprise_abi::{Address, Gpr, Memory, PAGE_SIZE, Registers, ThreadId};
use reprise_recorder::directed::{Execution, Mark};
use reprise_runtimes::{glibc, stdlib, tokio};
use reprise_symbols::{Module, Place, Program};
use rustc_hash::FxHashMap;

use crate::role;
use crate::step::{SiteId, mix};

/// How many callers tell a site from another.
const DEPTH: usize = 24;
/// How many are looked at to say what it is.
pub const MOST_FRAMES: usize = 200;

/// The modules of one address space.
pub struct Code {
    pub program: Program,
    /// Where threads begin their own code, in order.
    pub starts: Vec<Address>,
    /// Where the polls of async tasks begin, in order.
    pub polls: Vec<Address>,
    /// The functions that put such a task back in its queue, in order.
    requeues: Vec<Address>,
    /// Where `select!` draws its first branch, in order.
    pub selects: Vec<Address>,
    pub has_spawn_hooks: bool,
    /// Whether its fences have been made switch points.
    pub has_watched_fences: Cell<bool>,
    frame_rules: RefCell<FxHashMap<Address, Option<(Gpr, i64)>>>,
}

/// All the code that the runs have mapped. Each file is parsed once.
#[derive(Default)]
pub struct LoadedCode {
    modules: FxHashMap<PathBuf, Option<Rc<Module>>>,
    spaces: FxHashMap<Vec<(PathBuf, Address)>, Rc<Code>>,
}

impl LoadedCode {
    /// Where threads begin their own code, and tasks their polls.
    pub fn starts(&self) -> impl Iterator<Item = Address> {
        let spaces = self.spaces.values();
        spaces
            .flat_map(|it| it.starts.iter().chain(&it.polls))
            .copied()
    }

    pub fn has_selects(&self) -> bool {
        self.spaces.values().any(|it| !it.selects.is_empty())
    }

    /// The code of a thread's process.
    pub fn code(&mut self, execution: &mut Execution<'_>, id: ThreadId) -> Rc<Code> {
        let mapped = execution.modules(id).iter();
        let files: Vec<_> = mapped
            .filter_map(|at| Some((execution.binary(at.file)?, *at)))
            .collect();
        let key = files
            .iter()
            .map(|((path, _), at)| (path.clone(), at.range.start));
        let code = self.spaces.entry(key.collect()).or_insert_with(|| {
            let images = files.into_iter().filter_map(|((path, bytes), at)| {
                let parse = |path: &PathBuf| Module::parse(path, bytes).ok().map(Rc::new);
                let module = self.modules.entry(path).or_insert_with_key(parse).clone()?;
                let bias = module.code_bias(at.range.start, at.offset)?;
                Some((module, bias))
            });
            let program = Program::new(images.collect());
            let symbols = program.function_symbols();
            let starts = symbols.with(stdlib::THREAD_START, |_| true);
            let spawn_hooks = symbols.with(stdlib::SPAWN_HOOKS, |_| true);
            let requeues = symbols.with(tokio::RAW_MODULE, tokio::is_requeue);
            let polls = match requeues.is_empty() {
                true => Vec::new(),
                false => symbols.with(tokio::RAW_MODULE, tokio::POLL.matches),
            };
            execution.add_points(&[&starts[..], &polls].concat());
            Rc::new(Code {
                selects: symbols.with(tokio::DRAW, |it| it == tokio::SELECT_DRAW),
                program,
                starts,
                polls,
                requeues,
                has_spawn_hooks: !spawn_hooks.is_empty(),
                has_watched_fences: Cell::new(false),
                frame_rules: RefCell::default(),
            })
        });
        code.clone()
    }
}

/// The top of a stack, read as far as it is needed.
struct Stack<'a> {
    memory: &'a dyn Memory,
    start: Address,
    bytes: Vec<u8>,
}

impl Stack<'_> {
    const REACH: u64 = 64 << 10;

    fn word(&mut self, address: Address) -> Option<u64> {
        let offset = Some(address - self.start).filter(|&offset| offset < Self::REACH)?;
        let from = self.start + self.bytes.len() as u64;
        if address + 8 > from {
            let to = (address + 7).page_floor() + PAGE_SIZE;
            let len = self.bytes.len();
            self.bytes.resize((to - self.start) as usize, 0);
            let read = self.memory.read(from, &mut self.bytes[len..]);
            read.inspect_err(|_| self.bytes.truncate(len)).ok()?;
        }
        Some(u64::from_le_bytes(
            *self.bytes[offset as usize..].first_chunk()?,
        ))
    }
}

impl Code {
    fn frame_rule(&self, pc: Address) -> Option<(Gpr, i64)> {
        let mut rules = self.frame_rules.borrow_mut();
        *rules.entry(pc).or_insert_with(|| self.program.cfa_rule(pc))
    }

    /// The site that a thread stands at, and a hash of its registers and its nearest frames.
    ///
    /// It is asked at every switch point, so it follows only what finds return addresses in nearly
    /// all code: a fixed distance from `rsp`, or a chain of saved `rbp`.
    pub fn locate(&self, registers: &Registers, memory: &dyn Memory) -> (SiteId, u64) {
        let (mut sp, mut base) = (registers.sp(), registers[Gpr::Rbp]);
        let mut stack = Stack {
            memory,
            start: sp,
            bytes: Vec::with_capacity(4 * PAGE_SIZE as usize),
        };
        // The C library has no rule for the call in `clone`, where nothing has been pushed.
        let mut rule = self.frame_rule(registers.pc).unwrap_or((Gpr::Rsp, 8));
        let mut site = mix(registers.pc);
        for _ in 0..DEPTH {
            let (frame, saves_base) = match rule {
                (Gpr::Rsp, offset) => (sp.offset(offset), false),
                (Gpr::Rbp, offset) => (Address(base).offset(offset), true),
                _ => break,
            };
            let caller = stack.word(frame - 8).filter(|_| frame > sp);
            let caller = caller.map(|to| Address(to) - 1);
            let Some((caller, outer)) = caller.and_then(|it| Some((it, self.frame_rule(it)?)))
            else {
                break;
            };
            if saves_base {
                base = stack.word(frame - 16).unwrap_or(0);
            }
            (rule, sp, site) = (outer, frame, mix((site, caller)));
        }
        let frames = &stack.bytes[..stack.bytes.len().min((sp - stack.start) as usize)];
        (SiteId(site), mix((registers.gprs, frames)))
    }

    /// What a thread's stack has whenever it stands at this site: the furthest return address that
    /// lies at a fixed distance.
    pub fn mark(&self, registers: &Registers, memory: &dyn Memory) -> Mark {
        let outward = |&(pc, sp): &(Address, Address)| {
            let (_, offset) = self
                .frame_rule(pc)
                .filter(|it| it.0 == Gpr::Rsp && it.1 > 0)?;
            let frame = sp.offset(offset);
            let caller = Address(memory.read_u64(frame - 8).ok()?) - 1;
            (frame - registers.sp() <= Stack::REACH).then_some(())?;
            self.frame_rule(caller).map(|_| (caller, frame))
        };
        let frames = std::iter::successors(Some((registers.pc, registers.sp())), outward);
        let last = frames.skip(1).take(DEPTH).last();
        Mark {
            pc: registers.pc,
            caller: last.map(|(pc, frame)| ((frame - 8 - registers.sp()) as u32, pc + 1)),
        }
    }

    /// Whether `pc` is in the C library or its loader.
    pub fn is_libc(&self, pc: Address) -> bool {
        let module = self.program.module_at(pc);
        module.is_some_and(|it| glibc::is_library(it.path()))
    }

    /// The function that puts the task at `header` back in its queue.
    pub fn requeue_of(&self, header: Address, memory: &dyn Memory) -> Option<Address> {
        let vtable = Address(memory.read_u64(header + tokio::VTABLE_OFFSET).ok()?);
        let words = (0..tokio::VTABLE_FUNCTIONS).flat_map(|it| memory.read_u64(vtable + 8 * it));
        (words.map(Address)).find(|it| self.requeues.binary_search(it).is_ok())
    }

    /// The calls that a thread is in, innermost first, each with whether it is the C library's or
    /// the vDSO's.
    pub fn all_calls<'a>(
        &'a self,
        registers: &'a Registers,
        memory: &'a dyn Memory,
    ) -> impl Iterator<Item = (Place, bool)> {
        let is_system = |pc| self.is_libc(pc) || self.program.module_at(pc).is_none();
        let frames = self.program.frames(registers, None, memory);
        (frames.take(MOST_FRAMES)).map(move |frame| (frame.place, is_system(frame.pc)))
    }

    /// Those of them up to the poll of a task, which is then the last.
    pub fn calls(&self, registers: &Registers, memory: &dyn Memory) -> Vec<(Place, bool)> {
        let mut is_inside = true;
        let keeps =
            |(place, _): &(Place, bool)| std::mem::replace(&mut is_inside, !role::is_poll(place));
        self.all_calls(registers, memory)
            .take_while(keeps)
            .collect()
    }
}
