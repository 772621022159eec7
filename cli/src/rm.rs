//! `reprise rm`: deletes traces, and nothing else.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use reprise_terminal::say;
use reprise_trace::{Error, Trace};
use reprise_words as words;

use crate::store::{self, Entry, Store};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// Paths, or names in the store
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Delete every trace in the store
    #[arg(long)]
    all: bool,
    /// Delete the stored traces that are older than this, such as 12h or 7d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // All are looked up first, so that a slip in one name deletes nothing.
    let paths: BTreeSet<PathBuf> = if args.traces.is_empty() {
        let age = |entry: &Entry| entry.modified.elapsed().unwrap_or_default();
        let entries = Store::find()?.entries()?.into_iter();
        let old = entries.filter(|entry| age(entry) >= args.older_than.unwrap_or_default());
        // The store may be a folder with the user's own files, and links to traces elsewhere.
        let (traces, others): (BTreeSet<_>, _) = (old.map(|entry| entry.path))
            .partition(|path| !path.is_symlink() && store::is_trace(path));
        for path in others {
            say::status(format!("left {}, which is not a trace", words::path(&path)));
        }
        traces
    } else {
        args.traces
            .iter()
            .map(|name| find(name))
            .collect::<Result<_>>()?
    };
    let mut freed = 0;
    for path in &paths {
        freed += path.symlink_metadata().map_or(0, |metadata| metadata.len());
        fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))?;
    }
    let (traces, freed) = (words::count(paths.len(), "trace"), words::size(freed));
    say::status(format_args!("deleted {traces} ({freed})"));
    Ok(ExitCode::SUCCESS)
}

/// A file has to show that it is a trace, unless it is an empty one in the store.
fn find(name: &Path) -> Result<PathBuf> {
    let path = store::locate(Some(name))?;
    let is_stored = path.parent() == Some(Store::find()?.folder()) && name != path;
    match Trace::open(&path) {
        _ if is_stored && store::is_empty(&path) => Ok(path),
        Err(Error::NotATrace(_)) => {
            anyhow::bail!("{} is not a trace, so nothing was deleted", name.display())
        }
        Err(error @ Error::Read(..)) => Err(error.into()),
        _ => Ok(path),
    }
}
