//! `list`, and the file that a command means if it names none.

use std::path::Path;
use std::sync::Arc;

use reprise_symbols::Location;
use reprise_words as words;
use serde::Serialize;

use super::syntax;
use crate::command_state::Page;
use crate::error::refuse;
use crate::{Result, Session};

/// How many lines `list` shows.
const PAGE: u32 = 15;

/// Some lines of a source file.
#[derive(Debug, Default, Serialize)]
pub struct SourcePage {
    /// In order.
    pub source: Vec<SourceLine>,
    /// The selected frame's line, if it is in this file.
    #[serde(skip)]
    pub present: Option<u32>,
}

/// A line of source.
#[derive(Debug, Serialize)]
pub struct SourceLine {
    /// Its number, from 1.
    pub line: u32,
    /// Without its end.
    pub text: String,
}

impl SourceLine {
    pub(super) fn all(text: &str) -> impl Iterator<Item = Self> {
        let line = |(line, text): (u32, &str)| Self {
            line,
            text: text.into(),
        };
        (1..).zip(text.lines()).map(line)
    }
}

impl Session {
    /// The selected frame's line and the `context` lines on either side, if the trace has them.
    pub fn source_around(&self, context: u32) -> SourcePage {
        let place = &self.frame().place;
        let text = (place.file.as_ref()).and_then(|file| self.binaries.source(file).ok());
        let (text, present) = (text.unwrap_or_default(), place.line);
        let is_near = |it: &SourceLine| present.is_some_and(|at| at.abs_diff(it.line) <= context);
        let source = SourceLine::all(&text).filter(is_near).collect();
        SourcePage { source, present }
    }

    /// The selected frame's file and line, or else those of `main`.
    pub(super) fn present_line(&self) -> Result<(Arc<Path>, u32)> {
        let place = &self.frame().place;
        let has_source = |file: &Arc<Path>| place.is_user || self.binaries.source(file).is_ok();
        let here = place.file.clone().filter(has_source).zip(place.line);
        match here.or_else(|| self.program().main().map(|main| (main.file, main.line))) {
            Some(line) => Ok(line),
            None => refuse!(
                "there is no source here\n\
                 help: name a file, as in `src/lib.rs:17`, or `step` to your code"
            ),
        }
    }

    /// A location. A bare line is in the selected frame's file, and nothing at all is its line.
    pub(super) fn location(&self, text: &str) -> Result<Location> {
        let line = match (text, self.frame().place.line) {
            _ if !text.bytes().all(|byte| byte.is_ascii_digit()) => return Ok(text.parse()?),
            ("", Some(line)) => line,
            ("", None) => refuse!(
                "there is no line here\nhelp: give a location, such as `src/main.rs:17` or `main`"
            ),
            _ => syntax::number(text, "a line number")?,
        };
        let file = self.present_line()?.0.to_path_buf();
        Ok(Location::Line { file, line })
    }

    pub(super) fn list(&mut self, target: &str) -> Result<SourcePage> {
        let (last, program) = (self.commands.page.take(), self.program());
        let around = |(file, line): (Arc<Path>, u32)| (file, line.saturating_sub(PAGE / 2));
        let (file, first) = match (target, last) {
            ("", Some(Page { file, first })) => (file, first.saturating_add(PAGE)),
            ("-", Some(Page { file, first })) => (file, first.saturating_sub(PAGE)),
            ("" | "-", None) => around(self.present_line()?),
            _ if target.contains('.') && !target.contains(':') => {
                (program.source_file(target.as_ref())?, 1)
            }
            _ => around(match self.location(target)? {
                Location::Line { file, line } => (program.source_file(&file)?, line),
                function => program.resolve(&function).map(|it| (it.file, it.line))?,
            }),
        };
        let (first, text) = (first.max(1), self.binaries.source(&file)?);
        match (text.lines().count(), words::path(&file)) {
            (0, name) => refuse!(
                "the trace has no text of {name}, which had changed since the build\n\
                 help: build and record it again"
            ),
            (count, name) if count < first as usize => {
                refuse!("{name} has only {}", words::count(count, "line"))
            }
            _ => {}
        }
        let place = &self.frame().place;
        let lines = SourceLine::all(&text).skip(first as usize - 1);
        let page = SourcePage {
            source: lines.take(PAGE as usize).collect(),
            present: place.line.filter(|_| place.file.as_ref() == Some(&file)),
        };
        self.commands.page = Some(Page { file, first });
        Ok(page)
    }
}
