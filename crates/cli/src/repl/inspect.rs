//! The commands that look at the present thread's frames, and the values in them.

use anyhow::{Context, Result, bail};
use reprise_debuginfo::{Frame, Local, Printed, Style};
use serde_json::{Value, json};

use super::{Repl, show, syntax};
use crate::say::{BOLD, DIM};
use crate::words;

/// A value that is longer than this is spread over lines by `print`.
const WIDTH: usize = 100;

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
        let to_json = |Local { name, value, .. }: &Local| {
            json!({
                "name": name,
                "type": value.type_name,
                "value": value.text,
            })
        };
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
}
