//! A function's control flow, as a graph of runs: straight code from one row and one scope.

use std::ops::Range;

use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic, OpKind};
use rustc_hash::FxHashSet;

use super::code::{Listing, Targets};
use crate::Module;
use crate::dwarf::{Function, ScopeIndex, SourceLine, Unit};

pub(super) struct Run {
    pub address: u64,
    /// The innermost scope.
    pub scope: ScopeIndex,
    /// The line in that scope.
    pub source: Option<SourceLine>,
    pub column: u32,
    /// Whether the run does not count as code of any line, in any frame.
    pub is_setup: bool,
    /// Whether a hit may be here, as far as the line table goes.
    pub is_statement: bool,
    /// Whether all that it does is copy data.
    pub only_moves: bool,
    pub successors: Targets,
    pub predecessors: Targets,
}

/// The runs that the entry leads to, in reverse postorder. That leaves out the landing pads.
pub(super) fn runs(module: &Module, unit: Unit<'_>, function: &Function) -> Vec<Run> {
    let listing = Listing::new(module, &function.root().ranges);
    let instructions = &listing.instructions;
    let Some(entry) = listing.position(function.entry) else {
        return Vec::new();
    };

    let mut scopes = vec![ScopeIndex::ROOT; instructions.len()];
    for (index, scope) in function.scopes() {
        scope
            .ranges
            .iter()
            .for_each(|range| scopes[listing.positions(range)].fill(index));
    }
    let mut successors: Vec<_> = (0..instructions.len())
        .map(|at| listing.successors(at))
        .collect();
    let prologue = listing.positions(&(function.entry..function.prologue_end(unit)));
    let mut setup: FxHashSet<usize> = prologue.collect();
    if function.root().is_coroutine(unit) {
        setup.extend(skip_resumption(instructions, &mut successors, entry));
    }
    skip_inlined_resumption(unit, function, instructions, &scopes, &mut successors);

    let mut starts = vec![false; instructions.len()];
    starts[entry] = true;
    for row in function.rows(unit) {
        listing
            .position(row.address)
            .into_iter()
            .for_each(|at| starts[at] = true);
    }
    for (at, targets) in successors.iter().enumerate() {
        let next = at + 1;
        if targets[..] != [next]
            || scopes[at] != scopes[next]
            || setup.contains(&at) != setup.contains(&next)
        {
            targets.iter().for_each(|&target| starts[target] = true);
            starts
                .get_mut(next)
                .into_iter()
                .for_each(|start| *start = true);
        }
    }
    let extent = |start: usize| -> Range<usize> {
        start
            ..(start + 1..instructions.len())
                .find(|&at| starts[at])
                .unwrap_or(instructions.len())
    };

    let order = reverse_postorder(entry, instructions.len(), |start| {
        &successors[extent(start).end - 1]
    });
    let mut numbers = vec![0; instructions.len()];
    order
        .iter()
        .enumerate()
        .for_each(|(number, &start)| numbers[start] = number);
    let run = |&start: &usize| {
        let address = instructions[start].ip();
        let mut rows = unit.lines().up_to(address).iter().rev();
        let row = rows.next();
        // LLVM marks a statement only where the line changes in the listing, whatever jumps there.
        let continues = |line| {
            rows.find(|row| row.line != 0)
                .is_some_and(|row| row.line == line)
        };
        Run {
            address,
            scope: scopes[start],
            source: row.and_then(|row| row.source(unit)),
            column: row.map_or(0, |row| row.column),
            is_setup: setup.contains(&start),
            is_statement: row.is_some_and(|row| row.is_statement)
                || row.map(|row| row.line).is_some_and(continues),
            only_moves: instructions[extent(start)].iter().all(is_move),
            successors: successors[extent(start).end - 1]
                .iter()
                .map(|&at| numbers[at])
                .collect(),
            predecessors: Targets::new(),
        }
    };
    let mut runs: Vec<_> = order.iter().map(run).collect();
    for from in 0..runs.len() {
        runs[from].successors.sort_unstable();
        runs[from].successors.dedup();
        for to in runs[from].successors.clone() {
            runs[to].predecessors.push(from);
        }
    }
    runs
}

