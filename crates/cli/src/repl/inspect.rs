//! The commands that look at the present moment: values, frames, source, threads and processes.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use reprise_abi::ThreadId;
use reprise_debugger::Thread;
use reprise_debuginfo::{Frame, Local, Location, Printed, Style};
use reprise_trace::Origin;
use serde_json::{Value, json};

use super::{Repl, show, syntax};
use crate::say::{BOLD, DIM};
use crate::words;

/// How many lines `list` shows.
const PAGE: u32 = 15;
/// A value that is longer than this is spread over lines by `print`.
const WIDTH: usize = 100;

/// The last lines that `list` has shown.
pub struct Listing {
    file: Arc<Path>,
    first: u32,
}

impl Repl {
    /// How much of a value to show: to a script all, and to a person about a screenful.
    pub(super) fn style(&self) -> Style {
        match self.reply.is_json() {
            true => Style::FULL,
            false => Style {
                limit: 8000,
                ..Style::FULL
            },
        }
    }

    pub(super) fn print(&mut self, arguments: &str) -> Result<()> {
        const MOST_LINES: usize = 60;
        let (letters, expression) = syntax::split_modifier(arguments);
        let (style, is_json, session) = (self.style(), self.reply.is_json(), &mut self.session);
        let spread = Style {
            pretty: true,
            ..style
        };
        let Printed { type_name, text } = session.print(expression, style)?;
        let with_spec = |spec| format!("{{({expression}):{spec}}}");
        let value = match letters {
            "" if text.len() > WIDTH && text.contains('{') && !is_json => {
                let spread = session.print(expression, spread)?.text;
                if spread.lines().count() <= MOST_LINES {
                    spread
                } else {
                    text
                }
            }
            "" | "d" => text,
            "#" => session.print(expression, spread)?.text,
            "s" => session.format(&with_spec(""))?,
            "x" => {
                (session.format(&with_spec("#x"))).or_else(|_| session.format(&with_spec("x?")))?
            }
            "o" => session.format(&with_spec("#o"))?,
            "b" | "t" => session.format(&with_spec("#b"))?,
            _ => bail!("no format `/{letters}`\nhelp: try `/#`, `/s`, `/x`, `/o` or `/b`"),
        };
        self.reply.field("value", value.as_str());
        self.reply.field("type", type_name);
        Ok(self.reply.line(value)?)
    }

    pub(super) fn locals(&mut self, _: &str) -> Result<()> {
        let style = if self.reply.is_json() {
            Style::FULL
        } else {
            Style::BRIEF
        };
        let locals = self.session.locals(style)?;
        let to_json = |Local { name, value, .. }: &Local| json!({"name": name, "type": value.type_name, "value": value.text});
        self.reply
            .field("locals", locals.iter().map(to_json).collect::<Value>());
        self.reply
            .lines(locals.is_empty().then_some("No variables"))?;
        let line = |Local { name, value, .. }: &Local| {
            let type_name = words::clipped(&value.type_name, WIDTH / 2);
            format!(
                "{BOLD}{name}{BOLD:#}{DIM}: {type_name}{DIM:#} = {}",
                value.text
            )
        };
        Ok(self.reply.lines(locals.iter().map(line))?)
    }

    pub(super) fn backtrace(&mut self, arguments: &str) -> Result<()> {
        let frames = self.session.frames();
        let (unfold, frames) = match arguments {
            "" => (!frames.iter().any(|frame| frame.place.is_user), frames),
            "all" | "full" => (true, frames),
            count => (
                true,
                &frames[..frames.len().min(syntax::number(count, "`all` or a count")?)],
            ),
        };
        if self.reply.is_json() {
            self.reply.field("frames", show::frames_json(frames));
            return Ok(());
        }
        let shown = |frame: &Frame| unfold || frame.place.is_user;
        let mut lines = show::stack(frames, self.session.frame_index(), shown);
        // Of a runaway recursion, only the two ends say anything.
        const END: usize = 40;
        if arguments.is_empty() && lines.len() > 3 * END {
            let middle = END..lines.len() - END;
            let gap = format!(
                "       {DIM}… {} more lines; `backtrace all` shows them{DIM:#}",
                middle.len()
            );
            lines.splice(middle, [gap]);
        }
        Ok(self.reply.lines(lines)?)
    }

    pub(super) fn frame(&mut self, index: &str) -> Result<()> {
        if !index.is_empty() {
            let index = syntax::number(index.trim_start_matches('#'), "the number of a frame")?;
            self.session.select_frame(index)?;
        }
        self.show_position()
    }

    pub(super) fn up(&mut self, count: &str) -> Result<()> {
        let outer = self.session.frame_index() + 1..self.session.frames().len();
        self.climb(outer.collect(), count, "this is the outermost frame")
    }

    pub(super) fn down(&mut self, count: &str) -> Result<()> {
        let inner = (0..self.session.frame_index()).rev();
        self.climb(inner.collect(), count, "this is the innermost frame")
    }

    /// Goes along `way` from one of the user's frames to the next, or by any if there is no next.
    fn climb(&mut self, mut way: Vec<usize>, count: &str, at_edge: &'static str) -> Result<()> {
        let is_user = |&index: &usize| self.session.frames()[index].place.is_user;
        if way.iter().any(is_user) {
            way.retain(is_user);
        }
        let count = syntax::count(count)? as usize;
        if count > 0 {
            let index = way.get(count - 1).or(way.last()).context(at_edge)?;
            self.session.select_frame(*index)?;
        }
        self.show_position()
    }

