//! `inputs`, on a program that touches a little of everything.

use reprise_tests::{Profile, Recording, Sandbox};
use serde_json::{Value, json};

use crate::{assert_no_process_left, fixture};

fn record(sandbox: &Sandbox, profile: Profile) -> Recording {
    sandbox.write("settings", "");
    let program = fixture("outside.rs").build(profile);
    sandbox.record_with(&[], |command| {
        command.arg(program).env("COLOUR", "blue").stdin("line\n")
    })
}

fn inputs(sandbox: &Sandbox, recording: &Recording, options: &[&str]) -> Vec<Value> {
    recording.outcome.assert_success();
    let mut command = sandbox.reprise("inputs");
    let outcome = command.arg(&recording.trace).args(options).run();
    outcome.assert_success().json()
}

/// A row's words, without the working folder.
fn words(sandbox: &Sandbox, row: &Value) -> String {
    let fields = ["kind", "action", "subject", "value", "error"];
    let words: Vec<_> = fields.iter().filter_map(|&f| row[f].as_str()).collect();
    let folder = sandbox.work_dir().canonicalize().unwrap();
    words.join(" ").replace(folder.to_str().unwrap(), "~")
}

#[test]
fn each_access_is_listed_with_the_line_that_asked() {
    let source = fixture("outside.rs");
    for profile in Profile::ALL {
        let sandbox = Sandbox::new();
        let recording = record(&sandbox, profile);
        let connect = format!("socket connect {}", recording.outcome.stdout_text().trim());
        let rows = inputs(&sandbox, &recording, &["--json"]);
        for (marker, expected, count) in [
            ("read", "file read ~/settings", 1),
            ("missing", "file read ~/missing ENOENT", 1),
            ("mkdir", "file create ~/out", 1),
            ("write", "file write ~/out/draft", 1),
            ("rename", "file rename ~/out/draft ~/out/final", 1),
            ("stdin", "file read stdin", 1),
            ("colour", "environment read COLOUR blue", 1),
            ("absent", "environment read ABSENT", 1),
            ("set", "environment set COLOUR red", 1),
            ("changed", "environment read COLOUR red", 1),
            ("all", "environment read *", 1),
            ("random", "randomness read getrandom", 1),
            ("realtime", "clock read realtime", 1),
            ("monotonic", "clock read monotonic", 5),
            ("pid", "system read process id", 1),
            ("bind", "socket bind 127.0.0.1:0", 1),
            ("connect", &connect, 1),
            ("unix", "socket connect no-socket ENOENT", 1),
            ("cat", "process run cat final", 1),
            ("cat", "file read ~/out/final", 1),
            ("inspect", "file inspect ~/settings", 1),
            ("remove", "file remove ~/out/../out/final", 1),
        ] {
            let here = rows.iter().filter(|row| row["line"] == source.line(marker));
            let here: Vec<_> = here
                .map(|row| (words(&sandbox, row), row["count"].clone()))
                .collect();
            let expected = (expected.to_owned(), json!(count));
            assert!(here.contains(&expected), "{profile:?} @{marker}: {here:#?}");
        }
        assert_no_process_left(&sandbox);
    }
}

#[test]
fn the_debugger_finds_that_line_at_the_moment_given() {
    let sandbox = Sandbox::new();
    let recording = record(&sandbox, Profile::Debug);
    let source = fixture("outside.rs");
    let rows = inputs(&sandbox, &recording, &["--json"]);
    for marker in ["missing", "absent", "monotonic"] {
        let row = rows.iter().find(|row| row["line"] == source.line(marker));
        let row = row.unwrap();
        let goto = format!("goto {}", row["moment"].as_str().unwrap());
        let answer = &sandbox.replay(&recording.trace, &[&goto, "backtrace"])[1];
        let is_asker = |frame: &Value| frame["file"] == row["file"] && frame["line"] == row["line"];
        assert_eq!(answer["thread"], row["thread"]);
        assert!(
            answer["frames"].as_array().unwrap().iter().any(is_asker),
            "{answer}"
        );
    }
}

#[test]
fn start_up_is_left_out_unless_asked_for() {
    let sandbox = Sandbox::new();
    let recording = sandbox.record("true", &[]);
    let reads_libc = |options| {
        let rows = inputs(&sandbox, &recording, options);
        rows.iter()
            .any(|row| words(&sandbox, row).contains("libc.so"))
    };
    assert!(!reads_libc(&["--json"]) && reads_libc(&["--json", "--all"]));
}

#[test]
fn the_test_harness_is_left_out() {
    let sandbox = Sandbox::new();
    let tests = fixture("tests.rs").flags(["--test"]).build(Profile::Debug);
    let rows = inputs(&sandbox, &sandbox.record(tests, &["looks"]), &["--json"]);
    let rows: Vec<_> = rows.iter().map(|row| words(&sandbox, row)).collect();
    assert_eq!(rows, ["environment read ABSENT"]);
}

#[test]
fn a_shells_children_inherit_its_folder_and_redirections() {
    let sandbox = Sandbox::new();
    let script = "mkdir sub; cd sub; echo a >> log; (head -c1 log | cat); cat < log";
    let rows = inputs(
        &sandbox,
        &sandbox.record("sh", &["-c", script]),
        &["--json"],
    );
    let rows: Vec<_> = rows.iter().map(|row| words(&sandbox, row)).collect();
    let has = |words: &str| rows.iter().any(|row| row == words);
    assert!(
        has("file append ~/sub/log") && has("file read ~/sub/log"),
        "{rows:#?}"
    );
    assert!(has("process run head -c1 log"), "{rows:#?}");
    assert!(
        !has("file read stdin") && !has("file read ~/log"),
        "{rows:#?}"
    );
}

#[test]
fn the_table_is_grouped_by_kind() {
    let sandbox = Sandbox::new();
    let trace = record(&sandbox, Profile::Debug).trace;
    let table = sandbox.reprise("inputs").arg(trace).run().stdout_text();
    let headings: Vec<_> = table.lines().filter(|l| !l.starts_with(' ')).collect();
    let kinds = "file environment randomness clock socket process system";
    assert_eq!(headings.join(" "), kinds, "{table}");
    let row = table.lines().find(|line| line.contains("ABSENT (not set)"));
    let place = fixture("outside.rs").location("absent");
    assert!(row.is_some_and(|row| row.contains(&place)), "{table}");
}
