//! One compilation unit, with what has been learnt about it so far.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use gimli::{AttributeValue, UnitOffset};

use super::index::Index;
use super::lines::LineTable;
use super::{Dwarf, Entry, Function, Sections, UnitId};
use crate::elf::Reader;
use crate::source::{SourceFile, is_foreign_folder};

pub(super) struct Parsed {
    /// The unit in the main file. With split DWARF this is a skeleton: ranges and lines only.
    main: gimli::Unit<Reader>,
    split: OnceCell<Option<(Rc<Sections>, gimli::Unit<Reader>)>>,
    files: Vec<OnceCell<Option<SourceFile>>>,
    user_files: OnceCell<Vec<SourceFile>>,
    lines: OnceCell<LineTable>,
    index: OnceCell<Index>,
    pub is_optimised: OnceCell<bool>,
}

impl Parsed {
    pub fn new(main: gimli::Unit<Reader>) -> Self {
        // DWARF 4 counts files from 1, and DWARF 5 from 0.
        let files = main
            .line_program
            .as_ref()
            .map_or(0, |p| p.header().file_names().len() + 1);
        Self {
            main,
            split: OnceCell::new(),
            files: vec![OnceCell::new(); files],
            user_files: OnceCell::new(),
            lines: OnceCell::new(),
            index: OnceCell::new(),
            is_optimised: OnceCell::new(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Unit<'a> {
    pub dwarf: &'a Dwarf,
    pub id: UnitId,
    pub(super) parsed: &'a Parsed,
}

impl<'a> Unit<'a> {
    pub(super) fn new(dwarf: &'a Dwarf, id: UnitId, parsed: &'a Parsed) -> Self {
        Self { dwarf, id, parsed }
    }

    pub(super) fn main(self) -> gimli::UnitRef<'a, Reader> {
        self.parsed.main.unit_ref(&self.dwarf.sections)
    }

    /// The unit that holds the entries, in whichever file that is.
    pub fn raw(self) -> gimli::UnitRef<'a, Reader> {
        match self
            .parsed
            .split
            .get_or_init(|| self.dwarf.split.find(self.main()))
        {
            Some((sections, unit)) => unit.unit_ref(sections),
            None => self.main(),
        }
    }

    pub fn entry(self, offset: UnitOffset) -> Option<Entry<'a>> {
        Some(Entry::new(self, self.raw().entry(offset).ok()?))
    }

    /// The entry of the unit itself.
    pub fn root(self) -> Option<Entry<'a>> {
        self.entry(self.raw().header.root_offset())
    }

    pub fn index(self) -> &'a Index {
        self.parsed.index.get_or_init(|| Index::read(self))
    }

    pub fn lines(self) -> &'a LineTable {
        self.parsed.lines.get_or_init(|| LineTable::read(self))
    }

    pub(super) fn ranges(self) -> impl Iterator<Item = gimli::Range> {
        self.main()
            .unit_ranges()
            .into_iter()
            .flatten()
            .map_while(Result::ok)
    }

    pub fn function_at(self, address: u64) -> Option<&'a Function> {
        self.functions_in(address..address.saturating_add(1)).next()
    }

    pub fn functions_in(self, range: Range<u64>) -> impl Iterator<Item = &'a Function> {
        self.index()
            .functions_in(range)
            .filter_map(move |id| self.index().function(self, id))
    }

    /// The path of the `.dwo` file that holds this unit's entries, if it is a skeleton.
    pub fn split_path(self) -> Option<String> {
        let name = self.text(self.main().dwo_name().ok()??)?;
        Some(join(&self.build_folder(), &name))
    }

    /// Whether it is a skeleton whose entries have not been found.
    pub fn lacks_split(self) -> bool {
        let find = || self.dwarf.split.find(self.main());
        self.parsed.main.dwo_id.is_some() && self.parsed.split.get_or_init(find).is_none()
    }

    /// The file with this number in the line table.
    pub fn file(self, number: u64) -> Option<&'a SourceFile> {
        let read = || {
            let file = self.line_header()?.file(number)?;
            let path = join(
                &self.folder(file.directory_index()),
                &self.text(file.path_name())?,
            );
            Some(self.dwarf.intern_file(path))
        };
        self.parsed
            .files
            .get(number as usize)?
            .get_or_init(read)
            .as_ref()
    }

    /// The files, with their numbers, whose last component passes `wanted`.
    pub fn files_named(
        self,
        wanted: impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = (u64, &'a SourceFile)> {
        self.file_entries().filter_map(move |(number, file)| {
            let path = self.main().attr_string(file.path_name()).ok()?;
            wanted(path.rsplit(|&byte| byte == b'/').next()?).then_some(())?;
            Some((number, self.file(number)?))
        })
    }

    /// The user's files that the line table names. Whole folders are ruled out at a time.
    pub fn user_files(self) -> &'a [SourceFile] {
        self.parsed.user_files.get_or_init(|| {
            let folders = self
                .line_header()
                .map_or(0, |h| h.include_directories().len() as u64 + 1);
            let foreign: Vec<_> = (0..folders)
                .map(|n| is_foreign_folder(&(self.folder(n) + "/")))
                .collect();
            self.file_entries()
                .filter(|(_, file)| foreign.get(file.directory_index() as usize) != Some(&true))
                .filter_map(|(number, _)| self.file(number).filter(|file| file.is_user).cloned())
                .collect()
        })
    }

    pub fn is_rust(self) -> bool {
        self.root()
            .and_then(|root| root.value(gimli::DW_AT_language))
            == Some(AttributeValue::Language(gimli::DW_LANG_Rust))
    }

    /// The `N` of the Rust 1.N that compiled it.
    pub fn rust_version(self) -> Option<u32> {
        let producer = self.root()?.text(gimli::DW_AT_producer)?;
        let (_, version) = producer.split_once("rustc version 1.")?;
        version.split('.').next()?.parse().ok()
    }

    pub fn has_user_files(self) -> bool {
        !self.user_files().is_empty()
    }

    fn line_header(self) -> Option<&'a gimli::LineProgramHeader<Reader>> {
        Some(self.parsed.main.line_program.as_ref()?.header())
    }

    fn file_entries(self) -> impl Iterator<Item = (u64, &'a gimli::FileEntry<Reader>)> {
        (self.line_header().into_iter())
            .flat_map(|header| (u64::from(header.version() < 5)..).zip(header.file_names()))
    }

    fn folder(self, number: u64) -> String {
        let folder = self
            .line_header()
            .and_then(|header| self.text(header.directory(number)?));
        match number {
            0 => folder.unwrap_or_default(),
            _ => join(&self.build_folder(), &folder.unwrap_or_default()),
        }
    }

    pub(crate) fn build_folder(self) -> String {
        let folder = self.parsed.main.comp_dir.as_deref().unwrap_or_default();
        String::from_utf8_lossy(folder).into_owned()
    }

    fn text(self, value: AttributeValue<Reader>) -> Option<String> {
        Some(String::from_utf8_lossy(&self.main().attr_string(value).ok()?).into_owned())
    }
}

fn join(folder: &str, path: &str) -> String {
    match folder.is_empty() || path.starts_with('/') {
        true => path.to_owned(),
        false => format!("{folder}/{path}"),
    }
}
