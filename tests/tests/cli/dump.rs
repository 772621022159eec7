//! `reprise dump` and `REPRISE_LOG`, which are for those who work on reprise.

use reprise_tests::Sandbox;
use reprise_tests::checks::{assert_prints, assert_says};

use crate::built;

#[test]
fn events_come_with_their_effects_and_code_with_its_origin() {
    let sandbox = Sandbox::new();
    let recording = sandbox.record_with(&[], |it| it.arg(built("greet.rs")).stdin("you\n"));
    let dump = |part| {
        sandbox
            .reprise("dump")
            .arg(part)
            .arg(&recording.trace)
            .run()
    };
    let events = dump("events");
    assert_prints(events.assert_success(), &["read = 4", r"4 bytes: you\n"]);

    let text = events.stdout_text();
    let read = text.lines().find(|line| line.contains("read = 4")).unwrap();
    let moment = read.split(' ').next().unwrap();
    let mut code = sandbox.reprise("dump");
    let code = code
        .arg("code")
        .arg(&recording.trace)
        .args(["--at", moment])
        .run();
    assert_prints(
        code.assert_success(),
        &["jmp", &moment.rsplit('.').next().unwrap()[..8]],
    );

    let mut missing = sandbox.reprise("dump");
    missing
        .arg("events")
        .arg(&recording.trace)
        .args(["--stream", "9"]);
    assert_says(&missing.run(), 2, &["no such stream", "help:"]);
}

#[test]
fn the_log_is_silent_unless_it_is_asked_for() {
    let sandbox = Sandbox::new();
    let record = |filter| {
        sandbox
            .record_with(&[], |it| it.env("REPRISE_LOG", filter).arg("true"))
            .outcome
    };
    assert_says(&record("reprise_recorder=debug"), 0, &["new stream"]);
    assert!(
        !record("reprise_replayer=debug")
            .stderr_text()
            .contains("new stream")
    );
    assert_says(&record("a=b=c"), 0, &["REPRISE_LOG is ignored"]);
}
