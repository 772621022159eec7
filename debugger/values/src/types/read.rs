//! Decodes the entry of a type.

use std::cell::OnceCell;

use gimli::{AttributeValue, DW_AT_byte_size, DW_AT_type};
use reprise_runtimes::stdlib;
use reprise_symbols::Module;
use reprise_symbols::dwarf::Entry;
use reprise_symbols::names::{self, without_generics};

use super::enums::{enumeration, forget_moved_captures, variant_part};
use super::tail;
use crate::layout::{
    Definition, Encoding, Field, Key, Kind, Member, Pointer, TypeId, TypeTable, Variant, Width,
};
use crate::scalar::IntType;

/// Types nest less deeply than this through aliases, arrays and pointers. Damaged files have loops.
pub(super) const DEEPEST: usize = 32;

pub(super) fn definition(module: &Module, key: Key) -> Definition {
    let entry = |id| module.dwarf().entry(id);
    let definition = match key {
        Key::Entry(id) => entry(id).and_then(|entry| read(module, &entry)),
        Key::WithTail(id) => entry(id).and_then(|entry| tail::definition(module, &entry)),
        Key::Slice(element) => {
            let name = match TypeTable::of_module(module).slots[element.0].0 {
                Key::Entry(id) => name_of(entry(id), 0),
                _ => "_".to_owned(),
            };
            Some(Definition::new(
                format!("[{name}]"),
                0,
                Kind::Slice(element),
            ))
        }
        Key::Str => Some(Definition::new(
            "str".to_owned(),
            0,
            Kind::Text(Encoding::Utf8),
        )),
        Key::Function(id) => Some(Definition::new(name_of(entry(id), 0), 0, Kind::Function)),
        Key::DynError => Some(Definition::new(stdlib::DYN_ERROR.to_owned(), 0, Kind::Dyn)),
        Key::Void => None,
    };
    definition.unwrap_or_else(|| Definition::new("void".to_owned(), 0, Kind::Unknown))
}

impl Definition {
    fn new(name: String, size: u64, kind: Kind) -> Self {
        Self {
            id: TypeId(0),
            name,
            size,
            kind,
            parameters: Vec::new(),
            entry: None,
            shape: OnceCell::new(),
            view: OnceCell::new(),
            functions: Default::default(),
        }
    }
}

pub(super) fn read(module: &Module, written: &Entry<'_>) -> Option<Definition> {
    let entry = without_aliases(written.clone())?;
    let entry = &entry.defined().unwrap_or(entry);
    let name = name_of(Some(written.clone()), 0);
    let size = size_of(entry, 0).unwrap_or(0);
    let kind = match entry.tag() {
        gimli::DW_TAG_base_type => base(entry, size),
        gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => thin_pointer(module, entry),
        gimli::DW_TAG_array_type => array(module, entry),
        gimli::DW_TAG_enumeration_type => enumeration(entry, size),
        gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type | gimli::DW_TAG_class_type => {
            structure(module, entry)
        }
        _ => None,
    };
    let parameters = tagged(entry, gimli::DW_TAG_template_type_parameter).filter_map(|child| {
        Some((
            child.name()?,
            TypeTable::of_module(module).of(child.reference(DW_AT_type)),
        ))
    });
    Some(Definition {
        parameters: parameters.collect(),
        entry: Some(entry.id()),
        ..Definition::new(name, size, kind.unwrap_or(Kind::Unknown))
    })
}

pub(super) fn tagged<'a>(
    entry: &Entry<'a>,
    tag: gimli::DwTag,
) -> impl Iterator<Item = Entry<'a>> + use<'a> {
    entry.children().filter(move |child| child.tag() == tag)
}

pub(super) fn without_aliases(entry: Entry<'_>) -> Option<Entry<'_>> {
    let is_alias = |entry: &Entry<'_>| {
        matches!(
            entry.tag(),
            gimli::DW_TAG_typedef
                | gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type
                | gimli::DW_TAG_atomic_type
        )
    };
    std::iter::successors(Some(entry), |entry| entry.follow(DW_AT_type))
        .take(DEEPEST)
        .find(|entry| !is_alias(entry))
}

