//! Keeping each program's translated code in the disk cache, for its next run.

use std::path::Path;

use reprise_cache::Digest;
use reprise_machine::Machine;

use crate::recorder::Recorder;
use crate::stream::Stream;

impl Recorder<'_> {
    /// Gives the key that the machine's new memo belongs under.
    pub fn open_memo(&self, machine: &mut Machine, program: &Path) -> Option<Digest> {
        let (disk_cache, key) = (self.log.trace.disk_cache()?, Machine::memo_key(program)?);
        machine.open_memo(disk_cache.get(key));
        Some(key)
    }

    pub fn close_memo(&self, stream: &mut Stream) {
        if let (Some(disk_cache), Some(key)) = (self.log.trace.disk_cache(), stream.memo_key)
            && let Some(memo) = stream.machine.close_memo()
        {
            disk_cache.put(key, &memo);
        }
    }
}
