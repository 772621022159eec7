//! `reprise` on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::Pid;
use reprise_tests::reprise_bin;

use crate::Case;

pub const PROMPT: &str = " (reprise) ";
pub const ROWS: u16 = 40;

pub struct Terminal {
    pub child: Child,
    master: File,
}

impl Terminal {
    /// The prompt, as a job that can be suspended.
    pub fn open(case: &Case) -> Self {
        let mut command = Command::new(reprise_bin());
        command.arg("replay").arg(&case.trace).process_group(0);
        Self::start(case, command)
    }

    /// A subcommand in the foreground, where a typed Ctrl-C is a signal.
    pub fn controlling(case: &Case, words: &[&str]) -> Self {
        let mut command = Command::new("setsid");
        command.arg("--ctty").arg(reprise_bin()).args(words);
        command.arg(&case.trace);
        Self::start(case, command)
    }

    /// The prompt, once it has gone to a marked line.
    pub fn at(case: &Case, marker: &str) -> Self {
        let mut terminal = Self::controlling(case, &["replay"]);
        terminal.send("", &[PROMPT]);
        terminal.ask(&case.expand(&format!("until @{marker}")));
        terminal
    }

    fn start(case: &Case, mut command: Command) -> Self {
        let size = Winsize {
            ws_row: ROWS,
            ws_col: 120,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let pty = openpty(&size, None).unwrap();
        let end = || pty.slave.try_clone().unwrap();
        command
            .env("REPRISE_DIR", case.sandbox.store())
            .env("TERM", "xterm")
            .env("NO_COLOR", "1");
        Self {
            child: command
                .stdin(end())
                .stdout(end())
                .stderr(end())
                .spawn()
                .unwrap(),
            master: pty.master.into(),
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn is_raw(&self) -> bool {
        let flags = tcgetattr(&self.master).unwrap().local_flags;
        !flags.contains(LocalFlags::ICANON | LocalFlags::ECHO)
    }

    /// Types some keys, and reads until each of `expected` has been shown, in order.
    #[track_caller]
    pub fn send(&mut self, keys: &str, expected: &[&str]) -> String {
        const PATIENCE_MS: u16 = 60_000;
        self.master.write_all(keys.as_bytes()).unwrap();
        let mut shown = String::new();
        let has_all = |shown: &str| {
            let after = |rest, text: &&str| Some(str::split_once(rest, text)?.1);
            expected.iter().try_fold(shown, after).is_some()
        };
        while !has_all(&shown) {
            let mut bytes = [0; 4096];
            let ready = poll(
                &mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)],
                PATIENCE_MS,
            );
            assert_eq!(ready, Ok(1), "expected {expected:?} in {shown}");
            let len = self
                .master
                .read(&mut bytes)
                .unwrap_or_else(|_| panic!("it ended after {shown}"));
            shown += &String::from_utf8_lossy(&bytes[..len]);
        }
        shown
    }

    /// Types a line, and returns the lines of its answer.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> Vec<String> {
        let shown = self.send(&format!("{line}\r"), &["\n", PROMPT]);
        let mut lines = Vec::from_iter(shown.lines().skip(1).map(String::from));
        lines.pop();
        lines
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
