//! Noting what the program writes to the recorded stdout and stderr.

use std::fs::File;
use std::os::unix::fs::FileExt;

use reprise_abi::syscall::{Call, Sysno, sent};
use reprise_abi::{Address, Memory, ThreadId};
use reprise_trace::{Effect, Output};

use super::kernel::target;
use super::{Answer, fail};
use crate::procfs;
use crate::recorder::Recorder;

/// For a call that copies from file to file: the source, and where its offset is kept, if anywhere.
fn source(call: &Call) -> Option<(i32, Address)> {
    let argument = match call.sysno()? {
        Sysno::sendfile => 1,
        Sysno::splice | Sysno::copy_file_range => 0,
        _ => return None,
    };
    Some((call.args[argument] as i32, Address(call.args[argument + 1])))
}

impl Recorder<'_> {
    /// Turns down a copy to the output whose bytes could not be read a second time. The kernel does
    /// so for many kinds of file, and callers then read and write.
    pub(super) fn check_copy(&mut self, id: ThreadId, call: &Call) -> Answer<()> {
        if let Some(((from, _), to)) = source(call).zip(target(call))
            && self.describe(id, to).is_some_and(|to| to.channel.is_some())
            && self.describe(id, from).is_some_and(|from| !from.is_regular)
        {
            return fail(libc::EINVAL);
        }
        Ok(())
    }

    pub(super) fn log_output(&mut self, id: ThreadId, call: &Call, result: i64) {
        if result > 0
            && let Some(output) = self
                .written(id, call, result)
                .or_else(|| self.copied(id, call, result as u64))
        {
            self.stream_of(id).effects.push(output);
        }
    }

    fn written(&mut self, id: ThreadId, call: &Call, result: i64) -> Option<Effect> {
        let (descriptor, ranges) = sent(call, result, &self.stream_of(id).machine)?;
        let channel = self.describe(id, descriptor)?.channel?;
        let memory = &self.stream_of(id).machine;
        let mut bytes = Vec::new();
        for range in &ranges {
            bytes.extend(memory.read_vec(range.start, range.len()).ok()?);
        }
        Some(Effect::Output(
            channel,
            Output::Memory(ranges, Output::checksum(&bytes)),
        ))
    }

    fn copied(&mut self, id: ThreadId, call: &Call, len: u64) -> Option<Effect> {
        let (from, offset) = source(call)?;
        let channel = self.describe(id, target(call)?)?.channel?;
        let (thread, stream) = self.both(id);
        let end = match offset.is_null() {
            true => procfs::position(thread.tid(), from)?,
            false => stream.machine.read_u64(offset).ok()?,
        };
        let mut bytes = vec![0; len as usize];
        let file = File::open(procfs::descriptor(thread.tid(), from)).ok()?;
        file.read_exact_at(&mut bytes, end.checked_sub(len)?).ok()?;
        Some(Effect::Output(channel, Output::Bytes(bytes)))
    }
}
