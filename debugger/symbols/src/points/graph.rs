//! A function's control flow, as a graph of runs: straight code from one row and one scope.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use super::code::{Listing, Targets};
use super::resumption::{skip_inlined_resumption, skip_resumption};
use crate::Module;
use crate::dwarf::{Function, Run, ScopeIndex, Unit, Work};

/// The runs that the entry leads to, in reverse postorder, and then those of each side entrance:
/// where a future resumes or a panic is caught. That leaves out the landing pads that only clean up.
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
    let complete = successors.clone();
    let prologue = listing.positions(&(function.entry..function.prologue_end(unit)));
    let late = late_argument_stores(unit, function, &instructions[prologue.end..]);
    let mut setup: FxHashSet<usize> = (prologue.start..prologue.end + late).collect();
    if function.root().is_coroutine(unit) {
        setup.extend(skip_resumption(instructions, &mut successors, entry));
    }
    skip_inlined_resumption(unit, function, instructions, &scopes, &mut successors);

    let entrances = side_entrances(instructions, &complete, &successors, entry);

    let mut starts = vec![false; instructions.len()];
    entrances
        .iter()
        .chain([&entry])
        .for_each(|&at| starts[at] = true);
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

    let mut seen = vec![false; instructions.len()];
    let mut order_from =
        |root| reverse_postorder(root, &mut seen, |start| &successors[extent(start).end - 1]);
    let mut order = order_from(entry);
    let main_runs = order.len();
    // A later search may end in runs of an earlier one, so it comes before them.
    let aside: Vec<_> = entrances
        .iter()
        .map(|&entrance| order_from(entrance))
        .collect();
    order.extend(aside.into_iter().rev().flatten());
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
            end: instructions[extent(start).end - 1].next_ip(),
            stores: instructions[extent(start)].iter().any(|instruction| {
                instruction.op0_kind() == OpKind::Memory && instruction.mnemonic() != Mnemonic::Nop
            }),
            scope: scopes[start],
            source: row.and_then(|row| function.source(unit, scopes[start], row)),
            column: row.map_or(0, |row| row.column),
            is_setup: setup.contains(&start),
            is_statement: row.is_some_and(|row| row.is_statement)
                || row.map(|row| row.line).is_some_and(continues),
            only_moves: instructions[extent(start)].iter().all(is_move),
            work: instructions[extent(start)]
                .iter()
                .filter_map(work)
                .collect(),
            is_aside: numbers[start] >= main_runs,
            is_entrance: entrances.contains(&start),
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
            if runs[to].is_aside == runs[from].is_aside {
                runs[to].predecessors.push(from);
            }
        }
    }
    runs
}

/// The starts of the code that the entry does not lead to by `successors`: the targets that were
/// taken out of `complete`, and whatever else the function can return from.
fn side_entrances(
    instructions: &[Instruction],
    complete: &[Targets],
    successors: &[Targets],
    entry: usize,
) -> Vec<usize> {
    let mut predecessors = vec![Targets::new(); instructions.len()];
    for (from, targets) in complete.iter().enumerate() {
        targets.iter().for_each(|&to| predecessors[to].push(from));
    }
    let mut returns = vec![false; instructions.len()];
    for (at, instruction) in instructions.iter().enumerate() {
        if instruction.flow_control() == FlowControl::Return {
            reverse_postorder(at, &mut returns, |at| &predecessors[at]);
        }
    }
    let mut is_reached = vec![false; instructions.len()];
    reverse_postorder(entry, &mut is_reached, |at| &successors[at]);
    let mut is_padding = vec![false; instructions.len()];
    let mut entrances = Vec::new();
    for at in (0..instructions.len()).filter(|&at| !is_reached[at]) {
        let is_orphan = predecessors[at].iter().all(|&from| is_padding[from]);
        is_padding[at] = is_orphan && instructions[at].mnemonic() == Mnemonic::Nop;
        if is_orphan && returns[at] && !is_padding[at]
            || predecessors[at]
                .iter()
                .any(|&from| !successors[from].contains(&at))
        {
            entrances.push(at);
        }
    }
    entrances
}

fn work(instruction: &Instruction) -> Option<Work> {
    match instruction.flow_control() {
        FlowControl::Call | FlowControl::IndirectCall => Some(Work::Call),
        FlowControl::Next if !is_move(instruction) || instruction.mnemonic() == Mnemonic::Add => {
            Some(Work::Other(instruction.mnemonic()))
        }
        _ => None,
    }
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

/// The runs that `start` leads to, through `allowed` runs only. It is among them only in a loop.
pub(super) fn reach_on(
    runs: &[Run],
    start: usize,
    allowed: impl Fn(usize) -> bool,
) -> FxHashSet<usize> {
    reach(runs, start, |run| &run.successors, allowed)
}

/// Likewise, the runs that lead to `start`.
pub(super) fn reach_back(
    runs: &[Run],
    start: usize,
    allowed: impl Fn(usize) -> bool,
) -> FxHashSet<usize> {
    reach(runs, start, |run| &run.predecessors, allowed)
}

fn reach(
    runs: &[Run],
    start: usize,
    edges: impl Fn(&Run) -> &[usize],
    allowed: impl Fn(usize) -> bool,
) -> FxHashSet<usize> {
    let mut reached = FxHashSet::default();
    let mut pending = vec![start];
    while let Some(run) = pending.pop() {
        pending.extend(
            edges(&runs[run])
                .iter()
                .filter(|&&next| allowed(next) && reached.insert(next)),
        );
    }
    reached
}

fn reverse_postorder<'a>(
    entry: usize,
    seen: &mut [bool],
    successors: impl Fn(usize) -> &'a Targets,
) -> Vec<usize> {
    if std::mem::replace(&mut seen[entry], true) {
        return Vec::new();
    }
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

/// How many of the first instructions after the prologue still put arguments into their slots.
/// Older compilers end it too soon if a parameter has no size.
fn late_argument_stores(unit: Unit<'_>, function: &Function, body: &[Instruction]) -> usize {
    let root = function.root();
    let is_slot = |offset: i64| {
        let variables = root.variables.iter().filter_map(|&at| unit.entry(at));
        (variables.filter(|it| it.tag() == gimli::DW_TAG_formal_parameter))
            .any(|it| unit.first_operation(&it) == Some(gimli::Operation::FrameOffset { offset }))
    };
    let is_late = |store: &&Instruction| {
        is_move(store)
            && store.op0_kind() == OpKind::Memory
            && matches!(store.memory_base(), Register::RSP | Register::RBP)
            && is_slot(store.memory_displacement64() as i64)
            && function.row_at(unit, store.ip()).map(|row| row.line) == root.declared_line(unit)
    };
    match unit.is_rust() {
        true => body.iter().take_while(is_late).count(),
        false => 0,
    }
}
