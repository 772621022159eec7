//! Runs a command in a process group of its own, and kills that group if it outstays its limit.

use std::ffi::OsStr;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::{Ending, Outcome};

/// Only a hang should reach this, even on a busy machine.
const DEFAULT_LIMIT: Duration = Duration::from_secs(120);
const POLL_MILLISECONDS: u8 = 50;

/// A command under a watchdog. Its stdout and stderr are pipes, and its stdin is null by default.
#[derive(Debug)]
pub struct Watched {
    command: Command,
    stdin: Option<Vec<u8>>,
    limit: Duration,
    cue: Option<(&'static str, Signal, Aim)>,
}

/// Whom a signal is sent to.
#[derive(Clone, Copy, Debug)]
pub enum Aim {
    /// The command's own process, as by `kill`.
    Process,
    /// All that it has started too, as by Ctrl-C.
    Group,
}

impl Watched {
    /// A command with the default limit: `$REPRISE_TEST_TIMEOUT` seconds, or else two minutes.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let limit = std::env::var("REPRISE_TEST_TIMEOUT").map_or(DEFAULT_LIMIT, |seconds| {
            Duration::from_secs(
                seconds
                    .parse()
                    .expect("REPRISE_TEST_TIMEOUT is in whole seconds"),
            )
        });
        Self {
            command: Command::new(program),
            stdin: None,
            limit,
            cue: None,
        }
    }

    /// Adds an argument.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.command.arg(arg);
        self
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.command.args(args);
        self
    }

    /// Sets an environment variable.
    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.command.env(name, value);
        self
    }

    /// Sets the working folder.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.command.current_dir(folder);
        self
    }

    /// Feeds `bytes` to the command through a pipe.
    pub fn stdin(&mut self, bytes: impl Into<Vec<u8>>) -> &mut Self {
        self.stdin = Some(bytes.into());
        self
    }

    /// Sets how long the command may take.
    pub fn limit(&mut self, limit: Duration) -> &mut Self {
        self.limit = limit;
        self
    }

    /// Sends `signal` once, as soon as the command has written `cue` to stdout or stderr.
    pub fn signal_on(&mut self, cue: &'static str, signal: Signal, aim: Aim) -> &mut Self {
        self.cue = Some((cue, signal, aim));
        self
    }

    /// Runs the command until it has ended and its output is closed.
    #[track_caller]
    pub fn run(&mut self) -> Outcome {
        self.run_until(|_| false)
    }

    /// Like [`run`](Self::run), but gives the command up as hung once `give_up` says so of its
    /// stdout so far.
    #[track_caller]
    pub fn run_until(&mut self, give_up: impl FnMut(&[u8]) -> bool) -> Outcome {
        match self.watch(give_up) {
            Ok(outcome) => outcome,
            Err(error) => panic!("cannot run {:?}: {error}", self.command),
        }
    }

    fn watch(&mut self, mut give_up: impl FnMut(&[u8]) -> bool) -> io::Result<Outcome> {
        let start = Instant::now();
        let mut child = self.spawn()?;
        let mut stdout = Capture::new(child.stdout.take());
        let mut stderr = Capture::new(child.stderr.take());
        let (id, mut cue) = (Pid::from_raw(child.id().cast_signed()), self.cue);
        let ending = loop {
            let has_come = |(cue, ..): &mut (&str, _, _)| stdout.has(cue) || stderr.has(cue);
            match cue.take_if(has_come) {
                Some((_, signal, Aim::Process)) => kill(id, signal)?,
                Some((_, signal, Aim::Group)) => killpg(id, signal)?,
                None => {}
            }
            // The child is reaped last of all, so the group's id cannot have passed to a stranger.
            if start.elapsed() > self.limit || give_up(&stdout.bytes) {
                match killpg(id, Signal::SIGKILL) {
                    Ok(()) | Err(Errno::ESRCH) => child.kill()?,
                    Err(error) => return Err(error.into()),
                }
                child.wait()?;
                break Ending::Hang;
            }
            if stdout.pipe.is_some() || stderr.pipe.is_some() {
                read_ready([&mut stdout, &mut stderr])?;
            } else if let Some(status) = child.try_wait()? {
                break ending_of(status);
            } else {
                thread::sleep(Duration::from_millis(1));
            }
        };
        Ok(Outcome {
            command: format!("{:?}", self.command),
            ending,
            stdout: stdout.bytes,
            stderr: stderr.bytes,
            elapsed: start.elapsed(),
        })
    }

    fn spawn(&mut self) -> io::Result<Child> {
        let stdin = self
            .stdin
            .as_ref()
            .map_or_else(Stdio::null, |_| Stdio::piped());
        let mut child = self
            .command
            .process_group(0)
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        if let (Some(mut pipe), Some(bytes)) = (child.stdin.take(), self.stdin.clone()) {
            // A command need not read all its input, so a broken pipe is no error.
            thread::spawn(move || pipe.write_all(&bytes).ok());
        }
        Ok(child)
    }
}

/// One output of the command: what has come so far, and the pipe until its end.
struct Capture {
    pipe: Option<PipeReader>,
    bytes: Vec<u8>,
}

impl Capture {
    fn new(pipe: Option<impl Into<OwnedFd>>) -> Self {
        Self {
            pipe: pipe.map(|pipe| PipeReader::from(pipe.into())),
            bytes: Vec::new(),
        }
    }

    fn has(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.bytes).contains(text)
    }
}

/// Waits a moment for output, and reads what there is.
fn read_ready(captures: [&mut Capture; 2]) -> io::Result<()> {
    let pipes = captures.iter().filter_map(|capture| capture.pipe.as_ref());
    let mut polled: Vec<_> = pipes
        .map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN))
        .collect();
    match poll(&mut polled, POLL_MILLISECONDS) {
        Err(Errno::EINTR) => return Ok(()),
        result => result?,
    };
    let ready: Vec<_> = polled.iter().map(|fd| fd.any() == Some(true)).collect();
    let open = captures
        .into_iter()
        .filter(|capture| capture.pipe.is_some());
    for (capture, _) in open.zip(ready).filter(|(_, ready)| *ready) {
        let mut buffer = [0; 1 << 16];
        match capture.pipe.as_ref().expect("is open").read(&mut buffer)? {
            0 => capture.pipe = None,
            count => capture.bytes.extend_from_slice(&buffer[..count]),
        }
    }
    Ok(())
}

fn ending_of(status: ExitStatus) -> Ending {
    match status.signal() {
        Some(signal) => Ending::Signal(signal),
        None => Ending::Exit(status.code().expect("it exited, since no signal ended it")),
    }
}
