//! The files in `/proc` that would show the engine's memory, or write the program's unseen.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use reprise_abi::syscall::{Call, Sysno, paths};
use reprise_abi::{Memory, Pid, ThreadId};
use reprise_machine::Doing;

use crate::Result;
use crate::environment::memory_file;
use crate::procfs::{self, Link, Mapping};
use crate::recorder::Recorder;

impl Recorder<'_> {
    /// A path by which we reach what a call names, unless that is in `/proc` or `/dev`.
    pub(super) fn opened_path(&mut self, id: ThreadId, call: &Call) -> Option<Link> {
        let name = self.name_in(id, call)?;
        let is_special = name.starts_with("/proc") || name.starts_with("/dev");
        (!is_special).then(|| self.resolve(id, call, &name))
    }

    /// A path by which we reach what a call names, wherever that is.
    pub(super) fn named_path(&mut self, id: ThreadId, call: &Call) -> Option<Link> {
        let name = self.name_in(id, call)?;
        Some(self.resolve(id, call, &name))
    }

    pub(super) fn name_in(&mut self, id: ThreadId, call: &Call) -> Option<PathBuf> {
        let memory = self.tree.machine(id);
        let name = memory.read_c_string(paths(call).next()?, libc::PATH_MAX as usize);
        Some(OsStr::from_bytes(&name.ok()?).into())
    }

    fn resolve(&self, id: ThreadId, call: &Call, name: &Path) -> Link {
        let tid = self.tree.tid(id);
        // The first three mean something else to each process.
        for (prefix, folder) in [
            ("/proc/self", ""),
            ("/proc/thread-self", ""),
            ("/dev/fd", "fd"),
            ("/", "root"),
        ] {
            if let Ok(rest) = name.strip_prefix(prefix) {
                return procfs::path(tid, folder).and(rest);
            }
        }
        match call.folder_of_path(0) {
            libc::AT_FDCWD => procfs::path(tid, "cwd"),
            folder => procfs::descriptor(tid, folder),
        }
        .and(name)
    }

    /// Looks at what a call has opened, if anything, and gives the result that the program gets.
    pub(super) fn check_opened(&mut self, id: ThreadId, call: &Call, result: i64) -> Result<i64> {
        let flags = match call.sysno() {
            Some(Sysno::open) => call.args[1],
            Some(Sysno::openat) => call.args[2],
            _ => return Ok(result),
        };
        let opened = procfs::descriptor(self.tree.tid(id), result as i32).read_link();
        let opened = opened.unwrap_or_default();
        if opened.starts_with("/proc") && opened.ends_with("environ") {
            self.note_walk(self.tree.threads[id].stream)?;
        }
        match self.traced_file(opened) {
            Some((owner, path)) if path.ends_with("maps") => {
                let text = self.visible_mappings(owner, &path);
                self.substitute(id, result as u64, flags, &text)?;
            }
            Some((owner, path)) if path.ends_with("environ") => {
                if let Some(text) = self.true_environ(owner) {
                    self.substitute(id, result as u64, flags, &text)?;
                }
            }
            Some((_, path))
                if path.ends_with("mem") && flags as i32 & libc::O_ACCMODE != libc::O_RDONLY =>
            {
                let close = Call::new(Sysno::close, [result as u64]);
                self.tree.threads[id].tracee.call(close)?;
                self.log.warn_refused("opening /proc/PID/mem to write");
                return Ok((-libc::EACCES).into());
            }
            _ => {}
        }
        Ok(result)
    }

    /// For a file in `/proc` about a traced process: one of its threads, and the path.
    fn traced_file(&self, path: PathBuf) -> Option<(ThreadId, PathBuf)> {
        let (tid, _) = path.to_str()?.strip_prefix("/proc/")?.split_once('/')?;
        Some((*self.tree.by_tid.get(&Pid(tid.parse().ok()?))?, path))
    }

    fn visible_mappings(&mut self, owner: ThreadId, path: &Path) -> Vec<u8> {
        let reserved = self.tree.stream_of(owner).machine.reserved();
        let is_ours = |mapping: Mapping| reserved.iter().any(|ours| ours.covers(mapping.range));
        let text = fs::read(path).unwrap_or_default();
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        let lines = lines.filter(|line| !Mapping::parse(line).is_some_and(is_ours));
        lines.flatten().copied().collect()
    }

    /// Puts a file that holds `text` in the place of a descriptor, which was opened with `flags`.
    fn substitute(&mut self, id: ThreadId, descriptor: u64, flags: u64, text: &[u8]) -> Result<()> {
        let tracee = &mut self.tree.threads[id].tracee;
        if let Some((copy, file)) = memory_file(tracee)? {
            let written = file.and_then(|mut file| file.write_all(text));
            written.doing("copy a list of mappings")?;
            let keep = flags & libc::O_CLOEXEC as u64;
            tracee.call(Call::new(Sysno::dup3, [copy, descriptor, keep]))?;
            tracee.call(Call::new(Sysno::close, [copy]))?;
        }
        Ok(())
    }
}
