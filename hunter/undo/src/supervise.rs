//! Runs one command under the filter, and answers its calls until it has ended.

use std::fs;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Sender};
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use crate::calls::Arguments;
use crate::seccomp::{Answer, Listener, Notification};
use crate::{Error, UndoLog};

/// How often the caller is asked whether to stop.
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 20_000_000,
};

/// Whose changes go into the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those of the command and all that it starts.
    All,
    /// Only those of what it starts. The command is a tool, such as a recorder, whose files stay.
    Descendants,
}

/// Runs `command` until it ends or `must_stop`, and then ends all that it has started.
///
/// This process adopts the command's orphans, and must have no other children.
///
/// # Errors
///
/// If the command cannot be run, or would change a file that cannot be saved.
pub fn supervise(
    mut command: Command,
    scope: Scope,
    log: &mut UndoLog,
    mut must_stop: impl FnMut() -> bool,
) -> Result<ExitStatus, Error> {
    process::set_child_subreaper(Some(process::getpid())).map_err(io::Error::from)?;
    // SAFETY: the closure makes one system call, which is allowed between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            Ok(process::set_parent_process_death_signal(Some(
                Signal::KILL,
            ))?)
        })
    };
    command.process_group(0);
    let ((ended, running), (sender, started)) = (io::pipe()?, mpsc::channel());
    // A filter is for good, and only the thread that installs it gets it.
    let parent = thread::spawn(move || start_and_wait(command, &sender, running));
    let (listener, mut child) = started.recv().map_err(io::Error::other)??;

    let tool = (scope == Scope::Descendants).then(|| child.id());
    let mut serve = || -> Result<(), Error> {
        while !must_stop() {
            let mut polled = [
                PollFd::new(&listener, PollFlags::IN),
                PollFd::new(&ended, PollFlags::IN),
            ];
            match poll(&mut polled, Some(&TICK)) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(Error::Run(error.into())),
            }
            if !polled[1].revents().is_empty() {
                break;
            }
            if polled[0].revents().contains(PollFlags::IN)
                && let Some(call) = listener.receive()
            {
                listener.answer(&call, handle(&listener, &call, tool, log)?);
            }
        }
        Ok(())
    };
    let served = serve();
    // Until the child is reaped, its number cannot pass to another group.
    let _ = process::kill_process_group(Pid::from_child(&child), Signal::KILL);
    let _ = child.kill();
    let _ = parent.join();
    let status = child.wait();
    end_orphans();
    served.and(status.map_err(Error::Run))
}

/// Closes `running` when the command has ended, and leaves it to be reaped.
fn start_and_wait(
    mut command: Command,
    started: &Sender<Result<(Listener, Child), Error>>,
    running: PipeWriter,
) {
    let listener = Listener::install().map_err(Error::Seccomp);
    let both = listener.and_then(|listener| Ok((listener, command.spawn()?)));
    let pid = both.as_ref().ok().map(|(_, child)| Pid::from_child(child));
    let _ = started.send(both);
    if let Some(pid) = pid {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = rustix::io::retry_on_intr(|| process::waitid(WaitId::Pid(pid), options));
    }
    drop(running);
}

fn handle(
    listener: &Listener,
    call: &Notification,
    tool: Option<u32>,
    log: &mut UndoLog,
) -> Result<Answer, Error> {
    if tool.is_some_and(|pid| Path::new(&format!("/proc/{pid}/task/{}", call.tid)).exists()) {
        return Ok(Answer::Continue);
    }
    let change = Arguments::of(call).map(|arguments| arguments.change());
    match change {
        _ if !listener.is_waiting(call) => Ok(Answer::Return(Err(Errno::INTR.into()))),
        Ok(Ok(Some(change))) => log.prepare(change),
        Ok(Ok(None)) => Ok(Answer::Continue),
        // Left to the kernel, it might yet succeed, after a change by another thread.
        Ok(Err(error)) => Ok(Answer::Return(Err(error))),
        Err(error) => Err(Error::Run(io::Error::other(format!(
            "one of its processes hides its memory, so its changes to files cannot be seen: {error}"
        )))),
    }
}

/// Ends the processes that have left the command's group, such as daemons.
fn end_orphans() {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => {
                let killed =
                    children().filter(|&it| process::kill_process(it, Signal::KILL).is_ok());
                if killed.count() == 0 {
                    return;
                }
                let _ = process::wait(WaitOptions::empty());
            }
            Err(_) => return,
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let own = std::process::id().to_string();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // After the name in brackets come the state and the parent.
        let stat = String::from_utf8_lossy(&stat);
        let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?;
        (parent == own).then_some(pid)
    })
}
