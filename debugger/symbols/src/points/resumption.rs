//! Takes the branch with which a future resumes out of a function's control flow.

use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic};
use rustc_hash::FxHashSet;

use super::code::Targets;
use crate::dwarf::{Function, ScopeIndex, Unit};

/// A coroutine starts by branching on its state. This keeps only the edge for state 0, "not yet
/// started", so that a poll which resumes in the middle of a line is no way into that line.
/// Returns the instructions up to there, which run on every poll.
pub(super) fn skip_resumption(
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
pub(super) fn skip_inlined_resumption(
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
            let line = function.row_at(unit, instruction.ip()).map(|row| row.line);
            if line == scope.declared_line(unit) && done.insert(scopes[at]) {
                successors[at].truncate(1);
            }
        }
    }
}
