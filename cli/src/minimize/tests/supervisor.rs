//! The process that runs the tests and puts their files back.
//!
//! It is a second process, in a session of its own, so that it can still do that after the first
//! is killed. The two exchange lines of JSON, and the end of its input tells it to clean up.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, path};

use anyhow::{Context, Result, anyhow};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;
use reprise_terminal::say;
use reprise_terminal::signals::StopRequest;
use reprise_undo::{Scope, UndoLog};
use reprise_words as words;
use serde::{Deserialize, Serialize};

use crate::store::{self, Store};

/// How often a wait for an answer looks for a request to stop.
const TICK_MS: u8 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The temporary folder, which is removed at the end
    folder: PathBuf,
}

/// The user has asked us to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted by {0}")]
pub struct Interrupted(pub Signal);

/// One process of tests. Its output goes to `stdout` and `stderr` in the temporary folder.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub command: Vec<OsString>,
    /// Whether the command is the recorder, whose own files must stay.
    pub is_recorded: bool,
    pub timeout: Duration,
}

#[derive(Serialize, Deserialize)]
enum Request {
    Run(Run),
    Undo,
}

/// The exit code of a run, if it has one, or else an error's text.
type Reply = Result<Option<i32>, String>;

/// A handle on the supervisor process. Dropping it puts the files back.
pub struct Supervisor {
    child: Child,
    replies: BufReader<ChildStdout>,
    folder: PathBuf,
    stop: StopRequest,
}

impl Supervisor {
    pub fn start() -> Result<Self> {
        for backup in reprise_undo::abandoned_backups(Store::find()?.folder()) {
            say::warning(format_args!(
                "an earlier `minimize tests` did not get to put its files back\n\
                 help: {} has the originals, and a list of them; remove it when you are done",
                words::path(&backup)
            ));
        }
        let stop = StopRequest::listen(&Arc::default())?;
        let folder = store::scratch_folder()?;
        let mut command = Command::new(env::current_exe()?);
        command.args(["minimize", "supervise"]).arg(folder.path());
        let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped())).spawn()?;
        let replies = BufReader::new(child.stdout.take().context("no pipe was made")?);
        Ok(Self {
            child,
            replies,
            folder: folder.keep(),
            stop,
        })
    }

    /// The temporary folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The tests' `TMPDIR`.
    pub fn scratch(&self) -> PathBuf {
        scratch(&self.folder)
    }

    /// Makes one run, and gives its exit code.
    pub fn run(&mut self, run: Run) -> Result<Option<i32>> {
        self.ask(&Request::Run(run))
    }

    /// Takes back all that the runs so far have done to files.
    pub fn undo(&mut self) -> Result<()> {
        self.ask(&Request::Undo).map(drop)
    }

    fn ask(&mut self, request: &Request) -> Result<Option<i32>> {
        let requests = self.child.stdin.as_mut().context("no pipe was made")?;
        // If it has gone, that shows in the reply.
        let _ = writeln!(requests, "{}", serde_json::to_string(request)?);
        while self.stop.signal().is_none() && !is_readable(self.replies.get_ref(), TICK_MS) {}
        if let Some(signal) = self.stop.signal() {
            return Err(Interrupted(signal).into());
        }
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        let reply: Reply = serde_json::from_str(&line).map_err(|_| {
            anyhow!(
                "the process that puts the tests' files back has gone\n\
                 help: run this again, which says where the originals are"
            )
        })?;
        reply.map_err(|error| anyhow!(error))
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.child.wait();
    }
}

/// The main function of the supervisor process.
pub fn serve(Args { folder }: Args) -> Result<ExitCode> {
    // A signal to the first process's group, or from its terminal, must not end this one.
    nix::unistd::setsid()?;
    let stop = StopRequest::listen(&Arc::default())?;
    let mut log = UndoLog::new(path::absolute(Store::find()?.folder())?);
    let here = env::current_dir()?;
    fs::create_dir(scratch(&folder))?;

    for line in io::stdin().lines().map_while(Result::ok) {
        let reply = match serde_json::from_str(&line) {
            Ok(Request::Run(run)) => supervise(&run, &folder, &here, &mut log, &stop),
            // What could not be put back may lie in the temporary folder, which therefore stays.
            Ok(Request::Undo) => match log.undo() {
                Ok(()) => Ok(None),
                Err(error) => return send(Err(error.into())).map(|()| ExitCode::FAILURE),
            },
            Err(_) => break,
        };
        if send(reply).is_err() {
            break;
        }
    }
    log.undo()?;
    let _ = fs::remove_dir_all(folder);
    Ok(ExitCode::SUCCESS)
}

fn send(result: Result<Option<i32>>) -> Result<()> {
    let reply: Reply = result.map_err(|error| error.to_string());
    Ok(crate::print::json(reply)?)
}

fn supervise(
    run: &Run,
    folder: &Path,
    here: &Path,
    log: &mut UndoLog,
    stop: &StopRequest,
) -> Result<Option<i32>> {
    let mut command = Command::new(&run.command[0]);
    command
        .args(&run.command[1..])
        // An earlier run may have removed it, and then it has been made anew.
        .current_dir(here)
        .env("TMPDIR", scratch(folder))
        .env("RUST_BACKTRACE", "0")
        .env_remove("RUST_TEST_SHUFFLE")
        .env_remove("RUST_TEST_SHUFFLE_SEED")
        .stdin(File::open("/dev/null")?)
        .stdout(File::create(folder.join("stdout"))?)
        .stderr(File::create(folder.join("stderr"))?);
    let scope = match run.is_recorded {
        true => Scope::Descendants,
        false => Scope::All,
    };
    let start = Instant::now();
    // No request comes during a run, so all that there can be to read is the end.
    let must_stop =
        || start.elapsed() > run.timeout || stop.signal().is_some() || is_readable(io::stdin(), 0);
    let status = reprise_undo::supervise(command, scope, log, must_stop)?;
    match stop.signal() {
        Some(signal) => Err(Interrupted(signal).into()),
        None => Ok(status.code()),
    }
}

fn scratch(folder: &Path) -> PathBuf {
    folder.join("tmp")
}

fn is_readable(pipe: impl AsFd, milliseconds: u8) -> bool {
    let mut polled = [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)];
    poll(&mut polled, milliseconds).is_ok_and(|ready| ready > 0)
}
