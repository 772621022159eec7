//! Looking at an access before it happens: checking it against the watches, or logging it.

use iced_x86::{Code, Instruction, MemoryOperand, Register, UsedMemory};
use reprise_abi::{Address, Gpr};

use super::Emitter;
use crate::asm::{Condition, Operand};
use crate::body::Body;
use crate::convention::{LINK, TARGET};
use crate::layout::{ACCESS_COUNT, ACCESS_LOG, STORE, WATCH_FILTER, vector};
use crate::store::trait_bit;
use crate::{Access, MemoryAccess, Probe, Store};

/// The entry of the filter of watches whose index is in a register.
fn filter_entry(index: Gpr) -> Operand {
    Operand::Based(index, WATCH_FILTER.start.0 as i32)
}

impl Emitter<'_> {
    /// `is_probed` says that a probe comes next.
    pub(super) fn check_store(&mut self, body: &Body, pc: Address, store: Store, is_probed: bool) {
        let scratch = self.convention.scratch().filter(|_| store.is_filtered());
        let Some(scratch) = scratch.filter(|_| self.flags_dead(Some(body), pc)) else {
            return self.check_store_anywhere(pc, store, is_probed);
        };
        let done = self.asm.label();
        let suspect = self.defer(move |this| {
            this.check_store_anywhere(pc, store, is_probed);
            this.asm.jump(done);
        });
        let (operand, spare) = (store.operand, Store::FILTERED - store.len);
        self.address_into(scratch, operand, [operand.base(), operand.index()]);
        self.asm.load_u16(scratch, scratch);
        self.asm
            .compare_bytes(filter_entry(scratch), &[spare as u8]);
        self.asm.branch(Condition::ABOVE, suspect);
        self.asm.bind(done);
    }

    /// This way needs neither a free register nor the flags.
    fn check_store_anywhere(&mut self, pc: Address, store: Store, is_probed: bool) {
        let bit = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
        let traits = bit(store.is_repeated, trait_bit::REPEATED)
            | bit(store.operand.segment() == Register::FS, trait_bit::IN_FS)
            | bit(store.operand.segment() == Register::GS, trait_bit::IN_GS)
            | bit(is_probed, trait_bit::PROBED);
        let done = self.asm.label();
        let suspect = self.defer(move |this| {
            let data = this.asm.label();
            this.asm.store(STORE[0], LINK);
            this.asm.constant(TARGET, pc);
            this.asm.lea(LINK, Operand::At(data));
            this.asm.jump_through(vector::WATCH);
            this.asm.bind(data);
            this.asm.bytes(&store.len.to_le_bytes());
            this.asm.bytes(&traits.to_le_bytes());
            this.asm.bytes(&Probe::encode_absent());
            this.asm.jump(done);
        });

        self.convention.leave(&mut self.asm);
        self.load_address(store.operand);
        if !store.is_filtered() {
            self.asm.jump(suspect);
        } else {
            self.asm.load(TARGET, Gpr::Rcx);
            self.asm.load_u16(Gpr::Rcx, LINK);
            self.asm.load_u8(Gpr::Rcx, filter_entry(Gpr::Rcx));
            let clear = self.asm.short_jump_if_rcx_is_zero();
            self.asm.load(Gpr::Rcx, TARGET);
            self.asm.jump(suspect);
            self.asm.land(clear);
            self.asm.load(Gpr::Rcx, TARGET);
        }
        self.asm.bind(done);
        self.convention.enter(&mut self.asm);
    }

    /// Adds an access to the log, which wraps round.
    pub(super) fn log_access(&mut self, pc: Address, access: Access) {
        let [addresses, labels] = ACCESS_LOG.map(|column| Operand::Element(column, TARGET));
        self.convention.leave(&mut self.asm);
        self.load_address(access.operand);
        self.asm.load(TARGET, ACCESS_COUNT);
        self.asm.lea(TARGET, Operand::Based(TARGET, 1));
        self.asm.store(ACCESS_COUNT, TARGET);
        self.asm.load_u16(TARGET, TARGET);
        self.asm.store(addresses, LINK);
        self.asm
            .constant(LINK, MemoryAccess::label(pc, access.mode));
        self.asm.store(labels, LINK);
        self.convention.enter(&mut self.asm);
    }

    /// Puts the address of an operand, without its segment, into [`LINK`]. For use between units.
    pub(super) fn load_address(&mut self, operand: UsedMemory) {
        let registers = [
            self.program_register(operand.base(), LINK),
            self.program_register(operand.index(), TARGET),
        ];
        self.address_into(LINK, operand, registers);
    }

    /// Loads an operand's address into any register, given those that hold the operand's base and
    /// index.
    fn address_into(&mut self, to: Gpr, operand: UsedMemory, [base, index]: [Register; 2]) {
        if (base, index) == (Register::None, Register::None) {
            return self.asm.constant(to, Address(operand.displacement()));
        }
        let displacement = (operand.displacement() as i32).into();
        let scale = operand.scale();
        let memory =
            MemoryOperand::with_base_index_scale_displ_size(base, index, scale, displacement, 1);
        let lea = Instruction::with2(Code::Lea_r64_m, Register::RAX + to as u32, memory);
        match lea.ok().and_then(|lea| self.encode(&lea)) {
            Some(bytes) => self.asm.bytes(&bytes),
            None => self.asm.constant(to, Address::NULL),
        }
    }
}
