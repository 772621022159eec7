//! Finding, checking and unpacking the chunks of a trace file.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use zstd::bulk::Decompressor;

use crate::catalog::Entry;
use crate::chunk::{Head, MAGIC, PREAMBLE_LEN, Topic, VERSIONS};
use crate::{Error, limits};

/// The chunks of a trace file, by topic.
pub struct Container {
    pub path: PathBuf,
    file: File,
    pub version: u32,
    /// Each chunk with the offset of its compressed bytes.
    chunks: HashMap<Topic, Vec<(Head, u64)>>,
    /// Making one takes a `cpuid`, which is slow in a virtual machine.
    decompressor: RefCell<Decompressor<'static>>,
}

impl Container {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let failed = |error| Error::Read(path.to_owned(), error);
        let damaged = |how| Error::Damaged(path.to_owned(), how);
        // Opening a pipe could wait for ever.
        let metadata = path.metadata().map_err(failed)?;
        if !metadata.is_file() {
            return Err(Error::NotATrace(path.to_owned()));
        }
        let file = File::open(path).map_err(failed)?;
        let mut preamble = [0; PREAMBLE_LEN];
        if file.read_exact_at(&mut preamble, 0).is_err() || !preamble.starts_with(&MAGIC) {
            return Err(Error::NotATrace(path.to_owned()));
        }
        let version = u32::from_le_bytes(preamble.as_chunks().0[2]);
        if !VERSIONS.contains(&version) {
            return Err(Error::Version(path.to_owned(), version));
        }

        let mut chunks = HashMap::<_, Vec<_>>::new();
        let mut offset = PREAMBLE_LEN as u64;
        let mut bytes = [0; Head::LEN];
        while offset + Head::LEN as u64 <= metadata.len() {
            file.read_exact_at(&mut bytes, offset).map_err(failed)?;
            let head = Head::decode(&bytes);
            let head = head.ok_or_else(|| damaged("a chunk's head fails its checksum"))?;
            if matches!(head.topic, Topic::File(_)) && head.len as usize > limits::FILE_PIECE {
                return Err(damaged("a piece of a file is over 4 MiB"));
            }
            let start = offset + Head::LEN as u64;
            offset = start + u64::from(head.packed_len);
            if offset <= metadata.len() {
                let list = chunks.entry(head.topic.list()).or_default();
                list.push((head, start));
            }
        }
        let path = path.to_owned();
        Ok(Self {
            path,
            file,
            version,
            chunks,
            decompressor: RefCell::default(),
        })
    }

    pub fn of(&self, topic: Topic) -> &[(Head, u64)] {
        self.chunks.get(&topic).map_or(&[], Vec::as_slice)
    }

    /// Every chunk, as the file has them.
    pub fn in_order(&self) -> Vec<&(Head, u64)> {
        let mut chunks: Vec<_> = self.chunks.values().flatten().collect();
        chunks.sort_unstable_by_key(|(_, offset)| offset);
        chunks
    }

    pub fn entries(&self, chunk: &(Head, u64)) -> Result<Vec<Entry>, Error> {
        self.decode(&self.unpack(chunk)?)
    }

    pub fn damaged(&self, how: &'static str) -> Error {
        Error::Damaged(self.path.clone(), how)
    }

    pub fn packed(&self, &(head, offset): &(Head, u64)) -> Result<Vec<u8>, Error> {
        let mut packed = vec![0; head.packed_len as usize];
        let read = self.file.read_exact_at(&mut packed, offset);
        read.map_err(|error| Error::Read(self.path.clone(), error))?;
        match crc32fast::hash(&packed) == head.checksum {
            true => Ok(packed),
            false => Err(self.damaged("a chunk fails its checksum")),
        }
    }

    pub fn unpack(&self, chunk: &(Head, u64)) -> Result<Vec<u8>, Error> {
        self.check_room(chunk.0.len.into())?;
        let mut bytes = vec![0; chunk.0.len as usize];
        self.unpack_into(chunk, &mut bytes)?;
        Ok(bytes)
    }

    /// An allocation that fails would abort, so a large one is tried first. What is decoded from
    /// the bytes takes as much again.
    pub fn check_room(&self, len: u64) -> Result<(), Error> {
        let mut probe = Vec::<u8>::new();
        if len > limits::FILE_PIECE as u64 && probe.try_reserve_exact(2 * len as usize).is_err() {
            let why = format!(
                "there is no memory for a part of {len} bytes; raise `ulimit -v`, or use a larger machine"
            );
            let error = io::Error::new(io::ErrorKind::OutOfMemory, why);
            return Err(Error::Read(self.path.clone(), error));
        }
        std::hint::black_box(probe);
        Ok(())
    }

    /// The bytes that all the chunks of a topic unpack to.
    pub fn len_of(&self, topic: Topic) -> u64 {
        self.of(topic).iter().map(|it| u64::from(it.0.len)).sum()
    }

    pub fn unpack_into(&self, chunk: &(Head, u64), bytes: &mut [u8]) -> Result<(), Error> {
        let packed = self.packed(chunk)?;
        match (self.decompressor.borrow_mut()).decompress_to_buffer(&packed, bytes) {
            Ok(len) if len == bytes.len() && len > 0 => Ok(()),
            _ => Err(self.damaged("a chunk does not decompress")),
        }
    }

    pub fn decode<T: serde::de::DeserializeOwned>(&self, body: &[u8]) -> Result<Vec<T>, Error> {
        let (mut values, mut rest) = (Vec::new(), body);
        while !rest.is_empty() {
            if body.len() - rest.len() > limits::EVENT_CHUNK {
                return Err(self.damaged("a chunk has more than 256 KiB of records"));
            }
            let value;
            (value, rest) = postcard::take_from_bytes(rest)
                .map_err(|_| self.damaged("a record does not decode"))?;
            values.push(value);
        }
        Ok(values)
    }
}
