//! Running `reprise` for one call, with progress and cancellation.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;

const POLL: Duration = Duration::from_millis(10);
/// How long a command has to clean up after it is cancelled.
const GRACE: Duration = Duration::from_secs(5);
/// How much of the end of a command's output is kept for a message.
const TAIL_BYTES: u64 = 1500;

/// One call of a tool.
pub struct Job<'a> {
    /// Where its commands run, unless that is the server's own folder.
    pub folder: Option<&'a str>,
    /// Takes the seconds so far, and the command's last line.
    pub report: &'a dyn Fn(u64, &str),
    pub cancelled: &'a AtomicBool,
}

/// A command that has ended.
pub struct Finished {
    pub status: Option<i32>,
    stdout: File,
    stderr: File,
}

impl Job<'_> {
    /// Runs `reprise` with some arguments. With `is_mixed`, its stdout goes where its stderr does.
    pub fn run(&self, arguments: &[String], is_mixed: bool) -> Result<Finished> {
        let stderr = tempfile::tempfile()?;
        let stdout = if is_mixed {
            stderr.try_clone()?
        } else {
            tempfile::tempfile()?
        };
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(arguments)
            .env("NO_COLOR", "1")
            .process_group(0);
        command
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);
        let folder = self.folder.unwrap_or(".");
        let spawned = command.current_dir(folder).spawn();
        let mut child =
            spawned.with_context(|| format!("cannot run reprise in the folder {folder}"))?;

        let (group, started) = (Pid::from_raw(child.id() as i32), Instant::now());
        let (mut reported, mut interrupted) = (0, None::<Instant>);
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status.code();
            }
            if interrupted.is_none() && self.cancelled.load(Ordering::Relaxed) {
                killpg(group, Signal::SIGTERM)?;
                interrupted = Some(Instant::now());
            } else if interrupted.is_some_and(|it| it.elapsed() > GRACE) {
                killpg(group, Signal::SIGKILL)?;
            } else if interrupted.is_none() && started.elapsed().as_secs() > reported {
                reported = started.elapsed().as_secs();
                (self.report)(reported, tail(&stderr).lines().last().unwrap_or("working"));
            }
            std::thread::sleep(POLL);
        };
        if interrupted.is_some() {
            bail!("cancelled");
        }
        Ok(Finished {
            status,
            stdout,
            stderr,
        })
    }

    /// The objects that a command prints. It is an error if there are none.
    pub fn objects(&self, arguments: &[String]) -> Result<Vec<Value>> {
        let finished = self.run(arguments, false)?;
        let objects = finished.objects()?;
        if objects.is_empty() && finished.status != Some(0) {
            bail!("{}", finished.messages());
        }
        Ok(objects)
    }
}

impl Finished {
    /// All of its stdout.
    pub fn everything(&self) -> Result<String> {
        let mut bytes = vec![0; self.stdout.metadata()?.len() as usize];
        self.stdout.read_exact_at(&mut bytes, 0)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn objects(&self) -> Result<Vec<Value>> {
        Ok(self
            .everything()?
            .lines()
            .map(serde_json::from_str)
            .collect::<Result<_, _>>()?)
    }

    /// The end of its stderr.
    pub fn messages(&self) -> String {
        tail(&self.stderr)
    }
}

fn tail(file: &File) -> String {
    let len = file.metadata().map_or(0, |it| it.len());
    let mut bytes = vec![0; len.min(TAIL_BYTES) as usize];
    let read = file.read_at(&mut bytes, len.saturating_sub(TAIL_BYTES));
    String::from_utf8_lossy(&bytes[..read.unwrap_or(0)])
        .trim()
        .to_owned()
}
