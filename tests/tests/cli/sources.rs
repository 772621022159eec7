//! A trace never holds another text as the source of its program.

use std::fs::{self, File};
use std::path::Path;

use reprise_tests::{Outcome, Sandbox, rustc};

use crate::{assert_says, fixture};

const CHANGED: &str = "shell.rs is newer than the program and changed";

fn compile(sandbox: &Sandbox, flags: &[&str]) {
    let mut rustc = sandbox.command(rustc());
    rustc
        .args(["-g", "shell.rs"])
        .args(flags)
        .run()
        .assert_success();
}

fn built(flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy(fixture("shell.rs").source());
    compile(&sandbox, flags);
    sandbox
}

/// Changes the source, and keeps its time of modification.
fn edit(sandbox: &Sandbox, from: &str, to: &str) {
    let path = sandbox.work_dir().join("shell.rs");
    let time = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(from, to)).unwrap();
    File::open(path).unwrap().set_modified(time).unwrap();
}

/// Stops at the `println!`, and lists the source there.
fn listing(sandbox: &Sandbox, trace: &Path) -> Outcome {
    let stop = format!("break {}", fixture("shell.rs").location("print"));
    let commands = ["-x", &stop, "-x", "continue", "-x", "list"];
    sandbox.reprise("replay").arg(trace).args(commands).run()
}

#[track_caller]
fn assert_left_out(sandbox: &Sandbox, script: &str) {
    let recording = sandbox.record("./shell", &[script]);
    assert_says(&recording.outcome, 0, &[CHANGED]);
    let listing = listing(sandbox, &recording.trace);
    assert_says(&listing, 1, &["the trace has no text of shell.rs"]);
    assert!(!listing.stdout_text().contains(" | "), "{listing}");
}

#[test]
fn an_edit_during_the_run() {
    assert_left_out(&built(&[]), "sed -i '1i // more' shell.rs");
}

#[test]
fn an_edit_and_a_new_binary_during_the_run() {
    let script = "sed -i '1i // more' shell.rs; cp /bin/true new; mv new shell";
    assert_left_out(&built(&[]), script);
}

#[test]
fn an_earlier_edit_that_moves_code() {
    let sandbox = built(&[]);
    edit(&sandbox, "fn main", "\nfn main");
    assert_left_out(&sandbox, "");
}

#[test]
fn an_earlier_edit_that_moves_nothing() {
    let sandbox = built(&[]);
    edit(&sandbox, "nth(1)", "nth(2)");
    assert_says(
        &sandbox.record("./shell", &[]).outcome,
        0,
        &["may list other text"],
    );
}

#[test]
fn a_source_that_was_only_touched_is_kept() {
    for flags in [&[][..], &["-O"]] {
        let sandbox = built(flags);
        sandbox
            .command("touch")
            .args(["-d", "1 hour", "shell.rs"])
            .run()
            .assert_success();
        let recording = sandbox.record("./shell", &[]);
        assert_says(&recording.outcome, 0, &["may list other text"]);
        listing(&sandbox, &recording.trace).assert_success();
    }
}

#[test]
fn split_debug_info_of_another_build() {
    let flags = ["-Csplit-debuginfo=packed"];
    let sandbox = built(&flags);
    let path = |name| sandbox.work_dir().join(name);
    fs::rename(path("shell"), path("old")).unwrap();
    edit(&sandbox, "let status", "let extra = 1_u8; let status");
    compile(&sandbox, &flags);
    fs::rename(path("old"), path("shell")).unwrap();
    let recording = sandbox.record("./shell", &[]);
    assert_says(&recording.outcome, 0, &["from another build"]);
}
