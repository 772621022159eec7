//! Choosing the functions to copy into their callers.
//!
//! Most calls in a debug build go to a few instructions that call nothing else. A copy needs no
//! lookup to return. It still pushes and pops the return address, so the stack looks the same.

use std::rc::Rc;

use iced_x86::{Code, InstructionInfoFactory, Register};
use reprise_abi::Address;
use rustc_hash::FxHashMap;

use crate::body::{self, Body, Flow, Step, Target};
use crate::{Convention, Options, Source, head};

/// The most original bytes that one call may turn into, nested copies included.
const MAX_BYTES: u64 = 400;
const MAX_DEPTH: u32 = 3;

/// A function that can be copied.
#[derive(Debug)]
pub struct Inlinable {
    pub body: Body,
    /// For each step, whether a return can follow it. The others lead to a panic, and are left to
    /// the function's own translation.
    pub returns: Vec<bool>,
    /// If it is only a [head](crate::head), the step from which the function's own translation
    /// takes over. That counts among those above.
    pub rest: Option<usize>,
    /// Whether it writes through a pointer, and so might overwrite its return address.
    pub writes_anywhere: bool,
    pub bytes: u64,
}

/// The answer for each function that has been asked about. Every caller of `Option::is_some` would
/// otherwise decode it anew, which is half the work of translating a debug build.
///
/// It must be emptied whenever the mapping of fixed code or of a constant changes.
#[derive(Default)]
pub struct Callees {
    known: FxHashMap<Address, Option<Rc<Inlinable>>>,
    heads: FxHashMap<Address, Option<Rc<Inlinable>>>,
}

/// Why a function is not copied.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Refusal {
    Unfit,
    /// It may still be fit for a caller that is not itself a copy.
    TooDeep,
}

impl Callees {
    /// Forgets all, if that has come to take a few megabytes. For use between translations.
    pub(crate) fn trim(&mut self) {
        const MOST: usize = 8192;
        if self.known.len() > MOST {
            *self = Self::default();
        }
    }

    /// The function at `entry` if it can be copied, or else its head if that can.
    pub(crate) fn callee(
        &mut self,
        source: &mut dyn Source,
        entry: Address,
        options: Options,
    ) -> Option<Rc<Inlinable>> {
        let callee = self.nested(source, entry, options, 0).ok().or_else(|| {
            let head = || head::of(source, entry, options).map(Rc::new);
            self.heads.entry(entry).or_insert_with(head).clone()
        })?;
        callee.body.ask_again(source);
        Some(callee)
    }

    fn nested(
        &mut self,
        source: &mut dyn Source,
        entry: Address,
        options: Options,
        depth: u32,
    ) -> Result<Rc<Inlinable>, Refusal> {
        if let Some(known) = self.known.get(&entry) {
            return known.clone().ok_or(Refusal::Unfit);
        }
        if depth >= MAX_DEPTH {
            return Err(Refusal::TooDeep);
        }
        // This also stops recursion.
        self.known.insert(entry, None);
        let leaf = examine(source, entry, options).ok_or(Refusal::Unfit)?;
        let found = (self.with_its_callees(source, leaf, options, depth)).map(Rc::new);
        match &found {
            Err(Refusal::TooDeep) if depth > 0 => self.known.remove(&entry),
            _ => self.known.insert(entry, found.clone().ok()),
        };
        found
    }

    fn with_its_callees(
        &mut self,
        source: &mut dyn Source,
        mut own: Inlinable,
        options: Options,
        depth: u32,
    ) -> Result<Inlinable, Refusal> {
        let steps = own.body.steps.iter().zip(&own.returns);
        for (step, _) in steps.filter(|(_, kept)| **kept) {
            if let Flow::Call(target) = step.flow {
                let entry = target.address().ok_or(Refusal::Unfit)?;
                let callee = self.nested(source, entry, options, depth + 1)?;
                own.bytes += callee.bytes;
                // Its stores are known to stay below its own return address, or else not at all.
                own.writes_anywhere |= callee.writes_anywhere;
                if own.bytes > MAX_BYTES {
                    return Err(Refusal::Unfit);
                }
            }
        }
        Ok(own)
    }
}

/// A function as if it made no calls.
fn examine(source: &mut dyn Source, entry: Address, options: Options) -> Option<Inlinable> {
    let range = source.function(entry)?;
    if range.start != entry || range.len() > 2 * MAX_BYTES {
        return None;
    }
    let body = Body::function(source, range, options)?;
    let instructions = body.steps.iter().map(|step| &step.instruction);
    if Convention::for_instructions(instructions) != Convention::BETWEEN {
        return None;
    }
    let ends = |step: &Step| match step.flow {
        Flow::Call(target) => (target.address()).is_some_and(|it| never_returns(source, it)),
        _ => false,
    };
    let dead_ends: Vec<_> = body.steps.iter().map(ends).collect();
    let returns = steps_that_return(&body, &dead_ends).filter(|returns| returns[0])?;
    let kept = body.steps.iter().zip(&returns).filter(|(_, kept)| **kept);
    let bytes = kept.map(|(step, _)| step.instruction.len() as u64).sum();
    if bytes > MAX_BYTES {
        return None;
    }
    Some(Inlinable {
        writes_anywhere: stack_is_balanced(&body, &returns)?,
        body,
        returns,
        rest: None,
        bytes,
    })
}

