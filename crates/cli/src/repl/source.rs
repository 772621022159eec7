//! `list`, and the file that a command means if it names none.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use reprise_debuginfo::Location;
use serde_json::{Value, json};

use super::{Repl, show};
use crate::words;

/// How many lines `list` shows.
const PAGE: u32 = 15;

/// The last lines that `list` has shown.
pub struct Listing {
    file: Arc<Path>,
    first: u32,
}

impl Repl {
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
        if count == 0 {
            bail!(
                "the trace has no text of {}, which had changed since the build\n\
                 help: build and record it again",
                words::path(&file)
            );
        }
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
}
