//! Decodes the entries of enums, and of futures, which are enums of their states.

use gimli::DW_AT_type;
use reprise_symbols::Module;
use reprise_symbols::dwarf::Entry;

use super::read::{
    DEEPEST, base, constant, dimensions, offset_of, size_of, tagged, variant, without_aliases,
};
use crate::layout::{Enum, Kind, Tag, Variant};

impl Tag {
    fn new(offset: u64, size: u64, ty: Option<Entry<'_>>) -> Option<Self> {
        let kind = ty.and_then(without_aliases).and_then(|ty| base(&ty, size));
        let is_signed = matches!(kind, Some(Kind::Int(int)) if int.is_signed);
        (1..=16).contains(&size).then_some(Self {
            offset,
            size: size as u8,
            is_signed,
        })
    }

    fn truncate(self, value: u128) -> u128 {
        value & u128::MAX >> (128 - 8 * u32::from(self.size))
    }
}

pub(super) fn enumeration(entry: &Entry<'_>, size: u64) -> Option<Kind> {
    let tag = Tag::new(0, size, entry.follow(DW_AT_type));
    let variant = |child: Entry<'_>| {
        let value = constant(&child, gimli::DW_AT_const_value)?;
        let variant = Variant {
            name: child.name()?,
            is_tuple: false,
            fields: Vec::new(),
        };
        Some((tag.map(|tag| tag.truncate(value)), variant))
    };
    let variants = tagged(entry, gimli::DW_TAG_enumerator)
        .map(variant)
        .collect::<Option<_>>()?;
    Some(Kind::Enum(Enum { tag, variants }))
}

/// Every state of a future lists what the future captured. A finished one has dropped it all, and
/// an `async fn` moves its arguments into variables when it starts.
pub(super) fn forget_moved_captures(name: &str, future: &mut Enum) {
    let ([(_, unstarted), later @ ..], true) =
        (&mut future.variants[..], name.starts_with("{async_"))
    else {
        return;
    };
    for (_, state) in later {
        if name.starts_with("{async_fn_env#") || !state.name.starts_with("Suspend") {
            state
                .fields
                .truncate(state.fields.len().saturating_sub(unstarted.fields.len()));
        }
    }
}

pub(super) fn variant_part(module: &Module, part: &Entry<'_>) -> Option<Enum> {
    let tag = match part.follow(gimli::DW_AT_discr) {
        Some(member) => Some(Tag::new(
            offset_of(&member),
            size_of(&member, 0)?,
            member.follow(DW_AT_type),
        )?),
        None => None,
    };
    let one = |child: Entry<'_>| {
        let member = tagged(&child, gimli::DW_TAG_member).next()?;
        let value = tag.zip(constant(&child, gimli::DW_AT_discr_value));
        let contents = variant(module, &member.follow(DW_AT_type)?, offset_of(&member));
        Some((value.map(|(tag, value)| tag.truncate(value)), contents))
    };
    let mut variants: Vec<_> = tagged(part, gimli::DW_TAG_variant)
        .map(one)
        .collect::<Option<_>>()?;
    if tag.is_none() && variants.len() > 1 {
        // Without a tag, as in `Result<T, Infallible>`, all variants but one are impossible.
        let entries = tagged(part, gimli::DW_TAG_variant);
        let mut possible = entries.map(|entry| is_inhabited(&entry, 0));
        variants.retain(|_| possible.next() == Some(true));
    }
    Some(Enum { tag, variants })
}

/// Whether a type, a variant or a member can have a value.
fn is_inhabited(entry: &Entry<'_>, depth: usize) -> bool {
    let check = |inner: Entry<'_>| depth > DEEPEST || is_inhabited(&inner, depth + 1);
    match entry.tag() {
        gimli::DW_TAG_base_type => entry.name().as_deref() != Some("!"),
        gimli::DW_TAG_member => entry.follow(DW_AT_type).is_none_or(check),
        gimli::DW_TAG_array_type => {
            dimensions(entry).contains(&0) || entry.follow(DW_AT_type).is_none_or(check)
        }
        gimli::DW_TAG_variant_part => tagged(entry, gimli::DW_TAG_variant).any(check),
        gimli::DW_TAG_structure_type | gimli::DW_TAG_variant => {
            let is_part = |child: &Entry<'_>| {
                matches!(
                    child.tag(),
                    gimli::DW_TAG_member | gimli::DW_TAG_variant_part
                )
            };
            entry.children().filter(is_part).all(check)
        }
        _ => true,
    }
}
