//! Signal frames, laid out as Linux does on x86-64.
//!
//! The kernel's own frames would show addresses in translated code, and their size depends on the
//! processor. These depend only on what the program can see, so a replay builds the same bytes.

mod altstack;
mod signal;
mod vectors;

use reprise_abi::{
    Address, Gpr, Memory, PAGE_SIZE, Registers, SignalInfo, SignalSet, Unreadable, VectorState,
};

pub use self::altstack::AltStack;
pub use self::signal::Action;
pub use self::vectors::initial_vectors;
use crate::bytes::{put, put_u64, u64_at};
use crate::xsave::Area;

/// Offsets into the frame: a return address, a `ucontext_t` and a `siginfo_t`.
mod at {
    pub const RETURN: usize = 0;
    pub const CONTEXT: usize = 8;
    pub const LINK: usize = 16;
    pub const ALT_STACK: usize = 24;
    pub const GPRS: usize = 48;
    pub const PC: usize = 176;
    pub const FLAGS: usize = 184;
    pub const SEGMENTS: usize = 192;
    pub const ERR: usize = 200;
    pub const TRAPNO: usize = 208;
    pub const OLD_MASK: usize = 216;
    pub const CR2: usize = 224;
    pub const VECTORS: usize = 232;
    pub const MASK: usize = 304;
    pub const INFO: usize = 312;
    pub const END: usize = 440;
}

#[rustfmt::skip]
const SAVED_ORDER: [Gpr; 16] = [
    Gpr::R8, Gpr::R9, Gpr::R10, Gpr::R11, Gpr::R12, Gpr::R13, Gpr::R14, Gpr::R15,
    Gpr::Rdi, Gpr::Rsi, Gpr::Rbp, Gpr::Rbx, Gpr::Rdx, Gpr::Rax, Gpr::Rcx, Gpr::Rsp,
];

/// The bytes below the stack pointer that a function may use without moving it.
const RED_ZONE: u64 = 128;
const SA_RESTORER: i32 = 0x0400_0000;
/// The context has an `xsave` area and a stack segment, and the segment is to be restored.
const CONTEXT_FLAGS: u64 = 7;
/// `cs`, `gs`, `fs` and `ss` of a 64-bit program, from the low end.
const SEGMENTS: u64 = 0x002b_0000_0000_0033;
/// Trap, direction and resume.
const FLAGS_CLEARED_ON_ENTRY: u64 = 0x1_0500;
/// The arithmetic flags, direction and alignment check. Linux also lets a handler set the trap
/// flag, but that would step through translated code.
pub(crate) const FLAGS_RESTORED: u64 = 0x4_0cd5;

/// The last exception that a thread took. Linux shows it in every later frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trap {
    /// The number of the exception.
    pub trapno: u64,
    /// Its error code.
    pub err: u64,
    /// The address of the last page fault.
    pub cr2: u64,
}

/// A signal, and the thread that it interrupts.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// The signal.
    pub info: SignalInfo,
    /// Its handler.
    pub action: Action,
    /// The integer registers to come back to.
    pub registers: Registers,
    /// The vector registers to come back to.
    pub vectors: VectorState,
    /// The signal mask to come back to.
    pub saved_mask: SignalSet,
    /// The thread's last exception.
    pub trap: Trap,
}

/// How to enter a handler: write `bytes` at `address`, then set `registers` and
/// [`initial_vectors`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Where the frame starts.
    pub address: Address,
    /// Its contents.
    pub bytes: Vec<u8>,
    /// The registers at the handler's first instruction.
    pub registers: Registers,
}

/// The thread as a handler leaves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restored {
    /// Its integer registers.
    pub registers: Registers,
    /// Its vector registers, in a form that the kernel accepts once padded with zeros.
    pub vectors: VectorState,
    /// Its signal mask.
    pub mask: SignalSet,
}

