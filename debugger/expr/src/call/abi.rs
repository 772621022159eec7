//! Where a value is passed on x86-64.
//!
//! Rust's ABI is not specified, so this follows the compiler's source: `univariant` and
//! `layout_of_enum` in `rustc_abi`, and `adjust_for_rust_abi` in `rustc_target`.

use reprise_runtimes::stdlib;
use reprise_symbols::dwarf::Entry;
use reprise_symbols::names::without_generics;
use reprise_values::layout::{Enum, Field, Kind, Variant, Width};
use reprise_values::types::Type;

/// Types nest less deeply than this. Damaged files have loops.
const DEEPEST: usize = 32;

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Passing {
    /// In a register each.
    Scalars(Vec<Leaf>),
    /// Behind a pointer.
    Indirect,
}

/// The bytes of a value that one register holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Leaf {
    pub offset: u64,
    pub size: u64,
    pub is_float: bool,
    /// Whether it is 0 or 1. The other bits of its register may then be anything.
    pub is_bit: bool,
}

/// How the compiler handles the values of a type: its `BackendRepr`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Repr {
    Scalar(Leaf),
    Pair(Leaf, Leaf),
    Memory,
}

/// Where a value goes in Rust's ABI, unless a `repr(C)` says otherwise. `None` if that is not known.
pub(crate) fn passing(ty: Type<'_>) -> Option<Passing> {
    let passing = rust_results(ty)?.into_iter().next();
    // An argument of more than two words differs from a result.
    let is_pair = |repr| repr != Repr::Memory;
    passing.filter(|_| ty.size <= 16 || !Classifier::default().repr(ty, 0).is_some_and(is_pair))
}

/// Where a result may be in Rust's ABI, the likelier place first. There are two if that depends on
/// whether a struct is `repr(C)`, which debug info does not say.
pub(crate) fn rust_results(ty: Type<'_>) -> Option<Vec<Passing>> {
    if ty.size == 0 {
        return Some(vec![Passing::Scalars(Vec::new())]);
    }
    let in_memory = match ty.size {
        size @ ..=8 => Passing::Scalars(vec![Leaf::integer(size)]),
        _ => Passing::Indirect,
    };
    let mut classifier = Classifier::default();
    let scalars = match classifier.repr(ty, 0)? {
        Repr::Memory => return Some(vec![in_memory]),
        Repr::Scalar(only) if !only.is_float && only.size <= 8 => {
            return Some(vec![Passing::Scalars(vec![only])]);
        }
        Repr::Scalar(only) => vec![only],
        Repr::Pair(first, second) => vec![first, second],
    };
    let words: Vec<_> = scalars.into_iter().flat_map(Leaf::words).collect();
    if ty.size > 16 && (words.len() > 3 || ty.rust_version()? >= stdlib::TWO_WORD_RESULTS) {
        return Some(vec![Passing::Indirect]);
    }
    let other = classifier.may_be_memory.then_some(in_memory);
    Some([Passing::Scalars(words)].into_iter().chain(other).collect())
}

/// Where a result is in the System V ABI.
pub(crate) fn c_result(ty: Type<'_>) -> Option<Passing> {
    if ty.size > 16 {
        return Some(Passing::Indirect);
    }
    let mut has_integer = [false; 2];
    mark_integers(ty, 0, 0, &mut has_integer)?;
    let words = Leaf::integer(ty.size).words().zip(has_integer);
    let leaves = words.map(|(word, has_integer)| Leaf {
        is_float: !has_integer,
        ..word
    });
    Some(Passing::Scalars(leaves.collect()))
}

