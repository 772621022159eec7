//! Moving the program's own operands: instructions that stay as they are, but for where they stand.

use iced_x86::{Code, Decoder, DecoderOptions, Encoder, Instruction, Mnemonic, OpKind, Register};
use reprise_abi::{Address, Gpr};

use super::Emitter;
use crate::Convention;
use crate::asm::distance;
use crate::body::{Body, Step, rip_relative};
use crate::convention::{self, LINK, TARGET, gpr};
use crate::layout::{self, Exit};
use crate::translation::SiteState;

/// No instruction with a memory operand uses these without naming them, or names all three.
const SPILLABLE: [Gpr; 3] = [Gpr::Rsi, Gpr::Rdi, Gpr::Rbp];

impl Emitter<'_> {
    pub(super) fn copy(&mut self, body: &Body, step: &Step) {
        let bytes = body.bytes_of(step);
        self.site(step.pc(), SiteState::Inside);
        let Some(address) = rip_relative(&step.instruction) else {
            if let Mnemonic::Xrstor | Mnemonic::Xrstor64 = step.instruction.mnemonic() {
                return self.copy_restore(step, bytes);
            }
            return self.asm.bytes(bytes);
        };
        let is_near = distance(self.asm.here() + bytes.len() as u64, address).is_some();
        if !is_near || !self.options.near_operands {
            return self.copy_far(step.pc(), &step.instruction, address);
        }
        let at = self.asm.offset() + displacement_offset(bytes);
        self.asm.bytes(bytes);
        self.asm.aim(at, address);
    }

    /// The program's save area has room only for the state that `cpuid` shows it. Asked for more,
    /// the processor may touch memory beyond that.
    fn copy_restore(&mut self, step: &Step, bytes: &[u8]) {
        if convention::mentioned(&step.instruction) & convention::bit(Gpr::Rax) != 0 {
            return self.asm.bytes(bytes);
        }
        self.asm.store(layout::SPILL, Gpr::Rax);
        self.asm.keep_three_bits_of_rax();
        self.site(step.pc(), SiteState::Spilled(Gpr::Rax));
        self.asm.bytes(bytes);
        self.asm.load(Gpr::Rax, layout::SPILL);
    }

    /// A stored x87 environment would show where in the cache the last such instruction lay.
    pub(super) fn hide_x87_pointers(&mut self, step: &Step) {
        const POINTERS: [u64; 2] = [12, 20];
        let (Code::Fnstenv_m28byte | Code::Fnsave_m108byte) = step.instruction.code() else {
            return;
        };
        for offset in POINTERS {
            let mut clear = step.instruction;
            clear.set_code(Code::Mov_rm64_imm32);
            clear.set_op1_kind(OpKind::Immediate32to64);
            clear.set_immediate32to64(0);
            clear.set_memory_displacement64(clear.memory_displacement64().wrapping_add(offset));
            clear.set_memory_displ_size(8);
            match rip_relative(&clear) {
                Some(address) => self.copy_far(step.pc(), &clear, address),
                None => {
                    let bytes = self.encode(&clear).unwrap_or_default();
                    self.asm.bytes(&bytes);
                }
            }
        }
    }

    /// The cache lies near the main program, so a library's data is reached through a register.
    fn copy_far(&mut self, pc: Address, original: &Instruction, address: Address) {
        if let (Code::Lea_r64_m, Some(to)) = (original.code(), gpr(original.op0_register())) {
            return self.asm.constant(to, address);
        }
        // This fails for `ah` and its like, which cannot stand beside a REX prefix.
        if let Some(scratch) = self.convention.scratch()
            && let Some(bytes) = self.encode(&based_on(original, scratch))
        {
            self.asm.constant(scratch, address);
            return self.asm.bytes(&bytes);
        }
        // A load can go through its own destination, and then there is nothing to restore.
        if let (Code::Mov_r64_rm64 | Code::Mov_r32_rm32, Some(to)) =
            (original.code(), gpr(original.op0_register()))
            && to != Gpr::Rsp
            && let Some(bytes) = self.encode(&based_on(original, to))
        {
            self.asm.store(layout::SPILL, to);
            self.asm.constant(to, address);
            self.site(pc, SiteState::Spilled(to));
            return self.asm.bytes(&bytes);
        }
        let mentioned = convention::mentioned(original);
        let is_free = |&it: &Gpr| mentioned & convention::bit(it) == 0;
        let free = SPILLABLE.into_iter().find(is_free);
        let Some((spilled, bytes)) =
            free.and_then(|free| Some((free, self.encode(&based_on(original, free))?)))
        else {
            return self.exit_from_inside(Exit::Special, pc);
        };
        self.asm.store(layout::SPILL, spilled);
        self.asm.constant(spilled, address);
        self.site(pc, SiteState::Spilled(spilled));
        self.asm.bytes(&bytes);
        self.asm.load(spilled, layout::SPILL);
    }

    /// Loads the operand of an indirect jump or call into [`TARGET`]. For use between units.
    pub(super) fn load_target(&mut self, step: &Step) {
        let mut load = step.instruction;
        if let Some(register) = gpr(load.op0_register()) {
            return match Convention::BETWEEN.in_memory(register) {
                true => self.asm.load(TARGET, convention::slot(register)),
                false => self.asm.load(TARGET, register),
            };
        }
        if let Some(address) = rip_relative(&load) {
            self.asm.constant(LINK, address);
            load = based_on(&load, LINK);
        } else {
            load.set_memory_base(self.program_register(load.memory_base(), LINK));
            load.set_memory_index(self.program_register(load.memory_index(), TARGET));
            if load.memory_displ_size() == 0 {
                load.set_memory_displ_size(1);
            }
        }
        load.set_code(Code::Mov_r64_rm64);
        load.set_op0_kind(OpKind::Register);
        load.set_op0_register(Register::RAX + TARGET as u32);
        load.set_op1_kind(OpKind::Memory);
        load.set_has_repne_prefix(false);
        self.site(step.pc(), SiteState::Between);
        match self.encode(&load) {
            Some(bytes) => self.asm.bytes(&bytes),
            None => self.exit(Exit::Special, step.pc()),
        }
    }

    /// A register that holds the program's value of `register`: itself, or `scratch` once loaded.
    pub(super) fn program_register(&mut self, register: Register, scratch: Gpr) -> Register {
        let Some(borrowed) = gpr(register).filter(|&r| Convention::BETWEEN.in_memory(r)) else {
            return register;
        };
        self.asm.load(scratch, convention::slot(borrowed));
        register.base() + scratch as u32
    }

    pub(super) fn encode(&mut self, instruction: &Instruction) -> Option<Vec<u8>> {
        let encoder = self.encoder.get_or_insert_with(|| Encoder::new(64));
        let outcome = encoder.encode(instruction, 0);
        let bytes = encoder.take_buffer();
        outcome.ok().map(|_| bytes)
    }
}

/// The instruction with `[base]` for its memory operand.
fn based_on(instruction: &Instruction, base: Gpr) -> Instruction {
    let mut changed = *instruction;
    changed.set_memory_base(Register::RAX + base as u32);
    changed.set_memory_displacement64(0);
    changed.set_memory_displ_size(1);
    changed
}

fn displacement_offset(bytes: &[u8]) -> u32 {
    let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
    let instruction = decoder.decode();
    let offsets = decoder.get_constant_offsets(&instruction);
    offsets.displacement_offset() as u32
}
