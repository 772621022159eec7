//! The commands that move through time.

mod failure;

use anyhow::{Context, Result, bail, ensure};
use reprise_abi::{Pid, StreamId};
use reprise_debugger::{Arrival, Direction, Motion, Position, Session, is_failure};

use reprise_trace::Origin;
use serde_json::{Map, Value};

use super::{Repl, show, stream_of, syntax};
use crate::say::DIM;
use crate::words;

impl Repl {
    /// Makes a move that `undo` can take back.
    pub(super) fn moving<T>(
        &mut self,
        action: impl FnOnce(&mut Session) -> reprise_debugger::Result<T>,
    ) -> Result<T> {
        let before = self.session.position();
        let result = action(&mut self.session);
        if self.session.position() != before {
            self.known.undo.push(before);
        }
        Ok(result?)
    }

    fn jump(&mut self, position: Position) -> Result<()> {
        self.moving(|session| session.goto(position))?;
        self.show_position()
    }

    pub(super) fn travel(
        &mut self,
        motion: Motion,
        direction: Direction,
        count: &str,
    ) -> Result<()> {
        let (count, thread) = (syntax::count(count)?, self.session.thread());
        let arrival = self.moving(|session| session.travel(&motion, direction, count))?;
        let by_lines = matches!(
            motion,
            Motion::Step | Motion::Next | Motion::Until | Motion::Finish
        );
        if by_lines && matches!(arrival, Arrival::Start | Arrival::End) {
            self.reply.line(format_args!(
                "Thread {thread} has no more lines that way; `undo` goes back"
            ))?;
        }
        let (stop, remark) = match arrival {
            Arrival::Done => ("done", None),
            Arrival::Breakpoint(id) => {
                self.reply.field("breakpoint", id.0);
                ("breakpoint", Some(format!("Breakpoint {id}")))
            }
            Arrival::Watch(id, change) => {
                self.reply.field("breakpoint", id.0);
                (
                    "watch",
                    Some(format!("Watch {id}: {}", self.change(change))),
                )
            }
            Arrival::Undecided(id, error) => {
                self.reply.field("breakpoint", id.0);
                self.reply
                    .note(format_args!("the condition has no value here: {error}"))?;
                ("breakpoint", Some(format!("Breakpoint {id}")))
            }
            Arrival::Start => ("start", Some(self.the_start())),
            Arrival::End => ("end", Some(self.the_end()?)),
            Arrival::Interrupted => ("interrupted", Some("Interrupted".into())),
        };
        self.reply.field("stop", stop);
        self.reply.lines(remark)?;
        self.show_position()?;
        match motion {
            Motion::Instruction => self.show_instruction(),
            _ => Ok(()),
        }
    }

    fn the_start(&self) -> String {
        let stream = (self.session.trace()).stream(self.session.position().moment.stream);
        match stream.map(|stream| stream.origin) {
            _ if self.session.is_what_if() => {
                "The start of the what-if; `rejoin` returns to the recording".into()
            }
            Some(Origin::Fork(at) | Origin::Exec(at)) => {
                format!("The start of this process; `goto {at}` goes to what started it")
            }
            _ => "The start of the recording".into(),
        }
    }

    fn the_end(&mut self) -> Result<String> {
        if let Some(fate) = self.session.fate() {
            self.reply.field("fate", fate.to_string());
            return Ok(format!("The end of the what-if: {fate}"));
        }
        let ending = self.session.ending(self.session.position().moment.stream)?;
        let whole = match self.session.trace().streams() {
            [_] => "the recording",
            _ => "this process",
        };
        let hint = match ending.is_some_and(is_failure) {
            true => "; `panic` goes to the cause",
            false => "",
        };
        Ok(format!(
            "The end of {whole}: {}{hint}",
            words::ending(ending)
        ))
    }

    pub(super) fn until(&mut self, direction: Direction, target: &str) -> Result<()> {
        match target.bytes().all(|byte| byte.is_ascii_digit()) {
            true => self.travel(Motion::Until, direction, target),
            false => self.travel(Motion::UntilAt(target.parse()?), direction, ""),
        }
    }

    pub(super) fn goto(&mut self, target: &str) -> Result<()> {
        let marked = self.known.marks.get(target).copied();
        self.jump(marked.map_or_else(|| target.parse(), Ok)?)
    }

    pub(super) fn start(&mut self, _: &str) -> Result<()> {
        self.reply.line(self.the_start())?;
        self.jump(self.session.first_moment().into())
    }

