//! One ELF file, and the separate files that hold its debug info.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::fmt::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use elsa::FrozenVec;
use reprise_abi::Address;
use reprise_runtimes::stdlib;
use rustc_hash::FxHashMap;

use crate::dwarf::{Dwarf, EntryId, FunctionId, SplitFiles, UnitId};
use crate::elf::Elf;
use crate::{Error, Result, names};

/// An executable or a shared library. All that is learnt about it is cached here.
pub struct Module {
    pub elf: Elf,
    /// The file that the debug info was moved to.
    separate: Option<Elf>,
    split: SplitFiles,
    dwarf: OnceCell<Dwarf>,
    caches: FrozenVec<Box<dyn Any>>,
    pub(crate) async_blocks: OnceCell<Vec<AsyncBlock>>,
    unwinds: OnceCell<bool>,
    /// For each function asked about, whether a call to it can come back.
    pub(crate) returns: RefCell<FxHashMap<u64, bool>>,
}

/// One copy of an `async` block's body.
pub(crate) struct AsyncBlock {
    /// The modules around the function that it is written in, and that function's name.
    pub parent: Vec<String>,
    pub unit: UnitId,
    pub host: FunctionId,
    pub body: EntryId,
}

impl Module {
    /// Reads the file's headers, and leaves the rest for when it is needed.
    pub fn parse(path: &Path, bytes: Arc<[u8]>) -> Result<Self> {
        Ok(Self {
            elf: Elf::parse(path, bytes)?,
            separate: None,
            split: SplitFiles::default(),
            dwarf: OnceCell::new(),
            caches: FrozenVec::new(),
            async_blocks: OnceCell::new(),
            unwinds: OnceCell::new(),
            returns: RefCell::default(),
        })
    }

    /// The path that it was parsed under.
    pub fn path(&self) -> &Path {
        &self.elf.path
    }

    /// Whether there is any DWARF. It may be only the standard library's.
    pub fn has_debug_info(&self) -> bool {
        self.debug_elf().has_section(".debug_info")
    }

    /// The load bias, given a mapping that is executable.
    pub fn code_bias(&self, mapping_start: Address, file_offset: u64) -> Option<u64> {
        let address = self.elf.code_address(file_offset)?;
        Some(mapping_start.0.wrapping_sub(address))
    }

    /// The user's own source files, sorted: not those of the standard library, of a downloaded
    /// crate or of the system. They are absolute unless the build remapped them.
    pub fn user_sources(&self) -> Vec<PathBuf> {
        let files = self.dwarf().units().flat_map(|unit| unit.user_files());
        let distinct: rustc_hash::FxHashSet<_> = files.collect();
        let mut paths: Vec<_> = distinct
            .into_iter()
            .map(|file| file.path.to_path_buf())
            .collect();
        paths.sort();
        paths.dedup();
        paths
    }

    /// Offers `read` each path at which more of this module's debug info may be, and takes in the
    /// files that it returns: by `.gnu_debuglink` or build id, then a `.dwp`, or else `.dwo` files.
    ///
    /// The order of the offers is fixed, so a recorder can keep what it was asked for and a replayer
    /// hand the same files back. Returns what was wrong with the files that could not be used.
    pub fn load_debug_files(
        &mut self,
        mut read: impl FnMut(&Path) -> Option<Arc<[u8]>>,
    ) -> Vec<Error> {
        let mut problems = Vec::new();
        let mut offer = |module: &mut Self, path: &Path| {
            let added = read(path).map(|bytes| module.add_debug_file(path, bytes));
            problems.extend(added.and_then(Result::err));
        };
        for path in self.separate_paths() {
            if !self.has_debug_info() {
                offer(self, &path);
            }
        }
        let objects: Vec<_> = self
            .dwarf()
            .units()
            .filter_map(|unit| unit.split_path())
            .collect();
        if !objects.is_empty() {
            let mut package = self.path().as_os_str().to_owned();
            package.push(".dwp");
            offer(self, Path::new(&package));
        }
        if !self.split.has_package() {
            objects.iter().for_each(|path| offer(self, Path::new(path)));
        }
        problems
    }

    fn separate_paths(&self) -> Vec<PathBuf> {
        let system = Path::new("/usr/lib/debug");
        let mut paths = Vec::new();
        if let Some((name, _)) = self.elf.debug_link() {
            let folder = self.path().parent().unwrap_or(Path::new(""));
            let mirrored = system.join(folder.strip_prefix("/").unwrap_or(folder));
            paths.extend([
                folder.join(name),
                folder.join(".debug").join(name),
                mirrored.join(name),
            ]);
        }
        if let Some([first, rest @ ..]) = self.elf.build_id() {
            let mut name = format!(".build-id/{first:02x}/");
            rest.iter().for_each(|byte| _ = write!(name, "{byte:02x}"));
            paths.push(system.join(name + ".debug"));
        }
        paths
    }

    fn add_debug_file(&mut self, path: &Path, bytes: Arc<[u8]>) -> Result<()> {
        let bad = |reason: String| Error::BadFile {
            path: path.to_owned(),
            reason,
        };
        let file = Elf::parse(path, bytes)?;
        if file.has_section(".debug_info.dwo") {
            self.split
                .add(file)
                .map_err(|error| bad(error.to_string()))?;
        } else {
            let belongs = match self.elf.build_id() {
                Some(id) => file.build_id() == Some(id),
                None => self
                    .elf
                    .debug_link()
                    .is_some_and(|(_, sum)| sum == file.checksum()),
            };
            if !belongs {
                return Err(bad(format!(
                    "it is from another build of {}",
                    self.path().display()
                )));
            }
            self.separate = Some(file);
        }
        self.dwarf = OnceCell::new();
        self.caches = FrozenVec::new();
        self.async_blocks = OnceCell::new();
        Ok(())
    }

    /// This module's one `T`, in which another crate keeps what it has learnt.
    #[inline]
    pub fn cache<T: Any + Default>(&self) -> &T {
        let known = self.caches.iter().find_map(|cache| cache.downcast_ref());
        known.unwrap_or_else(|| {
            self.caches.push(Box::new(T::default()));
            self.cache()
        })
    }

    pub fn debug_elf(&self) -> &Elf {
        self.separate.as_ref().unwrap_or(&self.elf)
    }

    pub fn dwarf(&self) -> &Dwarf {
        self.dwarf
            .get_or_init(|| Dwarf::new(self.debug_elf(), self.elf.code(), self.split.clone()))
    }

    /// Whether it was built with `panic = "unwind"`, as far as its symbols tell.
    pub(crate) fn unwinds(&self) -> bool {
        let has_runtime = || {
            let mut functions = self.debug_elf().functions().into_iter();
            functions.any(|(_, symbol)| symbol.contains(stdlib::UNWINDING_RUNTIME))
        };
        *self.unwinds.get_or_init(has_runtime)
    }

    /// The demangled name of the symbol that covers `address`.
    pub fn symbol_at(&self, address: u64) -> Option<String> {
        let (_, name) = self
            .debug_elf()
            .symbol_at(address)
            .or_else(|| self.elf.symbol_at(address))?;
        Some(names::demangle(name))
    }

    /// The extent of the function that holds `address`, without reading any DWARF.
    pub fn function_range(&self, address: u64) -> Option<Range<u64>> {
        (self.elf.call_frames().function_at(address))
            .or_else(|| Some(self.debug_elf().symbol_at(address)?.0))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&self.path()).finish()
    }
}
