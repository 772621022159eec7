//! Finds the functions that the program has for a type: its methods, `Debug` and `Display`.
//!
//! Symbols pick the candidates, since reading all the debug info would take long. The type of the
//! first parameter then tells the instances of a generic function apart.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use reprise_abi::Address;
use reprise_symbols::dwarf::Entry;
use reprise_symbols::names::{self, without_generics};
use reprise_symbols::program::Image;
use rustc_hash::FxHashMap;

use super::Type;
use super::read::{name_of, tagged};
use crate::layout::{Key, TypeId, TypeTable};

/// A formatting trait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trait {
    Debug,
    Display,
}

/// A function that formats a type.
#[derive(Clone, Copy)]
pub struct Fmt {
    /// As it was linked.
    pub address: u64,
    /// Whether it is the `fmt` of a reference to the type, with the type's own inlined into it.
    pub is_of_reference: bool,
    is_handwritten: bool,
}

/// A function's address, and its mangled name.
type Symbol = (u64, Box<str>);

/// The symbols of a module that have been looked for, by the function's own name.
#[derive(Default)]
pub(crate) struct SymbolCache {
    by_name: RefCell<FxHashMap<String, Rc<[Symbol]>>>,
    /// The first generic argument of the function at a linked address.
    arguments: RefCell<FxHashMap<u64, Option<TypeId>>>,
}

/// The functions of one type that have been looked for.
#[derive(Default)]
pub(crate) struct FunctionCache {
    fmts: [OnceCell<Option<Fmt>>; 2],
    own_debug: OnceCell<Option<Fmt>>,
    methods: RefCell<FxHashMap<String, Rc<[u64]>>>,
    error_vtable: OnceCell<Option<u64>>,
}

impl Trait {
    pub fn name(self) -> &'static str {
        ["Debug", "Display"][self as usize]
    }

    fn is_implemented_by(self, function: &str) -> bool {
        let name = self.name();
        function.contains(&format!(" as core::fmt::{name}>::fmt"))
            || function.contains(&format!("<impl core::fmt::{name} for "))
    }
}

impl<'a> Type<'a> {
    /// The `Debug` that the user has written for the type, if the program has it.
    #[inline]
    pub fn own_debug(self) -> Option<Fmt> {
        *self.functions.own_debug.get_or_init(|| {
            let is_foreign = self.library() == reprise_runtimes::stdlib::NAME;
            let fmt = (!is_foreign).then(|| self.fmt(Trait::Debug))?;
            fmt.filter(|fmt| fmt.is_handwritten)
        })
    }

    /// The type's `fmt` of a trait, if the program has it.
    pub fn fmt(self, of: Trait) -> Option<Fmt> {
        *self.functions.fmts[of as usize].get_or_init(|| {
            let symbols = self.symbols("fmt");
            let of_trait = || symbols.iter().filter(|(_, it)| it.contains(of.name()));
            let plain = without_generics(&self.name).trim_end_matches([')', '>']);
            let own_name = plain.rsplit("::").next()?;
            let mut named = of_trait().filter(|(_, symbol)| symbol.contains(own_name));
            // The older mangling does not say which `T` an instance is for.
            let is_generic = |symbol: &str| symbol.contains("$RF$T") || symbol.contains(own_name);
            let mut generic = of_trait().filter(|(_, symbol)| is_generic(symbol));
            (named.find_map(|symbol| self.direct_fmt(symbol, of)))
                .or_else(|| generic.find_map(|&(address, _)| self.inlined_fmt(address, of)))
        })
    }

    fn direct_fmt(self, &(address, ref symbol): &Symbol, of: Trait) -> Option<Fmt> {
        let path = names::demangle(symbol);
        of.is_implemented_by(&path).then_some(())?;
        let entry = self.function_at(address);
        let is_ours = match entry.as_ref().and_then(receiver) {
            Some(receiver) => self.is_behind("&", &receiver),
            // The standard library has symbols, but no types.
            None => path == format!("<{} as core::fmt::{}>::fmt", self.name, of.name()),
        };
        (is_ours && entry.as_ref().is_none_or(is_intact)).then(|| Fmt {
            address,
            is_of_reference: false,
            is_handwritten: entry.is_some_and(|entry| self.is_handwritten(&entry)),
        })
    }

