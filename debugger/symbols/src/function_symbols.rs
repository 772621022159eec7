//! Finding functions by their symbols, which needs no DWARF.

use reprise_abi::Address;

use crate::{Program, names};

/// The address and the mangled name of each function of a program.
pub struct FunctionSymbols<'a>(Vec<(Address, &'a str)>);

impl FunctionSymbols<'_> {
    /// The functions whose demangled symbols pass `matching`, sorted. Only those with `identifier` in
    /// their path are demangled and tried.
    pub fn with(&self, identifier: &str, matching: impl Fn(&str) -> bool) -> Vec<Address> {
        let passes = |name: &str| name.contains(identifier) && matching(&names::demangle(name));
        let mut found = Vec::from_iter(self.0.iter().filter(|it| passes(it.1)).map(|it| it.0));
        found.sort_unstable();
        found.dedup();
        found
    }
}

impl Program {
    /// Lists them, which takes a pass over each symbol table.
    pub fn function_symbols(&self) -> FunctionSymbols<'_> {
        let all = self.images.iter().flat_map(|image| {
            let functions = image.module.debug_elf().functions().into_iter();
            functions.map(|(address, name)| (image.loaded(address), name))
        });
        FunctionSymbols(all.collect())
    }

    /// The functions whose demangled symbols pass `matching`, sorted.
    pub fn symbols(&self, matching: impl Fn(&str) -> bool) -> Vec<Address> {
        self.function_symbols().with("", matching)
    }
}
