//! Where rustc passes a value on x86-64. That is no stable ABI, so only the plain cases are known.

use std::collections::BTreeMap;

use reprise_values::layout::{Kind, Variant, Width};
use reprise_values::types::Type;

pub(super) enum Passing {
    /// In up to two registers.
    Scalars(Vec<Leaf>),
    /// Behind a pointer.
    Indirect,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Leaf {
    pub offset: u64,
    pub size: u64,
    pub is_float: bool,
}

/// `None` if the type's entry does not settle it.
pub(super) fn passing(ty: Type<'_>) -> Option<Passing> {
    let mut leaves = Leaves::default();
    leaves.add(ty, 0, 0)?;
    let scalars: Vec<_> = leaves.found.into_values().collect();
    let is_aggregate = leaves.is_aggregate || scalars.len() > 2;
    match ty.size {
        0 => Some(Passing::Scalars(Vec::new())),
        _ if !is_aggregate && (leaves.is_unclear || scalars.iter().any(|leaf| leaf.size > 8)) => {
            None
        }
        ..=16 if !is_aggregate => Some(Passing::Scalars(scalars)),
        size @ ..=8 => Some(Passing::Scalars(vec![Leaf {
            offset: 0,
            size,
            is_float: false,
        }])),
        _ => Some(Passing::Indirect),
    }
}

/// The scalars in a type, in any of its variants, by offset.
#[derive(Default)]
struct Leaves {
    found: BTreeMap<u64, Leaf>,
    is_aggregate: bool,
    /// Whether variants put an integer and a float in one place.
    is_unclear: bool,
}

impl Leaves {
    fn add(&mut self, ty: Type<'_>, offset: u64, depth: usize) -> Option<()> {
        const DEEPEST: usize = 32;
        let mut fields = |variant: &Variant| {
            variant.fields.iter().try_for_each(|field| {
                self.add(
                    ty.get(field.member.ty),
                    offset.checked_add(field.member.offset)?,
                    depth + 1,
                )
            })
        };
        match ty.kind() {
            _ if depth > DEEPEST => return None,
            _ if ty.size == 0 => {}
            Kind::Struct(variant) => fields(variant)?,
            Kind::Enum(choice) => {
                choice
                    .variants
                    .iter()
                    .try_for_each(|(_, variant)| fields(variant))?;
                if let Some(tag) = choice.tag {
                    self.leaf(offset.checked_add(tag.offset)?, tag.size.into(), false);
                }
            }
            Kind::Pointer(pointer) if pointer.width != Width::Thin => {
                self.leaf(offset, 8, false);
                self.leaf(offset.checked_add(8)?, 8, false);
            }
            Kind::Array { .. } => self.is_aggregate = true,
            Kind::Bool | Kind::Char | Kind::Int(_) | Kind::Pointer(_) | Kind::Function => {
                self.leaf(offset, ty.size, false)
            }
            Kind::Float => self.leaf(offset, ty.size, true),
            _ => return None,
        }
        Some(())
    }

    fn leaf(&mut self, offset: u64, size: u64, is_float: bool) {
        let known = *self.found.entry(offset).or_insert(Leaf {
            offset,
            size,
            is_float,
        });
        self.is_aggregate |= known.size != size;
        self.is_unclear |= known.is_float != is_float;
    }
}
