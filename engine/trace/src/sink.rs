//! Where a trace's chunks go: to a thread that compresses them into a file, or into a list.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::SigSet;
use nix::unistd::Pid;
use reprise_cache::{DiskCache, digest};

use crate::chunk::{COMPRESSION_LEVEL, Head, MAGIC, Topic, VERSION};
use crate::{FileId, limits};

/// How many chunks or files may wait before the program is held up.
const BACKLOG: usize = 128;
/// A draft with more bytes of chunks than this moves to a temporary file.
const DRAFT_LEN: usize = 32 << 20;

type Contents = io::Result<Arc<[u8]>>;

#[derive(Clone)]
pub(crate) enum Job {
    Chunk(Topic, Vec<u8>),
    /// With a disk cache, if the same file is likely to be stored again.
    File(
        FileId,
        Option<DiskCache>,
        Arc<LazyLock<Contents, Box<dyn FnOnce() -> Contents + Send>>>,
    ),
    /// Moves the thread to these CPUs.
    RunOn(Box<CpuSet>),
}

#[derive(Default)]
pub(crate) enum Sink {
    /// The jobs, and the bytes in their chunks.
    Draft(Vec<Job>, usize),
    File(SyncSender<Job>, JoinHandle<io::Result<File>>),
    #[default]
    Closed,
}

impl Sink {
    pub fn start(mut file: File) -> io::Result<Self> {
        file.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Self::append_to(file)
    }

    fn append_to(file: File) -> io::Result<Self> {
        let (jobs, queue) = sync_channel(BACKLOG);
        let worker = thread::Builder::new().spawn(move || work(file, queue))?;
        Ok(Self::File(jobs, worker))
    }

    pub fn send(&mut self, job: Job) -> io::Result<()> {
        match self {
            Self::Draft(jobs, len) => {
                if let Job::Chunk(_, bytes) = &job {
                    *len += bytes.len();
                }
                jobs.push(job);
                match *len > DRAFT_LEN {
                    true => self.move_to(tempfile::tempfile()?),
                    false => Ok(()),
                }
            }
            Self::File(jobs, _) if jobs.send(job).is_ok() => Ok(()),
            _ => self.close().and(Err(io::ErrorKind::BrokenPipe.into())),
        }
    }

    /// Puts all that has been sent, and all that will be, into another file.
    pub fn move_to(&mut self, mut file: File) -> io::Result<()> {
        if let Self::Draft(jobs, _) = self {
            let jobs = std::mem::take(jobs);
            *self = Self::start(file)?;
            return jobs.into_iter().try_for_each(|job| self.send(job));
        }
        let mut before = self.close()?.ok_or(io::ErrorKind::BrokenPipe)?;
        before.rewind()?;
        io::copy(&mut before, &mut file)?;
        *self = Self::append_to(file)?;
        Ok(())
    }

    /// Waits until all is written, and gives the file if there is one.
    pub fn close(&mut self) -> io::Result<Option<File>> {
        let Self::File(jobs, worker) = std::mem::take(self) else {
            return Ok(None);
        };
        drop(jobs);
        let panicked = |_| Err(io::Error::other("the compressor failed"));
        worker.join().unwrap_or_else(panicked).map(Some)
    }
}

fn work(mut file: File, jobs: Receiver<Job>) -> io::Result<File> {
    // The recorder waits for signals, so this thread must take none.
    SigSet::all().thread_block()?;
    let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
    let mut write = |topic, bytes: &[u8], disk_cache: Option<&DiskCache>| {
        let disk_cache = disk_cache.map(|disk_cache| (disk_cache, digest(bytes)));
        let packed = match disk_cache.and_then(|(disk_cache, key)| disk_cache.get(key)) {
            Some(packed) => packed,
            None => {
                let packed = compressor.compress(bytes)?;
                disk_cache.inspect(|&(disk_cache, key)| disk_cache.put(key, &packed));
                packed
            }
        };
        file.write_all(&Head::of(topic, bytes, &packed)?.encode())?;
        file.write_all(&packed)
    };
    jobs.into_iter().try_for_each(|job| match job {
        Job::Chunk(topic, bytes) => write(topic, &bytes, None),
        Job::File(id, disk_cache, contents) => {
            (contents.as_ref().as_ref().map_err(io::Error::kind)?)
                .chunks(limits::FILE_PIECE)
                .try_for_each(|piece| write(Topic::File(id.0), piece, disk_cache.as_ref()))
        }
        Job::RunOn(cpus) => {
            // Only speed depends on it.
            let _ = sched_setaffinity(Pid::from_raw(0), &cpus);
            Ok(())
        }
    })?;
    Ok(file)
}
