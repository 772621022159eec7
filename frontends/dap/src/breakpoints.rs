//! Breakpoints on lines, functions and data. Each request replaces a whole set of them.

use std::mem;

use anyhow::{Context, Result, anyhow, ensure};
use reprise_debugger::command::{Command, Reply};
use reprise_debugger::types::Location;
use reprise_debugger::{BreakpointId, PrintPoint, Selection, Trigger};
use serde::{Deserialize, Serialize};

use super::debuggee::Debuggee;
use super::logpoints::Logpoint;
use super::protocol::{Body, Breakpoint};
use super::sources::Source;

/// The one kind of exception that there is to stop at.
pub const FAILURE_FILTER: &str = "failure";

#[derive(Deserialize)]
pub struct InFile {
    source: Source,
    #[serde(flatten)]
    set: Set<OnLine>,
}

#[derive(Deserialize)]
pub struct Set<T> {
    #[serde(default = "Vec::new")]
    breakpoints: Vec<Requested<T>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Requested<T> {
    #[serde(flatten)]
    target: T,
    condition: Option<String>,
    hit_condition: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnLine {
    line: u32,
    log_message: Option<String>,
}

#[derive(Deserialize)]
pub struct OnFunction {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OnData {
    data_id: String,
    access_type: Option<String>,
}

#[derive(Deserialize)]
pub struct Filters {
    filters: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataQuery {
    variables_reference: Option<usize>,
    frame_id: Option<usize>,
    name: String,
}

/// A `dataId`: an expression, and where it has the meaning that the user saw.
#[derive(Serialize, Deserialize)]
struct DataId {
    expression: String,
    at: Selection,
}

impl<T> Requested<T> {
    fn condition(&self) -> Result<Option<String>> {
        ensure!(
            filled(self.hit_condition.as_deref()).is_none(),
            "hit counts are not supported\nhelp: make it a logpoint, and `hit N` goes to any hit"
        );
        Ok(filled(self.condition.as_deref()).map(Into::into))
    }
}

/// Some editors send an empty text for none.
fn filled(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.trim().is_empty())
}

/// The protocol has no error for one of a set, only a breakpoint that is not verified.
fn or_refusal(outcome: Result<Breakpoint>) -> Breakpoint {
    outcome.unwrap_or_else(|error| Breakpoint {
        message: Some(format!("{error:#}")),
        ..Breakpoint::default()
    })
}

fn response(outcomes: impl Iterator<Item = Result<Breakpoint>>) -> Body {
    let breakpoints = outcomes.map(or_refusal).collect();
    Body::Breakpoints { breakpoints }
}

impl Debuggee {
    pub fn set_line_breakpoints(&mut self, InFile { source, set }: InFile) -> Result<Body> {
        let (file, has_changed) = self.sources.recorded(&self.session, &source)?;
        let old = self.breakpoints.by_file.remove(&file);
        self.remove(old.unwrap_or_default());
        let mut logpoints = Vec::new();
        let add = |wanted: Requested<OnLine>| {
            let location = Location::Line {
                file: file.clone(),
                line: (wanted.target.line).saturating_add(1 - self.editor.first_line),
            };
            let condition = wanted.condition()?;
            let mut added = Breakpoint::verified(None);
            if let Some(message) = filled(wanted.target.log_message.as_deref()) {
                let point = PrintPoint::new(location, message, condition.as_deref())?;
                let site = self.session.site_of(&point)?;
                added.line = Some(self.editor.line(site.line));
                logpoints.push(Logpoint {
                    key: (site.line, message.into(), condition),
                    unprinted: Some((point, site)),
                });
            } else {
                added = self.add(Command::Break(location, condition))?;
            }
            if has_changed {
                let note = "this file has changed; the line is taken as it was recorded";
                added.message = Some(note.into());
            }
            Ok(added)
        };
        let breakpoints: Vec<_> = (set.breakpoints.into_iter().map(add).map(or_refusal)).collect();
        self.breakpoints.logpoints.replace(&file, logpoints);
        let ids = breakpoints.iter().filter_map(|it| it.id).collect();
        self.breakpoints.by_file.insert(file, ids);
        Ok(Body::Breakpoints { breakpoints })
    }

    pub fn set_function_breakpoints(&mut self, set: Set<OnFunction>) -> Body {
        let old = mem::take(&mut self.breakpoints.on_functions);
        self.remove(old);
        response(set.breakpoints.iter().map(|wanted| {
            let location = wanted.target.name.parse()?;
            let added = self.add(Command::Break(location, wanted.condition()?))?;
            self.breakpoints.on_functions.extend(added.id);
            Ok(added)
        }))
    }

    pub fn set_exception_breakpoints(&mut self, Filters { filters }: &Filters) -> Body {
        self.breakpoints.passes_failure = !filters.iter().any(|it| it == FAILURE_FILTER);
        response(filters.iter().map(|filter| {
            ensure!(filter == FAILURE_FILTER, "there is no filter `{filter}`");
            Ok(Breakpoint::verified(None))
        }))
    }

    /// Carries out a `Break` or a `Watch`.
    fn add(&mut self, command: Command) -> Result<Breakpoint> {
        let answer = self.session.answer(command)?;
        let Reply::Added { added, .. } = answer.value else {
            unreachable!("the command adds a breakpoint");
        };
        let mut breakpoint = Breakpoint::verified(Some(added.id));
        breakpoint.message = (!answer.notes.is_empty()).then(|| answer.notes.join("\n"));
        if let Trigger::Code {
            location,
            file,
            line,
            ..
        } = added.trigger
        {
            breakpoint.line = Some(self.editor.line(line));
            if let Location::Function(_) = location {
                breakpoint.source = self.sources.describe(&self.session, &file);
            }
        }
        Ok(breakpoint)
    }

    fn remove(&mut self, ids: impl IntoIterator<Item = BreakpointId>) {
        for id in ids {
            // The console's `delete` may have been quicker.
            let _ = self.session.answer(Command::Delete(vec![id]));
        }
    }

    pub fn data_breakpoint_info(&mut self, query: &DataQuery) -> Result<Body> {
        let expression = match query.variables_reference.filter(|&it| it != 0) {
            Some(container) => self.expression_in(container, &query.name)?,
            None => {
                self.select_frame(query.frame_id)?;
                Some(query.name.clone())
            }
        };
        let expression = expression.ok_or(anyhow!("no expression names `{}`", query.name));
        let watchable = expression.and_then(|expression| {
            self.session.check_watch(&expression)?;
            let at = self.session.selection();
            Ok(DataId { expression, at })
        });
        Ok(match watchable {
            Ok(data) => Body::DataBreakpointInfo {
                data_id: Some(serde_json::to_string(&data)?),
                description: data.expression,
                access_types: Some(["write"]),
            },
            Err(error) => Body::DataBreakpointInfo {
                data_id: None,
                description: format!("{error:#}"),
                access_types: None,
            },
        })
    }

    pub fn set_data_breakpoints(&mut self, set: Set<OnData>) -> Body {
        let mut old = mem::take(&mut self.breakpoints.by_data_id);
        let body = response(set.breakpoints.into_iter().map(|wanted| {
            ensure!(
                wanted.condition()?.is_none(),
                "a data breakpoint takes no condition\nhelp: `history EXPR` lists every value"
            );
            let data_id = wanted.target.data_id;
            let is_write = wanted.target.access_type.is_none_or(|it| it == "write");
            ensure!(is_write, "only writes can be watched");
            let known = old.remove(&data_id);
            let mut id = known.or_else(|| self.breakpoints.by_data_id.get(&data_id).copied());
            if id.is_none() {
                // The editor may have moved on since it asked about the data.
                let data = serde_json::from_str(&data_id);
                let DataId { expression, at } = data.context("that is no dataId of ours")?;
                id = self.add(Command::Watch(expression, Some(at)))?.id;
            }
            (self.breakpoints.by_data_id).extend(id.map(|id| (data_id, id)));
            Ok(Breakpoint::verified(id))
        }));
        self.remove(old.into_values());
        body
    }
}