    pub(super) fn end(&mut self, _: &str) -> Result<()> {
        self.moving(Session::goto_end)?;
        let remark = self.the_end()?;
        self.reply.line(remark)?;
        self.show_position()
    }

    pub(super) fn hit(&mut self, number: &str) -> Result<()> {
        let number: isize = syntax::number(number, "the number of a hit")?;
        let count = self.known.hits.len();
        ensure!(
            count > 0,
            "there are no hits to go to\nhelp: list some with `log` or `output`"
        );
        let index = match number {
            ..0 => count.checked_add_signed(number),
            _ => number.unsigned_abs().checked_sub(1),
        };
        let hit = index.and_then(|index| self.known.hits.get(index).copied());
        self.jump(
            hit.with_context(|| format!("there is no hit {number}: they go from 1 to {count}"))?,
        )
    }

    pub(super) fn mark(&mut self, name: &str) -> Result<()> {
        if name.is_empty() {
            let rows = self
                .known
                .marks
                .iter()
                .map(|(name, at)| [name.clone(), at.to_string()]);
            let rows: Vec<_> = rows.collect();
            let fields = rows.iter().cloned().map(|[name, at]| (name, at.into()));
            self.reply
                .field("marks", fields.collect::<Map<String, Value>>());
            self.reply.lines(rows.is_empty().then_some("No marks"))?;
            return Ok(self.reply.lines(words::table(&rows))?);
        }
        ensure!(
            name.parse::<Position>().is_err(),
            "a mark's name may not look like a moment"
        );
        let position = self.session.position();
        self.known.marks.insert(name.to_owned(), position);
        Ok(self
            .reply
            .line(format_args!("`goto {name}` comes back to {position}"))?)
    }

    pub(super) fn undo(&mut self, _: &str) -> Result<()> {
        if self.known.undo.is_empty() && self.session.is_what_if() {
            return self.rejoin("");
        }
        let &position = self.known.undo.last().context("there is no move to undo")?;
        self.session.goto(position)?;
        self.known.undo.pop();
        self.show_position()
    }

    pub(super) fn when(&mut self, _: &str) -> Result<()> {
        let (position, thread) = (self.session.position(), self.session.thread());
        if self.session.is_what_if() {
            return Ok(self
                .reply
                .line(format_args!("{position}  thread {thread}, in a what-if"))?);
        }
        let percent = self.percent();
        Ok(self.reply.line(format_args!(
            "{position}  thread {thread}, {percent}% of the way through"
        ))?)
    }

    /// How much of the present process lies in the past.
    pub(super) fn percent(&self) -> u64 {
        let first = self.session.first_moment().ticks;
        let whole = self.session.last_moment().ticks.since(first);
        self.session.position().moment.ticks.since(first) * 100 / whole.max(1)
    }

    pub(super) fn process(&mut self, number: &str) -> Result<()> {
        let number: i32 = syntax::number(number, "the number of a process")?;
        let trace = self.session.trace();
        let numbered = trace
            .stream(StreamId(number as u32))
            .map(|stream| stream.id);
        let Some(stream) = numbered.or_else(|| stream_of(trace, Pid(number))) else {
            bail!(reprise_debugger::Error::NoProcess(number.into()));
        };
        self.moving(|session| session.goto_process(stream))?;
        self.show_position()
    }

    /// Says where the session stands, with the source around the selected frame's line.
    pub(super) fn show_position(&mut self) -> Result<()> {
        const CONTEXT: u32 = 2;
        self.listing = None;
        if self.reply.is_json() {
            return Ok(());
        }
        let session = &self.session;
        let (place, index) = (&session.frame().place, session.frame_index());
        if session.position().moment == session.first_moment() && place.function.is_none() {
            return Ok(self.reply.line(format_args!(
                "Nothing has run yet  {DIM}[{}]{DIM:#}",
                session.position()
            ))?);
        }
        let frame = (index > 0).then(|| format!("frame {index}, "));
        self.reply.line(format_args!(
            "{}  {DIM}[{}thread {}, {}]{DIM:#}",
            show::place(place),
            frame.unwrap_or_default(),
            session.thread(),
            session.position(),
        ))?;
        if let (Some(file), Some(line)) = (&place.file, place.line)
            && let Ok(text) = session.binaries().source(file)
        {
            let around = line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT);
            self.reply.lines(show::source(&text, around, Some(line)))?;
        }
        Ok(())
    }
}
