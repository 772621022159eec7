//! `reprise test` and `reprise run`, when all goes as it should.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use reprise_tests::checks::{assert_no_temporary_file, assert_prints, assert_says, info, stored};
use reprise_tests::{Fixture, Sandbox, reprise_bin};

use crate::{RUNNER, failure_in, in_shop, reprise, shop};

fn sale() -> (String, u64) {
    let line = Fixture::new(shop().join("stock/src/lib.rs")).line("sale");
    ("lib.rs".into(), line.into())
}

#[test]
fn a_workspace_that_passes_leaves_no_trace() {
    let sandbox = Sandbox::new();
    let outcome = reprise(&sandbox, "test --workspace").run();
    let phrases = ["test counts ... ok", "own harness", "- left (line"];
    assert_prints(outcome.assert_success(), &phrases);
    let said = outcome.stderr_text().to_lowercase();
    assert!(!said.contains("warning"), "{outcome}");
    assert_eq!(stored(&sandbox), [""; 0]);
    assert_no_temporary_file(&sandbox);
}

#[test]
fn a_failure_is_kept_and_told_of() {
    let sandbox = Sandbox::new();
    let list = sandbox.work_dir().join("list");
    let mut command = reprise(&sandbox, "test --test faults refund --trace-list");
    let outcome = command.arg(&list).args(["--", "--test-threads=1"]).run();
    let place = format!("stock/src/lib.rs:{}", sale().1);
    let opener = "`reprise replay faults-refund-fail`";
    assert_says(
        &outcome,
        101,
        &["refund_of_too_much panicked: more was sold", &place, opener],
    );

    assert_says(&outcome, 101, &["refund_twice panicked: assertion"]);
    assert!(
        !outcome
            .stderr_text()
            .contains("refund_as_expected panicked")
    );

    assert_eq!(failure_in(&sandbox, "faults-refund-fail"), sale());
    let second = sandbox.replay(Path::new("faults-refund-fail"), &["panic refund_twice"]);
    assert_eq!(second[0]["function"], "faults::refund_twice");
    let listed = fs::read_to_string(list).unwrap();
    let trace = sandbox.store().join("faults-refund-fail.trace");
    assert_eq!(listed, format!("{}\n", trace.display()));
    assert_prints(
        sandbox.verify(&trace).assert_success(),
        &["about to refund"],
    );
}

#[test]
fn crashes_and_hangs_are_failures_too() {
    let sandbox = Sandbox::new();
    for (words, phrases) in [
        ("aborts", ["(signal: 6, SIGABRT", "in faults::aborts"]),
        ("deadlocks", ["deadlock", "waits to lock a mutex"]),
        ("waits --timeout 0.5", ["timed out", "faults-waits-fail"]),
    ] {
        let outcome = reprise(&sandbox, &format!("test --test faults {words}")).run();
        assert_says(&outcome, 101, &phrases);
    }
    assert_eq!(stored(&sandbox).len(), 3);
}

#[test]
fn a_release_build_gets_debug_info() {
    let sandbox = Sandbox::new();
    let outcome = reprise(
        &sandbox,
        "test --release -p stock --lib --features miscount",
    )
    .run();
    assert_says(
        &outcome,
        101,
        &["optimized + debuginfo", "in stock::counts"],
    );
    assert_eq!(failure_in(&sandbox, "stock-fail").0, "lib.rs");
}

#[test]
fn a_doctest_that_fails_is_kept_and_one_that_should_panic_is_not() {
    let sandbox = Sandbox::new();
    let outcome = reprise(&sandbox, "test --doc")
        .env("BAD_DOCTEST", "1")
        .run();
    assert_says(
        &outcome,
        101,
        &["panicked: assertion `left == right` failed"],
    );
    let traces = stored(&sandbox);
    assert_eq!(traces.len(), 1, "{outcome}");
    sandbox.verify(Path::new(&traces[0])).assert_success();
}

#[test]
fn cargo_reprise_run_passes_on_arguments_input_and_status() {
    let sandbox = Sandbox::new();
    let mut command = in_shop(sandbox.command(reprise_bin().with_file_name("cargo-reprise")));
    command.args(["reprise", "run", "--seed", "7", "--", "--seed", "two words"]);
    let outcome = command
        .arg(OsStr::from_bytes(b"\xff"))
        .stdin("typed\n")
        .run();
    assert_says(&outcome, 3, &["`reprise replay till-1`"]);
    assert_prints(
        &outcome,
        &[r#"["--seed", "two words", "\xFF"] Some("typed")"#],
    );
    assert_eq!(info(&sandbox, Path::new("till-1"))["seed"], 7);

    reprise(&sandbox, "run -q").run().assert_success();
    assert_eq!(stored(&sandbox), ["till-1", "till-2"]);
}

#[test]
fn the_users_own_runner_is_recorded_along() {
    for table in ["x86_64-unknown-linux-gnu", "'cfg(unix)'"] {
        let sandbox = Sandbox::new();
        fs::create_dir(sandbox.work_dir().join(".cargo")).unwrap();
        let config = format!("[target.{table}]\nrunner = ['env', 'WRAPPER=brown paper']");
        sandbox.write(".cargo/config.toml", config);
        let mut command = reprise(
            &sandbox,
            "test --test own_harness --keep all --manifest-path",
        );
        command.arg(shop().join("Cargo.toml"));
        // The store is found from here, though the test runs elsewhere.
        command
            .current_dir(sandbox.work_dir())
            .env("REPRISE_DIR", "../store");
        assert_prints(command.run().assert_success(), &[r#"Some("brown paper")"#]);
        assert_eq!(stored(&sandbox), ["own_harness-1"]);
    }
}

#[test]
fn reprise_never_records_itself() {
    let sandbox = Sandbox::new();
    let mut command = reprise(&sandbox, "test --test faults runs_cargo_itself");
    let outcome = command.env(RUNNER, "reprise runner").run();
    assert_prints(outcome.assert_success(), &["from within"]);
}

#[test]
fn a_target_may_be_named_and_reprise_may_be_anywhere() {
    let sandbox = Sandbox::new();
    let folder = sandbox
        .work_dir()
        .join(OsStr::from_bytes(b"my t\xf6\xf6ls"));
    fs::create_dir(&folder).unwrap();
    let mut copy = sandbox.command("cp");
    copy.arg(reprise_bin()).arg(&folder).run().assert_success();
    let mut command = in_shop(sandbox.command(folder.join("reprise")));
    command.args("test -p stock --lib --keep all --target x86_64-unknown-linux-gnu".split(' '));
    assert_says(
        &command.env("REPRISE_DIR", &folder).run(),
        0,
        &["kept stock-1"],
    );
}
