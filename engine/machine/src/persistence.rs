//! Loading and saving the persisted code cache.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reprise_cache::{Digest, digest};

use crate::Machine;

impl Machine {
    /// What a program's persisted cache is kept under. A program that is built again keeps its key,
    /// and with that the code of its libraries. But no two builds of reprise translate alike.
    pub fn persisted_key(program: &Path) -> Option<Digest> {
        let us = fs::metadata("/proc/self/exe").ok()?;
        let build = [us.len(), us.mtime() as u64, us.mtime_nsec() as u64].map(u64::to_le_bytes);
        let parts = [build.as_flattened(), program.as_os_str().as_bytes()];
        Some(digest(&parts.concat()))
    }

    /// Starts a persisted cache of what is translated, and takes code from that of an `earlier` run
    /// of the same build of reprise, wherever the program is still the same.
    pub fn open_persisted(&mut self, earlier: Option<Vec<u8>>) {
        self.cache.open_persisted(earlier);
    }

    /// Takes code from it likewise, but writes nothing down.
    pub fn borrow_persisted(&mut self, earlier: Vec<u8>) {
        self.cache.borrow_persisted(earlier);
    }

    /// The persisted cache for a later run, unless the earlier one was about as good.
    pub fn close_persisted(&mut self) -> Option<Vec<u8>> {
        self.cache.close_persisted()
    }
}
