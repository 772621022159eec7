//! The oracle: the processor itself, stepped through the original code.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind,
    Register,
};
use nix::sys::ptrace;
use nix::unistd::Pid;
use reprise_abi::{Address, AddressRange, Memory, Registers, host_registers};
use reprise_machine::Status;

use super::process::Process;

const TRAP_FLAG: u64 = 0x100;
/// A string instruction takes a step for each element.
const MOST_REPEATS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// It has done as many steps as it was asked to.
    Paused,
    /// Its next instruction is one that the engine hands to its caller.
    Special,
    /// Its next instruction has raised this signal.
    Fault(i32, Address),
}

#[derive(Debug)]
pub struct Run {
    pub halt: Halt,
    pub registers: Registers,
    pub ticks: u64,
    pub instructions: usize,
    pub has_called: bool,
}

pub struct Native {
    pub process: Process,
    factory: InstructionInfoFactory,
    /// The registers that the process has.
    current: Option<Registers>,
}

impl Native {
    pub fn new() -> Self {
        let mut native = Self {
            process: Process::new(),
            factory: InstructionInfoFactory::new(),
            current: None,
        };
        // It stands in the engine's system call, and the first step only leaves that.
        native.step(&mut Registers::default());
        native
    }

    /// Runs for about so many steps. `None` if it does what the engine makes no promise about.
    pub fn run(&mut self, mut registers: Registers, steps: usize) -> Option<Run> {
        let (mut ticks, mut instructions, mut has_called) = (0, 0, false);
        let halt = loop {
            let decoded = self.process.machine.decode(registers.pc);
            let Some(instruction) = decoded.ok().filter(|it| !is_special(it)) else {
                break Halt::Special;
            };
            if instructions >= steps {
                break Halt::Paused;
            }
            if !self.is_promised(&instruction, &registers) {
                return None;
            }
            let (before, mut repeats) = (registers, 0..MOST_REPEATS);
            let mut fault = self.step(&mut registers);
            while fault.is_none()
                && instruction.is_string_instruction()
                && registers.pc == before.pc
            {
                repeats.next()?;
                fault = self.step(&mut registers);
            }
            match fault {
                // A jump to a non-canonical address faults at its target: a documented limit.
                Some(Halt::Fault(_, Address::NULL)) if is_indirect(&instruction) => return None,
                Some(fault) => break fault,
                None => {}
            }
            if matches!(instruction.mnemonic(), Mnemonic::Pushf | Mnemonic::Pushfq) {
                let (memory, at) = (self.process.machine.memory(), registers.sp() + 1);
                memory
                    .write(at, &[memory.read_vec(at, 1).ok()?[0] & !1])
                    .ok()?;
            }
            ticks += u64::from(is_indirect(&instruction) || registers.pc <= before.pc);
            instructions += 1;
            has_called |= instruction.mnemonic() == Mnemonic::Call;
        };
        Some(Run {
            halt,
            registers,
            ticks,
            instructions,
            has_called,
        })
    }

    /// Does one step, and gives the fault if there is one.
    fn step(&mut self, registers: &mut Registers) -> Option<Halt> {
        let pid = Pid::from_raw(self.process.tracee.tid().0);
        if self.current != Some(*registers) {
            let mut real = ptrace::getregs(pid).unwrap();
            for (register, value) in host_registers(&mut real).into_iter().zip(registers.gprs) {
                *register = value;
            }
            (real.rip, real.eflags, real.orig_rax) = (registers.pc.0, registers.flags, u64::MAX);
            ptrace::setregs(pid, real).unwrap();
        }
        ptrace::step(pid, None).unwrap();
        let Ok(Status::Signal(signal)) = self.process.tracee.wait() else {
            panic!("the step did not end in a signal");
        };
        let mut real = ptrace::getregs(pid).unwrap();
        registers.gprs = host_registers(&mut real).map(|register| *register);
        (registers.pc, registers.flags) = (Address(real.rip), real.eflags & !TRAP_FLAG);
        self.current = Some(*registers);
        (signal != libc::SIGTRAP).then(|| {
            let info = ptrace::getsiginfo(pid).unwrap();
            // SAFETY: every signal of a fault has an address.
            Halt::Fault(signal, Address(unsafe { info.si_addr() } as u64))
        })
    }

