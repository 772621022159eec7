//! Gives the terminal its modes back before a signal ends or suspends the prompt.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, killpg, raise};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};
use rustyline::{Cmd, ConditionalEventHandler, Event, EventContext, RepeatCount};

const BRACKETED_PASTE_ON: &[u8] = b"\x1b[?2004h";
const BRACKETED_PASTE_OFF: &[u8] = b"\x1b[?2004l";

/// The signals that are sent to end or suspend a process. The line editor deals with `SIGINT`.
fn signals() -> SigSet {
    use Signal::*;
    SigSet::from_iter([
        SIGHUP, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGTSTP, SIGXCPU, SIGVTALRM,
    ])
}

/// The terminal's modes as they were when the line editor last began, if it is still reading.
#[derive(Clone, Default)]
pub struct Terminal(Arc<Mutex<Option<Termios>>>);

impl Terminal {
    /// Starts a thread that takes the signals which come while a line is read.
    pub fn watch() -> Result<Self> {
        let terminal = Self::default();
        let watched = terminal.clone();
        // The thread inherits the mask. If it blocked them itself, one could reach it before that.
        let before = signals().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let spawned = thread::Builder::new().spawn(move || {
            while let Ok(signal) = signals().wait() {
                watched.with_usual_modes(|| raise(signal));
            }
        });
        before.thread_set_mask()?;
        spawned?;
        Ok(terminal)
    }

    /// Runs the line editor. At other times the signals act at once, and a child finds none blocked.
    pub fn read<T>(&self, edit: impl FnOnce() -> T) -> Result<T> {
        let set_modes = |modes| self.0.lock().map(|mut it| *it = modes).ok();
        let before = SigSet::thread_get_mask()?;
        set_modes(tcgetattr(io::stdin()).ok());
        signals().thread_block()?;
        let line = edit();
        set_modes(None);
        before.thread_set_mask()?;
        Ok(line)
    }

    /// Lets the signal that `send` sends take its course. If we go on after that, so does editing.
    fn with_usual_modes(&self, send: impl FnOnce() -> nix::Result<()>) {
        let Ok(usual) = self.0.lock() else { return };
        // In the background, the terminal is the shell's.
        let is_ours = !tcgetpgrp(io::stdin()).is_ok_and(|group| group != getpgrp());
        let present = tcgetattr(io::stdin()).ok().filter(|_| is_ours);
        let modes = (usual.as_ref().zip(present)).filter(|(usual, raw)| *usual != raw);
        if let Some((usual, _)) = &modes {
            switch(usual, BRACKETED_PASTE_OFF);
        }
        // All of them are let through, so that a suspended prompt can be killed.
        let _ = signals().thread_unblock().and_then(|()| send());
        if let Some((_, raw)) = &modes {
            switch(raw, BRACKETED_PASTE_ON);
        }
        let _ = signals().thread_block();
    }
}

/// Ctrl-Z. The line editor's own way would not stop before it has made the terminal raw again.
impl ConditionalEventHandler for Terminal {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, _: &EventContext) -> Option<Cmd> {
        self.with_usual_modes(|| killpg(getpgrp(), Signal::SIGTSTP));
        Some(Cmd::Repaint)
    }
}

/// After a hangup this fails, and nobody is there to mind.
fn switch(modes: &Termios, code: &[u8]) {
    let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, modes);
    if io::IsTerminal::is_terminal(&io::stdout()) {
        let _ = (io::stdout().write_all(code)).and_then(|()| io::stdout().flush());
    }
}
