//! Adds what debugging needs and running does not: the user's sources, and split debug info.

mod freshness;
mod modules;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reprise_symbols::Module;
use reprise_trace::{Error, FileKind, Writer};
use reprise_words as words;

use self::freshness::{Build, Verdict};

/// The system's libraries hold none of the user's code, and their debug info is large.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

/// Stores those files for each binary that ran. Returns what the user should be warned of.
pub fn store(
    program: &Path,
    binaries: Vec<(PathBuf, Arc<[u8]>)>,
    writer: &mut Writer,
) -> Result<Vec<String>, Error> {
    let mut collector = Collector::default();
    let real_program = program.canonicalize().unwrap_or_default();
    for (path, bytes) in binaries {
        if path == real_program || !SYSTEM_FOLDERS.iter().any(|root| path.starts_with(root)) {
            collector.binary(&path, bytes, writer)?;
        }
    }
    Ok(collector.into_warnings(program))
}

#[derive(Default)]
struct Collector {
    debug_files: BTreeSet<PathBuf>,
    /// Every source file that the debug info names, found or not.
    sources: BTreeSet<PathBuf>,
    /// Those that are newer than a binary made from them, and yet seem to be the same.
    newer: Vec<PathBuf>,
    /// Those that are no longer the text that was compiled.
    changed: Vec<PathBuf>,
    warnings: Vec<String>,
}

impl Collector {
    fn binary(&mut self, path: &Path, bytes: Arc<[u8]>, writer: &mut Writer) -> Result<(), Error> {
        let mut module = match Module::parse(path, bytes.clone()) {
            Ok(module) => module,
            Err(error) => {
                self.warnings.push(error.to_string());
                return Ok(());
            }
        };
        let mut found = Vec::new();
        let problems = module.load_debug_files(|path| {
            let bytes = read(path)?;
            found.push((path.to_owned(), bytes.clone()));
            Some(bytes)
        });
        self.warnings
            .extend(problems.iter().map(ToString::to_string));
        for (path, bytes) in found {
            if self.debug_files.insert(path.clone()) {
                writer.file(FileKind::DebugInfo, &path, bytes)?;
            }
        }

        if problems.is_empty() && module.lacks_split_debug_info() {
            self.warnings.push(format!(
                "split debug info of {} is missing or from another build, so its replay will lack \
                 variables\nhelp: record it again, and do not rebuild it meanwhile",
                words::path(path)
            ));
        }

        let mut sources = module.user_sources();
        sources.retain(|source| self.sources.insert(source.clone()));
        if sources.is_empty() {
            return Ok(());
        }
        let (build, known) = (Build::of(&module, &bytes), self.changed.len());
        for source in sources {
            let Some(mut text) = read(&source) else {
                continue;
            };
            match build.compare(&source, &text) {
                Verdict::Same => {}
                Verdict::Newer => self.newer.push(source.clone()),
                Verdict::Changed => {
                    // Were it missing, gdb and editors would show the file on disk in its place.
                    text = Arc::default();
                    self.changed.push(source.clone());
                }
            }
            writer.file(FileKind::Source, &source, text)?;
        }
        // A file that has only constants or modules is in no line table.
        for (source, text) in modules::files(&module, read) {
            if !self.sources.contains(&source) && build.compare(&source, &text) == Verdict::Same {
                writer.file(FileKind::Source, &source, text)?;
                self.sources.insert(source);
            }
        }
        if build.is_replaced() && self.changed.len() == known {
            self.warnings.push(format!(
                "{} was rebuilt while it ran, so its sources may be newer than it\n\
                 help: record it again",
                words::path(path)
            ));
        }
        Ok(())
    }

    fn into_warnings(mut self, program: &Path) -> Vec<String> {
        if self.sources.is_empty() {
            self.warnings.push(format!(
                "{} has no debug info, so its replay will show no lines or variables\n\
                 help: build your code without `--release`, or with \
                 `CARGO_PROFILE_RELEASE_DEBUG=true`, and do not strip it",
                words::path(program)
            ));
        }
        let subject = |files: &[PathBuf]| match files {
            [] => None,
            [only] => Some(format!("{} is", words::path(only))),
            [first, rest @ ..] => Some(format!(
                "{} and {} more are",
                words::path(first),
                rest.len()
            )),
        };
        if let Some(subject) = subject(&self.newer) {
            self.warnings.push(format!(
                "{subject} newer than the program, so a replay may list other text than what ran\n\
                 help: build it again"
            ));
        }
        if let Some(subject) = subject(&self.changed) {
            self.warnings.push(format!(
                "{subject} newer than the program and changed, so a replay will show line numbers \
                 but no text\nhelp: build and record it again"
            ));
        }
        self.warnings
    }
}

/// Debug info can name anything, such as `/dev/stdin`, so only a regular file is read.
fn read(path: &Path) -> Option<Arc<[u8]>> {
    let is_regular = path.is_file();
    is_regular.then(|| fs::read(path).ok())?.map(Arc::from)
}
