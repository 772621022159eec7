//! Running the program from its code cache, up to the next stop that the caller must handle.

use iced_x86::Instruction;
use libc::user_regs_struct;
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{
    Address, AddressRange, Gpr, Memory, Protection, Registers, SignalInfo, Ticks, Unreadable,
    host_registers,
};
use reprise_trace::Effect;
use reprise_translator::layout::{self, Exit};
use reprise_translator::runtime::Routine;
use reprise_translator::{Access, Arrival, Convention, Options, Phase, SiteState};

use crate::cache::Cache;
use crate::tracee::is_hardware_watch;
use crate::{
    AddressSpace, Context, Error, InstructionLog, ProcessMemory, Result, Slot, Status, Tracee,
};
use crate::{can_switch_threads, install, seccomp};

/// Why the program has stopped.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// Its next instruction is `syscall`.
    Syscall,
    /// Its next instruction is an input or a trap, or cannot be fetched or decoded.
    Special,
    /// Its next instruction has raised this signal.
    Fault(SignalInfo),
    /// A signal was waiting, and is now held. It has not moved.
    Signalled,
    /// It has overspent its budget.
    Budget,
    /// It has come to a breakpoint with no budget left, or to a switch point.
    Breakpoint,
    /// It has just passed a probe, and the records are over their limit.
    Probe,
}

/// Where to resume the program, and for how many ticks.
#[derive(Clone, Copy, Debug)]
pub struct ResumeRequest {
    /// How much of what stands before the next instruction has been passed.
    pub phase: Phase,
    /// The stream's ticks so far.
    pub start: Ticks,
    /// It runs for this many more, or a few more than that.
    pub budget: u64,
    /// Whether a signal that is already waiting ends the run before it starts. Any other signal
    /// from outside is held, and the run goes on for a little.
    pub eager: bool,
}

/// Why the program has stopped, and after how many ticks.
#[derive(Clone, Copy, Debug)]
pub struct Pause {
    /// Why.
    pub stop: Stop,
    /// How many ticks it ran for.
    pub ticks: u64,
}

/// The ticks that a run may take.
struct Budget {
    spent_at: u64,
    /// Below zero when it is overspent.
    left: i64,
}

impl Budget {
    fn of(request: ResumeRequest) -> Self {
        Self {
            spent_at: request.start.0.wrapping_add(request.budget),
            left: request.budget as i64,
        }
    }

    fn now(&self) -> Ticks {
        Ticks(self.spent_at.wrapping_sub(self.left as u64))
    }
}

/// How translated code came back.
enum Return {
    Exit(Exit),
    Stop(Stop),
}

/// An address space that runs translated code. As [`Memory`], it is what the program could read.
pub struct Machine {
    /// Its translated code.
    pub cache: Cache,
    /// Takes what the code logs, if it is [translated to](Cache::set_logger).
    pub log: Option<InstructionLog>,
    /// Where the journal was last opened.
    pub(crate) journal_from: Address,
    /// The slot of the thread that the next run starts with.
    pub(crate) first_slot: Slot,
    /// In order, and apart.
    pub(crate) watches: Vec<AddressRange>,
    /// Whether any switch point has been given passes to skip.
    pub(crate) has_skips: bool,
    /// Whether the program is a stranger's, and every system call but ours must be kept from it.
    is_sealed: bool,
    /// Whether a run has been [started](Self::start), and has yet to be waited for.
    is_running: bool,
}

/// Where the runtime goes on after a fault at `address`, if it expects one there.
fn after_fault(address: Address) -> Option<Routine> {
    use Routine::{Copy, CopyFailed, CopyStack, LeaveToTracer, NoRow, Peek};
    let mut pairs = [
        (Copy, CopyFailed),
        (Peek, LeaveToTracer),
        (CopyStack, NoRow),
    ]
    .into_iter();
    Some(pairs.find(|(at, _)| at.address() == address)?.1)
}

impl Machine {
    fn new(cache: Cache) -> Self {
        let mut machine = Self {
            cache,
            log: None,
            journal_from: layout::JOURNAL.start,
            first_slot: Slot(0),
            watches: Vec::new(),
            has_skips: false,
            is_sealed: false,
            is_running: false,
        };
        machine.use_slots(1, Slot(0));
        machine.log_no_points();
        machine
    }

