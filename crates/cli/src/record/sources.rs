//! Adds what debugging needs and running does not: the user's sources, and split debug info.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use reprise_debuginfo::Module;
use reprise_trace::{Error, FileKind, Writer};

use crate::words;

/// The system's libraries hold none of the user's code, and their debug info is large.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

/// Stores those files for each binary that ran. Returns what the user should be warned of.
pub fn store(
    program: &Path,
    binaries: Vec<(PathBuf, Arc<[u8]>)>,
    writer: &mut Writer,
) -> Result<Vec<String>, Error> {
    let mut collector = Collector {
        writer,
        debug_files: BTreeSet::new(),
        sources: BTreeSet::new(),
        changed: Vec::new(),
        warnings: Vec::new(),
    };
    let real_program = program.canonicalize().unwrap_or_default();
    for (path, bytes) in binaries {
        if path == real_program || !SYSTEM_FOLDERS.iter().any(|root| path.starts_with(root)) {
            collector.binary(&path, bytes)?;
        }
    }
    Ok(collector.into_warnings(program))
}

struct Collector<'a> {
    writer: &'a mut Writer,
    debug_files: BTreeSet<PathBuf>,
    /// Every source file that the debug info names, found or not.
    sources: BTreeSet<PathBuf>,
    /// Those that are newer than a binary made from them.
    changed: Vec<PathBuf>,
    warnings: Vec<String>,
}

impl Collector<'_> {
    fn binary(&mut self, path: &Path, bytes: Arc<[u8]>) -> Result<(), Error> {
        let mut module = match Module::parse(path, bytes) {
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
                self.writer.file(FileKind::DebugInfo, &path, bytes)?;
            }
        }

        let built = modified(path);
        for source in module.user_sources() {
            if self.sources.insert(source.clone())
                && let Some(text) = read(&source)
            {
                self.writer.file(FileKind::Source, &source, text)?;
                if built.is_some() && modified(&source) > built {
                    self.changed.push(source);
                }
            }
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
        if let [first, others @ ..] = &self.changed[..] {
            let subject = match others.len() {
                0 => format!("{} is", words::path(first)),
                more => format!("{} and {more} more are", words::path(first)),
            };
            self.warnings.push(format!(
                "{subject} newer than the program, so a replay may list the wrong lines\n\
                 help: build it again"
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

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
