//! The variables of `async` code, which are only partly in its future.

use std::cell::RefCell;

use reprise_abi::Address;
use reprise_symbols::dwarf::{Entry, EntryId, ScopeIndex};
use reprise_symbols::machine::{Bytecode, Op};
use reprise_symbols::names::AWAITEE;
use reprise_symbols::program::Image;
use rustc_hash::FxHashMap;

use super::scope::Frame;
use super::{Scope, Storage};
use crate::layout::{Kind, TypeTable};
use crate::types::Type;
use crate::value::Context;

impl Scope<'_> {
    /// The address of the future that is being polled, if this is the body of `async` code.
    pub fn future(&self, cx: &Context<'_>) -> Option<Address> {
        let pointer = self.frame.as_ref()?.future_pointer()?;
        cx.word(pointer.at(&cx.machine), 0).ok().map(Address)
    }
}

/// The type of each body's future, which may take a search of all units.
#[derive(Default)]
struct Futures(RefCell<FxHashMap<EntryId, Option<EntryId>>>);

/// The type of the future that the body of some `async` code polls.
pub fn future_type<'a>(image: &'a Image, body: &Entry<'_>) -> Option<Type<'a>> {
    let mut known = image.module.cache::<Futures>().0.borrow_mut();
    let id = (*known.entry(body.id()).or_insert_with(|| find_future(body)))?;
    Some(Type::new(
        image,
        TypeTable::of_module(&image.module).of(Some(id)),
    ))
}

fn find_future(body: &Entry<'_>) -> Option<EntryId> {
    let original = body.follow(gimli::DW_AT_abstract_origin);
    let by_parameter = || {
        let pin = original.as_ref().unwrap_or(body).children().find(is_pin)?;
        pin.ty()?
            .children()
            .find(|it| it.tag() == gimli::DW_TAG_member)?
            .ty()?
            .ty()
    };
    // Older compilers leave the parameter out. The future of `{async_fn#0}` is `{async_fn_env#0}`.
    let by_name = || {
        let (name, namespace) = (body.name()?.replacen('#', "_env#", 1), body.namespace());
        let mut types = (body.unit.index().containers()).filter_map(|at| body.unit.entry(at));
        let own = types.find(|it| it.name().as_ref() == Some(&name) && it.namespace() == namespace);
        own.or_else(|| body.unit.dwarf.find_type(&namespace, &name))
    };
    body.unit.index().has_types.then_some(())?;
    Some(by_parameter().or_else(by_name)?.id())
}

/// Whether it is the parameter without a name, of type `Pin<&mut Future>`.
fn is_pin(entry: &Entry<'_>) -> bool {
    let ty = || entry.ty()?.name();
    entry.tag() == gimli::DW_TAG_formal_parameter
        && entry.name().is_none()
        && ty().is_some_and(|ty| ty.starts_with("Pin<"))
}

impl Frame<'_> {
    /// Where the pointer to the future is. Without the parameter, any variable in the future tells.
    fn future_pointer(&self) -> Option<Storage> {
        let (function, locator) = (self.function, self.locator());
        function[self.index].is_coroutine(self.unit).then_some(())?;
        if let Some(pin) = self.variables(self.index).find(is_pin) {
            return Some(locator.variable(&pin).storage);
        }
        (!self.unit.is_optimised()).then_some(())?;
        let blocks = function.scopes().filter(|it| it.1.frame == self.index);
        let mut variables = blocks.flat_map(|(block, _)| self.variables(block));
        variables.find_map(|entry| match locator.variable(&entry).storage {
            Storage::Memory(Bytecode(code)) => match code[..] {
                [slot @ Op::Register(..), Op::Load(8), ..] => {
                    Some(Storage::Memory(Bytecode(vec![slot])))
                }
                _ => None,
            },
            _ => None,
        })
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
        let Storage::Memory(pointer) = self.future_pointer()? else {
            return None;
        };
        let future = future_type(
            self.image,
            &self.unit.entry(self.function[self.index].offset)?,
        )?;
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
