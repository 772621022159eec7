//! What every recording promises: it is the program's own run, and its trace is all that replay needs.

mod containers;
mod large_files;
mod limits;
mod output;
mod outsiders;
mod parallel;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reprise_tests::{Fixture, Profile, Sandbox, cargo, reprise_bin};

fn built(name: &str) -> PathBuf {
    Fixture::new(Path::new("tests/recording/fixtures").join(name)).build(Profile::Debug)
}

/// Every path under `folder`, with its time of last change.
fn listing(folder: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(listing(&path));
        }
        found.insert(path.clone(), path.metadata().unwrap().modified().unwrap());
    }
    found
}

/// Records a program twice, deletes the binary and all else in its folder, and replays both traces.
fn assert_self_contained(args: &[&str]) {
    for profile in Profile::ALL {
        let sandbox = Sandbox::new();
        let binary = sandbox.copy(cargo::programs(profile));
        sandbox.write("input", "read from a file");
        let recordings = [(); 2].map(|()| sandbox.record(&binary, args));
        let [first, second] = recordings
            .each_ref()
            .map(|recording| recording.outcome.assert_success());
        assert!(
            first.stdout != second.stdout,
            "two recordings print the same\n{first}"
        );

        fs::remove_dir_all(sandbox.work_dir()).unwrap();
        fs::create_dir(sandbox.work_dir()).unwrap();
        let before = listing(sandbox.root());
        for recording in &recordings {
            sandbox.assert_replays(recording);
        }
        assert_eq!(listing(sandbox.root()), before, "replay wrote a file");
    }
}

#[test]
fn time_randomness_and_files_replay_from_the_trace_alone() {
    assert_self_contained(&["inputs::everything_at_once", "input"]);
}

#[test]
fn a_timer_that_samples_a_loop_replays_from_the_trace_alone() {
    assert_self_contained(&["signals::timer_samples_loop"]);
}

#[test]
fn racing_threads_replay_from_the_trace_alone() {
    assert_self_contained(&["threads::spin_and_race"]);
}

#[test]
fn a_backtrace_replays_from_the_trace_alone() {
    assert_self_contained(&["endings::caught_panic"]);
}

#[test]
fn a_program_that_writes_files_replays_without_writing() {
    assert_self_contained(&["sharing::shared_file_stores"]);
}

#[test]
fn a_program_that_execs_replays_from_the_trace_alone() {
    assert_self_contained(&["exec::chain"]);
}

#[test]
fn piped_input_reaches_the_program_and_is_not_needed_again() {
    let (sandbox, input) = (Sandbox::new(), "a line of input\n".repeat(10_000));
    let recording = sandbox.record_with(&[], |command| {
        command
            .arg(cargo::programs(Profile::Debug))
            .arg("output::standard_input")
            .stdin(&*input)
    });
    assert!(
        recording
            .outcome
            .assert_success()
            .stdout_text()
            .starts_with(&input)
    );
    sandbox.assert_replays(&recording);
}

#[test]
fn a_trace_replays_in_another_folder_and_environment() {
    let (here, there) = (Sandbox::new(), Sandbox::new());
    let recording = here.record(
        here.copy(cargo::programs(Profile::Debug)),
        &["inputs::environment"],
    );
    let trace = there.copy(&recording.trace);
    drop(here);
    let mut verify = there.reprise("verify");
    verify
        .arg(trace)
        .arg("--output")
        .env("PADDING", "x".repeat(10_000));
    verify
        .run()
        .assert_success()
        .assert_same_stdout(recording.outcome.assert_success());
}

#[test]
#[ignore = "needs root and setpriv, to become another user"]
fn a_trace_replays_as_a_user_who_cannot_read_the_program() {
    let (private, public) = (Sandbox::new(), Sandbox::new());
    let recording = private.record(
        private.copy(cargo::programs(Profile::Debug)),
        &["inputs::user_identity"],
    );
    let (trace, reprise) = (public.copy(&recording.trace), public.copy(reprise_bin()));
    for (path, mode) in [
        (private.root(), 0o700),
        (public.root(), 0o755),
        (&trace, 0o644),
    ] {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }
    let mut verify = public.command("setpriv");
    verify.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    verify.arg(reprise).args(["verify", "--output"]).arg(trace);
    verify
        .run()
        .assert_success()
        .assert_same_stdout(recording.outcome.assert_success());
}
