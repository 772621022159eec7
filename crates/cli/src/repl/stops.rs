//! The commands for breakpoints and watches.

use anyhow::{Context, Result, bail};
use reprise_debugger::{Breakpoint, BreakpointId, Trigger};
use reprise_debuginfo::Location;
use serde_json::{Value, json};

use super::{Repl, show, syntax};
use crate::words;

impl Repl {
    /// A location. A bare line is in the selected frame's file, and nothing at all is its line.
    pub(super) fn location(&self, text: &str) -> Result<Location> {
        if !text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(text.parse()?);
        }
        let line = match text {
            "" => self.session.frame().place.line.context(
                "there is no line here\nhelp: give a location, such as `src/main.rs:17` or `main`",
            )?,
            _ => syntax::number(text, "a line number")?,
        };
        let file = self.present_file()?.to_path_buf();
        Ok(Location::Line { file, line })
    }

    pub(super) fn add_breakpoint(&mut self, arguments: &str) -> Result<()> {
        let (location, condition) = syntax::split_condition(arguments)?;
        let location = self.location(location)?;
        let breakpoint = self.session.add_breakpoint(location, condition)?;
        if let Trigger::Code { location, site, .. } = &breakpoint.trigger {
            for remark in show::remarks(location, site) {
                self.reply.note(remark)?;
            }
            let present = self.session.position().moment.stream;
            if !site.streams.contains(&present) && self.session.binaries().has_user_code(present)? {
                let hint = format!("`process {}` goes there", site.streams[0]);
                self.reply
                    .note(format_args!("that code is in another process; {hint}"))?;
            }
        }
        self.announce(&breakpoint)
    }

    pub(super) fn add_watch(&mut self, expression: &str) -> Result<()> {
        let breakpoint = self.session.add_watch(expression)?;
        self.announce(&breakpoint)
    }

    fn announce(&mut self, breakpoint: &Breakpoint) -> Result<()> {
        self.reply.field("breakpoint", breakpoint.id.0);
        Ok(self.reply.line(describe(breakpoint))?)
    }

    pub(super) fn delete(&mut self, numbers: &str) -> Result<()> {
        let parse = |word| syntax::number(word, "the number of a breakpoint").map(BreakpointId);
        let ids: Vec<_> = match numbers {
            "" => self.session.breakpoints().map(|it| it.id).collect(),
            _ => numbers
                .split_whitespace()
                .map(parse)
                .collect::<Result<_>>()?,
        };
        for &id in &ids {
            self.session.remove_breakpoint(id)?;
        }
        Ok(self.reply.line(format_args!(
            "Deleted {}",
            words::count(ids.len(), "breakpoint")
        ))?)
    }

    pub(super) fn info(&mut self, topic: &str) -> Result<()> {
        let is = |name: &str| name.starts_with(topic);
        match () {
            () if is("breakpoints") => self.list_breakpoints(),
            () if is("locals") || is("args") => self.locals(""),
            () if is("threads") => self.threads(""),
            () if is("registers") => self.registers(""),
            () if is("processes") || is("inferiors") => self.processes(""),
            () => bail!(
                "no topic `{topic}`\nhelp: try `breakpoints`, `locals`, `threads` or `registers`"
            ),
        }
    }

    fn list_breakpoints(&mut self) -> Result<()> {
        let all = || self.session.breakpoints();
        self.reply
            .field("breakpoints", all().map(to_json).collect::<Value>());
        self.reply
            .lines(all().next().is_none().then_some("No breakpoints"))?;
        Ok(self.reply.lines(all().map(describe))?)
    }
}

fn to_json(Breakpoint { id, trigger }: &Breakpoint) -> Value {
    match trigger {
        Trigger::Code {
            location,
            site,
            condition,
        } => json!({
            "id": id.0,
            "location": location.to_string(),
            "file": site.file.to_string_lossy(),
            "line": site.line,
            "condition": condition,
        }),
        Trigger::Watch { expression, range } => json!({
            "id": id.0,
            "watch": expression,
            "address": range.start.to_string(),
            "size": range.len(),
        }),
    }
}

fn describe(Breakpoint { id, trigger }: &Breakpoint) -> String {
    match trigger {
        Trigger::Code {
            location,
            site,
            condition,
        } => {
            let mut text = format!(
                "Breakpoint {id} at {}:{}",
                words::path(&site.file),
                site.line
            );
            if let Location::Function(path) = location {
                text += &format!(" ({path})");
            }
            text + &condition
                .as_ref()
                .map(|it| format!(" if {it}"))
                .unwrap_or_default()
        }
        Trigger::Watch { expression, range } => {
            let size = words::count(range.len() as usize, "byte");
            format!("Watch {id} on {expression} ({size} at {})", range.start)
        }
    }
}