    /// Takes over a thread that has just made an `exec`, and gives its program's first registers.
    /// The model of its mappings starts empty. It may get the cache of a `spare`, whose process is gone.
    pub fn after_exec(
        tracee: &mut Tracee,
        cache: AddressRange,
        options: Options,
        spare: Option<Self>,
    ) -> Result<(Self, Registers)> {
        let request = install::Request {
            range: cache,
            space: AddressSpace::default(),
            options,
            spare: spare.map(|it| it.cache),
        };
        let (cache, registers) = install::after_exec(tracee, request, false)?;
        Ok((Self::new(cache), registers))
    }

    /// Empties the process of a thread that has just made an `exec`, and cuts it off from the
    /// kernel: whatever runs in it, it makes only the calls that we set up.
    pub fn sealed(tracee: &mut Tracee, cache: AddressRange, options: Options) -> Result<Self> {
        let request = install::Request {
            range: cache,
            space: AddressSpace::default(),
            options,
            spare: None,
        };
        let (cache, _) = install::after_exec(tracee, request, true)?;
        let filter = layout::SCRATCH.start;
        (cache.program.memory).write(filter, &seccomp::report_all(filter.0))?;
        let (request, mode) = (libc::PR_SET_SECCOMP as u64, libc::SECCOMP_MODE_FILTER);
        let seal = Call::new(Sysno::prctl, [request, mode.into(), filter.0]);
        tracee.demand("seal the replay's process", seal)?;
        Ok(Self {
            is_sealed: true,
            ..Self::new(cache)
        })
    }

    /// Takes over a forked copy of this machine's process, to run beside it.
    pub fn after_fork(&self, child: &mut Tracee, spare: Option<Self>) -> Result<Self> {
        let request = install::Request {
            range: self.cache_range(),
            space: self.space().clone(),
            options: self.cache.options,
            spare: spare.map(|it| it.cache),
        };
        Ok(Self::new(install::after_fork(child, request)?))
    }

    /// Turns to a forked copy from another time of the same run, to run instead of this one.
    pub fn move_to(&mut self, copy: &Tracee, space: AddressSpace) -> Result<()> {
        self.cache.program.memory = ProcessMemory::of(copy.tid())?;
        let earlier = std::mem::replace(&mut self.cache.program.space, space);
        for range in Vec::from_iter(earlier.differences(self.space())) {
            self.cache.invalidate(range);
        }
        Ok(())
    }

    /// Where the code cache lies.
    pub fn cache_range(&self) -> AddressRange {
        self.cache.shared.cache()
    }

    /// The memory that is the engine's, in order.
    pub fn reserved(&self) -> [AddressRange; 2] {
        let mut ranges = [layout::REGION, self.cache_range()];
        ranges.sort();
        ranges
    }

    /// The program's mappings.
    pub fn space(&self) -> &AddressSpace {
        &self.cache.program.space
    }

    /// All of the process's memory, whatever its rights.
    pub fn memory(&self) -> &ProcessMemory {
        &self.cache.program.memory
    }

    /// Updates the model of the mappings, and the code cache, for an effect on the process. Gives the
    /// ranges that it has changed.
    pub fn follow(&mut self, effect: &Effect) -> [Option<AddressRange>; 2] {
        let changed = self.cache.program.space.apply(effect);
        for range in changed.into_iter().flatten() {
            self.cache.invalidate(range);
        }
        changed
    }

    /// Reports a write that is not the program's own, which can change even read-only code.
    pub fn note_write(&mut self, range: AddressRange) {
        if self.cache.program.space.touch(range) {
            self.cache.invalidate(range);
        }
    }

    /// Says which files a recorded process must stop for before it writes them.
    pub fn set_mapped_inodes(&mut self, numbers: impl Iterator<Item = u64>) {
        let table = layout::MAPPED_INODES;
        let bits = self.cache.shared.clear(table);
        for number in numbers {
            bits[(number / 8 % table.len()) as usize] |= 1 << (number % 8);
        }
    }

    /// The instruction at `pc`, or the address at which fetching it would fault.
    pub fn decode(&mut self, pc: Address) -> std::result::Result<Instruction, Address> {
        self.cache.decode(pc).map(|(instruction, _)| instruction)
    }

    /// The access to memory of the instruction at `pc`.
    pub fn access(&mut self, pc: Address) -> Option<Access> {
        self.cache.decode(pc).ok()?.1
    }

    /// Begins a run, and does not wait for it. The next call must be [`Self::run`], with the same
    /// arguments.
    pub fn start(
        &mut self,
        tracee: &Tracee,
        context: &Context,
        request: ResumeRequest,
    ) -> Result<()> {
        let registers = &context.registers;
        if !can_switch_threads() {
            tracee.set_bases((registers.fs_base, registers.gs_base))?;
        }
        self.enter_first_slot(context);
        self.resume(tracee, registers, &Budget::of(request), request.phase)
    }

