//! What a run took from outside itself, and which of the user's lines asked for it.

pub(crate) mod calls;
mod context;
mod environment;
mod statics;
mod walk;

use std::collections::HashMap;
use std::fmt;

use reprise_abi::{Moment, Pid, ThreadId};
use reprise_symbols::Place;
use serde::{Serialize, Serializer};

pub(crate) use self::environment::Environment;
pub use self::statics::StaticUse;
use crate::caveat::as_text;
use crate::{Binaries, Result};

/// The part of the outside world that an input belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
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

impl fmt::Display for InputKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One operation on a file, a variable, a clock or another part of the outside world.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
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
    #[serde(serialize_with = "errno_name")]
    pub error: Option<i32>,
}

fn errno_name<S: Serializer>(error: &Option<i32>, to: S) -> Result<S::Ok, S::Error> {
    error.map(reprise_words::errno).serialize(to)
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
#[derive(Clone, Debug, Serialize)]
pub struct Input {
    /// What was done.
    #[serde(flatten)]
    pub access: Access,
    /// Who asked for it.
    #[serde(flatten)]
    pub caller: Caller,
    /// How often.
    pub count: u64,
    /// The first time.
    #[serde(serialize_with = "as_text")]
    pub moment: Moment,
    /// The thread that ran then.
    pub thread: ThreadId,
    /// Its process.
    pub pid: Pid,
}

/// The code behind an access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    /// The innermost of the user's frames or, failing that, the one that started the process.
    User(Place),
    /// No frame was the user's.
    Library,
    /// The test harness, or the dynamic loader or the C library setting up the process.
    Runtime,
}

impl Caller {
    /// The user's line, if it is one.
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::User(place) => Some(place),
            Self::Library | Self::Runtime => None,
        }
    }
}

impl Serialize for Caller {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.place().unwrap_or(&Place::default()).serialize(to)
    }
}

/// Replays the whole trace. The inputs are sorted by kind, and then by their first time.
pub fn inputs(binaries: &Binaries) -> Result<Vec<Input>> {
    list_inputs(binaries, false)
}

/// Likewise, but what two threads did alike is listed for each.
pub fn inputs_by_thread(binaries: &Binaries) -> Result<Vec<Input>> {
    list_inputs(binaries, true)
}

fn list_inputs(binaries: &Binaries, by_thread: bool) -> Result<Vec<Input>> {
    let mut found = InputSet {
        inputs: HashMap::new(),
        by_thread,
    };
    walk::all_streams(binaries, &mut found)?;
    let mut found: Vec<_> = found.inputs.into_values().flatten().collect();
    found.sort_by_key(|(serial, input)| {
        let access = &input.access;
        (access.kind, *serial, input.moment, access.subject.clone())
    });
    Ok(found.into_iter().map(|(_, input)| input).collect())
}

struct InputSet {
    /// For each access, the input of each caller, with its place among the events of all streams.
    inputs: HashMap<Access, Vec<(u64, Input)>>,
    by_thread: bool,
}

impl InputSet {
    fn add(&mut self, serial: u64, mut input: Input) {
        let known = self.inputs.entry(input.access.clone()).or_default();
        let is_alike = |old: &Input| {
            old.caller == input.caller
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
