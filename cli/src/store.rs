//! The store: the folder where traces are kept under short names.

use std::env;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail};
use reprise_cache::DiskCache;
use reprise_terminal::say;
use reprise_trace::{StreamInfo, Trace};
use tempfile::TempDir;

const EXTENSION: &str = ".trace";

/// The file that a `TRACE` argument stands for: a path, a name in the store, a path without its
/// `.trace`, or else the newest.
pub fn locate(trace: Option<impl AsRef<Path>>) -> Result<PathBuf> {
    let Some(path) = trace.as_ref().map(AsRef::as_ref) else {
        return Store::find()?.newest();
    };
    let name = path.to_string_lossy();
    let mut extended = path.as_os_str().to_owned();
    extended.push(EXTENSION);
    let extended = Some(PathBuf::from(extended)).filter(|it| it.is_file());
    let stored = Store::find().ok().and_then(|store| store.get(&name));
    // A recorded program and its trace may well have the same name.
    let other = stored
        .or(extended)
        .filter(|_| !path.is_file() || Trace::open(path).is_err());
    match other {
        Some(other) => Ok(other),
        None if !name.contains('/') && !path.is_file() => Store::find()?.named(&name),
        None => Ok(path.into()),
    }
}

/// Opens the trace that a `TRACE` argument stands for, and warns if it was cut short.
pub fn open(trace: Option<impl AsRef<Path>>) -> Result<Trace> {
    let trace = Trace::open(&locate(trace)?)?;
    if trace.summary().is_none() {
        say::warning(format_args!(
            "{} is cut short: it is still being recorded, its recorder was killed, the disk \
             was full, or it was copied in part\nhelp: it can be used up to the cut",
            handle(trace.path())
        ));
    }
    Ok(trace)
}

/// The recorded command's own stream. Without it there is nothing to replay.
pub fn first_stream(trace: &Trace) -> Result<&StreamInfo> {
    let problem = "the trace is cut off before the program starts\nhelp: copy or record it again";
    trace.streams().first().context(problem)
}

/// The shortest `TRACE` argument that stands for this file.
pub fn handle(path: &Path) -> String {
    let whole = |folder: &Path| std::path::absolute(folder).ok();
    let stored =
        Store::find().is_ok_and(|store| path.parent().and_then(whole) == whole(&store.folder));
    let name = name_of(path).filter(|_| stored);
    name.unwrap_or_else(|| path.display().to_string())
}

fn name_of(path: &Path) -> Option<String> {
    Some(path.file_name()?.to_str()?.strip_suffix(EXTENSION)?.into())
}

/// Whether the file is a trace by its contents. It need not be a sound one.
pub fn is_trace(path: &Path) -> bool {
    use reprise_trace::Error::{NotATrace, Read};
    !matches!(Trace::open(path), Err(NotATrace(_) | Read(..)))
}

/// Whether the file is empty, as one is that reserves a name for a trace.
pub fn is_empty(path: &Path) -> bool {
    (path.symlink_metadata()).is_ok_and(|it| it.is_file() && it.len() == 0)
}

/// The user's cache folder.
pub fn disk_cache() -> Option<DiskCache> {
    DiskCache::of_user()
}

/// A temporary folder that only its owner can enter, since it may come to hold an environment.
pub fn scratch_folder() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.permissions(fs::Permissions::from_mode(0o700));
    builder.prefix("reprise-").tempdir().map_err(|error| {
        anyhow!("cannot make a temporary folder: {error}\nhelp: set TMPDIR to a folder with room")
    })
}

/// A trace in the store.
pub struct Entry {
    /// What commands call it.
    pub name: String,
    /// Its file.
    pub path: PathBuf,
    /// The file's size in bytes.
    pub size: u64,
    /// When the file was last written.
    pub modified: SystemTime,
}

/// The folder of traces. It is created when the first one is.
pub struct Store {
    folder: PathBuf,
}

