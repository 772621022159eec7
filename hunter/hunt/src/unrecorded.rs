//! Runs the command once without the recorder, to tell a program that hangs from one that recording
//! makes slow.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, killpg};
use nix::unistd::Pid;

use crate::{Budget, Command};

const POLL: Duration = Duration::from_millis(2);

/// How long the command takes, if it exits with 0 within the budget.
pub fn time_to_pass(command: &Command, budget: &Budget) -> Option<Duration> {
    // If it is cut off, nobody knows which temporary files are its own.
    let folder = tempfile::tempdir().ok()?;
    // This leads the run's process group, and kills that if we are killed.
    let mut guard = quiet("/bin/sh".as_ref());
    guard
        .args(["-c", "read line; kill -KILL 0"])
        .stdin(Stdio::piped());
    let guard = guard.process_group(0).spawn().ok();

    let mut run = quiet(&command.folder.join(&command.program));
    run.arg0(&command.arguments[0])
        .args(&command.arguments[1..]);
    run.env_clear().envs(command.environment.iter().cloned());
    run.env("TMPDIR", folder.path())
        .current_dir(&command.folder);
    run.process_group(guard.as_ref().map_or(0, |it| pid(it).as_raw()));
    // A child inherits the signals that a hunt's threads block.
    let blocked = SigSet::empty().thread_swap_mask(SigmaskHow::SIG_SETMASK);
    let (started, mut run) = (Instant::now(), run.spawn().ok());
    let _ = blocked.map(|it| it.thread_set_mask());

    let status = run.as_mut().and_then(|run| {
        loop {
            match run.try_wait() {
                Ok(None) if !budget.is_spent() => thread::sleep(POLL),
                Ok(Some(status)) => break Some(status),
                _ => break None,
            }
        }
    });
    let time = started.elapsed();
    for mut child in run.filter(|_| status.is_none()).into_iter().chain(guard) {
        kill_tree(pid(&child));
        let _ = killpg(pid(&child), Signal::SIGKILL);
        let _ = child.wait();
    }
    status?.success().then_some(time)
}

fn quiet(program: &std::path::Path) -> process::Command {
    let mut command = process::Command::new(program);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id() as i32)
}

/// Kills a process and its descendants, which may have left its group.
fn kill_tree(root: Pid) {
    // While it is stopped, it starts no child and reaps none.
    let _ = kill(root, Signal::SIGSTOP);
    for thread in fs::read_dir(format!("/proc/{root}/task"))
        .into_iter()
        .flatten()
        .flatten()
    {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        let children = children.split_whitespace().flat_map(str::parse);
        children.for_each(|child| kill_tree(Pid::from_raw(child)));
    }
    let _ = kill(root, Signal::SIGKILL);
}
