//! Carries out the instructions that may not run on the real processor.

use iced_x86::{Code, Instruction, Mnemonic, Register};
use reprise_abi::{Address, Gpr, Memory, Registers, VectorState};

use crate::frame::FLAGS_RESTORED;
use crate::xsave::{self, Area};
use crate::{Fault, cpuid, features, host};

const CARRY: u64 = 1;
/// Carry, parity, adjust, zero, sign and overflow.
const ARITHMETIC_FLAGS: u64 = 0x8d5;

type Writes = Vec<(Address, Vec<u8>)>;

/// What an instruction did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It ran, and the registers are those of the next instruction.
    Done {
        /// What it stores. If that memory cannot be written, the caller raises the page fault.
        writes: Vec<(Address, Vec<u8>)>,
    },
    /// It ran, and the registers are those of the place that it returned to.
    Returned,
    /// It raised an exception. No register has changed, but for the program counter after a trap.
    Fault(Fault),
}

/// The processor that a recorded program sees: the host's, held to about x86-64-v3.
#[derive(Debug, Default)]
pub struct Cpu {
    /// The number of the core that `rdtscp` and `rdpid` report.
    pub core: u32,
    /// What `rdtsc` reads, in place of the host's counter.
    pub timestamp: Option<u64>,
}

impl Cpu {
    /// This machine's processor.
    pub fn host() -> Self {
        Self::default()
    }

    /// Vendor, family, model and brand.
    pub fn model(&self) -> String {
        cpuid::model()
    }

    /// The features that a `cpuid` with the registers `asked` was told of, and that this lacks.
    pub fn lacks(&self, asked: &Registers, told: &Registers) -> Vec<String> {
        let (leaf, subleaf) = (asked[Gpr::Rax] as u32, asked[Gpr::Rcx] as u32);
        features::lacking(leaf, told, || cpuid::answer(leaf, subleaf))
    }

    /// Runs one instruction, decoded at its original address. `vectors` is called only if the
    /// instruction saves those registers.
    pub fn execute(
        &self,
        instruction: &Instruction,
        registers: &mut Registers,
        vectors: &mut dyn FnMut() -> VectorState,
        memory: &dyn Memory,
    ) -> Outcome {
        use Mnemonic::{Fxsave, Fxsave64, Xsave, Xsave64, Xsavec, Xsavec64, Xsaveopt, Xsaveopt64};
        let result = match instruction.mnemonic() {
            Fxsave | Fxsave64 | Xsave | Xsave64 | Xsavec | Xsavec64 | Xsaveopt | Xsaveopt64 => {
                self.save(instruction, registers, vectors, memory)
            }
            Mnemonic::Iretq | Mnemonic::Retf => {
                let returned = far_return(instruction, registers, memory);
                return returned.map_or(Outcome::Fault(Fault::PROTECTION), |()| Outcome::Returned);
            }
            Mnemonic::Lsl => {
                segment_limit(self.core, instruction, registers, memory).map(|()| Vec::new())
            }
            _ => self.ask(instruction, registers).map(|()| Vec::new()),
        };
        if result.as_ref().err().is_none_or(|fault| fault.after) {
            registers.pc = Address(instruction.next_ip());
        }
        result.map_or_else(Outcome::Fault, |writes| Outcome::Done { writes })
    }

    /// The instructions that put an answer in registers.
    fn ask(&self, instruction: &Instruction, registers: &mut Registers) -> Result<(), Fault> {
        let (eax, ecx) = (registers[Gpr::Rax] as u32, registers[Gpr::Rcx] as u32);
        let timestamp = || self.timestamp.unwrap_or_else(host::timestamp);
        match instruction.mnemonic() {
            Mnemonic::Cpuid => {
                let outputs = [Gpr::Rax, Gpr::Rbx, Gpr::Rcx, Gpr::Rdx];
                for (register, word) in outputs.into_iter().zip(cpuid::answer(eax, ecx)) {
                    registers[register] = word.into();
                }
            }
            Mnemonic::Xgetbv if ecx == 0 => set_edx_eax(registers, self.components()),
            Mnemonic::Xgetbv => return Err(Fault::PROTECTION),
            Mnemonic::Rdtsc => set_edx_eax(registers, timestamp()),
            Mnemonic::Rdtscp => {
                set_edx_eax(registers, timestamp());
                registers[Gpr::Rcx] = self.core.into();
            }
            Mnemonic::Rdpid => set(registers, instruction.op0_register(), self.core.into()),
            Mnemonic::Rdrand | Mnemonic::Rdseed => {
                let random = host::random();
                set(registers, instruction.op0_register(), random.unwrap_or(0));
                registers.flags &= !ARITHMETIC_FLAGS;
                registers.flags |= random.map_or(0, |_| CARRY);
            }
            _ => return Err(Fault::raised_by(instruction)),
        }
        Ok(())
    }

