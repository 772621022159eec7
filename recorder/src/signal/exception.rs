//! The signals that instructions raise, as the program would get them natively.

use libc::{SI_KERNEL, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
use reprise_abi::{Address, SignalInfo};
use reprise_cpu::Fault;
use reprise_cpu::frame::Trap;
use reprise_machine::{Machine, Store};

const DIVIDE: u64 = 0;
const DEBUG: u64 = 1;
const INVALID_OPCODE: u64 = 6;
const GENERAL_PROTECTION: u64 = 13;
const PAGE_FAULT: u64 = 14;
const SIMD: u64 = 19;

const SEGV_MAPERR: i32 = 1;
const SEGV_ACCERR: i32 = 2;
const FPE_INTDIV: i32 = 1;

/// What was tried on a page, as the bits of a page fault's error code.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    Read = 0x4,
    Write = 0x6,
    Fetch = 0x14,
}

#[derive(Clone, Copy, Debug)]
pub struct Exception {
    pub info: SignalInfo,
    pub trap: Trap,
}

impl Exception {
    fn new(signal: i32, code: i32, address: Address, trapno: u64) -> Self {
        Self {
            info: SignalInfo::for_fault(signal, code, address),
            trap: Trap {
                trapno,
                ..Trap::default()
            },
        }
    }

    /// The kernel also sends this when it cannot build or read a signal frame.
    pub fn general_protection() -> Self {
        Self::new(SIGSEGV, SI_KERNEL, Address::NULL, GENERAL_PROTECTION)
    }

    pub fn page_fault(machine: &Machine, address: Address, access: Access) -> Self {
        if (address.0 as i64) << 16 >> 16 != address.0 as i64 {
            return Self::general_protection();
        }
        let region = machine.space().at(address);
        let code = region.map_or(SEGV_MAPERR, |_| SEGV_ACCERR);
        let is_present = region.is_some_and(|region| region.protection.readable());
        Self {
            info: SignalInfo::for_fault(SIGSEGV, code, address),
            trap: Trap {
                trapno: PAGE_FAULT,
                err: access as u64 | u64::from(is_present),
                cr2: address.0,
            },
        }
    }

    /// From what the kernel says of the translation of the instruction at `pc`.
    pub fn reported(real: SignalInfo, machine: &mut Machine, pc: Address) -> Self {
        let (signal, code, address) = (real.signal(), real.code(), real.address());
        match signal {
            SIGSEGV | SIGBUS if code == SI_KERNEL => {
                Self::new(signal, code, address, GENERAL_PROTECTION)
            }
            SIGSEGV | SIGBUS => {
                let writes = machine.decode(pc).is_ok_and(|instruction| {
                    instruction.is_call_near() || Store::of(&instruction).is_some()
                });
                let access = if writes { Access::Write } else { Access::Read };
                Self {
                    info: SignalInfo::for_fault(signal, code, address),
                    ..Self::page_fault(machine, address, access)
                }
            }
            SIGFPE if code == FPE_INTDIV => Self::new(signal, code, pc, DIVIDE),
            SIGFPE => Self::new(signal, code, pc, SIMD),
            SIGILL => Self::new(signal, code, pc, INVALID_OPCODE),
            _ => Self::new(signal, code, pc, DEBUG),
        }
    }
}

impl From<Fault> for Exception {
    fn from(fault: Fault) -> Self {
        Self::new(fault.signal, fault.code, fault.address, fault.trapno)
    }
}
