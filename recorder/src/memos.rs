//! Keeping each program's translated code in the stash, for its next run.

use std::path::Path;

use reprise_cache::Digest;
use reprise_machine::Machine;

use crate::recorder::Recorder;
use crate::stream::Stream;

impl Recorder<'_> {
    /// Gives the key that the machine's new memo belongs under.
    pub fn open_memo(&self, machine: &mut Machine, program: &Path) -> Option<Digest> {
        let (stash, key) = (self.trace.stash()?, Machine::memo_key(program)?);
        machine.open_memo(stash.get(key));
        Some(key)
    }

    pub fn close_memo(&self, stream: &mut Stream) {
        if let (Some(stash), Some(key)) = (self.trace.stash(), stream.memo_key)
            && let Some(memo) = stream.machine.close_memo()
        {
            stash.put(key, &memo);
        }
    }
}
