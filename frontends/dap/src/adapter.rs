//! Hands each request to the code that answers it.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::breakpoints::FAILURE_FILTER;
use super::debuggee::{Breakpoints, Debuggee, FollowUp};
use super::editor::{Editor, Store};
use super::handles::Handles;
use super::job_queue::JobQueue;
use super::launch::Launch;
use super::protocol::{self, Body};
use super::sources::Sources;
use super::wire::{self, Request};

pub struct Adapter {
    editor: Editor,
    /// `None` until `launch`.
    debuggee: Option<Debuggee>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Initialize {
    lines_start_at1: Option<bool>,
    columns_start_at1: Option<bool>,
    path_format: Option<String>,
    supports_progress_reporting: Option<bool>,
}

impl Adapter {
    pub fn new(job_queue: Arc<JobQueue>, store: Box<dyn Store>) -> Self {
        let editor = Editor {
            progress: Rc::default(),
            job_queue,
            store: store.into(),
            first_line: 1,
            first_column: 1,
        };
        Self {
            editor,
            debuggee: None,
        }
    }

    pub fn serve(&mut self, request: &Request) {
        self.editor.progress.begin(request.seq);
        let outcome = self.answer(request);
        wire::respond(request, outcome);
        if let Some(debuggee) = &mut self.debuggee {
            debuggee.follow_up();
        }
        self.editor.progress.end();
        self.editor.job_queue.finish();
    }

    fn answer(&mut self, request: &Request) -> Result<Body> {
        match (request.command.as_str(), &mut self.debuggee) {
            ("initialize", _) => self.initialize(request.arguments()?),
            ("launch", None) => self.launch(&request.arguments()?),
            ("launch", Some(_)) => bail!("a trace is open already"),
            ("attach", _) => bail!("there is no attaching to a process\nhelp: use `launch`"),
            ("disconnect", _) => {
                self.debuggee = None;
                Ok(Body::Absent)
            }
            ("threads", None) => Ok(Body::Threads { threads: vec![] }),
            (_, debuggee) => {
                let debuggee = debuggee.as_mut();
                (debuggee.context("no trace is open\nhelp: `launch` comes first")?).answer(request)
            }
        }
    }

    fn initialize(&mut self, arguments: Initialize) -> Result<Body> {
        ensure!(
            arguments.path_format.is_none_or(|format| format == "path"),
            "only the path format `path` is supported"
        );
        let editor = &mut self.editor;
        editor.first_line = arguments.lines_start_at1.unwrap_or(true).into();
        editor.first_column = arguments.columns_start_at1.unwrap_or(true).into();
        let shows_progress = arguments.supports_progress_reporting == Some(true);
        editor.progress.is_wanted.set(shows_progress);
        Ok(Body::Capabilities(serde_json::json!({
            "supportsConfigurationDoneRequest": true,
            "supportsStepBack": true,
            "supportsFunctionBreakpoints": true,
            "supportsConditionalBreakpoints": true,
            "supportsDataBreakpoints": true,
            "supportsLogPoints": true,
            "supportsEvaluateForHovers": true,
            "supportsClipboardContext": true,
            "supportsDelayedStackTraceLoading": true,
            "supportsExceptionInfoRequest": true,
            "supportsCancelRequest": true,
            "exceptionBreakpointFilters": [{
                "filter": FAILURE_FILTER,
                "label": "The failure",
                "description": "Stop at what made the run fail, and not at its end",
                "default": true,
            }],
        })))
    }

    fn launch(&mut self, launch: &Launch) -> Result<Body> {
        let mut session = launch.open(&self.editor)?;
        let progress = self.editor.progress.clone();
        session.on_progress(move |share| progress.report("Replaying", Some(share)));
        self.editor.job_queue.attach(session.interrupter());
        self.debuggee = Some(Debuggee {
            editor: self.editor.clone(),
            session,
            sources: Sources::default(),
            breakpoints: Breakpoints::default(),
            frames: Handles::default(),
            containers: Handles::default(),
            stops_on_entry: launch.stop_on_entry == Some(true),
            only_runs: launch.no_debug == Some(true),
            has_started: false,
            failure: None,
            returned: None,
            pending: Some(FollowUp::Greet),
        });
        Ok(Body::Absent)
    }
}

impl Debuggee {
    fn answer(&mut self, request: &Request) -> Result<Body> {
        if let Some((motion, direction)) = protocol::motion(&request.command) {
            return self.accept_motion(motion, direction, &request.arguments()?);
        }
        match request.command.as_str() {
            "setBreakpoints" => self.set_line_breakpoints(request.arguments()?),
            "setFunctionBreakpoints" => Ok(self.set_function_breakpoints(request.arguments()?)),
            "dataBreakpointInfo" => self.data_breakpoint_info(&request.arguments()?),
            "setDataBreakpoints" => Ok(self.set_data_breakpoints(request.arguments()?)),
            "setExceptionBreakpoints" => Ok(self.set_exception_breakpoints(&request.arguments()?)),
            "configurationDone" => Ok(self.accept_configuration()),
            "exceptionInfo" => self.exception_info(),
            "threads" => self.threads(),
            "stackTrace" => self.stack_trace(&request.arguments()?),
            "source" => (self.sources).text(&self.session, &request.arguments()?),
            "scopes" => self.scopes(&request.arguments()?),
            "variables" => self.variables(&request.arguments()?),
            "evaluate" => self.evaluate(&request.arguments()?),
            "why" => self.why(&request.arguments()?),
            other => bail!("`{other}` is not supported"),
        }
    }
}