impl Store {
    /// The user's store.
    pub fn find() -> Result<Self> {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty());
        let data = || match set("XDG_DATA_HOME").map(PathBuf::from) {
            Some(folder) if folder.is_absolute() => Some(folder),
            _ => Some(env::home_dir()?.join(".local/share")),
        };
        let folder = set("REPRISE_DIR").map(PathBuf::from);
        let folder = folder.or_else(|| Some(data()?.join("reprise")));
        let folder =
            folder.context("there is no home folder\nhelp: set REPRISE_DIR to a folder")?;
        Ok(Self { folder })
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Its traces, oldest first.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let listing = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing.map_err(|error| self.unusable(error))?,
        };
        let describe = |path: PathBuf| {
            let metadata = path.metadata().ok().filter(fs::Metadata::is_file)?;
            Some(Entry {
                name: name_of(&path)?,
                size: metadata.len(),
                modified: metadata.modified().ok()?,
                path,
            })
        };
        let paths = listing.flatten().map(|file| file.path());
        let mut entries: Vec<_> = paths.filter_map(describe).collect();
        entries.sort_by_key(|entry| (entry.modified, entry.name.len(), entry.name.clone()));
        Ok(entries)
    }

    /// Creates an empty file for the next trace of `program`: `bank-1`, `bank-2` and so on.
    pub fn reserve(&self, program: &Path) -> Result<PathBuf> {
        let prefix = short_name(program) + "-";
        let number_of = |entry: &Entry| entry.name.strip_prefix(&prefix)?.parse::<u32>().ok();
        let last = self.entries()?.iter().filter_map(number_of).max();
        let mut number = u64::from(last.unwrap_or(0));
        loop {
            number += 1;
            if let Some(path) = self.claim(&format!("{prefix}{number}"))? {
                return Ok(path);
            }
        }
    }

    /// Creates empty files for `NAME-fail` and `NAME-pass`, or if either is taken, for
    /// `NAME-2-fail` and `NAME-2-pass`, and so on.
    pub fn reserve_pair(&self, name: &str) -> Result<[PathBuf; 2]> {
        let name = plain_name(name);
        let mut stem = name.clone();
        let mut number = 1;
        loop {
            if let Some(fail) = self.claim(&format!("{stem}-fail"))? {
                let pass = self.claim(&format!("{stem}-pass"));
                if let Ok(Some(pass)) = pass {
                    return Ok([fail, pass]);
                }
                fs::remove_file(fail).map_err(|error| self.unusable(error))?;
                pass?;
            }
            number += 1;
            stem = format!("{name}-{number}");
        }
    }

    /// Creates an empty file for the partner of the stored trace `failure`, unless it has one.
    pub fn reserve_pass(&self, failure: &Path) -> Result<Option<PathBuf>> {
        let name = name_of(failure).unwrap_or_default();
        let stem = name.strip_suffix("-fail").unwrap_or(&name);
        self.claim(&format!("{stem}-pass"))
    }

    /// The failing traces whose names may have come from `name`, oldest first.
    pub fn failures(&self, name: &str) -> Result<Vec<PathBuf>> {
        let name = plain_name(name);
        let mut entries = self.entries()?;
        entries.retain(|entry| entry.name.starts_with(&name) && entry.name.ends_with("-fail"));
        Ok(entries.into_iter().map(|entry| entry.path).collect())
    }

    /// Creates an empty file for the trace `name`, unless another recording got there first.
    fn claim(&self, name: &str) -> Result<Option<PathBuf>> {
        let mut folder = DirBuilder::new();
        let created = folder.recursive(true).mode(0o700).create(&self.folder);
        created.map_err(|error| self.unusable(error))?;

        let path = self.folder.join(format!("{name}{EXTENSION}"));
        let mut file = OpenOptions::new();
        match file.write(true).create_new(true).mode(0o600).open(&path) {
            Ok(_) => Ok(Some(path)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
            Err(error) => Err(self.unusable(error)),
        }
    }

    fn get(&self, name: &str) -> Option<PathBuf> {
        let stem = name.strip_suffix(EXTENSION).unwrap_or(name);
        let path = self.folder.join(format!("{stem}{EXTENSION}"));
        (!name.contains('/') && path.is_file()).then_some(path)
    }

    fn named(&self, name: &str) -> Result<PathBuf> {
        if let Some(path) = self.get(name) {
            return Ok(path);
        }
        let likeness = |entry: &Entry| strsim::jaro_winkler(name, &entry.name);
        let mut entries = self.entries()?;
        entries.retain(|entry| likeness(entry) > 0.8);
        let help = match entries
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        {
            Some(entry) => format!("did you mean `{}`?", entry.name),
            None => "`reprise ls` lists the stored ones".into(),
        };
        bail!("there is no trace `{name}`, here or in the store\nhelp: {help}")
    }

    /// The newest trace or, if it is one of a pair, the one that failed.
    fn newest(&self) -> Result<PathBuf> {
        let newest = self.entries()?.pop().with_context(|| self.emptiness())?;
        let pair = newest.name.strip_suffix("-pass");
        let failing = pair.and_then(|pair| self.get(&format!("{pair}-fail")));
        Ok(failing.unwrap_or(newest.path))
    }

    /// The message for a store that holds no trace.
    pub fn emptiness(&self) -> String {
        format!(
            "there are no traces in {}\nhelp: make one with `reprise record -- PROGRAM`",
            self.folder.display()
        )
    }

    fn unusable(&self, error: std::io::Error) -> anyhow::Error {
        anyhow!(
            "cannot use the store {}: {error}\nhelp: set REPRISE_DIR to a folder of your own",
            self.folder.display()
        )
    }
}

