//! The same questions get the same answers and caveats at the prompt, in an editor and in the browser.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use reprise_tests::checks::items;
use reprise_tests::{Fixture, Profile, Sandbox, reprise_bin};
use serde_json::{Value, json};

use crate::server::{Server, serve};

fn fixture() -> Fixture {
    Fixture::new("tests/browser/fixtures/tally.rs")
}

fn cut_short(trace: &Path) {
    let bytes = fs::read(trace).unwrap();
    fs::write(trace, &bytes[..bytes.len() - 1]).unwrap();
}

fn record_in_shell(sandbox: &Sandbox) -> PathBuf {
    let program = fixture().build(Profile::Debug);
    let arguments = ["-c", r#""$0"; true"#, program.to_str().unwrap()];
    sandbox.record("sh", &arguments).trace
}

/// `reprise dap`, with a trace open.
struct Editor {
    adapter: Child,
    messages: BufReader<ChildStdout>,
    /// What it has written to the debug console by itself.
    output: String,
}

impl Editor {
    fn open(sandbox: &Sandbox, launch: Value) -> Self {
        let mut command = Command::new(reprise_bin());
        command.arg("dap").env("REPRISE_DIR", sandbox.store());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut adapter = command.stderr(Stdio::null()).spawn().unwrap();
        let messages = BufReader::new(adapter.stdout.take().unwrap());
        let mut editor = Self {
            adapter,
            messages,
            output: String::new(),
        };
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
            self.output += message["body"]["output"].as_str().unwrap_or_default();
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
    cut_short(&trace);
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
    let sandbox = Sandbox::new();
    let trace = record_in_shell(&sandbox);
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

/// Takes one step from `moment` in each front end, and expects to meet `edge`. Gives the prompt's answer.
#[track_caller]
fn assert_edge(sandbox: &Sandbox, trace: &Path, moment: &Value, back: bool, edge: &str) -> Value {
    let (command, request) = match back {
        true => ("reverse-next", "stepBack"),
        false => ("next", "next"),
    };
    let goto = format!("goto {}", moment.as_str().unwrap());
    let answer = sandbox.replay(trace, &[&goto, command]).remove(1);
    assert_eq!(answer["stop"], if back { "start" } else { "end" });
    let notes: Vec<_> = (items(&answer["notes"]).iter())
        .map(|it| it.as_str().unwrap())
        .collect();
    assert!(notes[0].starts_with("thread "), "{answer}");

    let mut prompt = sandbox.reprise("replay");
    let text = prompt
        .arg(trace)
        .args(["-x", &goto, "-x", command])
        .run()
        .stdout_text();
    assert!(text.contains(edge), "{text}");

    serve(sandbox, &[trace], |server| {
        let to = json!({"kind": "next", "back": back});
        let reply = server.try_ask(json!({"ask": "move", "at": {"moment": moment}, "to": to}));
        assert_eq!(reply["value"]["moment"], answer["moment"]);
        assert_eq!(
            reply["value"]["news"]["text"],
            [&[edge], &notes[..]].concat().join("; ")
        );
        assert_eq!(
            &reply["caveats"],
            answer.get("caveats").unwrap_or(&json!([]))
        );
    });

    let mut editor = Editor::open(sandbox, json!({"trace": trace}));
    editor.console(&goto);
    editor.wait_for("event", "stopped");
    editor.request(request, json!({}));
    assert_eq!(
        editor.wait_for("event", "stopped")["body"]["description"],
        edge
    );
    assert!(
        editor
            .console("when")
            .starts_with(answer["moment"].as_str().unwrap())
    );
    for note in notes {
        assert!(editor.output.contains(note), "{}", editor.output);
    }
    answer
}

#[test]
fn a_step_past_the_last_line_of_a_failed_run_goes_to_the_end() {
    let sandbox = Sandbox::new();
    let trace = sandbox
        .record(fixture().build(Profile::Debug), &["fail"])
        .trace;
    let last = &sandbox.replay(&trace, &["end", "reverse-step"])[1]["moment"];
    assert_edge(
        &sandbox,
        &trace,
        last,
        false,
        "The end of the recording: exit status 1",
    );
}

#[test]
fn a_step_before_the_first_line_of_a_child_goes_to_its_start() {
    let sandbox = Sandbox::new();
    let trace = record_in_shell(&sandbox);
    let first = &sandbox.replay(&trace, &["break main", "continue"])[1]["moment"];
    assert_edge(&sandbox, &trace, first, true, "The start of this process");
}

#[test]
fn the_start_of_a_what_if_is_not_that_of_the_recording() {
    let sandbox = Sandbox::new();
    let trace = sandbox.record(fixture().build(Profile::Debug), &[]).trace;
    let mut editor = Editor::open(&sandbox, json!({"trace": trace}));
    editor.console(&format!("until {}", fixture().location("added")));
    editor.console("set *total = 7");
    editor.request("reverseContinue", json!({}));
    let stop = editor.wait_for("event", "stopped");
    assert_eq!(stop["body"]["description"], "The start of the what-if");
    assert!(editor.console("rc").starts_with("The start of the what-if"));
}

#[test]
fn what_the_page_loads_by_itself_has_its_caveats() {
    let sandbox = Sandbox::new();
    let trace = sandbox.record(fixture().build(Profile::Debug), &[]).trace;
    cut_short(&trace);
    let answer = sandbox.replay(&trace, &["hits"]).remove(0);
    assert_eq!(answer["caveats"][0]["kind"], "cut");
    serve(&sandbox, &[&trace], |server| {
        let counts =
            server.try_ask(json!({"ask": "counts", "file": fixture().source(), "stream": 1}));
        for row in items(&answer["counts"]) {
            assert_eq!(counts["value"][row["line"].to_string()], row["count"]);
        }
        let landmarks = server.try_ask(json!({"ask": "landmarks"}));
        assert_eq!(
            [&counts["caveats"], &landmarks["caveats"]],
            [&answer["caveats"]; 2]
        );
    });
    let shown = Editor::open(&sandbox, json!({"trace": trace})).console("hits");
    assert!(shown.contains(answer["caveats"][0]["text"].as_str().unwrap()));
}

#[test]
fn a_search_for_the_cause_that_has_no_time_says_so() {
    let (sandbox, program) = (Sandbox::new(), fixture().build(Profile::Debug));
    let [pass, fail] =
        [&[][..], &["fail"]].map(|arguments| sandbox.record(&program, arguments).trace);
    let mut explain = sandbox.reprise("explain");
    let outcome = explain
        .args([&pass, &fail])
        .args(["--json", "--time=1e-9"])
        .run();
    let summary = outcome.json().pop().unwrap();
    assert!(
        summary["caveats"].to_string().contains("time ran out"),
        "{outcome}"
    );
    serve(&sandbox, &[&pass, &fail], |server| {
        let found = server.ask(json!({"ask": "explain", "seconds": 0}));
        assert_eq!(found["caveats"], summary["caveats"]);
    });
}

#[test]
fn a_comparison_has_the_same_endings_and_caveats() {
    let (sandbox, program) = (Sandbox::new(), fixture().build(Profile::Debug));
    let [pass, fail] =
        [&[][..], &["fail"]].map(|arguments| sandbox.record(&program, arguments).trace);
    cut_short(&pass);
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
