//! `record`, when it cannot. Each case says what to do, and leaves nothing behind.

use std::fs;

use reprise_tests::{Outcome, Sandbox, reprise_bin};

use crate::{assert_no_process_left, assert_says, built, reprise, stored};

#[track_caller]
fn assert_refused(sandbox: &Sandbox, outcome: &Outcome, status: i32, phrases: &[&str]) {
    assert_says(outcome, status, phrases);
    assert!(outcome.stdout.is_empty(), "{outcome}");
    assert_eq!(stored(sandbox), [""; 0]);
    assert_no_process_left(sandbox);
}

/// Goes through a copy, since a file that this process has had open for writing may be busy.
fn executable(sandbox: &Sandbox, name: &str, contents: &[u8]) {
    sandbox.write("draft", contents);
    let mut install = sandbox.command("install");
    install.args(["draft", name]).run().assert_success();
}

#[test]
fn programs_that_cannot_run() {
    let sandbox = Sandbox::new();
    sandbox.write("plain", "#!/bin/sh\n");
    executable(&sandbox, "text", b"echo hello\n");
    executable(&sandbox, "orphan", b"#!/no/such/shell\n");
    let elf = |class, machine| [b"\x7fELF", &[class; 1][..], &[1; 13], &[machine, 0]].concat();
    executable(&sandbox, "i386", &elf(1, 3));
    executable(&sandbox, "arm", &elf(2, 183));
    for (program, status, phrase) in [
        ("./missing", 127, "there is no program ./missing"),
        ("not-installed", 127, "on the PATH"),
        ("./orphan", 127, "interpreter"),
        ("./", 126, "is a folder"),
        ("./plain", 126, "chmod +x"),
        ("./text", 126, "#!/bin/sh"),
        ("./i386", 126, "32-bit"),
        ("./arm", 126, "another processor"),
    ] {
        let outcome = sandbox.reprise("record").args(["--", program]).run();
        assert_refused(&sandbox, &outcome, status, &[phrase, "help:"]);
    }
}

#[test]
fn bad_options() {
    let sandbox = Sandbox::new();
    for (options, phrase) in [
        ("", "<PROGRAM>"),
        ("--chaso -- echo ran", "--chaos"),
        ("--timeout 0 -- echo ran", "seconds"),
        ("--timeout nan -- echo ran", "seconds"),
        ("--timeout 1e300 -- echo ran", "seconds"),
        ("--keep some -- echo ran", "all, failed"),
        ("-o . -- echo ran", "is a folder"),
        (
            "-o no/such/folder -- echo ran",
            "cannot write no/such/folder",
        ),
    ] {
        let outcome = reprise(&sandbox, &format!("record {options}"));
        assert_refused(&sandbox, &outcome, 125, &[phrase]);
    }
}

#[test]
fn a_trace_does_not_overwrite_its_program() {
    let sandbox = Sandbox::new();
    executable(&sandbox, "app", b"#!/bin/sh\n");
    let outcome = reprise(&sandbox, "record -o app -- ./app");
    assert_refused(&sandbox, &outcome, 125, &["the program itself"]);
    let left = fs::read(sandbox.work_dir().join("app")).unwrap();
    assert_eq!(left, b"#!/bin/sh\n");
}

#[test]
fn a_full_disk() {
    let sandbox = Sandbox::new();
    let outcome = reprise(&sandbox, "record -o /dev/full -- true");
    assert_refused(&sandbox, &outcome, 125, &["cannot write /dev/full"]);
}

#[test]
fn forbidden_ptrace() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(built("no_ptrace.c"));
    let outcome = command.arg(reprise_bin()).args(["record", "echo"]).run();
    let phrases = ["ptrace is not allowed", "reprise doctor"];
    assert_refused(&sandbox, &outcome, 125, &phrases);
}

#[test]
fn too_little_address_space() {
    let sandbox = Sandbox::new();
    let mut shell = sandbox.command("sh");
    shell.args(["-c", r#"ulimit -v 200000; exec "$0" record echo"#]);
    let outcome = shell.arg(reprise_bin()).run();
    assert_refused(&sandbox, &outcome, 125, &["ulimit -v"]);
}
