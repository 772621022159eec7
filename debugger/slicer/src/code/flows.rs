//! What an instruction does with data: which bytes of its results come from which bytes of its inputs.
//!
//! Moves and the like are followed byte by byte, so that a demand on an enum's tag does not spread to
//! its payload. Of any other instruction, every result depends on every input.

use iced_x86::{
    ConditionCode, FlowControl, Instruction, InstructionInfo, MemorySize, Mnemonic, OpAccess,
    OpKind, Register, UsedMemory,
};
use reprise_abi::Gpr;
use reprise_replayer::Logged;
use smallvec::{SmallVec, smallvec};

use super::operands::{Bytes, Memory, Place, Requests};

type Places = SmallVec<[Place; 2]>;

/// Data that goes from some places to others.
#[derive(Debug)]
pub struct Flow {
    pub to: Places,
    pub from: Places,
    /// The registers that say where in memory those are, and how long.
    pub pointers: SmallVec<[Bytes; 2]>,
    pub mapping: Mapping,
    /// Whether what was in the destination is surely gone.
    pub overwrites: bool,
    /// The logged word that says whether it happened at all.
    pub condition: Option<u8>,
}

/// Which bytes of its sources a byte of the destination depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapping {
    /// It is the byte this much further on, or zero if there is none.
    Copy(i8),
    /// It is the same byte, or the sign of the last.
    SignExtend,
    /// It is computed from the same byte of each.
    Bytewise,
    /// Only the lowest bit is kept, which is also how a `bool` is copied.
    LowBit,
    /// It is computed from all.
    Whole,
    /// They chose between its old value and a new one.
    Select,
}

impl Flow {
    fn new(to: Places, from: Places, mapping: Mapping) -> Self {
        let mut pointers = SmallVec::new();
        for place in to.iter().chain(&from) {
            if let Place::Memory(operand) = place {
                pointers.extend(operand.pointers.into_iter().flatten());
                pointers.extend(operand.is_repeated().then_some(Bytes::gpr(Gpr::Rcx)));
            }
        }
        Self {
            pointers,
            to,
            from,
            mapping,
            overwrites: true,
            condition: None,
        }
    }

    pub fn is_move(&self) -> bool {
        matches!(self.mapping, Mapping::Copy(0) | Mapping::SignExtend) && !self.from.is_empty()
    }
}

/// All the flows of an instruction. They happen at once, but one that does not overwrite comes first.
/// A branch or a call has one with no destination, from what decides where it goes.
pub fn flows(instruction: &Instruction, info: &InstructionInfo, log: &mut Requests) -> Vec<Flow> {
    let is_repeated = instruction.is_string_instruction()
        && (instruction.has_rep_prefix() || instruction.has_repne_prefix());
    let repeats = is_repeated.then(|| log.add(Logged::Register(Gpr::Rcx)));
    let is_call = matches!(
        instruction.flow_control(),
        FlowControl::Call | FlowControl::IndirectCall
    );
    // The return address is of no interest, and a gather has no one address.
    let is_data = |it: &&UsedMemory| it.vsib_size() == 0 && !(is_call && writes(it.access()));
    let memory = info.used_memory().iter().filter(is_data).map(|operand| {
        let size = match is_repeated {
            true => instruction.memory_size(),
            false => operand.memory_size(),
        };
        let place = Memory::of(operand, size.size(), repeats, log);
        (Place::Memory(place), operand.access())
    });
    let lowering = Lowering {
        memory: memory.collect(),
        instruction,
        info,
    };
    (lowering.exact(log)).unwrap_or_else(|| vec![lowering.general()])
}