pub(super) fn name_of(entry: Option<Entry<'_>>, depth: usize) -> String {
    let Some(entry) = entry.filter(|_| depth < DEEPEST) else {
        return "void".to_owned();
    };
    let inner = || name_of(entry.follow(DW_AT_type), depth + 1);
    entry.path().unwrap_or_else(|| match entry.tag() {
        gimli::DW_TAG_array_type if is_unbounded(&entry) => format!("[{}]", inner()),
        gimli::DW_TAG_array_type => dimensions(&entry)
            .iter()
            .rfold(inner(), |element, len| format!("[{element}; {len}]")),
        gimli::DW_TAG_pointer_type => format!("*{}", inner()),
        gimli::DW_TAG_subroutine_type => "fn".to_owned(),
        _ if entry.value(DW_AT_type).is_some() => inner(),
        _ => "_".to_owned(),
    })
}

pub(super) fn size_of(entry: &Entry<'_>, depth: usize) -> Option<u64> {
    let inner = || {
        size_of(
            &entry.follow(DW_AT_type).filter(|_| depth < DEEPEST)?,
            depth + 1,
        )
    };
    entry.number(DW_AT_byte_size).or_else(|| match entry.tag() {
        gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => Some(8),
        gimli::DW_TAG_array_type => dimensions(entry)
            .into_iter()
            .try_fold(inner()?, u64::checked_mul),
        _ => inner(),
    })
}

pub(super) fn base(entry: &Entry<'_>, size: u64) -> Option<Kind> {
    let AttributeValue::Encoding(encoding) = entry.value(gimli::DW_AT_encoding)? else {
        return None;
    };
    let int = |is_signed| {
        let named = entry.name().as_deref().and_then(IntType::named);
        named.or(IntType::sized(size, is_signed)).map(Kind::Int)
    };
    match (encoding, size) {
        (_, 0) => (entry.name()? == "()").then_some(Kind::Unit),
        (gimli::DW_ATE_boolean, 1) => Some(Kind::Bool),
        (gimli::DW_ATE_UTF, 4) => Some(Kind::Char),
        (gimli::DW_ATE_float, 4 | 8) => Some(Kind::Float),
        (gimli::DW_ATE_signed | gimli::DW_ATE_signed_char, _) => int(true),
        (gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF, _) => int(false),
        _ => None,
    }
}

fn thin_pointer(module: &Module, entry: &Entry<'_>) -> Option<Kind> {
    let name = entry.name();
    let target = entry.follow(DW_AT_type).and_then(without_aliases);
    if target.is_some_and(|target| target.tag() == gimli::DW_TAG_subroutine_type) {
        return Some(Kind::Function);
    }
    Some(Kind::Pointer(Pointer {
        target: TypeTable::of_module(module).of(entry.reference(DW_AT_type)),
        is_raw: name.is_none_or(|name| name.starts_with('*')),
        width: Width::Thin,
    }))
}

/// rustc describes a wide pointer as a struct that is named like the pointer.
fn wide_pointer(module: &Module, entry: &Entry<'_>, name: &str) -> Option<Kind> {
    let boxed = || {
        names::generic_arguments(name)
            .next()
            .filter(|_| name.starts_with(stdlib::BOX))
    };
    let prefixes = ["&mut ", "&", "*const ", "*mut "];
    let target_name = prefixes
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .or_else(boxed)?;
    let mut members = tagged(entry, gimli::DW_TAG_member);
    let target = members.next()?.follow(DW_AT_type)?.reference(DW_AT_type)?;
    let (key, width) = match members.next()?.name()?.as_str() {
        "vtable" => (Key::Entry(target), Width::VTable),
        "length" if target_name == "str" => (Key::Str, Width::Length),
        "length" if target_name.starts_with('[') => (
            Key::Slice(TypeTable::of_module(module).of(Some(target))),
            Width::Length,
        ),
        "length" => (Key::WithTail(target), Width::Length),
        _ => return None,
    };
    Some(Kind::Pointer(Pointer {
        target: TypeTable::of_module(module).id(key),
        is_raw: name.starts_with('*'),
        width,
    }))
}

pub(super) fn dimensions(array: &Entry<'_>) -> Vec<u64> {
    let len = |range: Entry<'_>| {
        let bound = || range.number(gimli::DW_AT_upper_bound)?.checked_add(1);
        range.number(gimli::DW_AT_count).or_else(bound).unwrap_or(0)
    };
    tagged(array, gimli::DW_TAG_subrange_type)
        .map(len)
        .collect()
}