fn is_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    // `and` is how a `bool` is copied.
    let is_bool = instruction.mnemonic() == And && instruction.op0_kind() == OpKind::Register;
    is_bool
        || matches!(
            instruction.mnemonic(),
            Mov | Movzx
                | Movsx
                | Movsxd
                | Movss
                | Movsd
                | Movups
                | Movaps
                | Movq
                | Movd
                | Lea
                | Xorps
        )
        || (matches!(instruction.mnemonic(), Add | Xor)
            && instruction.op0_kind() == OpKind::Register)
}

fn reverse_postorder<'a>(
    entry: usize,
    count: usize,
    successors: impl Fn(usize) -> &'a Targets,
) -> Vec<usize> {
    let mut seen = vec![false; count];
    seen[entry] = true;
    let mut order = Vec::new();
    let mut path = vec![(entry, successors(entry).iter())];
    while let Some((node, rest)) = path.last_mut() {
        if let Some(&next) = rest.find(|&&next| !seen[next]) {
            seen[next] = true;
            path.push((next, successors(next).iter()));
        } else {
            order.push(*node);
            path.pop();
        }
    }
    order.reverse();
    order
}

/// A coroutine starts by branching on its state. This keeps only the edge for state 0, "not yet
/// started", so that a poll which resumes in the middle of a line is no way into that line.
/// Returns the instructions up to there, which run on every poll.
fn skip_resumption(
    instructions: &[Instruction],
    successors: &mut [Targets],
    entry: usize,
) -> Vec<usize> {
    let mut dispatch = Vec::new();
    let mut at = entry;
    // What the state, 0, was last compared with.
    let mut compared_with = None;
    while dispatch.len() < instructions.len() {
        dispatch.push(at);
        let instruction = &instructions[at];
        match (instruction.mnemonic(), &successors[at][..]) {
            (Mnemonic::Test, _) => compared_with = Some(0),
            (Mnemonic::Cmp | Mnemonic::Sub, _) => compared_with = instruction.try_immediate(1).ok(),
            (_, &[first, ..]) if instruction.flow_control() == FlowControl::IndirectBranch => {
                successors[at] = Targets::from_slice(&[first]);
                return dispatch;
            }
            (_, &[target, next]) => {
                let Some(other) = compared_with else { break };
                let taken = match instruction.condition_code() {
                    ConditionCode::e | ConditionCode::ae | ConditionCode::ge => other == 0,
                    ConditionCode::ne | ConditionCode::b | ConditionCode::l => other != 0,
                    ConditionCode::be | ConditionCode::le => true,
                    _ => false,
                };
                successors[at] = Targets::from_slice(&[if taken { target } else { next }]);
                if other == 0 {
                    return dispatch;
                }
            }
            _ => {}
        }
        let &[next] = &successors[at][..] else { break };
        at = next;
    }
    Vec::new()
}

/// The same for coroutines that were inlined, where the branch is a table on their first line.
fn skip_inlined_resumption(
    unit: Unit<'_>,
    function: &Function,
    instructions: &[Instruction],
    scopes: &[ScopeIndex],
    successors: &mut [Targets],
) {
    let mut done = FxHashSet::from_iter([ScopeIndex::ROOT]);
    for (at, instruction) in instructions.iter().enumerate() {
        // The dispatch is outside of every block of the body.
        let scope = &function[scopes[at]];
        if instruction.flow_control() == FlowControl::IndirectBranch && scope.is_coroutine(unit) {
            let declared = unit
                .entry(scope.offset)
                .and_then(|entry| entry.declared_line());
            let line = function.row_at(unit, instruction.ip()).map(|row| row.line);
            if line == declared && done.insert(scopes[at]) {
                successors[at].truncate(1);
            }
        }
    }
}
