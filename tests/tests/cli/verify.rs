//! `verify`, on sound traces and others.

use std::fs;
use std::path::Path;

use reprise_tests::{Recording, Sandbox};
use reprise_trace::{Effect, Event, Kind, Trace, Writer};

use crate::{assert_no_process_left, assert_says, built, fixture, reprise};

fn record_greet(sandbox: &Sandbox) -> Recording {
    sandbox.record_with(&[], |command| command.arg(built("greet.rs")).stdin("you\n"))
}

/// Copies a trace, with a change to each event.
fn rewrite(from: &Path, to: &Path, mut change: impl FnMut(&mut Event)) {
    let trace = Trace::open(from).unwrap();
    let mut writer = Writer::create(to, trace.header().clone()).unwrap();
    for file in trace.files() {
        let contents = trace.contents(file.id).unwrap();
        writer.file(file.kind, &file.path, contents).unwrap();
    }
    for stream in trace.streams() {
        writer.stream(stream.clone()).unwrap();
        for &module in trace.modules(stream.id) {
            writer.module(stream.id, module).unwrap();
        }
        let mut events = trace.events(stream.id).unwrap();
        while let Some(mut event) = events.peek().cloned() {
            change(&mut event);
            writer.event(stream.id, &event).unwrap();
            events.advance(&trace).unwrap();
        }
    }
    writer.finish(trace.summary().unwrap().clone()).unwrap();
}

#[test]
fn output_is_printed_only_on_request() {
    let sandbox = Sandbox::new();
    let recording = record_greet(&sandbox);
    let said = recording.outcome.stderr_text();
    let programs_line = said.lines().next().unwrap();
    let loud = sandbox.assert_replays(&recording);
    assert_says(&loud, 0, &[programs_line, "replays faithfully"]);

    let quiet = sandbox.reprise("verify").arg(&recording.trace).run();
    assert!(quiet.assert_success().stdout.is_empty(), "{quiet}");
    assert!(!quiet.stderr_text().contains(programs_line), "{quiet}");
    assert_no_process_left(&sandbox);
}

#[test]
fn a_divergence_is_reported_with_its_source_line() {
    const GETPID: u64 = nix::libc::SYS_getpid as u64;
    let sandbox = Sandbox::new();
    let forged = sandbox.work_dir().join("forged");
    rewrite(&record_greet(&sandbox).trace, &forged, |event| {
        event.digest ^= u32::from(matches!(event.kind, Kind::Syscall { number: GETPID, .. }));
    });
    let place = fixture("greet.rs").location("pid");
    let phrases = [
        "expected a call of getpid",
        "but ",
        &place,
        "process::id();",
    ];
    assert_says(&sandbox.verify(&forged), 1, &phrases);
    assert_no_process_left(&sandbox);
}

#[test]
fn output_comes_from_the_replayed_program() {
    let sandbox = Sandbox::new();
    let forged = sandbox.work_dir().join("forged");
    rewrite(&record_greet(&sandbox).trace, &forged, |event| {
        for effect in &mut event.effects {
            if let Effect::Write(_, bytes) = effect
                && bytes == b"you\n"
            {
                *bytes = b"Ada\n".into();
            }
        }
    });
    let outcome = sandbox.verify(&forged);
    assert_says(&outcome, 1, &["diverged"]);
    assert_eq!(outcome.stdout, b"terminal: false; name?\n");
}

#[test]
fn a_cut_trace_replays_up_to_the_cut_or_says_that_nothing_is_left() {
    let sandbox = Sandbox::new();
    let recording = sandbox.record("sh", &["-c", "echo 1; /bin/echo 2; (echo 3); echo 4"]);
    let bytes = fs::read(&recording.trace).unwrap();
    let mut short_by = 1;
    while short_by < bytes.len() {
        let outcome = sandbox.verify(&sandbox.write("cut", &bytes[..bytes.len() - short_by]));
        let is_empty = outcome.stderr_text().contains("cut off before");
        let status = if is_empty { 2 } else { 0 };
        assert_says(&outcome, status, &["cut"]);
        // Processes are cut at different points, so lines may be missing anywhere.
        let mut recorded = recording.outcome.stdout.iter();
        let is_part = outcome.stdout.iter().all(|a| recorded.any(|b| a == b));
        assert!(is_part, "{outcome}");
        short_by *= 3;
    }
}

#[test]
fn what_is_no_sound_trace_is_an_error() {
    let sandbox = Sandbox::new();
    let mut bytes = fs::read(sandbox.record("true", &[]).trace).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    sandbox.write("damaged", bytes);
    sandbox.write("text", "hello");
    sandbox.write("later", b"reprise\0\x09\0\0\0");
    for (trace, phrase) in [
        ("damaged", "is damaged"),
        ("text", "is not a trace"),
        ("./", "is not a trace"),
        ("later", "upgrade reprise"),
        ("./missing", "cannot read ./missing"),
        ("missing", "reprise ls"),
        ("", "reprise record"),
    ] {
        assert_says(&reprise(&sandbox, &format!("verify {trace}")), 2, &[phrase]);
    }
}
