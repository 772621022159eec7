//! The signal that Linux sends for an instruction that a program may not run.

use iced_x86::{Code, Instruction, Mnemonic};
use reprise_abi::Address;

const DEBUG: u64 = 1;
const BREAKPOINT: u64 = 3;
const OVERFLOW: u64 = 4;
const INVALID_OPCODE: u64 = 6;
const GENERAL_PROTECTION: u64 = 13;

const ILL_ILLOPN: i32 = 2;

/// An exception, as the program gets to hear of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The signal.
    pub signal: i32,
    /// Its `si_code`.
    pub code: i32,
    /// Its `si_addr`.
    pub address: Address,
    /// The number of the exception.
    pub trapno: u64,
    /// Whether it is a trap, which leaves the program counter past the instruction.
    pub after: bool,
}

impl Fault {
    /// A general protection fault, which does not say what was wrong.
    pub(crate) const PROTECTION: Self = Self {
        signal: libc::SIGSEGV,
        code: libc::SI_KERNEL,
        address: Address::NULL,
        trapno: GENERAL_PROTECTION,
        after: false,
    };

    const fn trap(signal: i32, trapno: u64) -> Self {
        Self {
            signal,
            trapno,
            after: true,
            ..Self::PROTECTION
        }
    }

    /// What becomes of an instruction that is not carried out.
    pub(crate) fn raised_by(instruction: &Instruction) -> Self {
        // Linux would let a program switch to 32-bit code or make a 32-bit system call. Neither
        // can be recorded, so they fail as on a kernel that forbids them.
        let foreign_call = Self::trap(libc::SIGSYS, 0);
        match instruction.mnemonic() {
            Mnemonic::Int3 => Self::trap(libc::SIGTRAP, BREAKPOINT),
            Mnemonic::Int1 => Self {
                code: libc::TRAP_BRKPT,
                address: Address(instruction.next_ip()),
                ..Self::trap(libc::SIGTRAP, DEBUG)
            },
            Mnemonic::Int => match u64::from(instruction.immediate8()) {
                BREAKPOINT => Self::trap(libc::SIGTRAP, BREAKPOINT),
                OVERFLOW => Self::trap(libc::SIGSEGV, OVERFLOW),
                0x80 => foreign_call,
                _ => Self::PROTECTION,
            },
            Mnemonic::Sysenter => foreign_call,
            Mnemonic::Rdpmc => Self::PROTECTION,
            _ if instruction.is_privileged() || is_far(instruction.code()) => Self::PROTECTION,
            _ => Self {
                signal: libc::SIGILL,
                code: ILL_ILLOPN,
                address: Address(instruction.ip()),
                trapno: INVALID_OPCODE,
                after: false,
            },
        }
    }
}

fn is_far(code: Code) -> bool {
    use Mnemonic::{Iret, Iretd, Iretq, Retf};
    code.is_call_far_indirect()
        || code.is_jmp_far_indirect()
        || matches!(code.mnemonic(), Retf | Iret | Iretd | Iretq)
}