    /// Sets the process running, unless it has no instruction there.
    fn resume(
        &mut self,
        tracee: &Tracee,
        registers: &Registers,
        budget: &Budget,
        phase: Phase,
    ) -> Result<()> {
        if let Some((address, convention)) = self.cache.resume(registers.pc, phase) {
            self.load(registers, budget, convention, address);
            if self.cache.logs_instructions() {
                self.resume_log(registers, budget.now());
            }
            tracee.resume()?;
            self.is_running = true;
        }
        Ok(())
    }

    /// Runs a thread on `tracee`. If the run [switches threads](Self::use_slots), it leaves the
    /// context of the last.
    pub fn run(
        &mut self,
        tracee: &mut Tracee,
        context: &mut Context,
        request: ResumeRequest,
    ) -> Result<Pause> {
        let started = match self.is_running {
            true => Ok(()),
            false => self.start(tracee, context, request),
        };
        let pause =
            started.and_then(|()| self.run_in_slots(tracee, &mut context.registers, request));
        self.close_journal();
        self.use_slots(1, Slot(0));
        self.allow_output([None; 2]);
        let pause = pause?;
        if let Stop::Fault(_) = pause.stop {
            // It has not come by the runtime, which would have saved these.
            (context.registers.fs_base, context.registers.gs_base) = tracee.bases()?;
            context.vectors = tracee.vectors()?.into();
        } else {
            self.leave_running_slot(context);
        }
        Ok(pause)
    }

    fn run_in_slots(
        &mut self,
        tracee: &mut Tracee,
        registers: &mut Registers,
        request: ResumeRequest,
    ) -> Result<Pause> {
        let mut budget = Budget::of(request);
        let stop = loop {
            if !std::mem::take(&mut self.is_running) {
                break Stop::Special;
            }
            let returned = self.execute(tracee, registers, &mut budget, request.eager)?;
            self.collect_log(registers, budget.now(), budget.spent_at);
            let exit = match returned {
                Return::Exit(exit) => exit,
                Return::Stop(stop) => break stop,
            };
            let cache = &mut self.cache;
            match exit {
                Exit::Syscall => break Stop::Syscall,
                Exit::Special => break Stop::Special,
                Exit::Budget => break Stop::Budget,
                Exit::Breakpoint => break Stop::Breakpoint,
                Exit::Probe => break Stop::Probe,
                Exit::MissingJump => _ = cache.connect(registers.pc, Arrival::Jump),
                Exit::MissingReturn => _ = cache.connect(registers.pc, Arrival::Return),
                Exit::Stale => cache.drop_stale(registers.pc),
            }
            if budget.left < 0 {
                break Stop::Budget;
            }
            self.resume(tracee, registers, &budget, Phase::Arrived)?;
        };
        let ticks = budget.now().since(request.start);
        Ok(Pause { stop, ticks })
    }

    fn load(
        &mut self,
        registers: &Registers,
        budget: &Budget,
        convention: Convention,
        at: Address,
    ) {
        let mut host = registers.gprs;
        if let Some(register) = convention.budget_register() {
            host[register as usize] = budget.left as u64;
        }
        let shared = &mut self.cache.shared;
        shared.set_words(layout::REGISTERS, registers.gprs);
        shared.set_words(layout::HOST_REGISTERS, host);
        shared.set_word(layout::FLAGS, registers.flags);
        shared.set_word(layout::BUDGET, budget.left as u64);
        shared.set_word(layout::SPENT_AT, budget.spent_at);
        shared.set_word(layout::RESUME_AT, at.0);
    }

    fn saved(&self, register: Gpr) -> u64 {
        (self.cache.shared).word(layout::REGISTERS + 8 * register as u64)
    }

