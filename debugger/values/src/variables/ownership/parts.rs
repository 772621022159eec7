//! Splits a type into the parts that can be moved from one at a time, like rustc's move paths.

use std::ops::Range;

use reprise_runtimes::stdlib;
use reprise_symbols::Module;
use reprise_symbols::names::{self, without_generics};
use rustc_hash::FxHashSet;

use crate::layout::{Kind, Member, Shape, Variant};
use crate::types::Type;

/// Types nest less deeply than this, unless the file is damaged.
const DEEPEST: usize = 24;
/// A move from a field that is nested more deeply than this is not noticed.
const DEEPEST_FIELD: usize = 4;

/// A variable, or a field in it, that needs to be dropped.
pub(super) struct MovePath {
    /// Its place in its parent.
    pub member: Member,
    /// Its bytes in the variable.
    pub bytes: Range<u64>,
    /// The start of each of its fields that need no drop, and of its tags. A move of the whole
    /// copies these too.
    pub plain: Vec<u64>,
    pub is_in_enum: bool,
    /// There are none if it can only be moved as a whole.
    pub children: Vec<Self>,
}

impl MovePath {
    /// `None` if the type needs no drop. A move then leaves a value that is still true to read.
    pub fn of(ty: Type<'_>) -> Option<Self> {
        Self::new(
            ty,
            Member {
                offset: 0,
                ty: ty.id,
            },
            0,
            0,
            false,
        )
    }

    fn new(
        ty: Type<'_>,
        member: Member,
        start: u64,
        depth: usize,
        is_in_enum: bool,
    ) -> Option<Self> {
        (ty.size > 0 && needs_drop(ty, 0)).then_some(())?;
        let mut path = Self {
            member,
            bytes: start..start.checked_add(ty.size)?,
            plain: Vec::new(),
            children: Vec::new(),
            is_in_enum,
        };
        if !matches!(ty.shape(), Shape::Plain) || implements_drop(ty) || depth == DEEPEST_FIELD {
            return Some(path);
        }
        if let Kind::Enum(choice) = ty.kind() {
            path.plain
                .extend(choice.tag.map(|tag| start.saturating_add(tag.offset)));
        }
        for field in variants(ty).flat_map(|variant| &variant.fields) {
            let (inner, start) = (
                ty.get(field.member.ty),
                start.checked_add(field.member.offset)?,
            );
            match Self::new(
                inner,
                field.member,
                start,
                depth + 1,
                is_in_enum || matches!(ty.kind(), Kind::Enum(_)),
            ) {
                Some(child) => {
                    path.plain.extend(&child.plain);
                    path.children.push(child);
                }
                None => path.plain.extend((inner.size > 0).then_some(start)),
            }
        }
        Some(path)
    }
}

fn variants(ty: Type<'_>) -> impl Iterator<Item = &Variant> {
    let (record, choices) = match ty.kind() {
        Kind::Struct(variant) => (Some(variant), &[][..]),
        Kind::Enum(choice) => (None, &choice.variants[..]),
        _ => (None, &[][..]),
    };
    record
        .into_iter()
        .chain(choices.iter().map(|(_, variant)| variant))
}

/// Like `mem::needs_drop`, but false where the program never drops such a value.
fn needs_drop(ty: Type<'_>, depth: usize) -> bool {
    let is_union = || {
        let entry = ty.entry.and_then(|id| ty.image.module.dwarf().entry(id));
        entry.is_some_and(|entry| entry.tag() == gimli::DW_TAG_union_type)
    };
    match *ty.kind() {
        _ if depth > DEEPEST || ty.is_mem_wrapper() => false,
        Kind::Pointer(_) => ty.name.starts_with(stdlib::BOX),
        Kind::Array { element, len } => len > 0 && needs_drop(ty.get(element), depth + 1),
        Kind::Struct(_) | Kind::Enum(_) => {
            let mut fields = variants(ty).flat_map(|variant| &variant.fields);
            implements_drop(ty)
                || !is_union() && fields.any(|it| needs_drop(ty.get(it.member.ty), depth + 1))
        }
        _ => false,
    }
}

fn implements_drop(ty: Type<'_>) -> bool {
    let all = ty
        .table
        .drop_impls
        .get_or_init(|| drop_impls(&ty.image.module));
    all.contains(without_generics(&ty.name))
}

/// The paths of the types whose `Drop::drop` is linked.
fn drop_impls(module: &Module) -> FxHashSet<String> {
    let (by_type, by_impl) = (
        format!(" as {}>", stdlib::DROP_TRAIT),
        format!("<impl {} for ", stdlib::DROP_TRAIT),
    );
    let implementer = |symbol: &str| {
        let path = names::demangle(symbol);
        let ty = match path.split_once(&by_impl) {
            Some((_, rest)) => rest.split_once('>')?.0,
            None => path.strip_prefix('<')?.split_once(&by_type)?.0,
        };
        Some(without_generics(ty).to_owned())
    };
    // Most symbols are ruled out before they are demangled.
    (module.debug_elf().functions().into_iter())
        .filter(|(_, symbol)| symbol.contains("4drop"))
        .filter_map(|(_, symbol)| implementer(symbol))
        .collect()
}
