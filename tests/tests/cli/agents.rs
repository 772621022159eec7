//! `mcp` and `report`: a failure as an agent and a CI job see it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use reprise_tests::checks::items;
use reprise_tests::{Fixture, Profile, Sandbox, reprise_bin};
use serde_json::{Value, json};

use crate::assert_no_process_left;

fn fixture() -> Fixture {
    Fixture::new("tests/cli/fixtures/hostile.rs").flags(["--test"])
}

fn request(id: usize, method: &str, mut params: Value) -> String {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    format!(
        "{}\n",
        json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    )
}

/// The responses to some lines, in the order of their ids.
fn exchange(sandbox: &Sandbox, options: &[&str], lines: &[String]) -> Vec<Value> {
    let outcome = sandbox
        .reprise("mcp")
        .args(options)
        .stdin(lines.concat())
        .run();
    let mut responses = outcome.assert_success().json();
    responses.sort_by_key(|it| it["id"].as_u64());
    responses
}

/// The results of calls that run side by side.
fn call(sandbox: &Sandbox, calls: &[(&str, Value)]) -> Vec<Value> {
    let line = |(id, (name, arguments)): (_, &(_, _))| {
        request(
            id,
            "tools/call",
            json!({"name": name, "arguments": arguments}),
        )
    };
    let responses = exchange(
        sandbox,
        &[],
        &Vec::from_iter(calls.iter().enumerate().map(line)),
    );
    responses
        .into_iter()
        .map(|mut it| it["result"].take())
        .collect()
}

#[test]
fn an_agent_goes_from_a_failing_test_to_its_defect() {
    let (sandbox, program) = (Sandbox::new(), fixture().build(Profile::Debug));
    let recorded = call(&sandbox, &[("record", json!({"command": [program]}))]).remove(0);
    let trace = &recorded["structuredContent"]["traces"][0]["name"];
    let at = fixture().location("fault");
    let results = call(
        &sandbox,
        &[
            ("why", json!({"trace": trace})),
            (
                "log",
                json!({"trace": trace, "location": at, "format": "\"{count}\"", "offset": 1}),
            ),
            (
                "calls",
                json!({"function": "double", "condition": "count == 2"}),
            ),
            ("evaluate", json!({"at": at, "expression": "count + 1"})),
            ("waits", json!({"at": at})),
        ],
    );
    let [why, log, calls, value, waits] =
        std::array::from_fn(|it| &results[it]["structuredContent"]);
    assert_eq!(
        why["steps"][1]["line"],
        fixture().line("fault"),
        "{results:#?}"
    );
    assert!(
        results[0]["content"][0]["text"]
            .as_str()
            .unwrap()
            .contains("count * count")
    );
    assert_eq!(
        (&log["hits"][0]["text"], &log["total"]),
        (&json!("\"3\""), &json!(2))
    );
    assert_eq!(log["caveats"][0]["kind"], "limit");
    assert_eq!(
        (items(&calls["hits"]).len(), &calls["hits"][0]["value"]),
        (1, &json!("4"))
    );
    assert_eq!(value["value"], "4");
    assert!(!items(&waits["threads"]["threads"]).is_empty());
}

#[test]
fn bad_arguments_and_a_missing_trace_are_errors_that_say_what_to_try() {
    let calls = [
        ("why", json!({"trace": "absent"}), "absent"),
        ("why", json!({"tracee": "x"}), "it takes trace"),
        ("log", json!({"location": "a.rs:1"}), "needs `format`"),
        ("hunt", json!({"command": "true"}), "a list of strings"),
        ("hunt", json!({"command": []}), "needs `command`"),
        (
            "record",
            json!({"command": ["no-such-program"]}),
            "no-such-program",
        ),
        (
            "why",
            json!({"folder": "/no/such/folder"}),
            "/no/such/folder",
        ),
    ];
    let results = call(
        &Sandbox::new(),
        &calls.clone().map(|(name, arguments, _)| (name, arguments)),
    );
    for (result, (.., phrase)) in results.iter().zip(calls) {
        let text = result["content"][0]["text"].as_str().unwrap();
        assert!(
            result["isError"] == true && text.contains(phrase),
            "{result}"
        );
    }
}

