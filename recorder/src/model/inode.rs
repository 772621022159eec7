//! Telling files apart.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// A file's identity: its device and inode number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode {
    pub device: u64,
    pub number: u64,
}

impl Inode {
    /// A System V segment, which is a file on a device that nothing names.
    pub fn of_segment(id: i32) -> Self {
        Self {
            device: u64::MAX,
            number: id as u64,
        }
    }

    /// The id of the System V segment, if it is one.
    pub fn segment(self) -> Option<i32> {
        (self.device == u64::MAX).then_some(self.number as i32)
    }

    pub fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            number: metadata.ino(),
        }
    }
}
