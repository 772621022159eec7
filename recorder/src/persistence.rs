//! Keeping each program's translated code in the disk cache, for its next run.

use std::path::Path;

use reprise_cache::Digest;
use reprise_machine::Machine;

use crate::model::stream::Stream;
use crate::recorder::Recorder;

impl Recorder<'_> {
    /// Gives the key that the machine's new persisted cache belongs under.
    pub fn open_persisted(&self, machine: &mut Machine, program: &Path) -> Option<Digest> {
        let (disk_cache, key) = (
            self.log.trace.disk_cache()?,
            Machine::persisted_key(program)?,
        );
        machine.open_persisted(disk_cache.get(key));
        Some(key)
    }

    pub fn close_persisted(&self, stream: &mut Stream) {
        if let (Some(disk_cache), Some(key)) = (self.log.trace.disk_cache(), stream.persisted_key)
            && let Some(persisted) = stream.machine.close_persisted()
        {
            disk_cache.put(key, &persisted);
        }
    }
}