    /// AMD heeds a size prefix on a branch and Intel does not. The engine follows Intel everywhere.
    fn vendors_differ_on(&self, instruction: &Instruction) -> bool {
        let (start, len) = (Address(instruction.ip()), instruction.len() as u64);
        self.process
            .machine
            .read_vec(start, len)
            .is_ok_and(|bytes| {
                Decoder::new(64, &bytes, DecoderOptions::AMD)
                    .decode()
                    .code()
                    != instruction.code()
            })
    }

    fn is_promised(&mut self, instruction: &Instruction, registers: &Registers) -> bool {
        use Mnemonic::*;
        let reserved = self.process.machine.reserved();
        let info = self.factory.info(instruction);
        let value = |register: Register, _, _| match register.is_gpr() {
            true => Some(registers.gprs[register.full_register().number()]),
            false => register.is_segment_register().then_some(0),
        };
        let spares_the_engine = info.used_memory().iter().all(|memory| {
            let around =
                |at: u64| AddressRange::sized(Address(at.saturating_sub(1 << 16)), 1 << 17);
            let address = memory.virtual_address(0, value);
            address.is_some_and(|at| !reserved.iter().any(|it| it.overlaps(around(at))))
        });
        spares_the_engine
            && !self.vendors_differ_on(instruction)
            && !instruction.op0_register().is_segment_register()
            && match instruction.mnemonic() {
                // They upset the stepping, or change what the next image would start with.
                Popf | Popfq => {
                    let flags = self.process.machine.read_u64(registers.sp());
                    flags.is_ok_and(|flags| flags & !super::PROGRAM_FLAGS & !0x202 == 0)
                }
                Lss | Lfs | Lgs | Wrfsbase | Wrgsbase | Wrpkru | Xrstor | Xrstor64 => false,
                // The engine hides the address of the last x87 instruction.
                Fnstenv | Fnsave => false,
                // The kernel may emulate them, and a step then takes in the next instruction too.
                Sgdt | Sidt | Sldt | Smsw | Str => false,
                // No compiler nests frames, and a watch does not see the pointers that this copies.
                Enter => instruction.immediate8_2nd().is_multiple_of(32),
                // They reach beyond their operand.
                Bt | Btc | Btr | Bts => {
                    instruction.op0_kind() == OpKind::Register
                        || instruction.op1_kind() != OpKind::Register
                }
                _ => true,
            }
    }
}

fn is_indirect(instruction: &Instruction) -> bool {
    use FlowControl::*;
    matches!(
        instruction.flow_control(),
        IndirectBranch | IndirectCall | Return
    )
}

/// An input, a trap, or a transfer other than a near one.
fn is_special(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let code = instruction.code();
    let is_near = code.is_jcc_short_or_near()
        || code.is_jmp_short_or_near()
        || code.is_call_near()
        || code.is_jmp_near_indirect()
        || code.is_call_near_indirect()
        || code.is_loop()
        || code.is_loopcc()
        || code.is_jcx_short();
    match instruction.mnemonic() {
        INVALID | Cpuid | Xgetbv | Rdtsc | Rdtscp | Rdpid | Lsl | Rdrand | Rdseed | Rdpmc
        | Rdpru => true,
        Fxsave | Fxsave64 | Xsave | Xsave64 | Xsavec | Xsavec64 | Xsaveopt | Xsaveopt64 => true,
        Ret => false,
        _ => {
            !is_near
                && !matches!(
                    instruction.flow_control(),
                    FlowControl::Next | FlowControl::Exception
                )
        }
    }
}
