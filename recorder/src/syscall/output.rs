//! Noting what the program writes to the recorded stdout and stderr.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::task::Poll;

use nix::fcntl::{SpliceFFlags, tee};
use reprise_abi::syscall::{Call, sent};
use reprise_abi::{Address, Memory, ThreadId};
use reprise_machine::journal::OutputKind;
use reprise_trace::{Effect, Output};

use super::{Answer, fail};
use crate::model::pending::Printing;
use crate::model::task::State;
use crate::procfs;
use crate::recorder::Recorder;

/// The next bytes of a pipe, which stay in it.
pub fn peek(pipe: &Path, most: u64) -> io::Result<Vec<u8>> {
    let pipe = procfs::open(pipe, libc::O_NONBLOCK)?;
    let (mut copy, into) = io::pipe()?;
    let mut bytes = vec![0; tee(pipe, into, most as usize, SpliceFFlags::SPLICE_F_NONBLOCK)?];
    copy.read_exact(&mut bytes).map(|()| bytes)
}

impl Recorder<'_> {
    /// Whether a write to the output is under way. Of two at once, we could not tell which came first.
    fn is_printing(&self) -> bool {
        let printer = (self.kernel.printer).and_then(|it| self.tree.threads.get(&it));
        printer.is_some_and(|printer| {
            matches!(&printer.state, State::InKernel(it) | State::Returning(it, _) if it.printing.is_some())
        })
    }

    /// Lets the thread's next run write to the output by itself, where it has done so with a stop.
    pub fn allow_output(&mut self, id: ThreadId) {
        let descriptors = &self.tree.processes[self.tree.threads[id].pid].descriptors;
        let mapped = &self.kernel.files.mapped.by_inode;
        let kinds = [libc::STDOUT_FILENO, libc::STDERR_FILENO].map(|descriptor| {
            let file = descriptors.known(descriptor)?;
            file.channel.filter(|_| !self.is_printing())?;
            match file.is_regular {
                true => (!mapped.contains_key(&file.inode)).then_some(OutputKind::File),
                false if file.kind.is_fifo() => Some(OutputKind::Pipe),
                false => Some(OutputKind::Other),
            }
        });
        self.tree.stream_of(id).machine.allow_output(kinds);
    }

    /// Gets ready for a call that may write to the output. It may have to wait, or to ask for less.
    pub(super) fn prepare_output(
        &mut self,
        id: ThreadId,
        call: &mut Call,
    ) -> Answer<Poll<Option<Printing>>> {
        let file = call.destination().and_then(|to| self.describe(id, to));
        let Some(channel) = file.and_then(|file| file.channel) else {
            return Ok(Poll::Ready(None));
        };
        if self.is_printing() {
            return Ok(Poll::Pending);
        }
        self.kernel.printer = Some(id);
        let mut piped = None;
        if let Some((from, len)) = call.copy_arguments()
            && let from = call.args[from] as i32
            && self.describe(id, from).is_some_and(|from| !from.is_regular)
        {
            match peek(&procfs::descriptor(self.tree.tid(id), from), call.args[len]) {
                Ok(bytes) => call.args[len] = piped.insert(bytes).len() as u64,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Ok(Poll::Pending);
                }
                // The kernel says so for many kinds of file, and callers then read and write.
                Err(_) => return fail(libc::EINVAL),
            }
        }
        let written = self.tree.stream_of(id).machine.take_partly_written();
        Ok(Poll::Ready(Some(Printing {
            channel,
            piped,
            written,
        })))
    }

    pub(super) fn log_output(
        &mut self,
        id: ThreadId,
        call: &Call,
        printing: &Printing,
        result: i64,
    ) {
        let output = match &printing.piped {
            _ if result == 0 => None,
            Some(bytes) => (bytes.get(..result as usize)).map(|it| Output::Bytes(it.into())),
            None => {
                (self.written(id, call, result)).or_else(|| self.copied(id, call, result as u64))
            }
        };
        let effect = output.map(|output| Effect::Output(printing.channel, output));
        self.tree.stream_of(id).effects.extend(effect);
    }

    fn written(&mut self, id: ThreadId, call: &Call, result: i64) -> Option<Output> {
        let memory = self.tree.machine(id);
        let (_, ranges) = sent(call, result, memory)?;
        let bytes = memory.read_ranges(&ranges).ok()?;
        Some(Output::Memory(ranges, Output::checksum(&bytes)))
    }

    /// Reads again what a call has copied from a file.
    fn copied(&mut self, id: ThreadId, call: &Call, len: u64) -> Option<Output> {
        let (from, _) = call.copy_arguments()?;
        let (from, offset) = (call.args[from] as i32, Address(call.args[from + 1]));
        let (thread, stream) = self.tree.both(id);
        let end = match offset.is_null() {
            true => procfs::position(thread.tid(), from)?,
            false => stream.machine.read_u64(offset).ok()?,
        };
        let mut bytes = vec![0; len as usize];
        let file = File::open(procfs::descriptor(thread.tid(), from)).ok()?;
        file.read_exact_at(&mut bytes, end.checked_sub(len)?).ok()?;
        Some(Output::Bytes(bytes))
    }
}
