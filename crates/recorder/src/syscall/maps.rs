//! Keeping the engine's memory out of what the program reads in `/proc/self/maps`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use reprise_abi::syscall::{Call, Sysno, paths};
use reprise_abi::{Memory, Pid, ThreadId};
use reprise_machine::Doing;
use reprise_machine::layout::STACK;

use crate::Result;
use crate::procfs::{self, Mapping};
use crate::recorder::Recorder;

impl Recorder<'_> {
    /// A path by which we reach what an `open` or `openat` names.
    pub(super) fn opened_path(&mut self, id: ThreadId, call: &Call) -> Option<PathBuf> {
        let (thread, stream) = self.both(id);
        let name = stream
            .machine
            .read_c_string(paths(call).next()?, libc::PATH_MAX as usize)
            .ok()?;
        let name = Path::new(OsStr::from_bytes(&name));
        let from = match (call.sysno()?, call.args[0] as i32) {
            // These mean something else to each process.
            _ if name.starts_with("/proc") || name.starts_with("/dev") => return None,
            _ if name.is_absolute() => procfs::path(thread.tid(), "root"),
            (Sysno::open, _) | (_, libc::AT_FDCWD) => procfs::path(thread.tid(), "cwd"),
            (_, folder) => procfs::descriptor(thread.tid(), folder),
        };
        Some(from.join(name.strip_prefix("/").unwrap_or(name)))
    }

    /// If a call has opened the list of a traced process's mappings, puts a copy in its place.
    pub(super) fn hide_engine(&mut self, id: ThreadId, call: &Call, descriptor: i32) -> Result<()> {
        let Some((text, flags)) = self.visible_mappings(id, call, descriptor) else {
            return Ok(());
        };
        let tracee = &mut self.threads[id].tracee;
        // The far end of the runtime's stack holds an empty name.
        let copy = tracee.call(Call::new(Sysno::memfd_create, [STACK.start.0]))?;
        if copy >= 0 {
            fs::write(procfs::descriptor(tracee.tid(), copy as i32), text)
                .doing("copy a list of mappings")?;
            let keep = flags & libc::O_CLOEXEC as u64;
            tracee.call(Call::new(
                Sysno::dup3,
                [copy as u64, descriptor as u64, keep],
            ))?;
            tracee.call(Call::new(Sysno::close, [copy as u64]))?;
        }
        Ok(())
    }

    /// The text to show, and the flags that the file was opened with.
    fn visible_mappings(
        &mut self,
        id: ThreadId,
        call: &Call,
        descriptor: i32,
    ) -> Option<(Vec<u8>, u64)> {
        let flags = match call.sysno()? {
            Sysno::open => call.args[1],
            Sysno::openat => call.args[2],
            _ => return None,
        };
        let (thread, stream) = self.both(id);
        let name = stream
            .machine
            .read_c_string(paths(call).next()?, libc::PATH_MAX as usize)
            .ok()?;
        if !name.ends_with(b"maps") {
            return None;
        }
        let path = fs::read_link(procfs::descriptor(thread.tid(), descriptor)).ok()?;
        let (pid, _) = path.to_str()?.strip_prefix("/proc/")?.split_once('/')?;
        let owner = *self
            .processes
            .0
            .get(&Pid(pid.parse().ok()?))?
            .threads
            .first()?;
        let reserved = self.stream_of(owner).machine.reserved();
        let text = fs::read(Some(&path).filter(|path| path.ends_with("maps"))?).ok()?;
        let is_ours = |line: &[u8]| {
            Mapping::parse(line)
                .is_some_and(|mapping| reserved.iter().any(|ours| ours.covers(mapping.range)))
        };
        let lines = text
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| !is_ours(line));
        Some((lines.flatten().copied().collect(), flags))
    }
}
