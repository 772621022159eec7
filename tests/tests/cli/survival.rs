//! No trace is lost: not to SIGKILL, a full disk, or another recorder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;

use reprise_tests::Sandbox;
use serde_json::json;

use crate::{assert_no_process_left, assert_says, info, reprise, stored};

#[test]
fn a_killed_recorder_leaves_what_happened_a_while_before() {
    // The program waits, in the kernel or not, until a copy of its own trace shows its output.
    for pause in [
        "sleep 0.1",
        "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done",
    ] {
        let sandbox = Sandbox::new();
        let script = format!("echo early; until [ -e seen ]; do {pause}; done; kill -KILL $PPID");
        let mut record = sandbox.reprise("record");
        record.args(["sh", "-c", &script]);
        let recording = thread::spawn(move || record.run());
        while !recording.is_finished() {
            if sandbox.verify(Path::new("sh-1")).stdout == b"early\n" {
                sandbox.write("seen", "");
                break;
            }
        }
        let outcome = recording.join().unwrap();
        assert_eq!(outcome.ending.status(), Some(137), "{outcome}");

        let replay = sandbox.verify(Path::new("sh-1"));
        assert_says(&replay, 0, &["is cut short", "up to the cut"]);
        assert_eq!(replay.stdout, b"early\n");
        assert_eq!(info(&sandbox, Path::new("sh-1"))["ending"]["kind"], "cut");
        let why = sandbox.reprise("why").arg("--json").run();
        let why = why.assert_exit(1).json().remove(0);
        assert!(why["summary"].as_str().unwrap().contains("cut short"));
        assert_eq!(
            (&why["complete"], &why["caveats"][0]["kind"]),
            (&json!(false), &json!("cut"))
        );
    }
}

#[test]
fn a_full_disk_leaves_the_start_of_the_run() {
    let sandbox = Sandbox::new();
    let script = r#""$0" record sh -c 'echo early; sleep 1; cat /dev/urandom >/dev/null'
        status=$?; cp "$REPRISE_DIR/sh-1.trace" .; exit $status"#;
    let Some(mut shell) = sandbox.on_small_disk(8000, script) else {
        return;
    };
    let phrases = [
        "No space left on device",
        "incomplete; `reprise replay sh-1`",
    ];
    assert_says(&shell.run(), 125, &phrases);
    assert_no_process_left(&sandbox);
    let replay = sandbox.verify(Path::new("./sh-1.trace"));
    assert_says(&replay, 0, &["is cut short"]);
    assert_eq!(replay.stdout, b"early\n");
}

#[test]
fn a_recorder_that_is_killed_has_not_touched_the_file_it_was_to_replace() {
    let sandbox = Sandbox::new();
    let old = sandbox.write("out", "old");
    let mut record = sandbox.reprise("record");
    let outcome = record
        .args(["-o", "out", "sh", "-c", "kill -KILL $PPID"])
        .run();
    assert_eq!(outcome.ending.status(), Some(137), "{outcome}");
    assert_eq!(fs::read(old).unwrap(), b"old");
}

#[test]
fn recorders_side_by_side_share_the_store() {
    const EACH: [&str; 6] = ["1", "2", "3", "4", "5", "6"];
    let sandbox = Sandbox::new();
    let start = |subcommand, status| {
        let mut command = sandbox.reprise(subcommand);
        command.args(["sh", "-c", "exit $0", status]);
        thread::spawn(move || command.run())
    };
    // The two name their traces in different ways.
    let runs = EACH.map(|status| [start("record", status), start("runner", status)]);
    runs.into_iter()
        .flatten()
        .for_each(|run| drop(run.join().unwrap()));

    let status = |name: &String| info(&sandbox, Path::new(name))["ending"]["status"].as_u64();
    let mut statuses: Vec<_> = stored(&sandbox).iter().map(status).collect();
    statuses.sort();
    assert_eq!(json!(statuses), json!([1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6]));
}

#[test]
fn traces_are_private() {
    let sandbox = Sandbox::new();
    fs::remove_dir(sandbox.store()).unwrap();
    let replaced = sandbox.write("replaced", "readable by all");
    for line in ["record false", "runner false", "record -o replaced false"] {
        reprise(&sandbox, line).assert_exit(1);
    }
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let stored = ["false-1.trace", "false-fail.trace"].map(|name| sandbox.store().join(name));
    assert_eq!(
        [&stored[0], &stored[1], &replaced].map(|it| mode(it)),
        [0o600; 3]
    );
    assert_eq!(mode(&sandbox.store()), 0o700);
}
