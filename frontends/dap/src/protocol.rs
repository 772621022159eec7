//! The protocol's names, and the bodies of its responses and events.
//! A field that is `None` is not sent.

use reprise_debugger::Direction::{self, Backward, Forward};
use reprise_debugger::types::ThreadId;
use reprise_debugger::{BreakpointId, Motion};
use serde::Serialize;

/// The motion that a request asks for, if it asks for one.
pub fn motion(command: &str) -> Option<(Motion, Direction)> {
    Some(match command {
        "continue" => (Motion::Continue, Forward),
        "reverseContinue" => (Motion::Continue, Backward),
        "next" => (Motion::Next, Forward),
        "stepBack" => (Motion::Next, Backward),
        "stepIn" => (Motion::Step, Forward),
        "stepOut" => (Motion::Finish, Forward),
        _ => return None,
    })
}

/// The body of a response.
#[derive(Clone, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Body {
    /// No body at all. Helix takes an empty one for malformed, unless the request has failed.
    Absent,
    Error {},
    Capabilities(serde_json::Value),
    Breakpoints {
        breakpoints: Vec<Breakpoint>,
    },
    DataBreakpointInfo {
        data_id: Option<String>,
        description: String,
        access_types: Option<[&'static str; 1]>,
    },
    Continue {
        all_threads_continued: bool,
    },
    ExceptionInfo {
        exception_id: &'static str,
        description: String,
        break_mode: &'static str,
    },
    Threads {
        threads: Vec<Thread>,
    },
    StackTrace {
        stack_frames: Vec<StackFrame>,
        total_frames: usize,
    },
    Source {
        content: String,
    },
    Scopes {
        scopes: [Scope; 1],
    },
    Variables {
        variables: Vec<Variable>,
    },
    Evaluate {
        result: String,
        r#type: Option<String>,
        #[serde(flatten)]
        children: Children,
    },
}

#[derive(Serialize)]
#[serde(
    tag = "event",
    content = "body",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Event<'a> {
    Initialized {},
    Exited {
        exit_code: i32,
    },
    Terminated {},
    Thread {
        reason: &'a str,
        thread_id: ThreadId,
    },
    Continued {
        thread_id: ThreadId,
        all_threads_continued: bool,
    },
    Stopped {
        reason: &'a str,
        description: Option<&'a str>,
        text: Option<&'a str>,
        hit_breakpoint_ids: Option<[BreakpointId; 1]>,
        thread_id: ThreadId,
        all_threads_stopped: bool,
    },
    Output {
        category: &'a str,
        output: &'a str,
        source: Option<&'a Source>,
        line: Option<u32>,
    },
    ProgressStart {
        progress_id: String,
        percentage: Option<u8>,
        title: &'a str,
        cancellable: bool,
    },
    ProgressUpdate {
        progress_id: String,
        percentage: Option<u8>,
    },
    ProgressEnd {
        progress_id: String,
    },
}

#[derive(Clone, Default, Serialize)]
pub struct Breakpoint {
    pub verified: bool,
    pub id: Option<BreakpointId>,
    pub line: Option<u32>,
    pub source: Option<Source>,
    pub message: Option<String>,
}

impl Breakpoint {
    pub fn verified(id: Option<BreakpointId>) -> Self {
        Self {
            verified: true,
            id,
            ..Self::default()
        }
    }
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub name: String,
    pub path: String,
    pub source_reference: Option<usize>,
    pub origin: Option<&'static str>,
    pub presentation_hint: Option<&'static str>,
}

#[derive(Clone, Serialize)]
pub struct Thread {
    pub id: ThreadId,
    pub name: String,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StackFrame {
    pub id: usize,
    pub name: String,
    pub source: Option<Source>,
    pub line: u32,
    pub column: u32,
    pub presentation_hint: &'static str,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub name: &'static str,
    pub presentation_hint: &'static str,
    pub variables_reference: usize,
    pub expensive: bool,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub r#type: Option<String>,
    pub evaluate_name: Option<String>,
    #[serde(flatten)]
    pub children: Children,
}

/// How many children a value has, and the handle by which to ask for them. That is 0 for none.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Children {
    pub variables_reference: usize,
    pub indexed_variables: Option<u64>,
    pub named_variables: Option<u64>,
}
