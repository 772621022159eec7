//! A process outside the recording changes what the program has mapped, or only seems to.

use std::path::Path;

use nix::unistd::geteuid;
use reprise_tests::{Outcome, Profile, Sandbox, cargo, reprise_bin, skip, tool};

use crate::built;

const WARNING: &str = "a process outside the recording";
const WRITE: &str = "printf b 1<>file";

/// Records the mapper with these arguments. The shell runs `before` first, and `meanwhile` once the
/// file is mapped; `$1` is the mapper.
fn record(sandbox: &Sandbox, arguments: &str, before: &str, meanwhile: &str) -> Outcome {
    sandbox.write("file", [b'a'; 8192]);
    let script = format!(
        r#"await() {{ until [ -e $1 ]; do sleep 0.01; done; }}
        {before}
        "$0" record -o trace -- "$1" {arguments} & recorder=$!
        await ready; {meanwhile}; : >done; wait $recorder; status=$?; : >over; wait; exit $status"#
    );
    let mut shell = sandbox.command(built("mapper.c"));
    let outcome = shell
        .args(["with-memfd", "sh", "-c", &script])
        .arg(reprise_bin())
        .arg(built("mapper.c"))
        .run();
    outcome.assert_success();
    outcome
}

#[track_caller]
fn assert_warns(arguments: &str, before: &str, meanwhile: &str, seen: &str) {
    let sandbox = Sandbox::new();
    let outcome = record(&sandbox, arguments, before, meanwhile);
    assert_eq!(outcome.stdout_text().trim(), seen, "{outcome}");
    assert!(
        outcome.stderr_text().contains(WARNING),
        "{arguments}: {meanwhile}\n{outcome}"
    );
    let verdict = sandbox.verify(Path::new("./trace"));
    assert!(!verdict.stderr_text().contains("faithfully"), "{verdict}");
}

#[track_caller]
fn assert_faithful(arguments: &str, meanwhile: &str) {
    let sandbox = Sandbox::new();
    let outcome = record(&sandbox, arguments, "", meanwhile);
    assert!(
        !outcome.stderr_text().contains(WARNING),
        "{arguments}: {meanwhile}\n{outcome}"
    );
    let verdict = sandbox.verify(Path::new("./trace"));
    verdict.assert_success().assert_same_stdout(&outcome);
    assert!(verdict.stderr_text().contains("faithfully"), "{verdict}");
}

#[test]
fn a_write_is_warned_of() {
    for how in ["private", "shared", "writable"] {
        assert_warns(how, "", WRITE, "b");
    }
    assert_warns("inherited", "", "printf b >&9", "b");
}

#[test]
fn a_write_that_is_undone_is_warned_of() {
    let undone = format!("{WRITE}; printf a 1<>file; touch -r old file");
    for how in ["private", "writable"] {
        assert_warns(how, "cp -p file old", &undone, "a");
    }
}

#[test]
fn a_store_through_a_mapping_is_warned_of() {
    for how in ["private", "shared", "writable"] {
        assert_warns(how, "", r#""$1" writable store"#, "b");
    }
    assert_warns("segment", "", r#""$1" segment store"#, "b");
}

#[test]
fn a_store_by_a_process_that_was_there_first_is_warned_of() {
    let first = r#""$1" writable stay & await mapped"#;
    assert_warns("writable", first, "await done", "b");
}

#[test]
fn a_writer_that_already_had_a_descriptor_is_warned_of() {
    let store = r#""$1" inherited-writable store"#;
    for how in ["private", "writable"] {
        assert_warns(how, "exec 9<>file", store, "b");
    }
    assert_warns("inherited-writable", "", store, "b");
    assert_warns("inherited-writable", "", "printf b >&9", "b");
}

#[test]
fn a_descriptor_that_is_sent_outside_is_warned_of() {
    assert_warns("sent", "", ":", "a");
    assert_faithful("sent-inside", ":");
}

#[test]
fn the_programs_own_changes_raise_no_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("file", [b'a'; 8192]);
    let script = r#""$0" writable & until [ -e ready ]; do sleep 0.01; done
        printf b 1<>file; touch -m file; "$0" writable store; sleep 0.4; echo c >file; : >done; wait"#;
    let recording = sandbox.record_with(&[], |it| {
        it.args(["sh", "-c", script]).arg(built("mapper.c"))
    });
    let outcome = recording.outcome.assert_success();
    assert!(!outcome.stderr_text().contains(WARNING), "{outcome}");
    assert_eq!(sandbox.assert_replays(&recording).stdout, b"c\n");
}

#[test]
fn a_mapped_file_may_be_on_a_disk_with_small_blocks() {
    let (Some(unshare), Some(mkfs)) = (
        tool("unshare"),
        geteuid().is_root().then(|| tool("mkfs.ext4")).flatten(),
    ) else {
        return skip("only root can mount a disk image");
    };
    let sandbox = Sandbox::new();
    let script = r#""$2" -q -b 1024 image 4096 && mkdir disk && mount -o loop image disk || exit 77
        cd disk; "$0" record -- "$1" sharing::shared_file_sees_writes && "$0" verify"#;
    let mut shell = sandbox.command(unshare);
    shell.args(["-m", "sh", "-c", script]).arg(reprise_bin());
    let outcome = shell.arg(cargo::programs(Profile::Debug)).arg(mkfs).run();
    if outcome.ending.status() == Some(77) || outcome.stderr_text().starts_with("unshare:") {
        return skip("this system mounts no disk image");
    }
    outcome.assert_success();
}

#[test]
fn what_leaves_the_mapped_bytes_alone_raises_no_warning() {
    let harmless =
        "cat file >copy; touch file; chmod 640 file; ln file link; mv copy file; rm link";
    for how in ["private", "shared", "writable"] {
        assert_faithful(how, harmless);
    }
    assert_faithful("private", "printf b >>file");
    assert_faithful("shared unmap", WRITE);
}