#[test]
fn both_kinds_of_client_are_served_and_a_read_only_server_runs_nothing() {
    let old = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}});
    let lines = [
        "{\n".into(),
        format!("{old}\r\n"),
        request(2, "server/discover", json!({})),
        request(3, "tools/list", json!({})),
        request(
            4,
            "tools/call",
            json!({"name": "hunt", "arguments": {"command": ["true"]}}),
        ),
        request(5, "tools/list", json!({})).replace("2026-07-28", "2999-01-01"),
    ];
    let responses = exchange(&Sandbox::new(), &["--read-only"], &lines);
    let codes = Vec::from_iter(responses.iter().map(|it| it["error"]["code"].as_i64()));
    assert_eq!(
        codes,
        [Some(-32700), None, None, None, Some(-32602), Some(-32022)]
    );
    assert_eq!(responses[1]["result"]["protocolVersion"], "2025-06-18");
    assert_eq!(responses[2]["result"]["resultType"], "complete");
    let tools = items(&responses[3]["result"]["tools"]);
    assert!(tools.iter().any(|it| it["name"] == "why"));
    assert!(
        tools
            .iter()
            .all(|it| it["annotations"]["readOnlyHint"] == true)
    );
}

#[test]
fn a_cancelled_hunt_has_reported_progress_and_leaves_no_process() {
    let sandbox = Sandbox::new();
    let mut server = Command::new(reprise_bin());
    server
        .arg("mcp")
        .env("REPRISE_DIR", sandbox.store())
        .current_dir(sandbox.work_dir());
    let mut server = server
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, output) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
    let hunt = json!({"name": "hunt", "arguments": {"command": ["true"], "time": 100}, "_meta": {"progressToken": "p"}});
    input
        .write_all(request(7, "tools/call", hunt).as_bytes())
        .unwrap();
    let mut messages = BufReader::new(output)
        .lines()
        .map(|it| serde_json::from_str::<Value>(&it.unwrap()).unwrap());
    assert_eq!(messages.next().unwrap()["params"]["progressToken"], "p");
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}});
    writeln!(input, "{cancel}").unwrap();
    drop(input);
    assert!(messages.all(|it| it["id"].is_null()));
    assert!(server.wait().unwrap().success());
    assert_no_process_left(&sandbox);
}

#[test]
fn a_report_keeps_a_tests_text_as_text_and_has_no_secret() {
    const SECRET: &str = "ghp_9fQ2xLm7Rt4Vw8Zc1Bn6Ks3Hd5Jy0Ae";
    let report = |token: &str| {
        let sandbox = Sandbox::new();
        let mut record = sandbox.reprise("record");
        record
            .arg(fixture().build(Profile::Debug))
            .env("API_TOKEN", token);
        record.run().assert_exit(101);
        sandbox
            .reprise("report")
            .run()
            .assert_success()
            .stdout_text()
    };
    let (plain, discreet) = (report(""), report(SECRET));
    for phrase in [
        "### `doubles` failed",
        "count * count",
        "count was 3",
        "reprise replay hostile-1",
    ] {
        assert!(plain.contains(phrase), "{plain}");
    }
    let (_, inside) = plain.split_once("````text\n").unwrap();
    let (inside, _) = inside.split_once("\n````\n").unwrap();
    assert!(
        inside.contains("::error::") && inside.contains("<img"),
        "{plain}"
    );
    assert!(inside.lines().all(|it| it.starts_with('|')), "{plain}");
    assert!(
        discreet.contains("<secret>") && !discreet.contains(&SECRET[4..12]),
        "{discreet}"
    );
}
