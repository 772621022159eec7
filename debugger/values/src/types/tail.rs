//! Structs that end in a slice or a `str`.
//!
//! Recent compilers describe such a field as an array without a length. Older ones give it the type
//! of one element, so `RcInner<[T]>` and `RcInner<T>` have the same members. Then names and sizes
//! tell whether the last field is the slice or only contains it.

use reprise_runtimes::stdlib;
use reprise_symbols::Module;
use reprise_symbols::dwarf::Entry;
use reprise_symbols::names::generic_arguments;

use super::read::{self, is_unbounded, name_of, offset_of, size_of, tagged};
use crate::layout::{Definition, Encoding, Key, Kind, TypeTable};

pub(super) fn definition(module: &Module, entry: &Entry<'_>) -> Option<Definition> {
    let mut definition = read::read(module, entry)?;
    if let Some(encoding) = text_encoding(&definition.name) {
        definition.kind = Kind::Text(encoding);
    } else if let Kind::Struct(variant) = &mut definition.kind {
        let (_, tail) = last_member(entry)?;
        let tail_name = name_of(Some(tail.clone()), 0);
        let has_argument =
            |wanted: &str| generic_arguments(&definition.name).any(|argument| argument == wanted);
        let is_struct = tail.tag() == gimli::DW_TAG_structure_type;
        let element = match is_unbounded(&tail) {
            true => tail.reference(gimli::DW_AT_type),
            false => Some(tail.id()),
        };
        let slice = Key::Slice(TypeTable::of_module(module).of(element));
        let key = if has_argument(&format!("[{tail_name}]")) {
            slice
        } else if has_argument("str") && matches!(&*tail_name, "u8" | "[u8]") {
            Key::Str
        } else if is_struct && (has_argument(&tail_name) || is_unsized(&tail)) {
            Key::WithTail(tail.id())
        } else {
            slice
        };
        variant.fields.last_mut()?.member.ty = TypeTable::of_module(module).id(key);
    }
    Some(definition)
}

fn text_encoding(name: &str) -> Option<Encoding> {
    match name {
        _ if stdlib::OS_STRINGS.contains(&name) => Some(Encoding::Os),
        stdlib::C_STRING => Some(Encoding::C),
        _ => None,
    }
}

/// The offset and type of the last field.
fn last_member<'a>(entry: &Entry<'a>) -> Option<(u64, Entry<'a>)> {
    let member = tagged(entry, gimli::DW_TAG_member).last()?;
    Some((offset_of(&member), member.follow(gimli::DW_AT_type)?))
}

/// Whether the innermost last field is a slice by type or by name, or sticks out of its struct.
fn is_unsized(entry: &Entry<'_>) -> bool {
    const DEEPEST: usize = 8;
    let nested = std::iter::successors(Some(entry.clone()), |outer| Some(last_member(outer)?.1));
    nested.take(DEEPEST).any(|outer| {
        last_member(&outer).is_some_and(|(offset, tail)| {
            let end = size_of(&tail, 0).and_then(|size| size.checked_add(offset));
            let tail_name = name_of(Some(tail.clone()), 0);
            let is_tail = |argument: &str| {
                argument == format!("[{tail_name}]") || argument == "str" && tail_name == "u8"
            };
            is_unbounded(&tail)
                || end > size_of(&outer, 0)
                || generic_arguments(&outer.name().unwrap_or_default()).any(is_tail)
        })
    })
}
