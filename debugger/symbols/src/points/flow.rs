//! What must have happened, or cannot have, by the time that a function comes to an address.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::decode;
use super::graph::{self, reach_back};
use crate::Module;
use crate::dwarf::{Function, Run, ScopeIndex, Unit};

/// The parts of a stack frame that may have been written, as offsets from the frame's registers.
pub struct Touched(Vec<(Register, Range<i64>)>);

impl Touched {
    pub fn overlaps(&self, base: gimli::Register, slot: Range<i64>) -> bool {
        let base = match base {
            gimli::X86_64::RSP => Register::RSP,
            gimli::X86_64::RBP => Register::RBP,
            _ => return true,
        };
        self.0.iter().any(|(register, range)| {
            *register == base && range.start < slot.end && slot.start < range.end
        })
    }
}

impl Function {
    /// The runs, and which of them holds `address`.
    fn runs_at(&self, module: &Module, unit: Unit<'_>, address: u64) -> Option<(&[Run], usize)> {
        let runs = self
            .points
            .runs
            .get_or_init(|| graph::runs(module, unit, self));
        Some((
            runs,
            runs.iter()
                .position(|run| (run.address..run.end).contains(&address))?,
        ))
    }

    /// Those of `blocks` from which control can come to `address` without leaving `outer`.
    pub fn leading_to(
        &self,
        module: &Module,
        unit: Unit<'_>,
        blocks: &[ScopeIndex],
        outer: ScopeIndex,
        address: u64,
    ) -> Vec<ScopeIndex> {
        let Some((runs, here)) = self.runs_at(module, unit, address) else {
            return Vec::new();
        };
        let is_in = |run: usize, block| self.ancestors(runs[run].scope).any(|scope| scope == block);
        let mut before = reach_back(runs, here, |run| {
            runs[run].source.is_none() || is_in(run, outer)
        });
        before.insert(here);
        blocks
            .iter()
            .copied()
            .filter(|&block| before.iter().any(|&run| is_in(run, block)))
            .collect()
    }

    /// What is stored to, or has its address taken, on any way to `address` that is no loop. Rust
    /// initialises a variable on every way to its use, so one outside of this has no value yet.
    pub fn touched_before(&self, module: &Module, unit: Unit<'_>, address: u64) -> Option<Touched> {
        let (runs, here) = self
            .runs_at(module, unit, address)
            .filter(|(runs, here)| !runs[*here].is_aside)?;
        let before = reach_back(runs, here, |run| run < here);
        let code = before
            .into_iter()
            .map(|run| runs[run].address..runs[run].end)
            .chain(std::iter::once(runs[here].address..address));
        let body = self.prologue_end(unit);
        let mut touched = Vec::new();
        for instruction in code.flat_map(|range| decode(&module.elf, range)) {
            // Offsets mean nothing once the stack pointer has moved.
            let moves_stack = instruction.mnemonic() == Mnemonic::Push
                || instruction.op0_register() == Register::RSP;
            if moves_stack && instruction.ip() >= body {
                return None;
            }
            touched.extend(touch(&instruction));
        }
        Some(Touched(touched))
    }
}

fn touch(instruction: &Instruction) -> Option<(Register, Range<i64>)> {
    let is_frame = |register| matches!(register, Register::RSP | Register::RBP);
    let (base, offset) = (
        instruction.memory_base(),
        instruction.memory_displacement64() as i64,
    );
    let is_address = instruction.mnemonic() == Mnemonic::Lea;
    // A copy of the stack pointer is the address of the lowest slot, or the start of some sum.
    if instruction.op1_register() == Register::RSP {
        let is_copy =
            instruction.mnemonic() == Mnemonic::Mov && instruction.op0_kind() == OpKind::Register;
        return Some((
            Register::RSP,
            if is_copy { 0..1 } else { i64::MIN..i64::MAX },
        ));
    }
    (is_frame(base) && (is_address || instruction.op0_kind() == OpKind::Memory)).then_some(())?;
    let size = if is_address {
        1
    } else {
        instruction.memory_size().size().max(1) as i64
    };
    Some(match instruction.memory_index() {
        Register::None => (base, offset..offset.saturating_add(size)),
        _ => (base, i64::MIN..i64::MAX),
    })
}
