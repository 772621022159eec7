//! The names of threads. The kernel is told only 15 bytes of one, so the rest is read from std.

use std::collections::{BTreeMap, VecDeque};

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, Gpr, Memory, Moment, StreamId, ThreadId};
use reprise_runtimes::stdlib;
use reprise_trace::{Kind, Trace};
use rustc_hash::FxHashMap;

use crate::events::each_event;
use crate::process::{Filter, Process, Scan};
use crate::{Result, Session};

/// How much of a name the kernel keeps.
const KERNEL_BYTES: usize = 15;
/// A longer string is not taken for a name.
const LONGEST: u64 = 4096;

/// What has been read of each process that has been asked about.
#[derive(Default)]
pub(crate) struct KnownNames(FxHashMap<StreamId, Namings>);

/// The calls of `prctl` in one process, which are read once, as far as needed.
#[derive(Default)]
struct Namings {
    unread: VecDeque<Moment>,
    read_until: Option<Moment>,
    names: Vec<(Moment, ThreadId, String)>,
    /// For each thread that std is about to name, the strings that may be that name.
    candidates: FxHashMap<ThreadId, Vec<Vec<u8>>>,
}

impl Session {
    /// The last name that each thread of a process has given itself by `until`, or else by its end.
    /// A test's thread has the test's name.
    pub fn thread_names(
        &mut self,
        stream: StreamId,
        until: Option<Moment>,
    ) -> Result<BTreeMap<ThreadId, String>> {
        let mut namings = match self.names.0.remove(&stream) {
            Some(namings) => namings,
            None => Namings::of(self.trace(), stream)?,
        };
        let is_due = |moment: &Moment| until.is_none_or(|until| *moment <= until);
        let count = namings.unread.partition_point(is_due);
        // A what-if cannot go back beyond its start.
        if count > 0 && !self.is_what_if() {
            self.attempt(|session| session.visit(stream, |it| namings.read(it, count)))?;
        }
        let due = namings.names.iter().filter(|(moment, ..)| is_due(moment));
        let names = due
            .map(|(_, thread, name)| (*thread, name.clone()))
            .collect();
        self.names.0.insert(stream, namings);
        Ok(names)
    }

    /// Those of the present process, at the present moment.
    pub fn present_thread_names(&mut self) -> Result<BTreeMap<ThreadId, String>> {
        let now = self.position().moment;
        self.thread_names(now.stream, Some(now))
    }
}

impl Namings {
    fn of(trace: &Trace, stream: StreamId) -> Result<Self> {
        let mut namings = Self::default();
        each_event(trace, stream, |event| {
            if let Kind::Syscall { number, result: 0 } = event.kind
                && number == Sysno::prctl.id() as u64
            {
                namings.unread.push_back(event.moment(stream));
            }
        })?;
        Ok(namings)
    }

    fn read(&mut self, process: &mut Process, count: usize) -> Result<()> {
        process.jump(self.read_until.unwrap_or(process.replay.first_moment()))?;
        let filter = Filter::at(
            process
                .program()
                .function_symbols()
                .with(stdlib::SYSTEM_MODULE, stdlib::names_thread),
        );
        for moment in self.unread.drain(..count) {
            process.scan_all(Scan::until(moment).live(), &filter, |process| {
                if let Some(hit) = process.replay.hits().next() {
                    let arguments = [Gpr::Rdi, Gpr::Rsi].map(|it| hit.registers()[it]);
                    let strings = c_strings(process.replay.memory(), arguments);
                    self.candidates.insert(hit.thread, strings);
                }
            })?;
            process.seek(moment)?;
            self.read_until = Some(moment);
            let Some(short) = name_given(process) else {
                continue;
            };
            let thread = process.replay.thread();
            let mut candidates = self.candidates.remove(&thread).into_iter().flatten();
            let whole = candidates.find(|it| short.len() == KERNEL_BYTES && it.starts_with(&short));
            let name = String::from_utf8_lossy(&whole.unwrap_or(short)).into();
            self.names.push((moment, thread, name));
        }
        Ok(())
    }
}

/// The name that a thread which stands at a `prctl` is about to give the kernel.
fn name_given(process: &Process) -> Option<Vec<u8>> {
    let replay = &process.replay;
    let [option, name, ..] = Call::from_registers(replay.registers()).args;
    (option as i32 == libc::PR_SET_NAME).then_some(())?;
    (replay.memory().read_c_string(Address(name), KERNEL_BYTES)).ok()
}

/// The `&CStr` that two arguments are, and those in what the fields of the first point to. std has
/// no debug info for its own types, so a string is known by its length ending at its only NUL.
fn c_strings(memory: &dyn Memory, arguments: [u64; 2]) -> Vec<Vec<u8>> {
    const FIELDS: u64 = 3;
    const WORDS_OF_A_THREAD: u64 = 7;
    let words = |at: u64, count: u64| {
        let word = move |index| memory.read_u64(Address(at.checked_add(8 * index)?)).ok();
        Vec::from_iter((0..count).map_while(word))
    };
    let string = |pair: &[u64]| {
        let len = Some(pair[1]).filter(|len| (1..=LONGEST).contains(len))? as usize;
        let bytes = memory.read_c_string(Address(pair[0]), len).ok()?;
        (bytes.len() + 1 == len).then_some(bytes)
    };
    let mut strings = Vec::from_iter(string(&arguments));
    for field in words(arguments[0], FIELDS) {
        let words = words(field, WORDS_OF_A_THREAD);
        strings.extend(words.windows(2).filter_map(string));
    }
    strings
}
