//! gdb's `monitor`, which runs the commands of `reprise replay`.

use anyhow::{Result, bail};
use gdbstub::common::Tid;
use gdbstub::target::ext::monitor_cmd::{ConsoleOutput, MonitorCmd};
use reprise_debugger::types::{Frame, Gpr};
use reprise_terminal::say::escape;

use super::target::Debuggee;

/// With these, `commands.py` keeps gdb's selection and ours in step.
const SELECT: &str = "gdb-select ";
const SELECTION: &str = "gdb-selection";

const STALE: &str = "note: gdb does not know of this move; \
    `maintenance flush register-cache` and `info threads` bring it up to date\n";

impl MonitorCmd for Debuggee {
    fn handle_monitor_cmd(&mut self, line: &[u8], mut out: ConsoleOutput<'_>) -> Result<()> {
        const PIECE: usize = 4096;
        let line = String::from_utf8_lossy(line);
        let text = match line.trim() {
            SELECTION => self.selection(),
            "" => self.command("help"),
            line => match line.strip_prefix(SELECT) {
                Some(words) => self
                    .select(words)
                    .map_or_else(|| "?\n".into(), |()| String::new()),
                None => self.command(line),
            },
        };
        for piece in text.as_bytes().chunks(PIECE) {
            out.write_raw(piece);
            out.flush();
        }
        Ok(())
    }
}

impl Debuggee {
    fn command(&mut self, line: &str) -> String {
        let is_scripted = std::mem::take(&mut self.is_scripted);
        if !is_scripted && self.session().thread() != self.attended {
            let _ = self.console.session_mut().select_thread(self.attended);
        }
        let state = |this: &Self| (this.session().position(), this.session().is_what_if());
        let before = state(self);
        let (mut text, outcome) = self.console.run(line);
        let mut outcome = outcome.map_err(anyhow::Error::from);
        if self.session().position().moment.stream != self.process.id {
            text.clear();
            outcome = self.come_back(before.0);
        }
        self.attended = self.session().thread();
        if let Err(error) = outcome {
            text += &escape::plain(&format!("error: {error:#}\n"));
        }
        if state(self) != before && !is_scripted {
            text += STALE;
        }
        text
    }

    /// Undoes a move into another process.
    fn come_back(&mut self, origin: reprise_debugger::Position) -> Result<()> {
        let session = self.console.session_mut();
        let away = session.position();
        session.goto(origin)?;
        let pid = (session.trace().stream(away.moment.stream)).map_or(0, |it| it.pid.0);
        bail!(
            "that leads to {away}, in another process\nhelp: `reprise gdb --pid {pid}` debugs that"
        )
    }

    /// Takes a thread and a stack pointer, and selects the user's innermost frame from there up.
    fn select(&mut self, words: &str) -> Option<()> {
        let (tid, sp) = words.split_once(' ')?;
        let (thread, sp) = (self.view(tid.parse::<Tid>().ok()?)?.id, sp.parse().ok()?);
        let session = self.console.session_mut();
        session.select_thread(thread).ok()?;
        let is_meant = |it: &Frame| it.place.is_user && it.register(Gpr::Rsp) >= Some(sp);
        if let Some(index) = session.frames().iter().position(is_meant) {
            session.select_frame(index).ok()?;
        }
        self.is_scripted = true;
        Some(())
    }

    /// The selected thread, and the stack pointer of its selected frame.
    fn selection(&self) -> String {
        let sp = self.session().frame().register(Gpr::Rsp).unwrap_or(0);
        format!("{} {sp}\n", self.selected_tid())
    }
}
