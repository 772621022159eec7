//! The same questions get the same answers and caveats at the prompt, in an editor and in the browser.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use reprise_tests::checks::items;
use reprise_tests::{Fixture, Profile, Sandbox, reprise_bin};
use serde_json::{Value, json};

use crate::server::{Server, serve};

fn fixture() -> Fixture {
    Fixture::new("tests/browser/fixtures/tally.rs")
}

/// `reprise dap`, with a trace open.
struct Editor {
    adapter: Child,
    messages: BufReader<ChildStdout>,
}

impl Editor {
    fn open(sandbox: &Sandbox, launch: Value) -> Self {
        let mut command = Command::new(reprise_bin());
        command.arg("dap").env("REPRISE_DIR", sandbox.store());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut adapter = command.stderr(Stdio::null()).spawn().unwrap();
        let messages = BufReader::new(adapter.stdout.take().unwrap());
        let mut editor = Self { adapter, messages };
        editor.request("initialize", json!({}));
        editor.request("launch", launch);
        editor
    }

    fn request(&mut self, command: &str, arguments: Value) -> Value {
        let body = json!({"seq": 1, "type": "request", "command": command, "arguments": arguments})
            .to_string();
        let input = self.adapter.stdin.as_mut().unwrap();
        write!(input, "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        let response = self.wait_for("command", command);
        assert_eq!(response["success"], true, "{response}");
        response["body"].clone()
    }

    fn wait_for(&mut self, field: &str, name: &str) -> Value {
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                assert_ne!(self.messages.read_line(&mut head).unwrap(), 0);
            }
            let mut body = vec![0; head["Content-Length:".len()..].trim().parse().unwrap()];
            self.messages.read_exact(&mut body).unwrap();
            let message: Value = serde_json::from_slice(&body).unwrap();
            if message[field] == name {
                return message;
            }
        }
    }

    /// What the debug console answers.
    fn console(&mut self, line: &str) -> String {
        let query = json!({"expression": format!(":{line}"), "context": "repl"});
        self.request("evaluate", query)["result"]
            .as_str()
            .unwrap()
            .into()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        drop(self.adapter.stdin.take());
        self.adapter.wait().unwrap();
    }
}

/// The rows and the notes of a finished list.
fn list(server: &Server, query: Value) -> (Value, Value) {
    let id = server.ask(json!({"ask": "list", "query": query}));
    loop {
        let status = server.ask(json!({"ask": "status", "id": id}));
        if status["isDone"] == true {
            let rows = server.ask(json!({"ask": "rows", "id": id, "from": 0, "count": 100}));
            return (rows, status["notes"].clone());
        }
        std::thread::yield_now();
    }
}

fn moments_and_texts(rows: &Value) -> Vec<[&str; 2]> {
    let rows = items(rows).iter();
    rows.map(|row| ["moment", "text"].map(|field| row[field].as_str().unwrap()))
        .collect()
}

/// Asks the last of `commands` of each front end, and gives the prompt's answer.
#[track_caller]
fn assert_agreement(sandbox: &Sandbox, trace: &Path, commands: &[String], query: Value) -> Value {
    let answer = sandbox.replay(trace, commands).pop().unwrap();
    let expected = moments_and_texts(&answer["hits"]);
    assert!(!expected.is_empty() && !items(&answer["notes"]).is_empty());

    serve(sandbox, &[trace], |server| {
        let (rows, notes) = list(server, query);
        assert_eq!(
            (moments_and_texts(&rows), &notes),
            (expected.clone(), &answer["notes"])
        );
    });
    let mut editor = Editor::open(sandbox, json!({"trace": trace}));
    let texts: Vec<_> = commands.iter().map(|line| editor.console(line)).collect();
    let shown = texts.last().unwrap();
    for [moment, text] in expected {
        assert!(
            shown
                .lines()
                .any(|it| it.contains(moment) && it.contains(text)),
            "{shown}"
        );
    }
    for note in items(&answer["notes"]) {
        assert!(shown.contains(note.as_str().unwrap()), "{shown}");
    }
    answer
}

#[test]
fn a_history_ends_where_the_memory_is_freed() {
    let sandbox = Sandbox::new();
    let trace = sandbox.record(fixture().build(Profile::Debug), &[]).trace;
    let commands = [
        format!("until {}", fixture().location("added")),
        "history *total".into(),
    ];
    let at = json!({"moment": sandbox.replay(&trace, &commands[..1])[0]["moment"]});
    let query = json!({"kind": "history", "at": at, "expression": "*total"});
    let answer = assert_agreement(&sandbox, &trace, &commands, query);
    assert!(answer["notes"][0].as_str().unwrap().contains("freed"));
    assert_eq!(answer.get("caveats"), None);
}

#[test]
fn a_log_of_a_trace_that_is_cut_short_has_a_caveat() {
    let sandbox = Sandbox::new();
    let trace = sandbox.record(fixture().build(Profile::Debug), &[]).trace;
    let bytes = fs::read(&trace).unwrap();
    fs::write(&trace, &bytes[..bytes.len() - 1]).unwrap();
    let (file, line) = (fixture().source().to_owned(), fixture().line("added"));
    let point = json!({"file": file, "line": line, "format": "{round}", "condition": ""});
    let commands = [format!("log {} {{round}}", fixture().location("added"))];
    let answer = assert_agreement(
        &sandbox,
        &trace,
        &commands,
        json!({"kind": "prints", "points": [point]}),
    );
    assert_eq!(answer["caveats"][0]["kind"], "cut");
}

#[test]
fn the_start_of_a_child_is_not_that_of_the_recording() {
    let (sandbox, program) = (Sandbox::new(), fixture().build(Profile::Debug));
    let trace = sandbox
        .record("sh", &["-c", r#""$0"; true"#, program.to_str().unwrap()])
        .trace;
    let mut editor = Editor::open(&sandbox, json!({"trace": trace, "stopOnEntry": true}));
    editor.request("configurationDone", json!({}));
    editor.wait_for("event", "stopped");
    editor.request("reverseContinue", json!({}));
    let stop = editor.wait_for("event", "stopped");
    assert_eq!(stop["body"]["description"], "The start of this process");
    assert!(
        editor
            .console("start")
            .starts_with("The start of this process")
    );
}

#[test]
fn a_comparison_has_the_same_endings_and_caveats() {
    let (sandbox, program) = (Sandbox::new(), fixture().build(Profile::Debug));
    let [pass, fail] =
        [&[][..], &["fail"]].map(|arguments| sandbox.record(&program, arguments).trace);
    let bytes = fs::read(&pass).unwrap();
    fs::write(&pass, &bytes[..bytes.len() - 1]).unwrap();
    let outcome = sandbox
        .reprise("diff")
        .args([&pass, &fail])
        .arg("--json")
        .run();
    let summary = outcome.assert_exit(1).json().pop().unwrap();
    assert_eq!(summary["caveats"][0]["kind"], "cut");
    serve(&sandbox, &[&pass, &fail], |server| {
        let diff = server.ask(json!({"ask": "diff"}));
        assert_eq!(diff["caveats"], summary["caveats"]);
        assert!(
            items(&diff["findings"])
                .iter()
                .any(|it| it["kind"] == "ending"),
            "{diff}"
        );
    });
}
