//! A function's instructions, and where each can go next.

use std::ops::Range;

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};
use reprise_runtimes::{glibc, stdlib};
use smallvec::{SmallVec, smallvec};

use crate::Module;
use crate::elf::{Elf, Slot};

/// Positions in [`Listing::instructions`].
pub type Targets = SmallVec<[usize; 2]>;

pub fn decode(elf: &Elf, range: Range<u64>) -> impl Iterator<Item = Instruction> {
    let bytes = elf.bytes_at(range.start);
    let len = bytes
        .len()
        .min(range.end.saturating_sub(range.start) as usize);
    Decoder::with_ip(64, &bytes[..len], range.start, DecoderOptions::NONE).into_iter()
}

pub struct Listing<'a> {
    module: &'a Module,
    /// Sorted by address.
    pub instructions: Vec<Instruction>,
    tables: Vec<JumpTable>,
}

struct JumpTable {
    /// The instruction that takes the table's address.
    user: usize,
    targets: Targets,
}

impl<'a> Listing<'a> {
    pub fn new(module: &'a Module, ranges: &[Range<u64>]) -> Self {
        let mut instructions: Vec<_> = ranges
            .iter()
            .flat_map(|range| decode(&module.elf, range.clone()))
            .collect();
        instructions.sort_by_key(Instruction::ip);
        let mut listing = Self {
            module,
            instructions,
            tables: Vec::new(),
        };
        if listing
            .instructions
            .iter()
            .any(|i| i.flow_control() == FlowControl::IndirectBranch)
        {
            listing.tables = listing.find_tables();
        }
        listing
    }

    pub fn position(&self, address: u64) -> Option<usize> {
        self.instructions
            .binary_search_by_key(&address, Instruction::ip)
            .ok()
    }

    /// The positions of the instructions in `range`.
    pub fn positions(&self, range: &Range<u64>) -> Range<usize> {
        let from = |address| self.instructions.partition_point(|i| i.ip() < address);
        from(range.start)..from(range.end)
    }

    /// Where the instruction at `at` can go within the function, unwinding aside. A branch's
    /// target comes first, and a table's targets are in its order.
    pub fn successors(&self, at: usize) -> Targets {
        let instruction = &self.instructions[at];
        let next = self
            .instructions
            .get(at + 1)
            .filter(|next| next.ip() == instruction.next_ip());
        let next = next.map(|_| at + 1);
        let target = || self.position(instruction.near_branch_target());
        match instruction.flow_control() {
            FlowControl::Return | FlowControl::Exception | FlowControl::Interrupt => smallvec![],
            FlowControl::UnconditionalBranch => target().into_iter().collect(),
            FlowControl::ConditionalBranch => target().into_iter().chain(next).collect(),
            FlowControl::IndirectBranch => self.table_targets(at),
            FlowControl::Call | FlowControl::IndirectCall if !self.call_returns(at) => smallvec![],
            _ => next.into_iter().collect(),
        }
    }

    /// The instructions that run straight into the one at `at`, nearest first.
    fn straight_before(&self, at: usize) -> impl Iterator<Item = (usize, &Instruction)> {
        let before = self.instructions[..at].iter().enumerate().rev();
        before.take_while(|(_, instruction)| instruction.flow_control() == FlowControl::Next)
    }