/// Marks the words of a value in which this part of it has an integer.
fn mark_integers(ty: Type<'_>, offset: u64, depth: usize, words: &mut [bool; 2]) -> Option<()> {
    let mut mark = |start: u64, size: u64| {
        let range = start as usize / 8..start.checked_add(size)?.div_ceil(8) as usize;
        words.get_mut(range)?.fill(true);
        Some(())
    };
    let field = |it: &Field| (it.member.ty, it.member.offset);
    let parts: Vec<_> = match ty.kind() {
        _ if depth > DEEPEST || offset > 16 => return None,
        _ if ty.size == 0 => return Some(()),
        Kind::Struct(variant) if variant.fields.iter().any(|it| it.bits.is_some()) => return None,
        Kind::Struct(variant) => variant.fields.iter().map(field).collect(),
        Kind::Enum(choice) => {
            if let Some(tag) = choice.tag {
                mark(offset.checked_add(tag.offset)?, tag.size.into())?;
            }
            let variants = choice.variants.iter();
            variants.flat_map(|it| &it.1.fields).map(field).collect()
        }
        &Kind::Array { element, len } => {
            let stride = ty.get(element).size.min(16);
            (0..len.min(16)).map(|n| (element, n * stride)).collect()
        }
        Kind::Unknown => return None,
        // A packed struct goes through memory.
        _ if !offset.is_multiple_of(ty.size.min(8)) => return None,
        Kind::Float => return Some(()),
        _ => return mark(offset, ty.size),
    };
    (parts.into_iter()).try_for_each(|(part, at)| {
        mark_integers(ty.get(part), offset.checked_add(at)?, depth + 1, words)
    })
}

impl Leaf {
    fn integer(size: u64) -> Self {
        Self {
            offset: 0,
            size,
            is_float: false,
            is_bit: false,
        }
    }

    fn moved(self, by: u64) -> Self {
        let offset = self.offset.wrapping_add(by);
        Self { offset, ..self }
    }

    fn whole_bytes(self) -> Self {
        let is_bit = false;
        Self { is_bit, ..self }
    }

    fn words(self) -> impl Iterator<Item = Self> {
        (0..self.size).step_by(8).map(move |start| Self {
            size: (self.size - start).min(8),
            ..self.moved(start)
        })
    }
}

impl Repr {
    fn map(self, change: impl Fn(Leaf) -> Leaf) -> Self {
        match self {
            Self::Scalar(only) => Self::Scalar(change(only)),
            Self::Pair(first, second) => Self::Pair(change(first), change(second)),
            Self::Memory => Self::Memory,
        }
    }

    /// Itself, if the type is laid out as its scalars alone would be. `packed` and `align` prevent that.
    fn if_natural(self, ty: Type<'_>) -> Self {
        let (first, last, start) = match self {
            Self::Scalar(only) => (only, only, 0),
            Self::Pair(first, last) => (first, last, first.size.next_multiple_of(last.size)),
            Self::Memory => return self,
        };
        let align = first.size.max(last.size);
        let stated = entry(ty).and_then(|it| it.number(gimli::DW_AT_alignment));
        let is_natural = (first.offset, last.offset) == (0, start)
            && ty.size == (start + last.size).next_multiple_of(align)
            && stated.is_none_or(|stated| stated == align);
        if is_natural { self } else { Self::Memory }
    }
}

#[derive(Default)]
struct Classifier {
    /// Whether a part was taken for a scalar that would be none under `repr(C)`.
    may_be_memory: bool,
}

