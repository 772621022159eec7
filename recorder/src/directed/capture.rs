//! The files that stand for an execution's stdout and stderr. They are in memory, so what has been read
//! from them is freed.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::fcntl::{FallocateFlags, FcntlArg, OFlag, fallocate, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use reprise_trace::Channel;

/// How many bytes gather before they are read. Most runs write less, and are read only at their end.
const BATCH: u64 = 1 << 20;

/// Takes a run's output, in pieces of any length.
pub type OutputSink<'a> = dyn FnMut(Channel, &[u8]) + 'a;

pub struct Capture {
    pub files: [File; 2],
    /// How far each has been read.
    offsets: [u64; 2],
}

fn memory_file() -> io::Result<File> {
    let file = memfd_create("output", MFdFlags::MFD_CLOEXEC)?;
    fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    Ok(file.into())
}

impl Capture {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            files: [memory_file()?, memory_file()?],
            offsets: [0; 2],
        })
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.offsets = [0; 2];
        self.files.iter().try_for_each(|file| file.set_len(0))
    }

    /// Hands over what has been written, if that is a whole batch.
    pub fn drain_if_full(&mut self, sink: &mut OutputSink<'_>) -> io::Result<()> {
        self.drain_at(BATCH, sink)
    }

    /// Hands over all that has been written.
    pub fn drain(&mut self, sink: &mut OutputSink<'_>) -> io::Result<()> {
        self.drain_at(1, sink)
    }

    fn drain_at(&mut self, least: u64, sink: &mut OutputSink<'_>) -> io::Result<()> {
        for channel in [Channel::Stdout, Channel::Stderr] {
            let file = &self.files[channel as usize];
            let offset = &mut self.offsets[channel as usize];
            let len = file.metadata()?.len();
            // A shell's `> /dev/stdout` empties the file.
            if len < *offset {
                *offset = 0;
            }
            if len - *offset < least {
                continue;
            }
            let mut buffer = vec![0; (len - *offset).min(BATCH) as usize];
            while let read @ 1.. = file.read_at(&mut buffer, *offset)? {
                sink(channel, &buffer[..read]);
                *offset += read as u64;
            }
            let hole = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            fallocate(file, hole, 0, len as i64)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn all_is_handed_over_and_little_is_held() {
        let (mut capture, mut seen) = (Capture::new().unwrap(), Vec::new());
        let mut sink = |_, bytes: &[u8]| seen.extend_from_slice(bytes);
        let written: Vec<u8> = (0..5 * BATCH).map(|index| (index % 251) as u8).collect();
        for piece in written.chunks(70_000) {
            capture.files[0].write_all(piece).unwrap();
            capture.drain_if_full(&mut sink).unwrap();
            let held = capture.files[0].metadata().unwrap().blocks() * 512;
            assert!(held <= 4 * BATCH, "{held}");
        }
        capture.drain(&mut sink).unwrap();
        assert!(seen == written);
    }
}
