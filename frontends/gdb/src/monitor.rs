//! gdb's `monitor`, which runs the commands of `reprise replay`.

use anyhow::Result;
use gdbstub::common::Tid;
use gdbstub::target::ext::monitor_cmd::{ConsoleOutput, MonitorCmd};
use reprise_debugger::types::Gpr;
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
                Some(words) => self.select(words).unwrap_or("?\n".into()),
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
        let (session, is_scripted) = (&mut self.session, std::mem::take(&mut self.is_scripted));
        if !is_scripted && session.thread() != self.last_thread {
            let _ = session.select_thread(self.last_thread);
        }
        let before = (session.position(), session.is_what_if());
        let (mut text, mut outcome) = reprise_repl::run_command(session, line);
        if let Err(error) = session.stay_in_process_of(before.0) {
            (text, outcome) = (String::new(), Err(error));
        }
        self.last_thread = session.thread();
        if let Err(error) = outcome {
            text += &escape::plain(&format!("error: {error}\n"));
        }
        if (session.position(), session.is_what_if()) != before && !is_scripted {
            text += STALE;
        }
        text
    }

    /// Takes a thread and a stack pointer.
    fn select(&mut self, words: &str) -> Option<String> {
        let (tid, sp) = words.split_once(' ')?;
        let (thread, sp) = (self.view(tid.parse::<Tid>().ok()?)?.id, sp.parse().ok()?);
        self.session.select_frame_above(thread, sp).ok()?;
        self.is_scripted = true;
        Some(String::new())
    }

    /// The selected thread, and the stack pointer of its selected frame.
    fn selection(&self) -> String {
        let sp = self.session.frame().register(Gpr::Rsp).unwrap_or(0);
        format!("{} {sp}\n", self.selected_tid())
    }
}
