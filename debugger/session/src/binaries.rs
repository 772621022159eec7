//! The programs, libraries and sources that a trace holds.

use std::cell::{OnceCell, RefCell};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use reprise_abi::StreamId;
use reprise_expr::{Rules, Sources};
use reprise_symbols::{Module, Place, Program, StandIns, is_downloaded};
use reprise_trace::{FileId, FileKind, Mapped, Summary, Trace};
use reprise_values::layout::TypeTable;
use rustc_hash::FxHashMap;

use crate::epochs::ModuleEpochs;
use crate::{Caveat, Error, Result, rules};

/// A trace's ELF files, each parsed once however many processes map it.
pub struct Binaries {
    trace: Rc<Trace>,
    /// `None` for a file that does not parse. Its code still replays, without names.
    modules: RefCell<FxHashMap<FileId, Option<Rc<Module>>>>,
    epochs: RefCell<FxHashMap<StreamId, Rc<ModuleEpochs>>>,
    /// Shared by the programs that have walked over their environment.
    pub(crate) stand_ins: Rc<StandIns>,
    rules: OnceCell<Rc<Rules>>,
}

impl Binaries {
    /// Reads nothing yet.
    pub fn new(trace: Rc<Trace>) -> Self {
        Self {
            trace,
            modules: RefCell::default(),
            epochs: RefCell::default(),
            stand_ins: Rc::default(),
            rules: OnceCell::new(),
        }
    }

    /// The trace.
    pub fn trace(&self) -> &Rc<Trace> {
        &self.trace
    }

    /// All the code that a stream ever maps, so that a library can be named before it is loaded.
    pub fn program(&self, stream: StreamId) -> Result<Program> {
        self.link(stream, self.trace.modules(stream))
    }

    /// Likewise, for each time at which a library takes another's address.
    pub(crate) fn epochs(&self, stream: StreamId) -> Result<Rc<ModuleEpochs>> {
        if let Some(known) = self.epochs.borrow().get(&stream) {
            return Ok(known.clone());
        }
        let epochs = Rc::new(ModuleEpochs::of(self, stream)?);
        self.epochs.borrow_mut().insert(stream, epochs.clone());
        Ok(epochs)
    }

    /// The program that some of a stream's mappings make.
    pub(crate) fn link(&self, stream: StreamId, mappings: &[Mapped]) -> Result<Program> {
        let main = self.trace.stream(stream).map(|stream| stream.program);
        let mut mappings = mappings.to_vec();
        mappings.sort_by_key(|mapped| Some(mapped.file) != main);
        let mut images: Vec<(Rc<Module>, u64)> = Vec::new();
        for mapped in mappings {
            let Some(module) = self.module(mapped.file)? else {
                continue;
            };
            let is_new = |bias: &u64| {
                let mut known = images.iter();
                !known.any(|(other, at)| Rc::ptr_eq(other, &module) && at == bias)
            };
            let bias = module.code_bias(mapped.range.start, mapped.offset);
            if let Some(bias) = bias.filter(is_new) {
                images.push((module, bias));
            }
        }
        let mut program = Program::new(images);
        let environment = self.trace.environment();
        let has_stand_ins = environment
            .walks()
            .contains_key(&self.trace.root_of(stream))
            && environment.all().any(|(_, value)| value.is_none());
        program.stand_ins = has_stand_ins.then(|| self.stand_ins.clone());
        Ok(program)
    }

    /// Whether a stream has debug info for any code of the user's own.
    pub fn has_user_code(&self, stream: StreamId) -> Result<bool> {
        for mapped in self.trace.modules(stream) {
            if (self.module(mapped.file)?).is_some_and(|it| !it.user_sources().is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn module(&self, file: FileId) -> Result<Option<Rc<Module>>> {
        if let Some(known) = self.modules.borrow().get(&file) {
            return Ok(known.clone());
        }
        let parsed = Module::parse(&self.trace.file(file)?.path, self.trace.contents(file)?);
        let module = parsed.ok().map(|mut module| {
            // Finding out which files a module wants reads the head of each of its units.
            if (self.trace.files()).any(|file| file.kind == FileKind::DebugInfo) {
                module.load_debug_files(|path| {
                    let stored = self.trace.find(FileKind::DebugInfo, path)?;
                    self.trace.contents(stored).ok()
                });
            }
            let sources = Rc::new(StoredSources(self.trace.clone()));
            reprise_expr::supplement(&module, self.rules().clone(), sources);
            Rc::new(module)
        });
        self.modules.borrow_mut().insert(file, module.clone());
        Ok(module)
    }

    fn rules(&self) -> &Rc<Rules> {
        self.rules.get_or_init(|| Rc::new(rules::load()))
    }

    /// Fails if the user has a file of rules that cannot be used.
    pub(crate) fn check_rules(&self) -> Result<()> {
        (self.rules().problem()).map_or(Ok(()), |problem| Err(Error::Refused(problem.to_owned())))
    }

    /// A caveat for each type that has shown its fields for want of a rule, since the last call.
    pub(crate) fn take_misfits(&self) -> Vec<Caveat> {
        let modules = self.modules.borrow();
        let misfits =
            (modules.values().flatten()).flat_map(|it| TypeTable::of_module(it).misfits.take());
        let caveat = |it: reprise_values::view::Misfit| {
            let what = format!("`{}` shows its fields, since {}", it.type_name, it.reason);
            Caveat::runtime(&it.library, what)
        };
        misfits.map(caveat).collect()
    }

    /// The text of a source file as it was recorded. A downloaded crate's files are not in the
    /// trace, but they never change, so this machine's copy will do.
    pub fn source(&self, path: &Path) -> Result<String> {
        read_source(&self.trace, path)
    }

    /// The text of the line at `place`.
    pub fn source_line(&self, place: &Place) -> Option<String> {
        let text = self.source(place.file.as_deref()?).ok()?;
        let index = place.line?.checked_sub(1)?;
        text.lines().nth(index as usize).map(String::from)
    }
}

pub(crate) fn read_source(trace: &Trace, path: &Path) -> Result<String> {
    if let Some(stored) = trace.find(FileKind::Source, path) {
        return Ok(source_text(&trace.contents(stored)?));
    }
    let bytes = (is_downloaded(path) && path.is_file()).then(|| fs::read(path).ok());
    let text = bytes.flatten().map(|bytes| source_text(&bytes));
    text.ok_or_else(|| Error::NoSource(path.into()))
}

struct StoredSources(Rc<Trace>);

impl Sources for StoredSources {
    fn paths(&self) -> Vec<PathBuf> {
        let sources = self.0.files().filter(|file| file.kind == FileKind::Source);
        sources.map(|file| file.path.clone()).collect()
    }

    fn read(&self, path: &Path) -> Option<String> {
        read_source(&self.0, path).ok()
    }

    fn may_be_stale(&self) -> bool {
        let mut warnings = self.0.summary().into_iter().flat_map(|it| &it.warnings);
        warnings.any(|warning| Summary::STALE_SOURCES.iter().any(|it| warning.contains(it)))
    }
}

/// Without the byte order mark that some editors put first.
fn source_text(bytes: &[u8]) -> String {
    let text = bytes.strip_prefix("\u{feff}".as_bytes());
    String::from_utf8_lossy(text.unwrap_or(bytes)).into_owned()
}