    /// The selected frame's file and line, or else those of `main`.
    fn present_line(&self) -> Result<(Arc<Path>, u32)> {
        let place = &self.session.frame().place;
        let has_source =
            |file: &Arc<Path>| place.is_user || self.session.binaries().source(file).is_ok();
        let here = place.file.clone().filter(has_source).zip(place.line);
        let main = || (self.session.program().main()).map(|main| (main.file, main.line));
        here.or_else(main).context(
            "there is no source here\nhelp: name a file, as in `src/lib.rs:17`, or `step` to your code",
        )
    }

    pub(super) fn present_file(&self) -> Result<Arc<Path>> {
        Ok(self.present_line()?.0)
    }

    pub(super) fn list(&mut self, target: &str) -> Result<()> {
        let program = self.session.program();
        let around = |(file, line): (Arc<Path>, u32)| (file, line.saturating_sub(PAGE / 2));
        let (file, first) = match (target, self.listing.take()) {
            ("", Some(Listing { file, first })) => (file, first.saturating_add(PAGE)),
            ("-", Some(Listing { file, first })) => (file, first.saturating_sub(PAGE)),
            ("" | "-", None) => around(self.present_line()?),
            _ if target.contains('.') && !target.contains(':') => {
                (program.source_file(target.as_ref())?, 1)
            }
            _ => around(match self.location(target)? {
                Location::Line { file, line } => (program.source_file(&file)?, line),
                function => program.resolve(&function).map(|it| (it.file, it.line))?,
            }),
        };
        let first = first.max(1);
        let text = self.session.binaries().source(&file)?;
        let count = text.lines().count();
        if first as usize > count {
            bail!(
                "{} has only {}",
                words::path(&file),
                words::count(count, "line")
            );
        }
        let place = &self.session.frame().place;
        let present = place.line.filter(|_| place.file.as_ref() == Some(&file));
        let page = (1..)
            .zip(text.lines())
            .skip(first as usize - 1)
            .take(PAGE as usize);
        let to_json = |(line, text): (u32, &str)| json!({"line": line, "text": text});
        self.reply
            .field("source", page.map(to_json).collect::<Value>());
        self.reply
            .lines(show::source(&text, first..=first + PAGE - 1, present))?;
        self.listing = Some(Listing { file, first });
        Ok(())
    }

    pub(super) fn threads(&mut self, _: &str) -> Result<()> {
        let (mut objects, mut rows) = (Vec::new(), Vec::new());
        for thread in self.session.threads() {
            let user = thread.frames.iter().find(|frame| frame.place.is_user);
            let place = user
                .or(thread.frames.first())
                .map(|frame| frame.place.clone());
            let place = place.unwrap_or_default();
            let mut object = show::place_json(&place);
            object.insert("thread".into(), thread.id.0.into());
            object.insert("tid".into(), thread.tid.0.into());
            object.insert("state".into(), state(&thread).into());
            objects.push(Value::from(object));
            rows.push((
                thread.id,
                [
                    thread.id.to_string(),
                    format!("tid {}", thread.tid),
                    state(&thread),
                    show::place(&place),
                ],
            ));
        }
        self.reply.field("threads", objects);
        self.pointed_table(rows, self.session.thread())
    }

    pub(super) fn thread(&mut self, number: &str) -> Result<()> {
        if !number.is_empty() {
            let thread = ThreadId(syntax::number(number, "the number of a thread")?);
            self.session.select_thread(thread)?;
        }
        self.show_position()
    }

    pub(super) fn processes(&mut self, _: &str) -> Result<()> {
        let (mut objects, mut rows) = (Vec::new(), Vec::new());
        for stream in self.session.trace().streams() {
            let ending = self.session.ending(stream.id)?;
            let (origin, parent) = match stream.origin {
                Origin::Command => (String::new(), None),
                Origin::Fork(at) => (format!("fork of {}", at.stream), Some(at.stream.0)),
                Origin::Exec(at) => (format!("exec by {}", at.stream), Some(at.stream.0)),
            };
            let command: Vec<_> = stream
                .arguments
                .iter()
                .map(|it| it.to_string_lossy())
                .collect();
            objects.push(json!({
                "process": stream.id.0,
                "pid": stream.pid.0,
                "parent": parent,
                "command": command,
                "ending": words::ending_json(ending),
            }));
            let command = words::clipped(&words::command(&stream.arguments), WIDTH);
            let row = [
                stream.id.to_string(),
                format!("pid {}", stream.pid),
                origin,
                words::ending(ending),
                command,
            ];
            rows.push((stream.id, row));
        }
        self.reply.field("processes", objects);
        self.pointed_table(rows, self.session.position().moment.stream)
    }

    fn pointed_table<K: PartialEq, const N: usize>(
        &mut self,
        rows: Vec<(K, [String; N])>,
        present: K,
    ) -> Result<()> {
        let (keys, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let line = |(key, row)| format!("{} {row}", show::pointer(key == present));
        Ok(self
            .reply
            .lines(keys.into_iter().zip(words::table(&rows)).map(line))?)
    }
}

fn state(thread: &Thread) -> String {
    match thread {
        Thread {
            in_call: true,
            registers,
            ..
        } => {
            format!(
                "in {}",
                reprise_abi::syscall::Call::from_registers(registers)
            )
        }
        Thread {
            is_running: true, ..
        } => "running".into(),
        _ => "ready".into(),
    }
}