/// The program's name, as one plain word without the hash that cargo gives a test.
pub fn short_name(program: &Path) -> String {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let is_hash = |tail: &str| tail.len() == 16 && tail.bytes().all(|c| c.is_ascii_hexdigit());
    let name = match name.rsplit_once('-') {
        Some((name, tail)) if is_hash(tail) => name,
        _ => &name,
    };
    plain_name(name).chars().take(40).collect()
}

/// `name` as a word that needs no quotes and fits in a file's name.
fn plain_name(name: &str) -> String {
    const MOST_BYTES: usize = 200;
    let plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    let name = name.trim_start_matches(['-', '.']).replace("::", "-");
    let name = name[..name.floor_char_boundary(MOST_BYTES)].chars();
    let name: String = name.map(|c| if plain(c) { c } else { '_' }).collect();
    if name.is_empty() { "run".into() } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store_of(names: &[&str]) -> (tempfile::TempDir, Store) {
        let root = tempfile::tempdir().unwrap();
        for (seconds, name) in (0..).zip(names) {
            let file = fs::File::create(root.path().join(format!("{name}.trace"))).unwrap();
            let time = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
            file.set_modified(time).unwrap();
        }
        let folder = root.path().to_owned();
        (root, Store { folder })
    }

    #[test]
    fn a_new_trace_is_named_after_its_program() {
        let (_root, store) = store_of(&["bank-9", "bank-transfer-12"]);
        let next = |program| name_of(&store.reserve(Path::new(program)).unwrap()).unwrap();
        assert_eq!(next("target/debug/deps/bank-0123456789abcdef"), "bank-10");
        assert_eq!(next("bank"), "bank-11");
        assert_eq!(next("./-my app"), "my_app-1");
    }

    #[test]
    fn a_pair_leaves_earlier_traces_alone() {
        let (_root, store) = store_of(&["bank-transfer-2-pass"]);
        let next = |name| {
            store
                .reserve_pair(name)
                .unwrap()
                .map(|p| name_of(&p).unwrap())
        };
        assert_eq!(
            next("bank::transfer"),
            ["bank-transfer-fail", "bank-transfer-pass"]
        );
        assert_eq!(
            next("bank-transfer"),
            ["bank-transfer-3-fail", "bank-transfer-3-pass"]
        );
        assert_eq!(store.entries().unwrap().len(), 5);
    }

    #[test]
    fn the_newest_of_a_pair_is_the_failure() {
        let newest = |names| name_of(&store_of(names).1.newest().unwrap()).unwrap();
        assert_eq!(newest(&["b-1", "a-1"]), "a-1");
        assert_eq!(newest(&["a-fail", "b-1", "a-pass"]), "a-fail");
        assert_eq!(newest(&["a-fail", "b-pass"]), "b-pass");
    }
}
