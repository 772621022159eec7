//! Finds a function that can be called, and its signature.

use reprise_abi::Address;
use reprise_symbols::Program;
use reprise_symbols::dwarf::Entry;
use reprise_symbols::names::without_generics;
use reprise_symbols::program::Image;
use reprise_values::layout::{Kind, TypeTable};
use reprise_values::types::{Type, is_intact};

/// A function that has code of its own.
pub(super) struct Callee<'a> {
    pub image: &'a Image,
    pub address: Address,
    pub path: String,
    pub parameters: Vec<Type<'a>>,
    pub result: Option<Type<'a>>,
    /// Whether the optimiser has left its parameters as they are declared.
    pub is_intact: bool,
}

impl<'a> Callee<'a> {
    /// The functions whose last segment is `name`, the user's first.
    pub fn named(program: &'a Program, name: &'a str) -> impl Iterator<Item = Self> {
        let units = program.images.iter().flat_map(|image| {
            image
                .module
                .dwarf()
                .units_user_first()
                .map(move |unit| (image, unit))
        });
        units
            .filter(|(_, unit)| unit.index().has_types)
            .flat_map(move |(image, unit)| {
                let entries = unit
                    .index()
                    .functions()
                    .filter_map(move |(_, offset)| unit.entry(offset));
                let named = entries.filter(move |entry| {
                    entry
                        .name()
                        .is_some_and(|other| without_generics(&other) == name)
                });
                named.filter_map(move |entry| Callee::read(image, &entry))
            })
    }

    pub fn read(image: &'a Image, entry: &Entry<'a>) -> Option<Self> {
        let type_of = |entry: &Entry<'_>| {
            let id = entry.inherited(|entry| entry.reference(gimli::DW_AT_type))?;
            Some(Type::new(
                image,
                TypeTable::of_module(&image.module).of(Some(id)),
            ))
        };
        let parameters_of = |entry: &Entry<'a>| {
            entry
                .children()
                .filter(|child| child.tag() == gimli::DW_TAG_formal_parameter)
                .collect::<Vec<_>>()
        };
        let origin = entry.follow(gimli::DW_AT_abstract_origin);
        let declared = parameters_of(origin.as_ref().unwrap_or(entry));
        Some(Self {
            image,
            address: image.loaded(entry.ranges().next()?.start),
            path: entry.function_path()?,
            parameters: declared.iter().map(type_of).collect::<Option<_>>()?,
            result: type_of(entry),
            is_intact: is_intact(entry),
        })
    }

    /// Whether the first parameter is a `ty` or a reference to one.
    pub fn takes(&self, ty: Type<'_>) -> bool {
        let Some(&first) = self.parameters.first() else {
            return false;
        };
        first.name == ty.name
            || matches!(first.kind(), Kind::Pointer(it) if first.get(it.target).name == ty.name)
    }
}