    fn execute(
        &mut self,
        tracee: &mut Tracee,
        registers: &mut Registers,
        budget: &mut Budget,
        eager: bool,
    ) -> Result<Return> {
        let mut is_stopped = false;
        loop {
            if std::mem::replace(&mut is_stopped, true) {
                tracee.resume()?;
            }
            match tracee.wait_periods(1)? {
                Status::Trap => break,
                Status::Dead(death) => return Err(Error::Died(death)),
                Status::Signal(_) => {}
                _ => {
                    self.cut(tracee, tracee.registers()?, budget)?;
                    continue;
                }
            }
            let (info, real) = (tracee.signal_info()?, tracee.registers()?);
            if is_hardware_watch(&info) && tracee.clear_hardware_watch()? {
                continue;
            }
            let stop = if !info.is_fault() {
                tracee.hold(info)?;
                self.close_journal();
                if !eager || real.rip != Routine::Trapped.address().0 {
                    self.cut(tracee, real, budget)?;
                    continue;
                }
                Stop::Signalled
            } else if let Some(routine) = after_fault(Address(real.rip)) {
                let rip = routine.address().0;
                tracee.set_registers(&user_regs_struct { rip, ..real })?;
                continue;
            } else {
                let recovered = self.recover(real, registers, &mut budget.left);
                let lost = || format!("signal {} at {:#x}", info.signal(), real.rip);
                recovered.ok_or_else(|| Error::LostControl(lost()))?;
                Stop::Fault(info)
            };
            tracee.return_to_trap()?;
            return Ok(Return::Stop(stop));
        }
        if self.is_sealed {
            let real = tracee.registers()?;
            // By its number alone, `int 0x80` could pass off another call as our trap.
            let trap = (libc::SYS_getpid as u64, Routine::Trapped.address().0);
            if (real.orig_rax, real.rip) != trap {
                tracee.send(libc::SIGKILL);
                let why = "it tried a system call of its own";
                return Err(Error::LostControl(why.into()));
            }
        }
        let shared = &self.cache.shared;
        registers.gprs = Gpr::ALL.map(|register| self.saved(register));
        registers.flags = shared.word(layout::FLAGS);
        registers.pc = Address(shared.word(layout::PC));
        budget.left = shared.word(layout::BUDGET) as i64;
        let exit = Exit::from_code(shared.word(layout::EXIT) as u8).map(Return::Exit);
        exit.ok_or_else(|| Error::LostControl("it has overwritten the engine's memory".into()))
    }

    /// Takes away what is left of the budget, if the code stands where that can be found. A slow
    /// instruction is such a place. Replay's records count from the budget, so it is left alone there.
    fn cut(
        &mut self,
        tracee: &Tracee,
        mut real: user_regs_struct,
        budget: &mut Budget,
    ) -> Result<()> {
        // A write that waits must not keep the other threads from running.
        if real.rip == Routine::Wrote.address().0 {
            self.close_journal();
            return tracee.cancel_restart();
        }
        let at = self.cache.site(Address(real.rip));
        let Some((_, convention, true)) = at.filter(|_| !self.is_sealed) else {
            return Ok(());
        };
        let shared = &mut self.cache.shared;
        let left = match convention.budget_register() {
            Some(register) => std::mem::take(host_registers(&mut real)[register as usize]),
            None => shared.word(layout::BUDGET),
        };
        budget.spent_at = budget.spent_at.wrapping_sub(left);
        shared.set_word(layout::BUDGET, 0);
        shared.set_word(layout::SPENT_AT, budget.spent_at);
        tracee.set_registers(&real)
    }

    /// Finds the program's state from that of translated code which has faulted.
    fn recover(
        &mut self,
        mut real: user_regs_struct,
        registers: &mut Registers,
        left: &mut i64,
    ) -> Option<()> {
        const RESUME_FLAG: u64 = 1 << 16;
        let (site, convention, _) = self.cache.site(Address(real.rip))?;
        let host = host_registers(&mut real).map(|register| *register);
        registers.gprs = Gpr::ALL.map(|register| match convention.in_memory(register) {
            true => self.saved(register),
            false => host[register as usize],
        });
        (registers.pc, registers.flags) = (site.pc, real.eflags & !RESUME_FLAG);
        *left = match convention.budget_register() {
            Some(register) => host[register as usize] as i64,
            None => self.cache.shared.word(layout::BUDGET) as i64,
        };
        match site.state {
            SiteState::Spilled(register) => {
                registers[register] = self.cache.shared.word(layout::SPILL)
            }
            SiteState::Ticked => *left += 1,
            SiteState::Inside | SiteState::Between => {}
        }
        Some(())
    }
}

impl Memory for Machine {
    fn read(&self, address: Address, buffer: &mut [u8]) -> std::result::Result<(), Unreadable> {
        let range = AddressRange::sized(address, buffer.len() as u64);
        let is_lent = !self.is_sealed && layout::SCRATCH.covers(range);
        match is_lent || self.space().allows(range, Protection::readable) {
            true => self.memory().read(address, buffer),
            false => Err(Unreadable(address)),
        }
    }
}
