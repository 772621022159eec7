//! Taking translated code from an earlier run of the same program.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reprise_cache::{Digest, digest};

use crate::Machine;

impl Machine {
    /// What a program's memo is kept under. A program that is built again keeps its key, and with
    /// that the code of its libraries. But no two builds of reprise translate alike.
    pub fn memo_key(program: &Path) -> Option<Digest> {
        let us = fs::metadata("/proc/self/exe").ok()?;
        let build = [us.len(), us.mtime() as u64, us.mtime_nsec() as u64].map(u64::to_le_bytes);
        let parts = [build.as_flattened(), program.as_os_str().as_bytes()];
        Some(digest(&parts.concat()))
    }

    /// Starts a memo of what is translated, and takes code from that of an `earlier` run of the same
    /// build of reprise, wherever the program is still the same.
    pub fn open_memo(&mut self, earlier: Option<Vec<u8>>) {
        self.cache.open_memo(earlier);
    }

    /// Takes code from it likewise, but writes nothing down.
    pub fn borrow_memo(&mut self, earlier: Vec<u8>) {
        self.cache.borrow_memo(earlier);
    }

    /// The memo for a later run, unless the earlier one was about as good.
    pub fn close_memo(&mut self) -> Option<Vec<u8>> {
        self.cache.close_memo()
    }
}
