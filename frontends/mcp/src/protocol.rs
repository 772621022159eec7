//! The messages: JSON-RPC, one to a line.
//!
//! Up to revision 2025-11-25 a client begins with `initialize`. From 2026-07-28 on each request names
//! its revision instead. The later results only add fields, so all clients get the same.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::tool::Tool;

/// The latest is last, and has no handshake.
const REVISIONS: [&str; 5] = [
    "2024-11-05",
    "2025-03-26",
    "2025-06-18",
    "2025-11-25",
    "2026-07-28",
];
const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const SERVER_KEY: &str = "io.modelcontextprotocol/serverInfo";
const INSTRUCTIONS: &str = "reprise records a Rust test once, and answers questions about that exact run. For a \
    failing test call `test`, and then `why` with the trace that it gives. For a flaky one call `sweep`. An answer \
    with `caveats` is less than it seems. A `moment` in any answer can be given as `at`.";
/// The tools never change while the server runs.
const CACHE_MILLISECONDS: u64 = 3_600_000;

/// A request, or without an id a notification.
#[derive(Deserialize)]
pub struct Request {
    pub id: Option<Value>,
    pub method: String,
    #[serde(default)]
    pub params: Value,
}

/// An error of the protocol itself.
#[derive(Serialize)]
pub struct Fault {
    code: i32,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
}

impl Fault {
    fn new(code: i32, message: String) -> Self {
        let data = None;
        Self {
            code,
            message,
            data,
        }
    }

    pub fn no_method(name: &str) -> Self {
        Self::new(-32601, format!("there is no method `{name}`"))
    }

    pub fn no_tool(name: &str) -> Self {
        Self::new(
            -32602,
            format!("there is no tool `{name}`; `tools/list` has them all"),
        )
    }
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    // A client that has gone also closes stdin, which ends the server.
    let _ = writeln!(io::stdout().lock(), "{message}");
}

fn refuse(id: Option<&Value>, fault: Fault) {
    send(json!({"id": id, "error": fault}));
}

fn server() -> Value {
    json!({"name": "reprise", "version": env!("CARGO_PKG_VERSION")})
}

impl Request {
    /// The request on a line. One that cannot be served is refused here.
    pub fn read(line: &[u8]) -> Option<Self> {
        if line.trim_ascii().is_empty() {
            return None;
        }
        let request: Self = match serde_json::from_slice(line) {
            Ok(request) => request,
            Err(error) => {
                let code = if error.is_data() { -32600 } else { -32700 };
                refuse(
                    None,
                    Fault::new(code, format!("that is no request: {error}")),
                );
                return None;
            }
        };
        let revision = request.params["_meta"][REVISION_KEY].as_str();
        let Some(unknown) = revision.filter(|it| !REVISIONS.contains(it) && request.id.is_some())
        else {
            return Some(request);
        };
        let fault = Fault {
            data: Some(json!({"supported": REVISIONS, "requested": unknown})),
            ..Fault::new(-32022, format!("revision {unknown} is not supported"))
        };
        refuse(request.id.as_ref(), fault);
        None
    }

    pub fn answer(&self, outcome: Result<Value, Fault>) {
        match outcome {
            Ok(mut result) => {
                if self.params["_meta"].get(REVISION_KEY).is_some() {
                    result["resultType"] = "complete".into();
                    result["_meta"][SERVER_KEY] = server();
                }
                send(json!({"id": self.id, "result": result}));
            }
            Err(fault) => refuse(self.id.as_ref(), fault),
        }
    }

    /// The result of `initialize`, and of `server/discover`.
    pub fn greeting(&self) -> Value {
        let [with_handshake @ .., _] = REVISIONS;
        let [.., newest] = with_handshake;
        let wanted = self.params["protocolVersion"].as_str();
        json!({
            "protocolVersion": wanted.filter(|it| with_handshake.contains(it)).unwrap_or(newest),
            "supportedVersions": REVISIONS,
            "serverInfo": server(),
            "capabilities": {"tools": {}},
            "instructions": INSTRUCTIONS,
            "ttlMs": CACHE_MILLISECONDS,
            "cacheScope": "private",
        })
    }

    /// Tells a client that has asked for it how long the call has taken so far.
    pub fn report_progress(&self, seconds: u64, message: &str) {
        if let Some(token) = self.params["_meta"].get("progressToken") {
            let params = json!({"progressToken": token, "progress": seconds, "message": message});
            send(json!({"method": "notifications/progress", "params": params}));
        }
    }
}

/// The result of `tools/list`.
pub fn list(tools: &[&Tool]) -> Value {
    let describe = |tool: &&Tool| {
        let runs = tool.runs_program;
        json!({
            "name": tool.name,
            "description": tool.description,
            "inputSchema": tool.schema(),
            "annotations": {"readOnlyHint": !runs, "destructiveHint": runs, "openWorldHint": runs},
        })
    };
    let tools = Vec::from_iter(tools.iter().map(describe));
    json!({"tools": tools, "ttlMs": CACHE_MILLISECONDS, "cacheScope": "private"})
}

/// The result of `tools/call`.
pub fn tool_result(answer: anyhow::Result<Value>) -> Value {
    let text = answer
        .as_ref()
        .map_or_else(|error| format!("{error:#}"), crate::answers::text);
    let mut result =
        json!({"content": [{"type": "text", "text": text}], "isError": answer.is_err()});
    if let Ok(answer) = answer {
        result["structuredContent"] = answer;
    }
    result
}
