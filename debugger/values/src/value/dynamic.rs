//! Finds the concrete type of a trait object. rustc describes each vtable as a static variable.

use std::collections::BTreeMap;

use reprise_symbols::dwarf::{EntryId, Unit};
use reprise_symbols::{Module, Unavailable};

use super::{At, Context, Extent, Object};
use crate::layout::{TypeId, TypeTable};
use crate::types::Type;
use crate::variables::static_address;

impl<'a> Object<'a> {
    /// What this `dyn` object really is.
    pub fn concrete(self, cx: &Context<'a>) -> Result<Self, Unavailable> {
        let vtable = match (self.extent, self.at) {
            (Extent::VTable(vtable), _) => vtable,
            (_, At::Missing(why)) => return Err(why),
            _ => return Err(Unavailable::Unknown("vtable")),
        };
        let (index, address) = cx
            .program
            .in_image(vtable)
            .ok_or(Unavailable::Invalid("vtable", vtable.0))?;
        let image = &cx.program.images[index];
        let id = vtable_type(&image.module, address);
        let id = id.ok_or(Unavailable::Unknown("type behind a trait object"))?;
        Ok(Self::new(Type::new(image, id), self.at))
    }
}

/// The type that the vtable at `address` is for.
fn vtable_type(module: &Module, address: u64) -> Option<TypeId> {
    let known = &TypeTable::of_module(module).vtables;
    if let Some(&id) = known.borrow().get(&address) {
        return id;
    }
    if !is_string_error(module, address) {
        return search(module, address);
    }
    let id = string_type(module);
    known.borrow_mut().insert(address, id);
    id
}

/// The standard library comes without its types, and one of them is too common to do without: the
/// `String` that `"text".into()` puts in a `Box<dyn Error>`. Its methods' symbols give it away.
fn is_string_error(module: &Module, vtable: u64) -> bool {
    const FIRST_METHOD: u64 = 24;
    let method = module.elf.pointer_at(vtable.wrapping_add(FIRST_METHOD));
    let symbol = method.and_then(|method| module.symbol_at(method));
    symbol.is_some_and(|symbol| {
        symbol.contains(reprise_runtimes::stdlib::BOX) && symbol.contains("::StringError as ")
    })
}

fn string_type(module: &Module) -> Option<TypeId> {
    let found = module
        .dwarf()
        .find_type(&["alloc", "string"].map(String::from), "String");
    Some(TypeTable::of_module(module).of(Some(found?.id())))
}

/// Learns the vtables of one unit after another, until one has that at `wanted`.
fn search(module: &Module, wanted: u64) -> Option<TypeId> {
    let types = &TypeTable::of_module(module);
    for unit in module.dwarf().units_user_first() {
        let found = vtables(unit);
        for (&address, owner) in &found {
            let id = owner.map(|owner| types.of(Some(owner)));
            types.vtables.borrow_mut().insert(address, id);
        }
        if found.contains_key(&wanted) {
            break;
        }
    }
    *types.vtables.borrow_mut().entry(wanted).or_default()
}

/// The type of each vtable. The optimiser merges equal vtables, and such a one tells nothing.
fn vtables(unit: Unit<'_>) -> BTreeMap<u64, Option<EntryId>> {
    let mut owners = BTreeMap::new();
    let statics = unit.index().statics.iter();
    for entry in statics.filter_map(|&offset| unit.entry(offset)) {
        if let Some(ty) = entry.follow(gimli::DW_AT_type)
            && let Some(owner) = ty.reference(gimli::DW_AT_containing_type)
            && let Some(address) = static_address(&entry)
        {
            let known = owners.entry(address).or_insert(Some(owner));
            known.take_if(|known| *known != owner);
        }
    }
    owners
}
