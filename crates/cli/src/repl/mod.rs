//! `reprise replay`: the debugger's prompt, and the same commands for scripts.

pub mod brake;
mod commands;
pub mod console;
mod editor;
mod help;
mod inspect;
mod machine;
mod progress;
mod reply;
mod script;
pub mod show;
mod source;
mod stops;
mod survey;
mod syntax;
mod terminal;
mod threads;
mod travel;
mod waits;
mod watch;
mod what_if;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context, Result};
use reprise_abi::{Pid, StreamId};
use reprise_debugger::{Position, Session};
use reprise_trace::Trace;

use self::progress::Progress;
use self::reply::Reply;
use self::source::Listing;
use crate::store;

#[derive(clap::Args)]
#[command(after_help = "At the prompt, `help` lists the commands.")]
pub struct Args {
    /// A path, or a name in the store [default: the newest]
    trace: Option<PathBuf>,
    /// Run this command instead of prompting; may be repeated
    #[arg(short = 'x', long = "execute", value_name = "COMMAND")]
    commands: Vec<String>,
    /// Start in the process that had this id
    #[arg(long, value_name = "N")]
    pid: Option<i32>,
    /// Answer each command with one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (session, progress) = open(args.trace.as_deref(), args.pid.map(Pid))?;
    let mut repl = Repl::new(session, Reply::new(args.json, progress));
    if !args.commands.is_empty() {
        let mut all_succeeded = true;
        for line in &args.commands {
            all_succeeded &= repl.execute(line)?;
            if repl.has_quit {
                break;
            }
        }
        return Ok(ExitCode::from(u8::from(!all_succeeded)));
    }
    match io::stdin().is_terminal() && !args.json {
        true => editor::converse(&mut repl)?,
        false => repl.obey(io::stdin().lock())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Opens a session that Ctrl-C interrupts, and that shows its progress.
pub fn open(trace: Option<&Path>, pid: Option<Pid>) -> Result<(Session, Rc<Progress>)> {
    let mut session = open_quietly(trace, pid)?;
    signal_hook::flag::register(signal_hook::consts::SIGINT, session.interrupter())?;
    let progress = Rc::new(Progress::new());
    let bar = progress.clone();
    session.on_progress(move |share| bar.report(share));
    Ok((session, progress))
}

/// Opens a session at the start of the recorded command, or of the process that had this id.
fn open_quietly(trace: Option<&Path>, pid: Option<Pid>) -> Result<Session> {
    let trace = Rc::new(store::open(trace)?);
    crate::environment::warn_of_stand_ins(&trace);
    let Some(pid) = pid else {
        return Ok(Session::open(trace)?);
    };
    let stream = stream_of(&trace, pid).with_context(|| {
        format!("no process of this trace had the id {pid}\nhelp: `reprise info` lists them")
    })?;
    Ok(Session::open_at(trace, stream)?)
}

/// The program that a process ended up as. What comes before an `exec` is seldom of interest.
fn stream_of(trace: &Trace, pid: Pid) -> Option<StreamId> {
    let last = trace.streams().iter().rfind(|stream| stream.pid == pid);
    last.map(|stream| stream.id)
}

/// A session, and what the commands remember between them.
struct Repl {
    session: Session,
    reply: Reply,
    known: Bookmarks,
    /// Those of the recording, while a what-if has its own. Its moments are not the recording's.
    shelved: Bookmarks,
    /// What a bare `list` goes on from.
    listing: Option<Listing>,
    /// What an empty line repeats, on a terminal.
    last_motion: Option<String>,
    has_quit: bool,
}

/// The positions that commands can name.
#[derive(Default)]
struct Bookmarks {
    /// What `hit N` chooses from.
    hits: Vec<Position>,
    marks: BTreeMap<String, Position>,
    /// Where each move began.
    undo: Vec<Position>,
}

impl Repl {
    fn new(session: Session, reply: Reply) -> Self {
        Self {
            session,
            reply,
            known: Bookmarks::default(),
            shelved: Bookmarks::default(),
            listing: None,
            last_motion: None,
            has_quit: false,
        }
    }

    /// Carries out a command and answers it. Returns whether it succeeded.
    fn execute(&mut self, line: &str) -> Result<bool> {
        let outcome = self.perform(line);
        self.reply.finish(line, &self.session, outcome)
    }

    /// Carries out a command, and leaves it to the caller to say if it failed.
    fn perform(&mut self, line: &str) -> Result<()> {
        self.reply.begin();
        let (word, rest) = syntax::split_command(line);
        match word {
            "" => Ok(()),
            _ => commands::find(word).and_then(|command| {
                if command.group == commands::MOVE {
                    self.last_motion = Some(line.to_owned());
                }
                command.run(self, rest)
            }),
        }
    }

    fn quit(&mut self, _: &str) -> Result<()> {
        self.has_quit = true;
        Ok(())
    }
}
