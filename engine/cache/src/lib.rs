//! A folder of results that are kept from run to run: translated code, and compressed binaries.
//!
//! Only speed depends on it. So nothing here fails: what is missing, damaged or somebody else's is
//! worked out again, and what cannot be written is not kept. Any number of runs may share it.

#![forbid(unsafe_code)]

use std::env;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use twox_hash::XxHash3_128;

/// Beyond this many bytes or files, those that were used longest ago make room.
const MOST_BYTES: u64 = 512 << 20;
const MOST_FILES: usize = 512;
/// A file is named by 32 hexadecimal digits and this. No other in the folder is ever removed.
const EXTENSION: &str = "stash";

/// Stands for some bytes. No two that differ by accident have the same.
pub type Digest = [u8; 16];

/// That of `bytes`.
pub fn digest(bytes: &[u8]) -> Digest {
    XxHash3_128::oneshot(bytes).to_le_bytes()
}

/// The folder. It is created, for its owner alone, when the first thing is put in it.
#[derive(Clone, Debug)]
pub struct DiskCache {
    folder: Arc<Path>,
    most_bytes: u64,
}

impl DiskCache {
    /// Touches nothing yet.
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            most_bytes: MOST_BYTES,
        }
    }

    /// The user's own.
    pub fn of_user() -> Option<Self> {
        let set = |name| Some(PathBuf::from(env::var_os(name)?)).filter(|it| it.is_absolute());
        let caches = || set("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let folder = set("REPRISE_CACHE_DIR").or_else(|| Some(caches()?.join("reprise")))?;
        Some(Self::new(&folder))
    }

    fn path(&self, key: Digest) -> PathBuf {
        let name = format!("{:032x}.{EXTENSION}", u128::from_le_bytes(key));
        self.folder.join(name)
    }

    /// What was last put under `key`.
    pub fn get(&self, key: Digest) -> Option<Vec<u8>> {
        let path = self.path(key);
        // Opening a pipe could wait for ever.
        path.metadata().ok().filter(Metadata::is_file)?;
        let mut file = File::open(path).ok()?;
        let metadata = file.metadata().ok()?;
        // It may be code that is about to run.
        let is_private = is_ours(&metadata) && metadata.mode() & 0o077 == 0;
        (is_private && metadata.len() <= self.most_bytes).then_some(())?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (contents, &found) = bytes.split_last_chunk()?;
        (found == seal(key, contents)).then_some(())?;
        bytes.truncate(contents.len());
        let _ = file.set_modified(SystemTime::now());
        Some(bytes)
    }

    /// Keeps `bytes` under `key`, if it can.
    pub fn put(&self, key: Digest, bytes: &[u8]) {
        let _ = self.write(key, bytes).and_then(|()| self.trim());
    }

    fn write(&self, key: Digest, bytes: &[u8]) -> io::Result<()> {
        // Under `sudo`, the home folder may still be the user's.
        let mut existing = self.folder.ancestors().flat_map(Path::metadata);
        if !(existing.next()).is_some_and(|it| is_ours(&it) || it.mode() & 0o002 != 0) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        (DirBuilder::new().recursive(true).mode(0o700)).create(&self.folder)?;
        // One that a crash leaves behind is trimmed like the rest.
        let unique = format!("{:?} {} {key:?}", SystemTime::now(), std::process::id());
        let name = self.path(digest(unique.as_bytes()));
        let mut draft = tempfile::Builder::new()
            .prefix(name.file_name().unwrap_or_default())
            .rand_bytes(0)
            .tempfile_in(&self.folder)?;
        draft.write_all(bytes)?;
        draft.write_all(&seal(key, bytes))?;
        // Some file systems write a file out at once if it is renamed over another.
        let _ = fs::remove_file(self.path(key));
        draft.persist(self.path(key))?;
        Ok(())
    }

    fn trim(&self) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            if entry.file_name().to_str().is_some_and(is_disk_cache_name)
                && let Ok(metadata) = entry.metadata()
                && metadata.is_file()
                && is_ours(&metadata)
            {
                files.push((metadata.modified()?, metadata.len(), entry.path()));
            }
        }
        files.sort_unstable();
        let mut bytes = 0;
        for (newer, (_, len, path)) in files.into_iter().rev().enumerate() {
            bytes += len;
            if bytes > self.most_bytes || newer >= MOST_FILES {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn is_disk_cache_name(name: &str) -> bool {
    name.split_once('.').is_some_and(|(key, extension)| {
        extension == EXTENSION && key.len() == 32 && key.bytes().all(|it| it.is_ascii_hexdigit())
    })
}

fn is_ours(metadata: &Metadata) -> bool {
    metadata.uid() == nix::unistd::geteuid().as_raw()
}

/// What ends a file. It tells a damaged one, and one that has another's name.
fn seal(key: Digest, contents: &[u8]) -> Digest {
    digest([key, digest(contents)].as_flattened())
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    use super::*;

    #[test]
    fn gives_back_only_what_is_whole_and_private() {
        type Spoiler<'a> = &'a dyn Fn(&Path) -> io::Result<()>;
        let folder = tempfile::tempdir().unwrap();
        let (disk_cache, key) = (DiskCache::new(&folder.path().join("a/b")), digest(b"key"));
        assert_eq!(disk_cache.get(key), None);
        let spoilers: [Spoiler<'_>; 4] = [
            &|path| fs::write(path, [b"V", &fs::read(path)?[1..]].concat()),
            &|path| fs::write(path, b""),
            &|path| fs::set_permissions(path, Permissions::from_mode(0o620)),
            &|path| {
                disk_cache.put(digest(b"other"), b"value");
                fs::rename(disk_cache.path(digest(b"other")), path)
            },
        ];
        for spoil in spoilers {
            disk_cache.put(key, b"value");
            assert_eq!(disk_cache.get(key).unwrap(), b"value");
            spoil(&disk_cache.path(key)).unwrap();
            assert_eq!(disk_cache.get(key), None);
        }
    }

    #[test]
    fn makes_room_by_what_was_used_longest_ago() {
        let folder = tempfile::tempdir().unwrap();
        let foreign = ["notes.txt", "notes.stash"].map(|name| folder.path().join(name));
        (foreign.iter()).for_each(|path| fs::write(path, [0; 5000]).unwrap());
        let disk_cache = DiskCache {
            most_bytes: 2500,
            ..DiskCache::new(folder.path())
        };
        let [first, second, third] = [1, 2, 3].map(|byte| digest(&[byte]));
        for (key, seconds) in [(first, 1), (second, 2)] {
            disk_cache.put(key, &[0; 1000]);
            let then = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            let file = File::open(disk_cache.path(key)).unwrap();
            file.set_modified(then).unwrap();
        }
        disk_cache.get(first).unwrap();
        disk_cache.put(third, &[0; 1000]);
        let kept = [first, second, third].map(|key| disk_cache.get(key).is_some());
        assert_eq!(kept, [true, false, true]);
        assert!(foreign.iter().all(|path| path.exists()));
    }
}
