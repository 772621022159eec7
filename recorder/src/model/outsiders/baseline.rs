//! Telling that a write has gone to a part of a file that is not mapped.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use reprise_cache::{Digest, digest};

/// A larger file is not worth reading for this.
const MAX_LEN: u64 = 4 << 20;

/// The digests of a file with a single mapping.
pub struct Baseline {
    part: Range<u64>,
    mapped: Digest,
    whole: Digest,
}

impl Baseline {
    /// `None` unless the mapped `part` lies within the file, so that an append does not reach it.
    pub fn of(path: &Path, part: Range<u64>) -> Option<Self> {
        let len = path.metadata().ok().filter(|it| it.is_file())?.len();
        if len > MAX_LEN || len < part.end {
            return None;
        }
        let mut bytes = vec![0; len as usize];
        File::open(path).ok()?.read_exact_at(&mut bytes, 0).ok()?;
        Some(Self {
            mapped: digest(&bytes[part.start as usize..part.end as usize]),
            whole: digest(&bytes),
            part,
        })
    }

    /// Whether only the rest has changed. If nothing has, some bytes may have been put back.
    pub fn has_changed_elsewhere(&mut self, path: &Path) -> bool {
        let now = Self::of(path, self.part.clone());
        let now = now.filter(|now| now.mapped == self.mapped && now.whole != self.whole);
        now.map(|now| *self = now).is_some()
    }
}
