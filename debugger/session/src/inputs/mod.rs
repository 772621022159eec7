//! What a run took from outside itself, and which of the user's lines asked for it.

mod calls;
mod context;
mod environment;
mod walk;

use std::collections::HashMap;

use reprise_abi::{Moment, Pid, ThreadId};
use reprise_symbols::Place;

pub(crate) use self::environment::Environment;
use crate::{Binaries, Result};

/// The part of the outside world that an input belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum InputKind {
    /// A file or a folder, or stdin.
    File,
    /// An environment variable.
    Environment,
    /// Random bytes.
    Randomness,
    /// A clock.
    Clock,
    /// A network or Unix socket.
    Socket,
    /// A child process.
    Process,
    /// A fact about the machine or the process, such as the number of CPUs.
    System,
}

/// One way of touching the outside world.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// What was touched.
    pub kind: InputKind,
    /// One word for what was done, such as `read` or `connect`.
    pub action: &'static str,
    /// The path, variable, clock, address or command.
    pub subject: String,
    /// The value of an environment variable, or the new path of a renamed file.
    pub value: Option<String>,
    /// The `errno` that it failed with.
    pub error: Option<i32>,
}

impl Access {
    fn new(kind: InputKind, action: &'static str, subject: impl Into<String>) -> Self {
        Self {
            kind,
            action,
            subject: subject.into(),
            value: None,
            error: None,
        }
    }

    /// The access as a system call left it. One that is to be tried again touched nothing.
    fn with_result(self, result: i64) -> Option<Self> {
        /// The kernel's own codes for a call that will be restarted begin here.
        const RESTART: i32 = 512;
        let error = match result.wrapping_neg() as i32 {
            _ if result >= 0 => None,
            libc::EAGAIN | libc::EINTR | RESTART.. => return None,
            libc::EINPROGRESS => None,
            errno => Some(errno),
        };
        Some(Self { error, ..self })
    }
}

/// All the times that one line made the same access.
#[derive(Clone, Debug)]
pub struct Input {
    /// What was done.
    pub access: Access,
    /// Who asked for it.
    pub asker: Asker,
    /// How often.
    pub count: u64,
    /// The first time.
    pub moment: Moment,
    /// The thread that ran then.
    pub thread: ThreadId,
    /// Its process.
    pub pid: Pid,
}

/// The code behind an access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Asker {
    /// The innermost of the user's frames or, failing that, the one that started the process.
    User(Place),
    /// No frame was the user's.
    Library,
    /// The test harness, or the dynamic loader or the C library setting up the process.
    Runtime,
}

/// Replays the whole trace. The inputs are sorted by kind, and then by their first time.
pub fn inputs(binaries: &Binaries) -> Result<Vec<Input>> {
    take_stock(binaries, false)
}

/// Likewise, but what two threads did alike is listed for each.
pub fn inputs_by_thread(binaries: &Binaries) -> Result<Vec<Input>> {
    take_stock(binaries, true)
}

fn take_stock(binaries: &Binaries, by_thread: bool) -> Result<Vec<Input>> {
    let mut tally = Tally {
        inputs: HashMap::new(),
        by_thread,
    };
    walk::all_streams(binaries, &mut tally)?;
    let mut found: Vec<_> = tally.inputs.into_values().flatten().collect();
    found.sort_by_key(|(serial, input)| {
        let access = &input.access;
        (access.kind, *serial, input.moment, access.subject.clone())
    });
    Ok(found.into_iter().map(|(_, input)| input).collect())
}

struct Tally {
    /// For each access, the input of each asker, with its place among the events of all streams.
    inputs: HashMap<Access, Vec<(u64, Input)>>,
    by_thread: bool,
}

impl Tally {
    fn add(&mut self, serial: u64, mut input: Input) {
        let known = self.inputs.entry(input.access.clone()).or_default();
        let is_alike = |old: &Input| {
            old.asker == input.asker
                && (!self.by_thread || (old.pid, old.thread) == (input.pid, input.thread))
        };
        match known.iter_mut().find(|(_, old)| is_alike(old)) {
            None => known.push((serial, input)),
            // Streams are walked one after another, so a later find may be the earlier use.
            Some(old) if serial < old.0 => {
                input.count += old.1.count;
                *old = (serial, input);
            }
            Some(old) => old.1.count += input.count,
        }
    }
}
