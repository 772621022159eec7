//! The commands for breakpoints.

use anyhow::{Context, Result, bail};
use reprise_debugger::{Breakpoint, BreakpointId};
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
        let breakpoint = self.session.add_breakpoint(location, condition)?.clone();
        let Breakpoint {
            id, location, site, ..
        } = &breakpoint;
        for remark in show::remarks(location, site) {
            self.reply.note(remark)?;
        }
        if !site
            .streams
            .contains(&self.session.position().moment.stream)
        {
            let stream = site.streams[0];
            self.reply.note(format_args!(
                "that code is in another process; `process {stream}` goes there"
            ))?;
        }
        self.reply.field("breakpoint", id.0);
        Ok(self
            .reply
            .line(format_args!("Breakpoint {id} at {}", describe(&breakpoint)))?)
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
        let to_json = |breakpoint: &Breakpoint| {
            json!({
                "id": breakpoint.id.0,
                "location": breakpoint.location.to_string(),
                "file": breakpoint.site.file.to_string_lossy(),
                "line": breakpoint.site.line,
                "condition": breakpoint.condition,
            })
        };
        let all = || self.session.breakpoints();
        self.reply
            .field("breakpoints", all().map(to_json).collect::<Value>());
        self.reply
            .lines(all().next().is_none().then_some("No breakpoints"))?;
        Ok(self
            .reply
            .lines(all().map(|it| format!("{:>3}  {}", it.id, describe(it))))?)
    }
}

fn describe(breakpoint: &Breakpoint) -> String {
    let mut text = format!(
        "{}:{}",
        show::file(&breakpoint.site.file),
        breakpoint.site.line
    );
    if let Location::Function(path) = &breakpoint.location {
        text += &format!(" ({path})");
    }
    if let Some(condition) = &breakpoint.condition {
        text += &format!(" if {condition}");
    }
    text
}
