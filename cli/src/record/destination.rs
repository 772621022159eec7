//! Where a trace is written, and what becomes of that file if it is not wanted after all.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use reprise_trace::Trace;
use reprise_words as words;

use crate::store::{self, Store};

/// The files of a failing run and a passing one.
pub struct Pair {
    /// For the run that failed.
    pub fail: Destination,
    /// For the run that passed, if there is one.
    pub pass: Destination,
}

impl Pair {
    /// `NAME-fail` and `NAME-pass` in the store, with a number after the name if it is taken.
    pub fn in_store(name: &str) -> Result<Self> {
        let [fail, pass] = Store::find()?.reserve_pair(name)?.map(Destination::fresh);
        Ok(Self { fail, pass })
    }
}

/// The file that a trace is being written to. Dropping it unkept undoes every change on disk.
pub struct Destination {
    /// Where the trace belongs.
    path: PathBuf,
    /// Where it is meanwhile: the same place, unless that would overwrite something.
    draft: PathBuf,
    discard: bool,
    /// The pipe or device at `path`, which gets a copy of the draft.
    stream: Option<File>,
}

impl Destination {
    /// The file that the user asked for, or else a new one in the store.
    pub fn choose(output: Option<&Path>, program: &Path) -> Result<Self> {
        let Some(path) = output else {
            return Ok(Self::fresh(Store::find()?.reserve(program)?));
        };
        match path.metadata() {
            Err(_) => Ok(Self::fresh(behind_links(path))),
            Ok(found) if found.is_dir() => {
                bail!(
                    "{} is a folder\nhelp: -o takes the name of a file",
                    path.display()
                )
            }
            Ok(found) if found.is_file() => Self::replacing(path, program),
            Ok(found) if found.rdev() == nix::libc::makedev(1, 3) => {
                let mut null = Self::fresh(path.into());
                null.discard = false;
                Ok(null)
            }
            // A pipe cannot be read back, and settling the environment's values needs that.
            Ok(_) => {
                let stream = File::options().write(true).open(path)?;
                let (_, draft) = tempfile::NamedTempFile::with_prefix("reprise-")?.keep()?;
                Ok(Self::new(path.into(), draft, Some(stream)))
            }
        }
    }

    fn new(path: PathBuf, draft: PathBuf, stream: Option<File>) -> Self {
        Self {
            path,
            draft,
            discard: true,
            stream,
        }
    }

    /// A file that holds nothing to lose.
    pub fn fresh(path: PathBuf) -> Self {
        Self::new(path.clone(), path, None)
    }

    fn replacing(path: &Path, program: &Path) -> Result<Self> {
        let real = path.canonicalize()?;
        if program.canonicalize().is_ok_and(|program| program == real) {
            bail!(
                "{} is the program itself\nhelp: give -o another name",
                path.display()
            );
        }
        let path = if path.is_symlink() { real } else { path.into() };
        // In a container, the recorder that left one of these may well have had the same id.
        let mut draft = path.with_file_name(format!(".reprise-{}.partial", std::process::id()));
        while draft.symlink_metadata().is_ok() {
            draft.as_mut_os_string().push("~");
        }
        Ok(Self::new(path, draft, None))
    }

    /// The file to write to.
    pub fn draft(&self) -> &Path {
        &self.draft
    }

    /// After `error` has cut the trace short, keeps what there is of it, if that holds any event.
    pub fn salvage(mut self, error: anyhow::Error) -> anyhow::Error {
        // No replay may be able to start under the limit that has caused the error.
        let has_events = |trace: Trace| {
            let first = trace.streams().first().map(|stream| stream.id);
            first.is_some_and(|first| trace.events(first).is_ok_and(|it| it.peek().is_some()))
        };
        if !self.draft.is_file() || !Trace::open(&self.draft).is_ok_and(has_events) {
            return error;
        }
        self.discard = false;
        let name = words::quoted(store::handle(&self.draft));
        anyhow!(
            "{error:#}\nhelp: the trace is incomplete; `reprise replay {name}` goes up to the cut"
        )
    }

    /// Keeps the trace under another name in the store.
    pub fn keep_as(self, other: Self) -> Result<PathBuf> {
        match fs::rename(&self.draft, &other.draft) {
            Ok(()) => other.keep(),
            Err(_) => self.keep(),
        }
    }

    /// Puts the trace where it belongs, and says where that is.
    pub fn keep(mut self) -> Result<PathBuf> {
        self.discard = false;
        let (draft, path) = (self.draft.display(), self.path.display());
        if let Some(stream) = &mut self.stream {
            io::copy(&mut File::open(&self.draft)?, stream)
                .with_context(|| format!("cannot write {path}, so the trace is in {draft}"))?;
            self.discard = true;
        } else if self.draft != self.path {
            let failed = || format!("the trace is in {draft}, since it could not replace {path}");
            fs::rename(&self.draft, &self.path).with_context(failed)?;
        }
        Ok(self.path.clone())
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        // It may never have been created, and then the program may have put a file of its own there.
        if self.discard && (store::is_empty(&self.draft) || store::is_trace(&self.draft)) {
            let _ = fs::remove_file(&self.draft);
        }
    }
}

/// Where a file would be created through `path`, which may be a link that leads nowhere yet.
fn behind_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), follow);
    chain.take(MOST_LINKS).last().unwrap_or_default()
}