    /// Nothing marks a table, so any address that the code takes is one if it reads like one.
    fn find_tables(&self) -> Vec<JumpTable> {
        let taken = |(user, instruction): (usize, &Instruction)| {
            let relative =
                instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand();
            let absolute = instruction.memory_base() == Register::None
                && instruction.memory_index_scale() == 8;
            (relative || absolute).then(|| (user, instruction.memory_displacement64(), relative))
        };
        let taken: Vec<_> = self
            .instructions
            .iter()
            .enumerate()
            .filter_map(taken)
            .collect();
        let mut starts: Vec<_> = taken.iter().map(|&(_, start, _)| start).collect();
        starts.sort_unstable();
        let read = |&(user, start, relative): &(usize, u64, bool)| {
            let bytes = self.module.elf.bytes_at(start);
            let next = starts.get(starts.partition_point(|&other| other <= start));
            let bytes = next
                .and_then(|next| bytes.get(..(next - start) as usize))
                .unwrap_or(bytes);
            let targets: Targets = if relative {
                let offsets = bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&entry| i32::from_le_bytes(entry));
                offsets
                    .map_while(|offset| self.position(start.wrapping_add_signed(offset.into())))
                    .collect()
            } else {
                bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map_while(|&entry| self.position(u64::from_le_bytes(entry)))
                    .collect()
            };
            (!targets.is_empty()).then_some(JumpTable { user, targets })
        };
        taken.iter().filter_map(read).collect()
    }

    fn table_targets(&self, jump: usize) -> Targets {
        let block_start = self.straight_before(jump).last().map_or(jump, |(at, _)| at);
        let load = self.straight_before(jump).find(|(_, instruction)| {
            instruction.mnemonic() == Mnemonic::Movsxd && instruction.memory_index_scale() == 4
        });
        let earlier = || self.tables.iter().rev().filter(|table| table.user <= jump);
        let Some((_, load)) = load else {
            let table = earlier().next().filter(|table| table.user >= block_start);
            return table.map(|table| table.targets.clone()).unwrap_or_default();
        };
        // An optimiser takes the address outside the loop, and may spill it.
        let in_base =
            |table: &&JumpTable| self.instructions[table.user].op0_register() == load.memory_base();
        match earlier()
            .find(in_base)
            .or_else(|| self.tables.iter().find(in_base))
        {
            Some(table) => table.targets.clone(),
            None => self
                .tables
                .iter()
                .flat_map(|table| table.targets.iter().copied())
                .collect(),
        }
    }

    /// The function that the call at `at` goes to, unless that is computed.
    pub fn callee(&self, at: usize) -> Option<Slot> {
        let (call, elf) = (&self.instructions[at], &self.module.elf);
        let through = match call.op0_kind() {
            OpKind::NearBranch64 => return Some(through_stub(elf, call.near_branch_target())),
            OpKind::Register => (self.straight_before(at).map(|(_, instruction)| instruction))
                .find(|instruction| instruction.op0_register() == call.op0_register())?,
            _ => call,
        };
        let address = through
            .is_ip_rel_memory_operand()
            .then(|| through.ip_rel_memory_address())?;
        if through.mnemonic() == Mnemonic::Lea {
            return Some(through_stub(elf, address));
        }
        // Without a relocation, the address is already in the file.
        let in_file = || {
            Some(Slot::Local(u64::from_le_bytes(
                *elf.bytes_at(address).first_chunk()?,
            )))
        };
        elf.slots().get(&address).cloned().or_else(in_file)
    }

    /// After a call to `panic` comes whatever block the compiler put next. Taking that for an edge
    /// would make the middle of one statement reachable from another.
    fn call_returns(&self, at: usize) -> bool {
        match self.callee(at) {
            Some(Slot::Local(address)) => function_returns(self.module, address),
            Some(Slot::Imported(symbol)) => import_returns(&symbol),
            _ => true,
        }
    }
}

/// The function at `address`, or the one that it imports if it is an entry of the PLT.
fn through_stub(elf: &Elf, address: u64) -> Slot {
    const LONGEST_STUB: u64 = 16;
    let mut stub = decode(elf, address..address.saturating_add(LONGEST_STUB));
    let jump = (stub.find(|instruction| instruction.code() != Code::Endbr64))
        .filter(|first| first.is_jmp_near_indirect() && first.is_ip_rel_memory_operand());
    match jump.and_then(|jump| elf.slots().get(&jump.ip_rel_memory_address())) {
        Some(import @ Slot::Imported(_)) => import.clone(),
        _ => Slot::Local(address),
    }
}

fn import_returns(symbol: &str) -> bool {
    !glibc::NEVER_RETURN.contains(&symbol)
        && !stdlib::never_returns(&crate::names::demangle(symbol))
}

/// Whether the function at `address` has a way out: a `ret`, or a jump that may be a tail call.
fn function_returns(module: &Module, address: u64) -> bool {
    if let Some(&known) = module.returns.borrow().get(&address) {
        return known;
    }
    let returns = module.function_range(address).is_none_or(|range| {
        decode(&module.elf, range.clone()).any(|instruction| match instruction.flow_control() {
            FlowControl::Return | FlowControl::IndirectBranch => true,
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                !range.contains(&instruction.near_branch_target())
            }
            _ => false,
        })
    });
    module.returns.borrow_mut().insert(address, returns);
    returns
}