/// Whether the function at `entry` looks like one of those that panic. Only speed depends on that.
fn never_returns(source: &mut dyn Source, entry: Address) -> bool {
    const LONGEST: usize = 256;
    let mut bytes = [0; LONGEST];
    let code = (source.function(entry))
        .filter(|range| range.start == entry)
        .and_then(|range| Some((range, bytes.get_mut(..range.len() as usize)?)));
    code.is_some_and(|(range, bytes)| {
        let stays = |step: Step| match step.flow {
            Flow::Return | Flow::Jump(Target::Unknown) => false,
            _ => step.jump_target().is_none_or(|to| range.contains(to)),
        };
        source.fetch(entry, bytes).is_some() && body::decode(bytes, entry).all(stays)
    })
}

/// The steps that can run after the one at `index`. `None` if it leaves other than by returning.
pub(crate) fn successors(body: &Body, index: usize) -> Option<impl Iterator<Item = usize> + use<>> {
    let step = &body.steps[index];
    let jump = match step.flow {
        Flow::Jump(Target::Direct(to)) | Flow::Branch(to) => Some(body.index_of(to)?),
        Flow::Plain | Flow::Call(_) => None,
        Flow::Return if step.instruction.code() == Code::Retnq => None,
        Flow::Special if step.instruction.code() == Code::Int3 => None,
        _ => return None,
    };
    let next = Some(index + 1).filter(|&next| step.falls_through() && next < body.steps.len());
    Some(jump.into_iter().chain(next))
}

/// The steps that lie on a path from the entry to a return, which passes none of `dead_ends`.
pub(crate) fn steps_that_return(body: &Body, dead_ends: &[bool]) -> Option<Vec<bool>> {
    let mut reached = vec![false; body.steps.len()];
    let mut pending = vec![0];
    while let Some(index) = pending.pop() {
        if !dead_ends[index] && !std::mem::replace(&mut reached[index], true) {
            pending.extend(successors(body, index)?);
        }
    }
    let mut returns = vec![false; body.steps.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for index in (0..returns.len()).rev().filter(|&index| reached[index]) {
            let leads_out = body.steps[index].flow == Flow::Return
                || successors(body, index)?.any(|next| returns[next]);
            changed |= leads_out && !returns[index];
            returns[index] |= leads_out;
        }
    }
    Some(returns)
}

/// Checks that each return pops the address that the call pushed, and that no store names that
/// slot. Says whether there are stores that cannot be placed.
fn stack_is_balanced(body: &Body, kept: &[bool]) -> Option<bool> {
    let mut factory = InstructionInfoFactory::new();
    let mut heights: Vec<Option<i64>> = vec![None; body.steps.len()];
    let mut writes_anywhere = false;
    let mut pending = vec![(0, 0)];
    while let Some((index, height)) = pending.pop() {
        match heights[index].replace(height) {
            Some(before) if before == height => continue,
            Some(_) => return None,
            None => {}
        }
        let step = &body.steps[index];
        if height > 0 || (step.flow == Flow::Return && height != 0) {
            return None;
        }
        for store in body::stores(&mut factory, &step.instruction) {
            let size = store.memory_size().size() as i64;
            if store.base() != Register::RSP || store.index() != Register::None || size == 0 {
                writes_anywhere = true;
            } else if height + store.displacement() as i64 + size > 0 {
                return None;
            }
        }
        let after = height + stack_change(&mut factory, step)?;
        let next = successors(body, index)?.filter(|&next| kept[next]);
        pending.extend(next.map(|next| (next, after)));
    }
    Some(writes_anywhere)
}

fn stack_change(factory: &mut InstructionInfoFactory, step: &Step) -> Option<i64> {
    let instruction = &step.instruction;
    let on_rsp = instruction.op0_register() == Register::RSP;
    match instruction.code() {
        _ if step.flow != Flow::Plain => Some(0),
        Code::Add_rm64_imm8 | Code::Add_rm64_imm32 if on_rsp => {
            Some(instruction.immediate(1) as i64)
        }
        Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 if on_rsp => {
            Some(-(instruction.immediate(1) as i64))
        }
        Code::Push_r64 | Code::Pop_r64 if !on_rsp => {
            Some(instruction.stack_pointer_increment().into())
        }
        _ => {
            let mut used = factory.info(instruction).used_registers().iter();
            let moves_rsp = used.any(|used| {
                used.register().full_register() == Register::RSP && body::writes(used.access())
            });
            (!moves_rsp).then_some(0)
        }
    }
}
