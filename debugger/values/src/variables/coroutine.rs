//! The variables of `async` code, which are only partly in its future.

use reprise_abi::Address;
use reprise_symbols::dwarf::{Entry, ScopeIndex};
use reprise_symbols::machine::{Bytecode, Op};
use reprise_symbols::names::AWAITEE;

use super::scope::Frame;
use super::{Scope, Storage, Variable};
use crate::layout::{Kind, Shape};
use crate::value::Context;

impl Scope<'_> {
    /// The address of the future that is being polled, if this is the body of `async` code.
    pub fn future(&self, cx: &Context<'_>) -> Option<Address> {
        let pin = self.frame.as_ref()?.pin()?;
        cx.word(pin.object(cx).at, 0).ok().map(Address)
    }
}

impl Frame<'_> {
    /// The parameter without a name, of type `Pin<&mut Future>`.
    fn pin(&self) -> Option<Variable> {
        self.function[self.index]
            .is_coroutine(self.unit)
            .then_some(())?;
        let is_pin = |entry: &Entry<'_>| {
            entry.tag() == gimli::DW_TAG_formal_parameter && entry.name().is_none()
        };
        Some(
            self.locator()
                .variable(&self.variables(self.index).find(is_pin)?),
        )
    }

    /// A variable that is not used after an `.await` stays on the stack, which the next poll does
    /// not have. Unoptimised code still claims that it is there.
    ///
    /// The future's state names the `.await` that this poll resumed at. The result computes the
    /// variable's address unless that `.await` is in `block` and can lead here without leaving it.
    pub(super) fn unless_stale(&self, block: ScopeIndex, address: &Bytecode) -> Option<Bytecode> {
        let [Op::Register(gimli::X86_64::RSP | gimli::X86_64::RBP, _)] = address.0[..] else {
            return None;
        };
        let pin = self.pin()?;
        let (Storage::Memory(pointer), ty) = (&pin.storage, pin.ty()) else {
            return None;
        };
        let &Shape::Transparent(member) = ty.shape() else {
            return None;
        };
        let Kind::Pointer(target) = ty.get(member.ty).kind() else {
            return None;
        };
        let future = ty.get(target.target);
        let Kind::Enum(states) = future.kind() else {
            return None;
        };
        let tag = states.tag.filter(|tag| tag.size <= 8)?;

        let is_await = |&(scope, _): &(ScopeIndex, _)| {
            self.function.ancestors(scope).any(|outer| outer == block)
                && self
                    .variables(scope)
                    .any(|variable| variable.name().as_deref() == Some(AWAITEE))
        };
        let awaits: Vec<_> = self
            .function
            .scopes()
            .filter(is_await)
            .map(|(scope, _)| scope)
            .collect();
        awaits.first()?;
        let leading_here =
            self.function
                .leading_to(&self.image.module, self.unit, &awaits, block, self.address);
        let lines: Vec<_> = leading_here
            .into_iter()
            .flat_map(|scope| self.lines_in(scope))
            .collect();

        let mut code = address.0.clone();
        for (state, line) in suspensions(&self.unit.dwarf.entry(future.entry?)?) {
            if lines.contains(&line) {
                code.extend(&pointer.0);
                code.extend([
                    Op::Load(8),
                    Op::Add(tag.offset),
                    Op::Load(tag.size),
                    Op::GoneIf(state),
                ]);
            }
        }
        Some(Bytecode(code))
    }

    fn lines_in(&self, block: ScopeIndex) -> impl Iterator<Item = u32> {
        let ranges = self.function[block].ranges.iter();
        ranges
            .flat_map(|range| self.unit.lines().within(range))
            .map(|row| row.line)
    }
}

/// Each state in which a future waits, and the line of its `.await`.
fn suspensions(future: &Entry<'_>) -> Vec<(u64, u32)> {
    let suspension = |variant: Entry<'_>| {
        let member = variant.children().next()?;
        member
            .follow(gimli::DW_AT_type)?
            .name()?
            .starts_with("Suspend")
            .then_some(())?;
        Some((
            variant.number(gimli::DW_AT_discr_value)?,
            member.declared_line()?,
        ))
    };
    let entries = future.descendants().map(|(_, entry)| entry);
    entries
        .filter(|entry| entry.tag() == gimli::DW_TAG_variant)
        .filter_map(suspension)
        .collect()
}