    fn inlined_fmt(self, address: u64, of: Trait) -> Option<Fmt> {
        let dwarf = self.image.module.dwarf();
        dwarf.unit_at(address).filter(|it| it.has_user_files())?;
        let (unit, function) = dwarf.function_at(address)?;
        let entry = self.function_at(address).filter(is_intact)?;
        self.is_behind("&&", &receiver(&entry)?).then_some(())?;
        let inlined = (function.scopes())
            .filter(|(_, scope)| scope.depth == 1)
            .filter_map(|(_, scope)| unit.entry(scope.offset))
            .find(|it| (it.function_path()).is_some_and(|path| of.is_implemented_by(&path)))?;
        Some(Fmt {
            address,
            is_of_reference: true,
            is_handwritten: self.is_handwritten(&inlined),
        })
    }

    /// Whether `pointer` names the type, behind these references.
    fn is_behind(self, references: &str, pointer: &str) -> bool {
        pointer.strip_prefix(references) == Some(&self.name)
    }

    /// A derived `fmt` is declared where `Debug` stands in the attribute. Other macros that go by
    /// that name call their formatter something else.
    fn is_handwritten(self, fmt: &Entry<'_>) -> bool {
        let Some(file) = fmt.declared_file().filter(|file| file.is_user) else {
            return false;
        };
        let is_derived = || {
            let source = self.table.supplement.get()?.source(&file.path)?;
            let line = (source.lines()).nth(fmt.declared_line()?.checked_sub(1)? as usize)?;
            let words: Vec<_> = line.split(|c: char| !c.is_alphanumeric()).collect();
            let formatter = tagged(fmt, gimli::DW_TAG_formal_parameter).nth(1);
            let is_builtin = (formatter.and_then(|it| it.name())).is_none_or(|name| name == "f");
            Some(is_builtin && words.contains(&"Debug") && !words.contains(&"fmt"))
        };
        is_derived() != Some(true)
    }

    /// The functions of this name whose first parameter is the type or a reference to it, by their
    /// linked addresses.
    pub fn methods(self, name: &str) -> Rc<[u64]> {
        if let Some(known) = self.functions.methods.borrow().get(name) {
            return known.clone();
        }
        let is_ours = |address: &u64| {
            let entry = self.function_at(*address);
            let is_named =
                |it: &Entry<'_>| it.name().is_some_and(|it| without_generics(&it) == name);
            entry.is_some_and(|it| is_named(&it) && self.is_receiver_of(&it))
        };
        let symbols = self.symbols(name);
        let found: Rc<[u64]> = symbols.iter().map(|it| it.0).filter(is_ours).collect();
        let mut known = self.functions.methods.borrow_mut();
        known.entry(name.to_owned()).or_insert(found).clone()
    }

    /// The names for which [`Self::methods`] finds something.
    pub fn method_names(self) -> Vec<String> {
        let own_name = without_generics(&self.name).rsplit("::").next();
        let functions = self.image.module.debug_elf().functions().into_iter();
        let near = functions.filter(|(_, symbol)| own_name.is_some_and(|it| symbol.contains(it)));
        let entries = near.filter_map(|(address, _)| self.function_at(address));
        let names = entries.filter(|it| self.is_receiver_of(it));
        (names.filter_map(|it| Some(without_generics(&it.name()?).into()))).collect()
    }

    fn is_receiver_of(self, function: &Entry<'_>) -> bool {
        receiver(function)
            .is_some_and(|it| ["", "&", "&mut "].iter().any(|by| self.is_behind(by, &it)))
    }

