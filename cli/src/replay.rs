//! `reprise replay`: the debugger's prompt, and the same commands for scripts.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context, Result};
use reprise_abi::Pid;
use reprise_debugger::Session;
use reprise_repl::{Interaction, Repl};

use crate::store::{self, Store};
use crate::{environment, info};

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
    /// Show a long answer all at once
    #[arg(long)]
    no_pager: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let session = open(args.trace.as_deref(), args.pid.map(Pid))?;
    let interaction = Interaction {
        headline: info::headline(session.trace()),
        history: history_file(),
        is_paged: !args.no_pager,
    };
    let mut repl = Repl::new(session, args.json)?;
    let has_succeeded = match args.commands.is_empty() {
        true => repl.serve(interaction).map(|()| true),
        false => repl.execute_all(&args.commands),
    };
    Ok(ExitCode::from(u8::from(!has_succeeded?)))
}

/// Opens a session at the start of the recorded command, or of the process that had this id.
pub fn open(trace: Option<&Path>, pid: Option<Pid>) -> Result<Session> {
    let trace = Rc::new(store::open(trace)?);
    environment::warn_of_stand_ins(&trace);
    let Some(pid) = pid else {
        return Ok(Session::open(trace)?);
    };
    let stream = Session::stream_of(&trace, pid).with_context(|| {
        format!("no process of this trace had the id {pid}\nhelp: `reprise info` lists them")
    })?;
    Ok(Session::open_at(trace, stream)?)
}

/// Opens a session in the process that had this id, or else in the one that the user likely means.
pub fn open_in_users_process(trace: Option<&Path>, pid: Option<Pid>) -> Result<Session> {
    let mut session = open(trace, pid)?;
    if pid.is_none() {
        session.goto_process(session.likely_process()?)?;
    }
    Ok(session)
}

fn history_file() -> Option<PathBuf> {
    let file = Store::find().ok()?.folder().join(".history");
    // The store may be a folder in which a shell keeps its history under that name.
    let is_foreign = |text: Vec<u8>| !text.is_empty() && !text.starts_with(b"#V2");
    (!std::fs::read(&file).is_ok_and(is_foreign)).then_some(file)
}
