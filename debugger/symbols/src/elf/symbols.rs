//! Function symbols, and what the slots of the global offset table will point to.

use std::cell::OnceCell;
use std::ops::Range;

use object::read::elf::{ElfSymbol64, ElfSymbolTable64};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable};
use object::{RelocationFlags, RelocationTarget, SymbolIndex, SymbolKind, elf};
use rustc_hash::FxHashMap;

use super::{Elf, Parsed};

#[derive(Default)]
pub struct Symbols {
    /// Sorted by address. The indexes are of [`function_table`].
    functions: Vec<(Range<u64>, SymbolIndex)>,
    slots: OnceCell<FxHashMap<u64, Slot>>,
}

/// What the loader puts in a slot of the global offset table.
#[derive(Clone)]
pub enum Slot {
    Local(u64),
    Imported(Box<str>),
    /// The number by which the C library knows this file's thread-locals.
    TlsModule,
}

impl Symbols {
    pub(super) fn read(elf: &Elf) -> Self {
        let Some(file) = elf.parsed() else {
            return Self::default();
        };
        let mut functions = Vec::new();
        for symbol in function_symbols(&file) {
            let end = symbol.address().saturating_add(symbol.size().max(1));
            functions.push((symbol.address()..end, symbol.index()));
        }
        functions.sort_unstable_by_key(|(range, index)| (range.start, index.0));
        Self {
            functions,
            slots: OnceCell::new(),
        }
    }
}

impl Elf {
    /// The extent and the mangled name of the function symbol that covers `address`.
    pub fn symbol_at(&self, address: u64) -> Option<(Range<u64>, &str)> {
        let functions = &self.symbols().functions;
        let before = &functions[..functions.partition_point(|(range, _)| range.start <= address)];
        let (range, _) = before
            .last()
            .filter(|(range, _)| range.contains(&address))?;
        let file = self.parsed()?;
        let table = function_table(&file)?;
        let aliases = before
            .iter()
            .rev()
            .take_while(|(other, _)| other.start == range.start);
        let names =
            aliases.filter_map(|&(_, index)| table.symbol_by_index(index).ok()?.name().ok());
        // `write` reads better than `__libc_write`.
        Some((range.clone(), names.min_by_key(|name| name.len())?))
    }

    /// Every function symbol: its address and its mangled name.
    pub fn functions(&self) -> Vec<(u64, &str)> {
        let Some(file) = self.parsed() else {
            return Vec::new();
        };
        function_symbols(&file)
            .filter_map(|symbol| Some((symbol.address(), symbol.name().ok()?)))
            .collect()
    }

    /// Whether there is a symbol table, and it has no thread-local of this name. The optimiser adds
    /// suffixes.
    pub fn lacks_thread_local(&self, name: &str) -> bool {
        self.parsed().is_some_and(|file| {
            let mut thread_locals = file
                .symbols()
                .filter(|symbol| symbol.kind() == SymbolKind::Tls);
            file.symbols().next().is_some()
                && !thread_locals
                    .any(|symbol| symbol.name().is_ok_and(|other| other.starts_with(name)))
        })
    }

    /// The address of the function or datum that the file defines under this name.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        let file = self.parsed()?;
        let mut symbols = file.dynamic_symbols().chain(file.symbols());
        let found = symbols.find(|symbol| {
            symbol.name_bytes() == Ok(name.as_bytes())
                && !symbol.is_undefined()
                && symbol.kind() != SymbolKind::Tls
        });
        Some(found?.address())
    }

    /// The mangled name of the datum that covers `address`.
    pub fn datum_at(&self, address: u64) -> Option<&str> {
        let file = self.parsed()?;
        let mut data = file
            .symbols()
            .filter(|symbol| symbol.kind() == SymbolKind::Data);
        data.find(|symbol| address.wrapping_sub(symbol.address()) < symbol.size())?
            .name()
            .ok()
    }

    /// What the constant pointer at `address` will point to, within this file.
    pub fn pointer_at(&self, address: u64) -> Option<u64> {
        let file = self.parsed()?;
        let mut relocations = file.dynamic_relocations().into_iter().flatten();
        match relocations.find(|&(at, _)| at == address) {
            Some((_, relocation)) => Some(relocation.addend() as u64),
            None => Some(u64::from_le_bytes(*self.bytes_at(address).first_chunk()?)),
        }
    }

    pub fn slots(&self) -> &FxHashMap<u64, Slot> {
        self.symbols()
            .slots
            .get_or_init(|| self.parsed().map(read_slots).unwrap_or_default())
    }
}

/// `.symtab`, or else `.dynsym`, which is all that a stripped file has.
fn function_table<'data, 'file>(
    file: &'file Parsed<'data>,
) -> Option<ElfSymbolTable64<'data, 'file, LittleEndian>> {
    match file.symbols().next() {
        Some(_) => file.symbol_table(),
        None => file.dynamic_symbol_table(),
    }
}

fn function_symbols<'data, 'file>(
    file: &'file Parsed<'data>,
) -> impl Iterator<Item = ElfSymbol64<'data, 'file, LittleEndian>> {
    function_table(file)
        .into_iter()
        .flat_map(|table| table.symbols())
        .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.address() != 0)
}

fn read_slots(file: Parsed<'_>) -> FxHashMap<u64, Slot> {
    let tables: Vec<_> = [".got", ".got.plt"]
        .into_iter()
        .filter_map(|name| file.section_by_name(name))
        .map(|table| table.address()..table.address().saturating_add(table.size()))
        .collect();
    let slot = |relocation: object::Relocation| match (relocation.target(), relocation.flags()) {
        (RelocationTarget::Symbol(index), _) => {
            let symbol = file.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
            Some(match symbol.is_undefined() {
                true => Slot::Imported(symbol.name().ok()?.into()),
                false => Slot::Local(symbol.address()),
            })
        }
        (_, RelocationFlags::Elf { r_type }) if r_type == elf::R_X86_64_DTPMOD64 => {
            Some(Slot::TlsModule)
        }
        _ => Some(Slot::Local(relocation.addend() as u64)),
    };
    (file.dynamic_relocations().into_iter().flatten())
        .filter(|(address, _)| tables.iter().any(|table| table.contains(address)))
        .filter_map(|(address, relocation)| Some((address, slot(relocation)?)))
        .collect()
}
