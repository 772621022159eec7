//! The prompt's commands for other front ends: gdb's `monitor`, and an editor's debug console.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use reprise_abi::Pid;
use reprise_debugger::{Hit, Log, Session, Undecided};

use super::reply::Reply;
use super::{Repl, commands, open_quietly, survey, syntax};
use crate::say::escape;
use crate::words;

/// How much of one answer is kept. The hits that it leaves out can still be gone to.
const MOST_BYTES: usize = 1 << 20;

/// A session, with commands that answer in plain text.
pub struct Console {
    repl: Repl,
    transcript: Transcript,
}

impl Console {
    /// Stands at the start of the process that had this id, or else of the user's own.
    pub fn open(trace: Option<&Path>, pid: Option<Pid>) -> Result<Self> {
        let mut session = open_quietly(trace, pid)?;
        if pid.is_none() {
            session.goto_process(session.likely_process()?)?;
        }
        let transcript = Transcript::default();
        let repl = Repl::new(session, Reply::to(transcript.clone()));
        Ok(Self { repl, transcript })
    }

    pub fn session(&self) -> &Session {
        &self.repl.session
    }

    pub fn session_mut(&mut self) -> &mut Session {
        &mut self.repl.session
    }

    /// The first word of `line`, if it is a command's name or one of its short forms.
    pub fn command_in(line: &str) -> Option<&str> {
        let (word, _) = syntax::split_command(line);
        let mut all = commands::ALL.iter();
        all.any(|it| it.names.contains(&word)).then_some(word)
    }

    /// Carries out a command. Returns what it printed, even if it failed after that.
    pub fn run(&mut self, line: &str) -> (String, Result<()>) {
        let outcome = self.repl.perform(line);
        (self.transcript.take(), outcome)
    }

    /// Whether a command has asked to leave.
    pub fn has_quit(&self) -> bool {
        self.repl.has_quit
    }

    /// Hands `each` the hits of a log with their numbers, and keeps them for `hit N`.
    pub fn log(
        &mut self,
        log: Log,
        mut each: impl FnMut(usize, &Hit),
    ) -> Result<Option<Undecided>> {
        let Repl { session, known, .. } = &mut self.repl;
        known.hits.clear();
        session.run_log(log, |batch: &[Hit]| {
            for hit in batch {
                known.hits.push(hit.position);
                each(known.hits.len(), hit);
            }
            Ok(())
        })
    }

    /// A hit as `log` lists it.
    pub fn numbered(number: usize, hit: &Hit) -> String {
        let line = survey::numbered(number, hit.position, hit.thread, &hit.text);
        escape::plain(&line).into_owned()
    }
}

/// What has been written, up to a limit, and how many lines came after that.
#[derive(Clone, Default)]
struct Transcript(Rc<RefCell<(Vec<u8>, usize)>>);

impl Transcript {
    fn take(&self) -> String {
        let (bytes, left_out) = self.0.take();
        let text = String::from_utf8_lossy(&bytes).into_owned();
        match left_out {
            0 => text,
            _ => format!("{text}… and {}\n", words::count(left_out, "more line")),
        }
    }
}

impl Write for Transcript {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (kept, left_out) = &mut *self.0.borrow_mut();
        match kept.len() >= MOST_BYTES && kept.ends_with(b"\n") {
            true => *left_out += bytes.iter().filter(|&&byte| byte == b'\n').count(),
            false => kept.extend_from_slice(bytes),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