impl Classifier {
    /// For a type that has a size.
    fn repr(&mut self, ty: Type<'_>, depth: usize) -> Option<Repr> {
        let word = Leaf::integer(8);
        let scalar = |is_float, is_bit| {
            (1..=16).contains(&ty.size).then_some(Repr::Scalar(Leaf {
                is_float,
                is_bit,
                ..Leaf::integer(ty.size)
            }))
        };
        let path = without_generics(&ty.name);
        let repr = match ty.kind() {
            _ if depth > DEEPEST => return None,
            Kind::Bool => return scalar(false, true),
            Kind::Float => return scalar(true, false),
            Kind::Pointer(it) if it.width != Width::Thin => Repr::Pair(word, word.moved(8)),
            Kind::Char | Kind::Int(_) | Kind::Pointer(_) | Kind::Function => {
                return scalar(false, false);
            }
            Kind::Array { .. } => Repr::Memory,
            Kind::Struct(_) if path.starts_with(stdlib::ATOMICS) => Repr::Memory,
            Kind::Struct(variant) => {
                let is_union = entry(ty).is_some_and(|it| it.tag() == gimli::DW_TAG_union_type);
                let repr = match is_union {
                    true => self.union(ty, variant, depth)?,
                    false => self.fields(ty, variant, depth)?,
                };
                // Tuples and closures have no `repr`.
                let is_declared = !variant.name.is_empty() && !variant.name.starts_with('{');
                self.may_be_memory |= is_declared
                    && !stdlib::is_item(path)
                    && (is_union || matches!(repr, Repr::Scalar(_)));
                repr
            }
            // A future.
            Kind::Enum(_) if path.ends_with('}') => Repr::Memory,
            Kind::Enum(choice) => self.enumeration(ty, choice, depth)?,
            _ => return None,
        };
        Some(repr.if_natural(ty))
    }

    /// Those of the fields that have a size, each at its offset.
    fn each(&mut self, ty: Type<'_>, variant: &Variant, depth: usize) -> Option<Vec<Repr>> {
        let members = variant.fields.iter().map(|field| field.member);
        let sized = members.filter(|member| ty.get(member.ty).size > 0);
        sized
            .map(|member| {
                let repr = self.repr(ty.get(member.ty), depth + 1)?;
                Some(repr.map(|leaf| leaf.moved(member.offset)))
            })
            .collect()
    }

    fn fields(&mut self, ty: Type<'_>, variant: &Variant, depth: usize) -> Option<Repr> {
        Some(match self.each(ty, variant, depth)?[..] {
            [only] => only,
            [Repr::Scalar(a), Repr::Scalar(b)] if a.offset < b.offset => Repr::Pair(a, b),
            [Repr::Scalar(a), Repr::Scalar(b)] => Repr::Pair(b, a),
            _ => Repr::Memory,
        })
    }

    fn union(&mut self, ty: Type<'_>, variant: &Variant, depth: usize) -> Option<Repr> {
        let all = self.each(ty, variant, depth)?.into_iter();
        let common = (all.map(|repr| repr.map(Leaf::whole_bytes)))
            .reduce(|a, b| if a == b { a } else { Repr::Memory });
        Some(common.unwrap_or(Repr::Memory))
    }

    fn enumeration(&mut self, ty: Type<'_>, choice: &Enum, depth: usize) -> Option<Repr> {
        let Some(tag) = choice.tag else {
            return self.fields(ty, &choice.variants.first()?.1, depth);
        };
        let values = || choice.variants.iter().filter_map(|it| it.0);
        let tag = Leaf {
            is_bit: tag.size == 1 && values().all(|value| value <= 1),
            ..Leaf::integer(tag.size.into()).moved(tag.offset)
        };
        let mut payloads = Vec::new();
        for (_, variant) in &choice.variants {
            if (variant.fields.iter()).any(|it| ty.get(it.member.ty).size > 0) {
                payloads.push(self.fields(ty, variant, depth)?.map(Leaf::whole_bytes));
            }
        }
        let has_niche = values().count() < choice.variants.len();
        Some(match payloads[..] {
            [] => Repr::Scalar(tag),
            [only] if has_niche => only,
            [Repr::Scalar(payload), ..]
                if !has_niche && payloads.iter().all(|&it| it == Repr::Scalar(payload)) =>
            {
                Repr::Pair(tag, payload)
            }
            _ => Repr::Memory,
        })
    }
}

fn entry(ty: Type<'_>) -> Option<Entry<'_>> {
    ty.image.module.dwarf().entry(ty.entry?)
}