/// A quick test for most of the instructions whose flows need nothing from the log.
pub fn logs_nothing(instruction: &Instruction) -> bool {
    let is_named = |kind| !(OpKind::MemorySegSI..=OpKind::MemoryESRDI).contains(&kind);
    instruction.flow_control() == FlowControl::Next
        && instruction.op_kinds().all(is_named)
        && instruction.condition_code() == ConditionCode::None
        && !matches!(instruction.mnemonic(), Mnemonic::Leave | Mnemonic::Enter)
        && instruction.memory_index() == Register::None
        && [Register::None, Register::RSP, Register::RIP].contains(&instruction.memory_base())
}

fn reads(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Read | CondRead | ReadWrite | ReadCondWrite)
}

fn writes(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

struct Lowering<'a> {
    instruction: &'a Instruction,
    info: &'a InstructionInfo,
    memory: SmallVec<[(Place, OpAccess); 2]>,
}

impl Lowering<'_> {
    fn memory(&self, is_wanted: fn(OpAccess) -> bool) -> Places {
        let wanted = self.memory.iter().filter(|(_, access)| is_wanted(*access));
        wanted.map(|&(place, _)| place).collect()
    }

    /// An operand that is read: nothing if it is a constant. Of a register, `most` bytes at most.
    fn source(&self, operand: u32, most: u8) -> Places {
        match self.instruction.op_kind(operand) {
            OpKind::Register => {
                let bytes = Bytes::of(self.instruction.op_register(operand));
                let low = |it: Bytes| Place::Register(it.part(0, it.len.min(most).into()));
                bytes.map(low).into_iter().collect()
            }
            OpKind::Memory | OpKind::MemorySegRSI => self.memory(reads),
            _ => Places::new(),
        }
    }

    /// An operand that is written, with the upper bytes that this clears.
    fn destination(&self, operand: u32) -> Places {
        if self.instruction.op_kind(operand) != OpKind::Register {
            return self.memory(writes);
        }
        let register = self.instruction.op_register(operand);
        let widened = |it: Bytes| match register.is_gpr32() || self.is_vex() && it.is_vector() {
            true => Bytes::whole(it.register),
            false => it,
        };
        let bytes = Bytes::of(register).map(widened);
        bytes.map(Place::Register).into_iter().collect()
    }

    fn is_vex(&self) -> bool {
        self.instruction.encoding() != iced_x86::EncodingKind::Legacy
    }

    fn flags(bits: u32) -> Places {
        Bytes::flags(bits).map(Place::Register).collect()
    }

    /// The flags that it sets, from all that it reads.
    fn sets_flags(&self) -> Flow {
        let to = Self::flags(self.instruction.rflags_modified());
        Flow::new(to, self.general().from, Mapping::Whole)
    }

    /// The flows of an instruction that keeps its bytes apart.
    fn exact(&self, log: &mut Requests) -> Option<Vec<Flow>> {
        use Mnemonic::*;
        const ALL: u8 = u8::MAX;
        let instruction = self.instruction;
        let copy = |to, from| Flow::new(to, from, Mapping::Copy(0));
        let moved = |most| copy(self.destination(0), self.source(1, most));
        let are_same = |one, other| {
            let register = instruction.op_register(one);
            register != Register::None && register == instruction.op_register(other)
        };
        if instruction.op_mask() != Register::None {
            return None;
        }
        Some(match instruction.mnemonic() {
            Vzeroupper | Xrstor | Xrstor64 | Fxrstor | Fxrstor64 | Ret | Nop | Syscall => {
                Vec::new()
            }
            Movsb | Movsw | Movsd | Movsq if instruction.is_string_instruction() => {
                let mut counters = self.general();
                counters.to.retain(|it| matches!(it, Place::Register(_)));
                counters.from.retain(|it| matches!(it, Place::Register(_)));
                vec![counters, moved(ALL)]
            }
            Mov | Movzx | Movups | Movaps | Movupd | Movapd | Movdqu | Movdqa | Movntdq
            | Movnti | Movntps | Lddqu | Vmovups | Vmovaps | Vmovupd | Vmovapd | Vmovdqu
            | Vmovdqa | Vmovntdq | Vmovntps | Vmovdqu64 | Vmovdqa64 | Vmovdqu8 => vec![moved(ALL)],
            Movd | Vmovd => vec![moved(4)],
            Movq | Vmovq => vec![moved(8)],
            Movss | Movsd | Vmovss | Vmovsd if instruction.op_count() == 2 => {
                let len = instruction.memory_size().size() as u8;
                let mut flow = moved(len);
                // Between registers, the upper bytes stay.
                if instruction.op_kinds().all(|it| it == OpKind::Register) {
                    flow.to = self.source(0, len);
                }
                vec![flow]
            }
            Movsx | Movsxd => vec![Flow {
                mapping: Mapping::SignExtend,
                ..moved(ALL)
            }],
            Push if instruction.op0_kind() != OpKind::Memory => {
                vec![copy(self.memory(writes), self.source(0, ALL))]
            }
            Push | Pop => vec![copy(
                match instruction.op0_kind() {
                    OpKind::Register => self.destination(0),
                    _ => self.memory(writes),
                },
                self.memory(reads),
            )],
            Leave => {
                let rbp = Place::Register(Bytes::gpr(Gpr::Rbp));
                vec![copy(smallvec![rbp], self.memory(reads))]
            }
            Xchg => vec![moved(ALL), copy(self.destination(1), self.source(0, ALL))],
            And | Or | Xor if !are_same(0, 1) => {
                let from = self.source(0, ALL).into_iter().chain(self.source(1, ALL));
                let is_mask = instruction.mnemonic() == And
                    && instruction.try_immediate(1).is_ok_and(|mask| mask == 1);
                let mapping = if is_mask {
                    Mapping::LowBit
                } else {
                    Mapping::Bytewise
                };
                let result = Flow::new(self.destination(0), from.collect(), mapping);
                vec![self.sets_flags(), result]
            }
            // Optimised code packs small structs into a register.
            Shl | Shr if instruction.op1_kind() == OpKind::Immediate8 => {
                let bits = instruction.immediate8();
                let bytes = (bits.is_multiple_of(8) && bits < 64).then_some(bits as i8 / 8)?;
                let further = if instruction.mnemonic() == Shr {
                    bytes
                } else {
                    -bytes
                };
                let (to, from) = (self.destination(0), self.source(0, ALL));
                vec![
                    self.sets_flags(),
                    Flow::new(to, from, Mapping::Copy(further)),
                ]
            }
            _ if instruction.condition_code() != ConditionCode::None
                && instruction.op_count() == 2 =>
            {
                let flags = Self::flags(instruction.rflags_read());
                let choice = Flow {
                    overwrites: false,
                    ..Flow::new(self.destination(0), flags, Mapping::Select)
                };
                let condition = Some(log.add(Logged::Condition));
                vec![
                    choice,
                    Flow {
                        condition,
                        ..moved(ALL)
                    },
                ]
            }
            _ => return None,
        })
    }

    fn general(&self) -> Flow {
        let instruction = self.instruction;
        let mut flow = Flow::new(self.memory(writes), self.memory(reads), Mapping::Whole);
        flow.to.extend(Self::flags(instruction.rflags_modified()));
        flow.from.extend(Self::flags(instruction.rflags_read()));
        let (read_len, written_len) = self.scalar_widths();
        let low = |it: Bytes, most: u8| match it.is_vector() {
            true => Place::Register(it.part(0, it.len.min(most).into())),
            false => Place::Register(it),
        };
        for used in self.info.used_registers() {
            let Some(bytes) = Bytes::of(used.register()) else {
                continue;
            };
            if reads(used.access()) && self.is_input(used.register()) {
                flow.from.push(low(bytes, read_len));
            }
            if writes(used.access()) {
                flow.to.push(low(bytes, written_len));
                flow.overwrites &= !bytes.is_shared();
            }
        }
        // What a conditional write leaves is among the inputs.
        let keeps = |access| access == OpAccess::CondWrite;
        flow.overwrites &= instruction.is_string_instruction()
            || !self.memory.iter().any(|(_, access)| keeps(*access))
                && !(self.info.used_registers().iter()).any(|it| keeps(it.access()));
        flow
    }

    /// Whether a register that is read goes into the result, and is not just part of an address, or
    /// a destination whose upper lanes are kept.
    fn is_input(&self, register: Register) -> bool {
        use Mnemonic::*;
        let instruction = self.instruction;
        let operands = || (0..instruction.op_count()).map(|it| instruction.op_register(it));
        match instruction.mnemonic() {
            Lea => true,
            Cvtsi2sd | Cvtsi2ss | Cvtss2sd | Cvtsd2ss | Sqrtsd | Sqrtss | Roundsd | Roundss => {
                register == instruction.op1_register()
            }
            _ if self.memory.is_empty() || operands().any(|it| it == register) => true,
            _ => ![instruction.memory_base(), instruction.memory_index()].contains(&register),
        }
    }

    /// How many bytes of a vector register it reads and writes, if it works on one number.
    fn scalar_widths(&self) -> (u8, u8) {
        use Mnemonic::*;
        let len = match (self.instruction.memory_size(), self.instruction.mnemonic()) {
            (_, Cvtsi2sd | Cvtsi2ss) => 8,
            (MemorySize::Float32, Cvtss2sd | Vcvtss2sd) => return (4, 8),
            (_, Insertps | Vinsertps | Extractps | Vextractps | Movhpd | Vmovhpd) => u8::MAX,
            (_, Movddup | Vmovddup | Vbroadcastss | Vbroadcastsd) => u8::MAX,
            (MemorySize::Float32, _) => 4,
            (MemorySize::Float64, _) => 8,
            _ => u8::MAX,
        };
        (len, len)
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory};

    use super::*;

    fn lower(code: &[u8]) -> (Vec<Flow>, usize) {
        let instruction = Decoder::new(64, code, DecoderOptions::NONE).decode();
        let (mut factory, mut log) = (InstructionInfoFactory::new(), Requests::default());
        let flows = flows(&instruction, factory.info(&instruction), &mut log);
        (flows, log.0.len())
    }

    fn registers(places: &[Place]) -> Vec<Bytes> {
        let bytes = |place: &Place| match place {
            Place::Register(bytes) => Some(*bytes),
            Place::Memory(_) => None,
        };
        places.iter().filter_map(bytes).collect()
    }

    #[test]
    fn only_an_address_that_the_code_does_not_give_is_logged() {
        // mov rax, [rsp + 8]
        assert_eq!(lower(&[0x48, 0x8b, 0x44, 0x24, 0x08]).1, 0);
        // add [rdi], rax
        assert_eq!(lower(&[0x48, 0x01, 0x07]).1, 1);
        // rep movsb
        assert_eq!(lower(&[0xf3, 0xa4]).1, 3);
    }

    #[test]
    fn clearing_a_register_reads_nothing() {
        // xor eax, eax, and xorps xmm0, xmm0
        for code in [&[0x31, 0xc0][..], &[0x0f, 0x57, 0xc0]] {
            assert!(lower(code).0.iter().all(|flow| flow.from.is_empty()));
        }
    }

    #[test]
    fn a_pointer_is_no_input_of_the_sum_that_is_read_through_it() {
        // add eax, [rdi]
        let (flows, _) = lower(&[0x03, 0x07]);
        assert_eq!(registers(&flows[0].from), [Bytes::gpr(Gpr::Rax).part(0, 4)]);
    }

    #[test]
    fn a_conversion_does_not_depend_on_the_register_that_it_fills() {
        // cvtsi2sd xmm0, rax
        let (flows, _) = lower(&[0xf2, 0x48, 0x0f, 0x2a, 0xc0]);
        assert_eq!(registers(&flows[0].from), [Bytes::gpr(Gpr::Rax)]);
    }
}
