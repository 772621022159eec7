//! Looking at an access before it happens: checking it against the watches, or logging it.

use iced_x86::{Code, Instruction, MemoryOperand, Register, UsedMemory};
use reprise_abi::{Address, Gpr};

use super::Emitter;
use crate::asm::{Condition, Operand};
use crate::body::Body;
use crate::convention::{LINK, TARGET};
use crate::layout::{ACCESS_COUNT, ACCESS_LOG, STORE, WATCH_FILTER, vector};
use crate::store::trait_bit;
use crate::{Access, Probe, Store, Touch};

impl Emitter<'_> {
    /// `is_probed` says that a probe comes next.
    pub(super) fn check_store(&mut self, body: &Body, pc: Address, store: Store, is_probed: bool) {
        let bit = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
        let traits = bit(store.is_repeated, trait_bit::REPEATED)
            | bit(store.operand.segment() == Register::FS, trait_bit::IN_FS)
            | bit(store.operand.segment() == Register::GS, trait_bit::IN_GS);
        let done = self.asm.label();
        let suspect = self.defer(move |this| {
            let data = this.asm.label();
            this.asm.store(STORE[0], LINK);
            this.asm.constant(TARGET, pc);
            this.asm.lea(LINK, Operand::At(data));
            this.asm.jump_through(vector::WATCH);
            this.asm.bind(data);
            this.asm.bytes(&store.len.to_le_bytes());
            this.asm
                .bytes(&(traits | bit(is_probed, trait_bit::PROBED)).to_le_bytes());
            this.asm.bytes(&Probe::encode_absent());
            this.asm.jump(done);
        });

        self.convention.leave(&mut self.asm);
        self.load_address(store.operand);
        if traits != 0 || store.len > Store::FILTERED {
            self.asm.jump(suspect);
        } else if self.flags_dead(Some(body), pc) {
            self.asm.load_u16(TARGET, LINK);
            self.asm
                .compare_bytes(Operand::Based(TARGET, WATCH_FILTER.start.0 as i32), &[0]);
            self.asm.branch(Condition::NOT_ZERO, suspect);
        } else {
            self.asm.load(TARGET, Gpr::Rcx);
            self.asm.load_u16(Gpr::Rcx, LINK);
            self.asm.load_u8(
                Gpr::Rcx,
                Operand::Based(Gpr::Rcx, WATCH_FILTER.start.0 as i32),
            );
            let clear = self.asm.hop_if_rcx_is_zero();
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
        self.asm.constant(LINK, Touch::label(pc, access.mode));
        self.asm.store(labels, LINK);
        self.convention.enter(&mut self.asm);
    }

    /// Puts the address of an operand, without its segment, into [`LINK`]. For use between units.
    fn load_address(&mut self, operand: UsedMemory) {
        if (operand.base(), operand.index()) == (Register::None, Register::None) {
            return self.asm.constant(LINK, Address(operand.displacement()));
        }
        let memory = MemoryOperand::with_base_index_scale_displ_size(
            self.stand_in(operand.base(), LINK),
            self.stand_in(operand.index(), TARGET),
            operand.scale(),
            (operand.displacement() as i32).into(),
            1,
        );
        let lea = Instruction::with2(Code::Lea_r64_m, Register::RAX + LINK as u32, memory);
        match lea.ok().and_then(|lea| self.encode(&lea)) {
            Some(bytes) => self.asm.bytes(&bytes),
            None => self.asm.constant(LINK, Address::NULL),
        }
    }
}
