//! Keeping each program's translated code in the stash, for its next run.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reprise_machine::Machine;
use reprise_stash::{Digest, digest};

use crate::recorder::Recorder;
use crate::stream::Stream;

/// A program that is built again keeps its key, and with that the code of its libraries. But no two
/// builds of reprise translate alike.
fn key(program: &Path) -> Option<Digest> {
    let us = fs::metadata("/proc/self/exe").ok()?;
    let build = [us.len(), us.mtime() as u64, us.mtime_nsec() as u64].map(u64::to_le_bytes);
    let parts = [build.as_flattened(), program.as_os_str().as_bytes()];
    Some(digest(&parts.concat()))
}

impl Recorder<'_> {
    /// Gives the key that the machine's new memo belongs under.
    pub fn open_memo(&self, machine: &mut Machine, program: &Path) -> Option<Digest> {
        let (stash, key) = (self.trace.stash()?, key(program)?);
        machine.open_memo(stash.get(key));
        Some(key)
    }

    pub fn close_memo(&self, stream: &mut Stream) {
        if let (Some(stash), Some(key)) = (self.trace.stash(), stream.memo_key)
            && let Some(memo) = stream.machine.close_memo()
        {
            stash.put(key, &memo);
        }
    }
}