/// Whether a type is an array without a length: a slice, or C's flexible member.
pub(super) fn is_unbounded(ty: &Entry<'_>) -> bool {
    let bounds = [gimli::DW_AT_count, gimli::DW_AT_upper_bound];
    ty.tag() == gimli::DW_TAG_array_type
        && tagged(ty, gimli::DW_TAG_subrange_type)
            .all(|range| bounds.iter().all(|&it| range.value(it).is_none()))
}

/// C gives all dimensions in one entry, and such an array is shown flat.
fn array(module: &Module, entry: &Entry<'_>) -> Option<Kind> {
    Some(Kind::Array {
        element: TypeTable::of_module(module).of(entry.reference(DW_AT_type)),
        len: dimensions(entry)
            .into_iter()
            .try_fold(1, u64::checked_mul)?,
    })
}

/// The bits of a constant. Only the forms that say that they are signed are extended.
pub fn constant(entry: &Entry<'_>, name: gimli::DwAt) -> Option<u128> {
    match entry.raw_value(name)? {
        AttributeValue::Sdata(value) => Some(i128::from(value) as u128),
        AttributeValue::Data16(value) => Some(value),
        AttributeValue::Block(bytes) if bytes.len() <= 16 => Some(
            bytes
                .iter()
                .rfold(0, |high, &byte| high << 8 | u128::from(byte)),
        ),
        value => value.udata_value().map(u128::from),
    }
}

fn structure(module: &Module, entry: &Entry<'_>) -> Option<Kind> {
    let name = entry.name().unwrap_or_default();
    let is_object = |name: &str| name.starts_with("dyn ");
    // `(dyn A + B)` is a trait object, and `(dyn A, u8)` cannot be written.
    if is_object(&name) || name.strip_prefix('(').is_some_and(is_object) {
        return Some(Kind::Dyn);
    }
    if entry.flag(gimli::DW_AT_declaration) {
        return None;
    }
    match tagged(entry, gimli::DW_TAG_variant_part).next() {
        Some(part) => {
            let mut choice = variant_part(module, &part)?;
            forget_moved_captures(&name, &mut choice);
            Some(Kind::Enum(choice))
        }
        None => wide_pointer(module, entry, &name)
            .or_else(|| Some(Kind::Struct(variant(module, entry, 0)))),
    }
}

pub(super) fn offset_of(member: &Entry<'_>) -> u64 {
    member
        .number(gimli::DW_AT_data_member_location)
        .unwrap_or(0)
}

pub(super) fn variant(module: &Module, entry: &Entry<'_>, start: u64) -> Variant {
    let written = entry.name().unwrap_or_default();
    let name = match written.starts_with('(') {
        true => String::new(),
        false => without_generics(&written).replace("_env#", "#"),
    };
    let members =
        tagged(entry, gimli::DW_TAG_member).filter(|member| !member.flag(gimli::DW_AT_declaration));
    let mut fields: Vec<_> = members
        .map(|member| field(module, &member, start))
        .collect();
    let is_numbered = |(index, field): (usize, &Field)| field.name == format!("__{index}");
    let is_tuple = !fields.is_empty() && fields.iter().enumerate().all(is_numbered);
    for field in &mut fields {
        if is_tuple {
            field.name.drain(.."__".len());
        } else if name.starts_with('{') {
            field.name = names::captured_place(field.name.trim_start_matches("_ref__"));
        }
    }
    Variant {
        name,
        is_tuple,
        fields,
    }
}

fn field(module: &Module, member: &Entry<'_>, start: u64) -> Field {
    let bits = member.number(gimli::DW_AT_bit_size).map(|width| {
        // Before DWARF 4, the offset counts from the top of the storage unit.
        let from_top = || {
            let end = offset_of(member)
                .checked_add(member.number(DW_AT_byte_size)?)?
                .checked_mul(8)?;
            end.checked_sub(member.number(gimli::DW_AT_bit_offset)?.checked_add(width)?)
        };
        let first = member
            .number(gimli::DW_AT_data_bit_offset)
            .or_else(from_top);
        (first.unwrap_or(0), width.clamp(1, 64) as u8)
    });
    let ty = TypeTable::of_module(module).of_holder(member);
    let offset = bits.map_or_else(|| offset_of(member), |(first, _)| first / 8);
    Field {
        name: member.name().unwrap_or_else(|| "_".to_owned()),
        member: Member {
            offset: start.wrapping_add(offset),
            ty,
        },
        bits: bits.map(|(first, width)| ((first % 8) as u8, width)),
    }
}
