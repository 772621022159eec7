//! Whether a source file on disk is the one that a binary was built from.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use nix::unistd::{SysconfVar, sysconf};
use reprise_symbols::Module;

/// What is known of a source file.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// It is the file that was compiled.
    Same,
    /// It has been written since the build, but nothing shows that its text differs.
    Newer,
    /// Its text differs, or it was written while the program ran.
    Changed,
}

/// A binary that ran.
pub struct Build<'a> {
    module: &'a Module,
    /// Its file, unless that has been replaced or removed since.
    file: Option<Metadata>,
}

impl<'a> Build<'a> {
    /// `bytes` are those that ran.
    pub fn of(module: &'a Module, bytes: &[u8]) -> Self {
        let path = module.path();
        let is_same = |file: &Metadata| {
            file.len() == bytes.len() as u64
                && (changed(file) < *STARTED - MARGIN || fs::read(path).is_ok_and(|it| it == bytes))
        };
        let file = path.metadata().ok().filter(is_same);
        Self { module, file }
    }

    /// Whether another binary has taken its place.
    pub fn is_replaced(&self) -> bool {
        self.file.is_none() && self.module.path().is_file()
    }

    /// Compares `text`, which has just been read from `source`, with what was compiled.
    pub fn compare(&self, source: &Path, text: &[u8]) -> Verdict {
        let Ok(found) = source.metadata() else {
            return Verdict::Changed;
        };
        let is_written_since = |binary: &Metadata| {
            // A copy or an unpacked archive has kept its old times, but was born after them.
            let is_as_linked = binary.created().ok() <= binary.modified().ok();
            found.modified().ok() > binary.modified().ok()
                || changed(&found) > changed(binary) && (is_as_linked || changed(&found) > *STARTED)
        };
        match &self.file {
            Some(binary) if !is_written_since(binary) => Verdict::Same,
            _ if changed(&found) > *STARTED => Verdict::Changed,
            _ if !self.module.fits_line_table(source, text) => Verdict::Changed,
            Some(_) => Verdict::Newer,
            None => Verdict::Same,
        }
    }
}

/// When the file was last changed in any way. Unlike the time of modification, nobody can set that.
fn changed(file: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}

/// More than [`STARTED`] and the times of files can be off by.
const MARGIN: Duration = Duration::from_millis(40);

/// A time just after this process began, and so about when the first program did.
static STARTED: LazyLock<SystemTime> = LazyLock::new(|| {
    let age = || {
        let stat = fs::read_to_string("/proc/self/stat").ok()?;
        // proc_pid_stat(5): the 22nd field is the start, in clock ticks since the system booted.
        let start: f64 = stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
        let rate = sysconf(SysconfVar::CLK_TCK).ok()?? as f64;
        let uptime = fs::read_to_string("/proc/uptime").ok()?;
        let uptime: f64 = uptime.split(' ').next()?.parse().ok()?;
        Duration::try_from_secs_f64(uptime - (start + 1.0) / rate).ok()
    };
    SystemTime::now() - age().unwrap_or_default()
});
