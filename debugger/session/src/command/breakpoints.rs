//! The commands for breakpoints and watches.

use std::path::PathBuf;

use reprise_abi::Address;
use reprise_symbols::Location;
use serde::Serialize;

use super::Reply;
use crate::caveat::as_text;
use crate::{Breakpoint, BreakpointId, Caveat, CaveatKind, Result, Session, Site, Trigger};

/// A breakpoint or a watch, as it is listed.
#[derive(Debug, Serialize)]
#[serde(untagged)]
#[expect(missing_docs, reason = "the fields are those of a `Trigger`")]
pub enum BreakpointRow {
    Code {
        id: BreakpointId,
        #[serde(serialize_with = "as_text")]
        location: Location,
        #[serde(serialize_with = "reprise_words::lossy_path")]
        file: PathBuf,
        line: u32,
        condition: Option<String>,
    },
    Watch {
        id: BreakpointId,
        watch: String,
        #[serde(serialize_with = "as_text")]
        address: Address,
        size: u64,
    },
}

impl From<&Breakpoint> for BreakpointRow {
    fn from(breakpoint: &Breakpoint) -> Self {
        let id = breakpoint.id;
        match breakpoint.trigger.clone() {
            Trigger::Code {
                location,
                site,
                condition,
            } => Self::Code {
                id,
                location,
                file: site.file.to_path_buf(),
                line: site.line,
                condition,
            },
            Trigger::Watch { expression, range } => Self::Watch {
                id,
                watch: expression,
                address: range.start,
                size: range.len(),
            },
        }
    }
}

pub(super) fn added(breakpoint: Breakpoint) -> Reply {
    Reply::Added {
        breakpoint: breakpoint.id,
        row: (&breakpoint).into(),
    }
}

impl Site {
    /// Says so if `location` has come to stand on another line.
    pub fn moved_from(&self, location: &Location) -> Option<String> {
        match *location {
            Location::Line { line, .. } if line != self.line => Some(format!(
                "line {line} has no code, so line {} is used",
                self.line
            )),
            _ => None,
        }
    }

    /// Says so if some of the code at `location` will have no hits.
    pub fn caveat(&self, location: &Location) -> Option<Caveat> {
        let error = self.left_out.as_ref()?.to_string();
        let reason = error.lines().next().unwrap_or_default();
        let text = format!("some of the code at {location} is left out: {reason}");
        Some(Caveat::new(CaveatKind::Unevaluated, text))
    }
}

impl Session {
    pub(super) fn break_at(
        &mut self,
        location: Location,
        condition: Option<&str>,
    ) -> Result<Reply> {
        let breakpoint = self.add_breakpoint(location, condition)?;
        if let Trigger::Code { location, site, .. } = &breakpoint.trigger {
            self.remark_on(location, site);
            let present = self.process.stream();
            if !site.streams.contains(&present) && self.binaries.has_user_code(present)? {
                let other = site.streams[0];
                self.note(format_args!(
                    "that code is in another process; `process {other}` goes there"
                ));
            }
        }
        Ok(added(breakpoint))
    }

    pub(super) fn remark_on(&self, location: &Location, site: &Site) {
        if let Some(note) = site.moved_from(location) {
            self.note(note);
        }
        if let Some(caveat) = site.caveat(location) {
            self.monitor.add_caveat(caveat);
        }
    }

    pub(super) fn delete(&mut self, ids: &[BreakpointId]) -> Result<Reply> {
        ids.iter().try_for_each(|&id| self.remove_breakpoint(id))?;
        Ok(Reply::Deleted { count: ids.len() })
    }
}
