//! The container: a magic number, a version, then chunks that are each compressed and checksummed.

use std::io;

pub(crate) const MAGIC: [u8; 8] = *b"reprise\0";
/// The format that this release writes.
pub const VERSION: u32 = 4;
/// Those that it reads. The number has no checksum, so no two differ in just one bit.
pub const VERSIONS: [u32; 3] = [1, 2, VERSION];
pub(crate) const PREAMBLE_LEN: usize = MAGIC.len() + size_of::<u32>();
pub(crate) const COMPRESSION_LEVEL: i32 = 1;

/// What a chunk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Catalog,
    /// The next piece of this file.
    File(u32),
    /// The next events of this stream.
    Events(u32),
    /// Likewise, with [packed calls](crate::calls) among them.
    Calls(u32),
}

impl Topic {
    /// The topic of the chunks that this one is in a row with.
    pub fn list(self) -> Self {
        match self {
            Self::Calls(stream) => Self::Events(stream),
            other => other,
        }
    }
}

/// What stands before a chunk's compressed bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    pub topic: Topic,
    pub len: u32,
    pub packed_len: u32,
    /// Of the compressed bytes.
    pub checksum: u32,
}

impl Head {
    pub const LEN: usize = 24;

    pub fn of(topic: Topic, body: &[u8], packed: &[u8]) -> io::Result<Self> {
        Ok(Self {
            topic,
            len: body.len().try_into().map_err(io::Error::other)?,
            packed_len: packed.len().try_into().map_err(io::Error::other)?,
            checksum: crc32fast::hash(packed),
        })
    }

    pub fn encode(self) -> Vec<u8> {
        let (tag, key) = match self.topic {
            Topic::Catalog => (0, 0),
            Topic::File(file) => (1, file),
            Topic::Events(stream) => (2, stream),
            Topic::Calls(stream) => (3, stream),
        };
        let words = [tag, key, self.len, self.packed_len, self.checksum];
        let mut bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8; Self::LEN]) -> Option<Self> {
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        let topic = match word(0) {
            0 => Topic::Catalog,
            1 => Topic::File(word(1)),
            2 => Topic::Events(word(1)),
            3 => Topic::Calls(word(1)),
            _ => return None,
        };
        (crc32fast::hash(&bytes[..Self::LEN - 4]) == word(5)).then_some(Self {
            topic,
            len: word(2),
            packed_len: word(3),
            checksum: word(4),
        })
    }
}
