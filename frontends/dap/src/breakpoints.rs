//! Breakpoints on lines, functions and data. Each request replaces a whole set of them.

use std::mem;

use anyhow::{Context, Result, anyhow, ensure};
use reprise_debugger::types::{Location, ThreadId};
use reprise_debugger::{BreakpointId, Position, Site, Trigger};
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
    position: String,
    thread: ThreadId,
    frame: usize,
}

impl<T> Requested<T> {
    fn condition(&self) -> Result<Option<&str>> {
        ensure!(
            filled(self.hit_condition.as_deref()).is_none(),
            "hit counts are not supported\nhelp: make it a logpoint, and `hit N` goes to any hit"
        );
        Ok(filled(self.condition.as_deref()))
    }
}

/// Some editors send an empty text for none.
fn filled(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.trim().is_empty())
}

fn response(outcomes: impl IntoIterator<Item = Result<Breakpoint>>) -> Body {
    let refusal = |error| Breakpoint {
        message: Some(format!("{error:#}")),
        ..Breakpoint::default()
    };
    let all = outcomes.into_iter().map(|it| it.unwrap_or_else(refusal));
    Body::Breakpoints {
        breakpoints: all.collect(),
    }
}

impl Debuggee {
    pub fn set_line_breakpoints(&mut self, InFile { source, set }: InFile) -> Result<Body> {
        let file = self.sources.recorded(self.console.session(), &source)?;
        let old = self.breakpoints.by_file.remove(&file.path);
        self.remove(old.unwrap_or_default());
        let (mut ids, mut logpoints, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
        for wanted in set.breakpoints {
            let location = Location::Line {
                file: file.path.clone(),
                line: (wanted.target.line).saturating_add(1 - self.editor.first_line),
            };
            let outcome = wanted.condition().and_then(|condition| {
                let Some(message) = filled(wanted.target.log_message.as_deref()) else {
                    return self.add(location, condition, &mut ids);
                };
                let (logpoint, site) =
                    Logpoint::new(self.session(), location.clone(), message, condition)?;
                logpoints.push(logpoint);
                Ok(self.confirm(None, &location, &site))
            });
            outcomes.push(outcome.map(|mut breakpoint| {
                if file.has_changed {
                    let note = "this file has changed; the line is taken as it was recorded";
                    breakpoint.message = Some(note.into());
                }
                breakpoint
            }));
        }
        self.breakpoints.logpoints.replace(&file.path, logpoints);
        self.breakpoints.by_file.insert(file.path, ids);
        Ok(response(outcomes))
    }

    pub fn set_function_breakpoints(&mut self, set: Set<OnFunction>) -> Body {
        let old = mem::take(&mut self.breakpoints.on_functions);
        self.remove(old);
        let mut ids = Vec::new();
        let add = |wanted: Requested<OnFunction>| {
            self.add(wanted.target.name.parse()?, wanted.condition()?, &mut ids)
        };
        let body = response(set.breakpoints.into_iter().map(add));
        self.breakpoints.on_functions = ids;
        body
    }

    pub fn set_exception_breakpoints(&mut self, Filters { filters }: &Filters) -> Body {
        self.stop_policy.stops_at_failure = filters.iter().any(|it| it == FAILURE_FILTER);
        response(filters.iter().map(|filter| {
            ensure!(filter == FAILURE_FILTER, "there is no filter `{filter}`");
            Ok(Breakpoint::verified(None))
        }))
    }

    fn add(
        &mut self,
        location: Location,
        condition: Option<&str>,
        ids: &mut Vec<BreakpointId>,
    ) -> Result<Breakpoint> {
        let breakpoint = self.session_mut().add_breakpoint(location, condition)?;
        ids.push(breakpoint.id);
        Ok(match &breakpoint.trigger {
            Trigger::Code { location, site, .. } => {
                self.confirm(Some(breakpoint.id), location, site)
            }
            _ => Breakpoint::verified(Some(breakpoint.id)),
        })
    }

    fn confirm(&self, id: Option<BreakpointId>, location: &Location, site: &Site) -> Breakpoint {
        let caveat = site.caveat(location).map(|caveat| caveat.text);
        let remarks: Vec<_> = site
            .moved_from(location)
            .into_iter()
            .chain(caveat)
            .collect();
        let is_function = matches!(location, Location::Function(_));
        Breakpoint {
            verified: true,
            id,
            line: Some(self.editor.line(site.line)),
            source: is_function
                .then(|| self.sources.describe(self.session(), &site.file))
                .flatten(),
            message: (!remarks.is_empty()).then(|| remarks.join("\n")),
        }
    }

    fn remove(&mut self, ids: impl IntoIterator<Item = BreakpointId>) {
        for id in ids {
            // The console's `delete` may have been quicker.
            let _ = self.session_mut().remove_breakpoint(id);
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
        let session = self.session();
        let watchable = expression.and_then(|expression| {
            session.locate(&expression)?;
            Ok(DataId {
                expression,
                position: session.position().to_string(),
                thread: session.thread(),
                frame: session.frame_index(),
            })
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
            let OnData {
                data_id,
                access_type,
            } = wanted.target;
            ensure!(
                access_type.is_none_or(|it| it == "write"),
                "only writes can be watched"
            );
            let known = old.remove(&data_id);
            let known = known.or_else(|| self.breakpoints.by_data_id.get(&data_id).copied());
            let id = known.map_or_else(|| self.watch(&data_id), Ok)?;
            self.breakpoints.by_data_id.insert(data_id, id);
            Ok(Breakpoint::verified(Some(id)))
        }));
        self.remove(old.into_values());
        body
    }

    /// The editor may have moved on since it asked about the data, or have disabled it meanwhile.
    fn watch(&mut self, data_id: &str) -> Result<BreakpointId> {
        let data: DataId = serde_json::from_str(data_id).context("that is no dataId of ours")?;
        let session = self.session_mut();
        let (here, there) = (session.position(), data.position.parse::<Position>()?);
        let watch = (|| {
            session.goto(there)?;
            session.select_thread(data.thread)?;
            session.select_frame(data.frame)?;
            session.add_watch(&data.expression)
        })();
        session.goto(here)?;
        Ok(watch?.id)
    }
}
