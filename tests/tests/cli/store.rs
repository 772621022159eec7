//! The store, through `ls`, `info` and `rm`.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use reprise_tests::Sandbox;
use reprise_tests::checks::assert_prints;
use serde_json::json;

use crate::{assert_says, info, reprise, stored};

fn store_of_three() -> Sandbox {
    let sandbox = Sandbox::new();
    reprise(&sandbox, "record true").assert_success();
    reprise(&sandbox, "record true again").assert_success();
    reprise(&sandbox, "record false").assert_exit(1);
    sandbox
}

#[test]
fn traces_are_listed_and_found_by_name() {
    let sandbox = store_of_three();
    assert_eq!(stored(&sandbox), ["true-1", "true-2", "false-1"]);
    let listing = reprise(&sandbox, "ls").stdout_text();
    let row = listing.lines().nth(2).unwrap();
    assert!(row.starts_with("true-2") && row.ends_with("exit status 0  true again"));

    let command = |line| reprise(&sandbox, line).json()[0]["command"].clone();
    assert_eq!(command("info --json"), json!(["false"]));
    assert_eq!(command("info --json true-2"), json!(["true", "again"]));
    let slip = reprise(&sandbox, "info flase-1");
    assert_says(&slip, 2, &["did you mean `false-1`?"]);
}

#[test]
fn an_unreadable_trace_is_listed_and_can_be_deleted() {
    let sandbox = Sandbox::new();
    File::create(sandbox.store().join("broken.trace")).unwrap();
    assert!(reprise(&sandbox, "ls --json").json()[0]["error"].is_string());
    reprise(&sandbox, "rm broken").assert_success();
    assert_says(&reprise(&sandbox, "ls"), 0, &["there are no traces"]);
}

#[test]
fn info_lists_each_program_with_its_ending() {
    let sandbox = Sandbox::new();
    let recording = sandbox.record("sh", &["-c", "/bin/false; exit 3"]);
    let info = info(&sandbox, &recording.trace);
    let processes = info["processes"].as_array().unwrap().iter();
    let processes = processes.map(|process| [&process["command"][0], &process["ending"]["status"]]);
    let processes: Vec<_> = processes.collect();
    assert_eq!(json!(processes), json!([["sh", 3], ["/bin/false", 1]]));

    let text = sandbox
        .reprise("info")
        .arg(&recording.trace)
        .arg("-v")
        .run();
    let phrases = ["sh -c '/bin/false; exit 3'", "exit status 3 after", "libc"];
    assert_prints(&text, &phrases);
}

#[test]
fn rm_deletes_what_it_is_told_to() {
    let sandbox = store_of_three();
    let old = File::open(sandbox.store().join("true-2.trace")).unwrap();
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    old.set_modified(yesterday).unwrap();
    reprise(&sandbox, "rm --older-than 12h").assert_success();
    assert_eq!(stored(&sandbox), ["true-1", "false-1"]);
    reprise(&sandbox, "rm true-1").assert_success();
    assert_eq!(stored(&sandbox), ["false-1"]);
    assert_says(&reprise(&sandbox, "rm --all"), 0, &["deleted 1 trace"]);
    assert_eq!(stored(&sandbox), [""; 0]);
}

#[test]
fn rm_leaves_what_only_has_the_name_of_a_trace() {
    let sandbox = store_of_three();
    let path = |name: &str| sandbox.store().join(name).with_extension("trace");
    fs::write(path("notes"), "mine").unwrap();
    fs::write(path("empty"), "").unwrap();
    fs::create_dir(path("folder")).unwrap();
    fs::rename(path("true-1"), sandbox.work_dir().join("moved")).unwrap();
    symlink("../work/moved", path("link")).unwrap();
    assert_says(&reprise(&sandbox, "rm notes"), 2, &["is not a trace"]);
    let phrases = ["deleted 2 traces", "notes.trace, which is not a trace"];
    assert_says(&reprise(&sandbox, "rm --older-than 0s"), 0, &phrases);
    assert_says(&reprise(&sandbox, "rm --all"), 0, &["deleted 0 traces"]);
    for name in ["notes", "empty", "folder", "link"] {
        assert!(path(name).exists(), "{name}");
    }
}

#[test]
fn a_trace_that_is_not_kept_takes_no_other_file_with_it() {
    let sandbox = Sandbox::new();
    let link = sandbox.work_dir().join("link");
    symlink("nowhere", &link).unwrap();
    reprise(&sandbox, "record --keep failed -o link true").assert_success();
    assert!(link.is_symlink() && !link.exists());
    sandbox.write("notes", "mine");
    reprise(&sandbox, "record --keep failed -o out mv notes out").assert_success();
    assert_eq!(fs::read(sandbox.work_dir().join("out")).unwrap(), b"mine");
    // A run that takes a while has its trace written before it ends.
    sandbox.write("slow.sh", "mv out slow; sleep 1.5");
    reprise(&sandbox, "record --keep failed -o slow sh slow.sh").assert_success();
    assert_eq!(fs::read(sandbox.work_dir().join("slow")).unwrap(), b"mine");
}

#[test]
fn one_wrong_name_deletes_nothing() {
    let sandbox = store_of_three();
    let notes = sandbox.write("notes", "not a trace");
    for line in [
        "rm true-1 missing",
        "rm true-1 notes",
        "rm",
        "rm --all true-1",
    ] {
        reprise(&sandbox, line).assert_exit(2);
    }
    assert!(notes.exists() && stored(&sandbox).len() == 3);
}

#[test]
fn the_store_is_in_the_data_folder_by_default() {
    let sandbox = Sandbox::new();
    let mut record = sandbox.reprise("record");
    record.env("REPRISE_DIR", "").arg("true");
    record.env("XDG_DATA_HOME", sandbox.work_dir());
    record.run().assert_success();
    let info = info(&sandbox, Path::new("reprise/true-1.trace"));
    assert_eq!(info["command"], json!(["true"]));
}

#[test]
fn a_trace_in_the_working_folder_is_found_without_its_extension() {
    let sandbox = store_of_three();
    fs::create_dir(sandbox.work_dir().join("runs")).unwrap();
    sandbox.write("program", "no trace");
    for name in ["here", "runs/below", "program", "true-1"] {
        reprise(&sandbox, &format!("record -o {name}.trace echo {name}")).assert_success();
    }
    let command =
        |name| reprise(&sandbox, &format!("info --json {name}")).json()[0]["command"].clone();
    for name in ["here", "runs/below", "program"] {
        assert_eq!(command(name), json!(["echo", name]));
    }
    assert_eq!(command("true-1"), json!(["true"]));
    assert_eq!(command("./true-1"), json!(["echo", "true-1"]));
}
