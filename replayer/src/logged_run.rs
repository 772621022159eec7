//! A stretch of a replay in full detail: each instruction that ran, and each event between them.

use reprise_abi::syscall::{self, Call};
use reprise_abi::{AddressRange, Moment, Registers, ThreadId};
use reprise_machine::{InstructionLog, Logger};
use reprise_trace::{Backing, Effect, Event, Kind};

use crate::{Error, Replay, Result, Run, Stop, aliases};

/// What the program did between two moments.
#[derive(Debug)]
pub struct LoggedRun {
    /// Its instructions.
    pub log: InstructionLog,
    /// What came from outside, in order.
    pub events: Vec<LoggedEvent>,
}

/// An event, without the bytes that it brought.
#[derive(Debug)]
pub struct LoggedEvent {
    /// How many entries the log had before it.
    pub after: usize,
    /// When.
    pub moment: Moment,
    /// What it is.
    pub kind: Kind,
    /// The thread that ran before it.
    pub thread: ThreadId,
    /// That thread's registers.
    pub registers: Registers,
    /// If it is a system call, the paths that it was given.
    pub paths: Vec<AddressRange>,
    /// What it did, in order.
    pub changes: Vec<Change>,
}

/// One effect of an event.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// These bytes were written.
    Written(AddressRange),
    /// These bytes came to show a file, a shared object or zeros.
    Mapped(AddressRange, Backing),
    /// The bytes of the first range moved to the start of the second.
    Moved(AddressRange, AddressRange),
    /// This thread was born.
    Spawned(ThreadId),
}

impl Replay {
    /// Starts or stops translating for [`Self::run_logged`]. A change means translating all code
    /// again. It cannot be combined with probes or watches.
    pub fn set_logger(&mut self, logger: Option<Logger>) {
        self.machine.cache.set_logger(logger);
    }

    /// Runs to `until`, and returns all that happened on the way.
    pub fn run_logged(&mut self, until: Moment) -> Result<LoggedRun> {
        self.machine.log = Some(InstructionLog::default());
        let stop = self.run(Run::quietly(Some(until)));
        let logged = LoggedRun {
            log: self.machine.log.take().unwrap_or_default(),
            events: std::mem::take(&mut self.logged_events),
        };
        match stop? {
            Stop::Interrupted => Err(Error::Interrupted),
            _ => Ok(logged),
        }
    }

    /// Notes an event that is about to be applied, if a log is being kept.
    pub(crate) fn log_event(&mut self, event: &Event) {
        let Some(log) = &self.machine.log else {
            return;
        };
        let mut changes = Vec::new();
        for effect in &event.effects {
            match *effect {
                Effect::Write(address, ref bytes) => {
                    let range = AddressRange::sized(address, bytes.len() as u64);
                    changes.push(Change::Written(range));
                }
                Effect::WriteShared(id, offset, ref bytes) => {
                    for region in self.machine.space().regions() {
                        let view = aliases::view(region, id, offset, bytes.len() as u64);
                        let parts = view.map(|it| self.changed_in_view(region, it, offset, bytes));
                        changes.extend(parts.into_iter().flatten().map(Change::Written));
                    }
                }
                Effect::Map(range, _, backing) => changes.push(Change::Mapped(range, backing)),
                Effect::Discard(range) => changes.push(Change::Mapped(range, Backing::Anonymous)),
                Effect::Remap(from, to) => changes.push(Change::Moved(from, to)),
                Effect::Spawn(thread, ..) => changes.push(Change::Spawned(thread)),
                _ => {}
            }
        }
        let call = matches!(event.kind, Kind::Syscall { .. })
            .then(|| Call::from_registers(self.registers()));
        let paths = call.iter().flat_map(syscall::paths).filter_map(|start| {
            let text = self
                .memory()
                .read_c_string(start, libc::PATH_MAX as usize)
                .ok()?;
            Some(AddressRange::sized(start, text.len() as u64))
        });
        let paths = paths.collect();
        self.logged_events.push(LoggedEvent {
            after: log.entries.len(),
            moment: self.moment(),
            kind: event.kind.clone(),
            thread: self.thread(),
            registers: *self.registers(),
            paths,
            changes,
        });
    }
}