    /// `fxsave` and the `xsave` family.
    fn save(
        &self,
        instruction: &Instruction,
        registers: &Registers,
        vectors: &mut dyn FnMut() -> VectorState,
        memory: &dyn Memory,
    ) -> Result<Writes, Fault> {
        let mnemonic = instruction.mnemonic();
        let legacy = matches!(mnemonic, Mnemonic::Fxsave | Mnemonic::Fxsave64);
        let alignment = if legacy { 16 } else { 64 };
        let target = instruction
            .virtual_address(0, 0, |register, _, _| addressing(registers, register))
            .filter(|address| address % alignment == 0)
            .map(Address)
            .ok_or(Fault::PROTECTION)?;
        let area = Area::of(&vectors());
        let requested = registers[Gpr::Rax] & self.components();
        let stores = match mnemonic {
            _ if legacy => area.fxsave(),
            Mnemonic::Xsavec | Mnemonic::Xsavec64 => area.xsavec(requested),
            _ => {
                // An unreadable header is either stack that has yet to grow, and so zero, or memory
                // that the store will fail on.
                let listed = memory.read_u64(target + xsave::HEADER.start as u64);
                area.xsave(requested, listed.unwrap_or(0))
            }
        };
        let place = |(offset, bytes)| (target + offset as u64, bytes);
        Ok(stores.into_iter().map(place).collect())
    }

    /// The register `xcr0`.
    fn components(&self) -> u64 {
        cpuid::answer(0xd, 0)[0].into()
    }
}

/// `lsl`. Linux keeps the number of the core in the limit of one segment.
fn segment_limit(
    core: u32,
    instruction: &Instruction,
    registers: &mut Registers,
    memory: &dyn Memory,
) -> Result<(), Fault> {
    const ZERO: u64 = 1 << 6;
    let operand =
        instruction.virtual_address(1, 0, |register, _, _| addressing(registers, register));
    let selector = match gpr(instruction.op1_register()) {
        Some(register) => Some(registers[register] as u16),
        None => operand
            .and_then(|at| memory.read_vec(Address(at), 2).ok())
            .map(|bytes| u16::from_le_bytes([bytes[0], bytes[1]])),
    };
    let limit = match selector.ok_or(Fault::PROTECTION)? | 3 {
        0x23 | 0x2b | 0x33 => Some(u32::MAX.into()),
        0x7b => Some(core.into()),
        _ => None,
    };
    registers.flags &= !ZERO;
    if let Some(limit) = limit {
        set(registers, instruction.op0_register(), limit);
        registers.flags |= ZERO;
    }
    Ok(())
}

/// `iretq` and `retfq`, as long as they stay in the program's own 64-bit code.
fn far_return(
    instruction: &Instruction,
    registers: &mut Registers,
    memory: &dyn Memory,
) -> Option<()> {
    const USER_CODE: u16 = 0x33;
    let sp = registers.sp();
    let popped = |index: u64| memory.read_u64(sp + 8 * index).ok();
    let (flags, sp) = match instruction.code() {
        Code::Iretq => (popped(2)?, popped(3)?),
        Code::Retfq => (registers.flags, sp.0 + 16),
        _ => return None,
    };
    let pc = popped(0).filter(|_| popped(1).is_some_and(|code| code as u16 == USER_CODE))?;
    (registers.pc, registers[Gpr::Rsp]) = (Address(pc), sp);
    registers.flags = registers.flags & !FLAGS_RESTORED | flags & FLAGS_RESTORED;
    Some(())
}

fn gpr(register: Register) -> Option<Gpr> {
    let number = register.is_gpr().then(|| register.full_register().number());
    Gpr::ALL.get(number?).copied()
}

/// What `register` adds to the address of an operand.
fn addressing(registers: &Registers, register: Register) -> Option<u64> {
    match register {
        Register::FS => Some(registers.fs_base.0),
        Register::GS => Some(registers.gs_base.0),
        _ if register.is_segment_register() => Some(0),
        _ => gpr(register).map(|register| registers[register]),
    }
}

fn set(registers: &mut Registers, register: Register, value: u64) {
    let Some(whole) = gpr(register) else { return };
    registers[whole] = match register.size() {
        2 => registers[whole] & !0xffff | value & 0xffff,
        4 => value & 0xffff_ffff,
        _ => value,
    };
}

fn set_edx_eax(registers: &mut Registers, value: u64) {
    registers[Gpr::Rax] = value & 0xffff_ffff;
    registers[Gpr::Rdx] = value >> 32;
}