    /// The linked address of the vtable that the type has as a `dyn Error`.
    pub fn error_vtable(self) -> Option<u64> {
        *self.functions.error_vtable.get_or_init(|| {
            let name = format!("<{} as core::error::Error>::{{vtable}}", self.name);
            self.image
                .module
                .dwarf()
                .units_user_first()
                .find_map(|unit| {
                    let statics = unit.index().statics.iter();
                    (statics.filter_map(|&offset| unit.entry(offset)))
                        .filter(|entry| entry.name().as_ref() == Some(&name))
                        .filter_map(|entry| crate::variables::static_address(&entry))
                        // The linker gives one that it has discarded an address near 0.
                        .find(|&address| address >= 0x1000)
                })
        })
    }

    /// The type that the function at an address is an instance for: its first generic argument.
    pub fn instantiating(image: &'a Image, function: Address) -> Option<Self> {
        let (table, address) = (TypeTable::of_module(&image.module), image.linked(function));
        let find = || {
            let (unit, function) = image.module.dwarf().function_at(address)?;
            let first = |it: &Entry<'a>| tagged(it, gimli::DW_TAG_template_type_parameter).next();
            let entry = unit.entry(function.root().offset)?;
            let origin = entry.follow(gimli::DW_AT_abstract_origin);
            let parameter = first(origin.as_ref().unwrap_or(&entry))?;
            Some(table.of(Some(parameter.reference(gimli::DW_AT_type)?)))
        };
        let id = *(table.symbols.arguments.borrow_mut().entry(address)).or_insert_with(find);
        Some(Self::new(image, id?))
    }

    /// `dyn Error`, in this type's module.
    pub fn dyn_error(self) -> Self {
        self.get(self.table.id(Key::DynError))
    }

    /// What its address is a multiple of.
    pub fn alignment(self) -> u64 {
        let entry = self
            .entry
            .and_then(|id| self.image.module.dwarf().entry(id));
        let stated = entry.and_then(|entry| entry.number(gimli::DW_AT_alignment));
        stated.unwrap_or(self.size.min(16)).max(1)
    }

    /// The entry of the function that starts at a linked address.
    pub fn function_at(self, address: u64) -> Option<Entry<'a>> {
        let (unit, function) = self.image.module.dwarf().function_at(address)?;
        (function.entry == address).then(|| unit.entry(function.root().offset))?
    }

    fn symbols(self, name: &str) -> Rc<[Symbol]> {
        let mut known = self.table.symbols.by_name.borrow_mut();
        let find = || {
            // Both manglings put its length before a name, and the older puts a hash after it.
            let segment = format!("{}{name}", name.len());
            let last = format!("{segment}17h");
            let is_named = |symbol: &str| match symbol.starts_with("_ZN") {
                true => symbol.contains(&last),
                false => symbol.contains(&segment),
            };
            let functions = self.image.module.debug_elf().functions().into_iter();
            let named = functions.filter(|(_, symbol)| is_named(symbol));
            named.map(|(address, it)| (address, it.into())).collect()
        };
        known.entry(name.to_owned()).or_insert_with(find).clone()
    }
}

/// The name of the type of a function's first parameter.
fn receiver(function: &Entry<'_>) -> Option<String> {
    let origin = function.follow(gimli::DW_AT_abstract_origin);
    let declared = origin.as_ref().unwrap_or(function);
    let first = tagged(declared, gimli::DW_TAG_formal_parameter).next()?;
    Some(name_of(first.ty(), 0))
}

/// Whether the optimiser has left a function's parameters as they are declared.
pub fn is_intact(function: &Entry<'_>) -> bool {
    let changed = gimli::AttributeValue::CallingConvention(gimli::DW_CC_nocall);
    function.inherited(|entry| entry.value(gimli::DW_AT_calling_convention)) != Some(changed)
        && tagged(function, gimli::DW_TAG_formal_parameter)
            .all(|parameter| parameter.value(gimli::DW_AT_const_value).is_none())
}
