//! Types as their source declares them.

use std::collections::BTreeMap;

use reprise_runtimes::stdlib;
use reprise_symbols::names::{without_defaults, without_generics, without_modules};
use reprise_symbols::points::Lines;
use reprise_symbols::{Error, Program, Result, Suggestions};
use reprise_values::layout::{self, Kind, TypeTable};
use reprise_values::types::Type;
use reprise_values::value::{LONGEST_CHAIN, Value};
use serde::Serialize;

use crate::expression::Bound;
use crate::{Expression, Inspector};

/// A type, and the declaration of what it is or holds.
#[derive(Clone, Debug, Serialize)]
pub struct DescribedType {
    /// Without module paths: `Vec<Order>`.
    #[serde(rename = "type")]
    pub name: String,
    /// That of the struct or enum behind all of std's pointers and containers, if there is one.
    pub declaration: Option<Declaration>,
}

/// A struct or an enum.
#[derive(Clone, Debug, Serialize)]
pub struct Declaration {
    /// With its modules and generic arguments.
    pub path: String,
    /// In bytes.
    pub size: u64,
    /// What is between its braces.
    #[serde(flatten)]
    pub body: Body,
}

/// The parts of a [`Declaration`].
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Body {
    /// Of a struct.
    Fields(Vec<Field>),
    /// Of an enum.
    Variants(Vec<Variant>),
}

/// A variant of an enum.
#[derive(Clone, Debug, Serialize)]
pub struct Variant {
    /// Its name.
    pub name: String,
    /// Its fields.
    pub fields: Vec<Field>,
}

/// A field of a struct or a variant.
#[derive(Clone, Debug, Serialize)]
pub struct Field {
    /// Its name, or its position.
    pub name: String,
    /// Its type, without module paths.
    #[serde(rename = "type")]
    pub type_name: String,
}

impl Inspector<'_> {
    /// The type of an expression. The declaration is that of what a `dyn` really is.
    pub fn type_of(&self, expression: &Expression) -> Result<DescribedType> {
        let bound = Bound::new(expression, &self.scope)?.into_place();
        let layers = bound.layers(&self.cx)?;
        let declaration = layers.iter().find_map(|layer| match layer {
            Value::Object(object) | Value::Record(object, _) => declaration_within(object.ty),
            Value::List(list) => declaration_within(list.element),
            _ => None,
        });
        let name = layers[0].type_name();
        Ok(DescribedType { name, declaration })
    }
}

/// Whether `text` is written as the name of a struct or an enum is, and not as an expression.
pub fn is_type_name(text: &str) -> bool {
    let path = without_generics(text);
    let name = path.rsplit("::").next().unwrap_or(path);
    path.chars()
        .all(|c| c.is_alphanumeric() || "_:".contains(c))
        && name.starts_with(char::is_uppercase)
        && name.contains(char::is_lowercase)
}

/// The one type that the user's code mentions whose path ends in `tail`.
pub fn named(program: &Program, tail: &str) -> Result<DescribedType> {
    let (base, arguments) = tail.split_at(without_generics(tail).len());
    let own_name = base.rsplit("::").next().unwrap_or(base);
    let (mut found, mut names) = (BTreeMap::new(), Vec::new());
    for (image, unit) in program.units(Lines::User) {
        let containers = unit.index().containers().filter_map(|it| unit.entry(it));
        for entry in containers.filter(|it| it.tag() != gimli::DW_TAG_namespace) {
            let name = entry.name().unwrap_or_default();
            if without_generics(&name) != own_name {
                names.push(without_generics(&name).to_owned());
                continue;
            }
            let ty = Type::new(
                image,
                TypeTable::of_module(&image.module).of(Some(entry.id())),
            );
            let is_variant = (entry.namespace().last()).is_some_and(|it| is_type_name(it));
            if !is_variant
                && format!("::{}", without_generics(&ty.name)).ends_with(&format!("::{base}"))
                && ty.short_name().ends_with(&without_modules(arguments))
            {
                found.entry(without_defaults(&ty.name)).or_insert(ty);
            }
        }
    }
    if found.keys().any(|it| !stdlib::is_item(it)) {
        found.retain(|it, _| !stdlib::is_item(it));
    }
    const MOST_LISTED: usize = 10;
    match (found.values().next(), found.len()) {
        (Some(&ty), 1) => Ok(DescribedType {
            name: ty.short_name(),
            declaration: declaration(ty),
        }),
        (Some(_), _) => Err(Error::Ambiguous {
            name: tail.into(),
            candidates: found.into_keys().take(MOST_LISTED).collect(),
        }),
        (None, _) => Err(Error::Unknown {
            kind: "type",
            name: tail.into(),
            context: "that your code uses".into(),
            nearest: Suggestions::new(own_name, names.iter().filter(|it| is_type_name(it))),
        }),
    }
}

fn declaration_within(ty: Type<'_>) -> Option<Declaration> {
    let held = |ty: &Type<'_>| match *ty.kind() {
        Kind::Pointer(ref pointer) => Some(pointer.target),
        Kind::Array { element, .. } | Kind::Slice(element) => Some(element),
        _ if stdlib::is_item(&ty.name) => ty.parameter("T").or(ty.parameter("V")),
        _ => None,
    };
    let layers = std::iter::successors(Some(ty), |ty| held(ty).map(|it| ty.get(it)));
    let innermost = layers.take(LONGEST_CHAIN).last()?;
    let is_private = stdlib::is_item(&innermost.name) && !matches!(innermost.kind(), Kind::Enum(_));
    declaration(innermost).filter(|_| !is_private && !innermost.name.starts_with('('))
}

fn declaration(ty: Type<'_>) -> Option<Declaration> {
    let fields = |variant: &layout::Variant| {
        Vec::from_iter(variant.fields.iter().map(|it| Field {
            name: it.name.clone(),
            type_name: ty.get(it.member.ty).short_name(),
        }))
    };
    let body = match ty.kind() {
        Kind::Struct(only) => Body::Fields(fields(only)),
        Kind::Enum(choice) => {
            Body::Variants(Vec::from_iter(choice.variants.iter().map(|(_, it)| {
                Variant {
                    name: it.name.clone(),
                    fields: fields(it),
                }
            })))
        }
        _ => return None,
    };
    Some(Declaration {
        path: without_defaults(&ty.name),
        size: ty.size,
        body,
    })
}