impl Frame {
    /// Lays out the frame for a signal. There is none if it would overflow the alternate stack, or
    /// if the handler has nowhere to return to. Linux then sends `SIGSEGV`, as it does when the
    /// frame cannot be written.
    pub fn build(delivery: &Delivery, stack: &mut AltStack, memory: &dyn Memory) -> Option<Self> {
        let Delivery { info, action, .. } = delivery;
        let area = Area::of(&delivery.vectors);
        let area_size = vectors::stored_size(&area) as u64;

        let sp = delivery.registers.sp();
        let switch = stack.entry(sp - RED_ZONE);
        let switch = switch.filter(|_| action.has(libc::SA_ONSTACK));
        let top = switch.unwrap_or(sp - RED_ZONE);
        let area_at = Address((top - area_size).0 & !63);
        // As after a call: eight bytes short of a multiple of sixteen.
        let address = Address((area_at - at::END as u64).0 & !15) - 8;
        let overflows = (switch.is_some() || stack.in_use(sp)) && !stack.holds(address);
        if overflows || !action.has(SA_RESTORER) {
            return None;
        }

        let mut bytes = held(memory, address, area_at + area_size - address);
        store_context(delivery, area_at, &mut bytes);
        stack.store(&mut bytes[at::ALT_STACK..]);
        if action.has(libc::SA_SIGINFO) {
            put(&mut bytes, at::INFO, &info.0);
        }
        vectors::store(&area, &mut bytes[(area_at - address) as usize..]);
        stack.handler_entered();

        let mut registers = delivery.registers;
        registers.pc = action.handler;
        registers.flags &= !FLAGS_CLEARED_ON_ENTRY;
        registers[Gpr::Rsp] = address.0;
        registers[Gpr::Rax] = 0;
        registers[Gpr::Rdi] = info.signal() as u64;
        registers[Gpr::Rsi] = (address + at::INFO as u64).0;
        registers[Gpr::Rdx] = (address + at::CONTEXT as u64).0;
        Some(Self {
            address,
            bytes,
            registers,
        })
    }

    /// Performs `rt_sigreturn` for a thread that made the call with these registers.
    pub fn restore(
        at_sigreturn: &Registers,
        stack: &mut AltStack,
        memory: &dyn Memory,
    ) -> Result<Restored, Unreadable> {
        // The handler's `ret` has taken the return address off.
        let bytes = memory.read_vec(at_sigreturn.sp() - 8, at::INFO as u64)?;
        let vectors = vectors::load(memory, Address(u64_at(&bytes, at::VECTORS)))?;

        let mut registers = *at_sigreturn;
        for (index, register) in SAVED_ORDER.into_iter().enumerate() {
            registers[register] = u64_at(&bytes, at::GPRS + 8 * index);
        }
        registers.pc = Address(u64_at(&bytes, at::PC));
        registers.flags &= !FLAGS_RESTORED;
        registers.flags |= u64_at(&bytes, at::FLAGS) & FLAGS_RESTORED;

        // Linux too keeps the old setting if it refuses the one in the frame.
        let saved = AltStack::load(&bytes[at::ALT_STACK..]);
        let _ = stack.change(Some(saved), at_sigreturn.sp());
        Ok(Restored {
            registers,
            vectors,
            mask: SignalSet(u64_at(&bytes, at::MASK)).blockable(),
        })
    }
}

fn store_context(delivery: &Delivery, area_at: Address, bytes: &mut [u8]) {
    let registers = &delivery.registers;
    for (index, register) in SAVED_ORDER.into_iter().enumerate() {
        put_u64(bytes, at::GPRS + 8 * index, registers[register]);
    }
    for (offset, word) in [
        (at::RETURN, delivery.action.restorer.0),
        (at::CONTEXT, CONTEXT_FLAGS),
        (at::LINK, 0),
        (at::PC, registers.pc.0),
        (at::FLAGS, registers.flags),
        (at::SEGMENTS, SEGMENTS),
        (at::ERR, delivery.trap.err),
        (at::TRAPNO, delivery.trap.trapno),
        (at::OLD_MASK, delivery.saved_mask.0),
        (at::CR2, delivery.trap.cr2),
        (at::VECTORS, area_at.0),
        (at::MASK, delivery.saved_mask.0),
    ] {
        put_u64(bytes, offset, word);
    }
}

/// What the gaps in a frame will keep. A page that cannot be read counts as zeros, which is what
/// it will hold if the stack grows into it.
fn held(memory: &dyn Memory, start: Address, len: u64) -> Vec<u8> {
    let mut bytes = vec![0; len as usize];
    let (first, rest) = bytes.split_at_mut(start.rest_of_page().min(len) as usize);
    let mut address = start;
    for piece in std::iter::once(first).chain(rest.chunks_mut(PAGE_SIZE as usize)) {
        if memory.read(address, piece).is_err() {
            piece.fill(0);
        }
        address = address + piece.len() as u64;
    }
    bytes
}
