//! The lists that the page can ask for, and the commands that fill them.

use anyhow::Result;
use reprise_debugger::command::{Command, Row, Update};
use reprise_debugger::types::{Channel, Location};
use reprise_debugger::{PrintPoint, Selection, Session};
use serde::Deserialize;

use crate::listing::{Listing, Listings};
use crate::run::Run;

/// A print point, as the user has entered it.
#[derive(Deserialize)]
pub struct PrintForm {
    file: String,
    line: u32,
    format: String,
    condition: String,
}

impl PrintForm {
    pub fn parse(&self) -> Result<PrintPoint> {
        let location = Location::Line {
            file: self.file.as_str().into(),
            line: self.line,
        };
        let condition = Some(self.condition.trim()).filter(|text| !text.is_empty());
        Ok(PrintPoint::new(location, &self.format, condition)?)
    }
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Query {
    /// A point that is not in this build keeps its place in the list, and so its colour.
    Prints {
        points: Vec<Option<PrintForm>>,
    },
    Output,
    History {
        at: Selection,
        expression: String,
    },
}

impl Query {
    pub fn start(self, run: &Run, listings: &mut Listings) -> u64 {
        let worker = match self {
            Self::Output => &run.annotator,
            _ => &run.lister,
        };
        listings.start(worker, &run.timeline, |it, out| self.fill(it, out))
    }

    /// Puts the rows and the notes of a command in a listing.
    fn fill(self, session: &mut Session, out: &Listing) -> Result<()> {
        let mut sites = Vec::new();
        let command = match self {
            Self::Output => Command::Output(String::new()),
            Self::History { at, expression } => {
                session.select(&at)?;
                Command::History(expression)
            }
            Self::Prints { points } => {
                let mut usable = Vec::new();
                for (series, form) in (0..=u8::MAX).zip(points) {
                    let Some(form) = form else { continue };
                    match form.parse().and_then(|it| Ok((session.site_of(&it)?, it))) {
                        Ok((site, point)) => {
                            usable.push(point);
                            sites.push((site, series));
                        }
                        // A point that is wrong for this run is left out, and the others still print.
                        Err(error) => out.note(format!("line {}: {error}", form.line)),
                    }
                }
                Command::Log(usable, None)
            }
        };
        let series = |row: &Row| match row {
            Row::Hit(hit) => (sites.iter())
                .find(|(site, _)| site.line == hit.line && site.file == hit.file)
                .map_or(0, |&(_, series)| series),
            Row::Output(line) => (line.channel == Channel::Stderr).into(),
            Row::Value(_) | Row::Call(_) => 0,
        };
        session.execute(command, &mut |update| match update {
            Update::Note(text) => {
                out.note(text);
                Ok(())
            }
            Update::Rows(_, rows) => rows.iter().try_for_each(|row| out.push(row, series(row))),
        })?;
        Ok(())
    }
}
