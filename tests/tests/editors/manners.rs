//! Clients that babble, interrupt or vanish. These need neither gdb nor Node.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use reprise_tests::checks::assert_says;
use reprise_tests::{Ending, reprise_bin};
use serde_json::{Value, json};

use crate::Case;

fn packet(body: &str) -> String {
    format!("${body}#{:02x}", body.bytes().fold(0, u8::wrapping_add))
}

fn framed(body: impl ToString) -> String {
    let body = body.to_string();
    format!("Content-Length: {}\r\n\r\n{body}", body.len())
}

fn request(seq: usize, command: &str, arguments: Value) -> String {
    framed(json!({"seq": seq, "type": "request", "command": command, "arguments": arguments}))
}

impl Case {
    fn spawn(&self, arguments: &[&str]) -> Child {
        let mut command = Command::new(reprise_bin());
        command.args(arguments).current_dir(self.sandbox.work_dir());
        command.env("REPRISE_DIR", self.sandbox.store());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(Stdio::piped()).spawn().unwrap()
    }
}

/// Reads until `end` has come, and returns it all.
#[track_caller]
fn read_past(input: &mut impl Read, end: &str) -> String {
    let (mut bytes, mut byte) = (Vec::new(), [0]);
    while !bytes.ends_with(end.as_bytes()) {
        let outcome = input.read_exact(&mut byte);
        assert!(outcome.is_ok(), "{}", String::from_utf8_lossy(&bytes));
        bytes.extend(byte);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn a_gdb_that_babbles_gets_an_error_or_an_answer() {
    let case = Case::new("ledger", &[]);
    let serve = |input: String| {
        let mut server = case.sandbox.reprise("gdb");
        let outcome = server.arg(&case.trace).arg("--listen=-").stdin(input).run();
        let is_clean = matches!(outcome.ending, Ending::Exit(0 | 2));
        assert!(is_clean, "{outcome}");
        outcome
    };
    for input in ["$g#00".into(), "hello".into(), packet("mzz,zz")] {
        assert_says(&serve(input), 2, &["help:"]);
    }
    serve("$qSupp".into()).assert_success();

    let heads = "m M0, Z0, Z2, z0, Hg Hc T G vCont;s: vCont;r bs bc s qRcmd, vFile:pread:1, \
        vFile:open: vFile:close: qXfer:auxv:read:: qXfer:libraries-svr4:read::";
    let heads: Vec<_> = heads.split(' ').collect();
    let numbers = ["0", "1", "ff", "7fffffff", "ffffffffffffffff"];
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..40 {
        let mut body = random.choice(&heads).unwrap().to_string();
        let count = random.usize(..4);
        let tail: Vec<_> = (0..count)
            .map(|_| random.choice(numbers).unwrap())
            .collect();
        body += &tail.join(",");
        serve(packet(&body));
    }
    case.assert_nothing_is_left();
}

#[test]
fn gdb_is_served_on_loopback_and_may_interrupt_or_vanish() {
    let case = Case::new("grind", &["0"]);
    let mut server = case.spawn(&["gdb", case.trace.to_str().unwrap(), "--listen", "0"]);
    let mut notice = String::new();
    (BufReader::new(server.stderr.as_mut().unwrap()).read_line(&mut notice)).unwrap();
    let address = notice.split_whitespace().last().unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{notice}");

    let mut gdb = TcpStream::connect(address).unwrap();
    write!(gdb, "{}", packet("?")).unwrap();
    let stop = read_past(&mut gdb, ";");
    let thread = stop.rsplit(':').next().unwrap().trim_end_matches(';');
    // Stepping through all of the program would take hours.
    let crawl = packet(&format!("vCont;r0,ffffffffffff:{thread};c"));
    write!(gdb, "{crawl}\x03").unwrap();
    read_past(&mut gdb, "$T02thread:");
    read_past(&mut gdb, "#");
    write!(gdb, "{crawl}").unwrap();
    read_past(&mut gdb, "+");
    drop(gdb);
    assert!(server.wait().unwrap().success());
    case.assert_nothing_is_left();
}

#[test]
fn an_editor_that_babbles_gets_errors_and_can_go_on() {
    let case = Case::new("ledger", &[]);
    let far = json!(u64::MAX);
    let bad = [
        framed("{not json"),
        framed(json!([1])),
        framed(json!({"seq": 1})),
        request(2, "stackTrace", json!({"threadId": 1})),
        request(3, "launch", json!({"trace": "absent"})),
        request(4, "launch", json!({"trace": 7})),
        request(5, "launch", json!({"trace": "a", "program": "b"})),
        request(6, "launch", json!({"trace": case.trace})),
        request(7, "frobnicate", Value::Null),
        request(8, "next", json!({"threadId": 99})),
        request(9, "variables", json!({"variablesReference": far})),
        request(10, "source", json!({"sourceReference": 9999})),
        request(11, "evaluate", json!({"expression": "1 +"})),
        request(12, "setBreakpoints", json!({"source": {}})),
        request(13, "stackTrace", json!({"threadId": 1, "startFrame": far})),
    ];
    let outcome = case.sandbox.reprise("dap").stdin(bad.concat()).run();
    let text = outcome.assert_success().stdout_text();
    let bodies = text.split("Content-Length: ").skip(1);
    let parse = |it: &str| serde_json::from_str(it.split_once("\r\n\r\n").unwrap().1).unwrap();
    let mut responses: Vec<Value> = bodies.map(parse).collect();
    responses.retain(|message| message["type"] == "response");
    assert_eq!(responses.len(), bad.len(), "{outcome}");
    for response in responses {
        let is_good = matches!(response["request_seq"].as_i64(), Some(6 | 13));
        assert_eq!(response["success"], is_good, "{response}");
        assert_eq!(response["message"].is_string(), !is_good, "{response}");
    }

    let launch = request(1, "launch", json!({"trace": case.trace}));
    let outcome = case.sandbox.reprise("dap").stdin(launch + "hello\n").run();
    assert_says(&outcome, 2, &["help:"]);
    case.assert_nothing_is_left();
}

#[test]
fn an_editor_that_vanishes_leaves_nothing_running() {
    let case = Case::new("grind", &["0"]);
    let record = json!({"program": case.program, "args": ["3600000"]});
    let replay = json!({"trace": case.trace});
    let crawl = json!({"context": "repl", "expression": "stepi 1000000000"});
    for (requests, sign_of_life) in [
        (request(1, "launch", record), "busy"),
        (
            request(1, "launch", replay) + &request(2, "evaluate", crawl),
            "initialized",
        ),
    ] {
        let mut adapter = case.spawn(&["dap"]);
        write!(adapter.stdin.as_mut().unwrap(), "{requests}").unwrap();
        read_past(adapter.stdout.as_mut().unwrap(), sign_of_life);
        drop((adapter.stdin.take(), adapter.stdout.take()));
        assert!(adapter.wait().unwrap().success());
        case.assert_nothing_is_left();
    }
}
