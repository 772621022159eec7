//! A runtime that is not as reprise knows it gives a caveat, and one that is gives none.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use reprise_tests::{Fixture, Profile, Sandbox, cargo};
use serde_json::Value;

use crate::{Case, fixture};

/// The texts of the caveats about runtimes, in the answers to some commands.
fn caveats(program: &Path, source: &Fixture, how: &str, commands: &[&str]) -> Vec<String> {
    let answers = Case::of(program, source.clone(), &[how]).run(commands);
    let all = answers.iter().filter_map(|it| it["caveats"].as_array());
    let of_runtimes = all.flatten().filter(|it| it["kind"] == "runtime");
    of_runtimes
        .map(|it| Value::to_string(&it["text"]))
        .collect()
}

/// Asks the same of a program, and of a copy whose symbols and debug info have `new` for `old`.
#[track_caller]
fn assert_noticed(
    (program, source): (&Path, &Fixture),
    how: &str,
    commands: &[&str],
    [old, new]: [&str; 2],
    runtime: &str,
) {
    assert_eq!(caveats(program, source, how, commands), [""; 0]);

    let mut bytes = fs::read(program).unwrap();
    let places: Vec<_> = memchr::memmem::find_iter(&bytes, old).collect();
    assert!(!places.is_empty(), "there is no {old} to rename");
    for at in places {
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
    // A file that this process has written may still be open in another test's child, and so
    // could not be run. Its copy can.
    let [first, second] = [Sandbox::new(), Sandbox::new()];
    let renamed = second.copy(&first.write("renamed", bytes));
    fs::set_permissions(&renamed, fs::Permissions::from_mode(0o755)).unwrap();

    let found = caveats(&renamed, source, how, commands);
    let names_it = |text: &String| text.contains(&format!("of {runtime} "));
    assert!(!found.is_empty() && found.iter().all(names_it), "{found:?}");
}

#[test]
fn a_renamed_function_of_std_is_a_caveat() {
    let source = fixture("failures");
    let program = (&*source.build(Profile::Debug), &source);
    let names = ["rust_panic", "rust_alarm"];
    assert_noticed(program, "main", &["panic"], names, "std");
    let names = ["lock_contended", "lock_contested"];
    assert_noticed(program, "deadlock", &["end", "locks"], names, "std");
}

#[test]
fn a_renamed_function_of_libtest_is_a_caveat() {
    let source = fixture("failures").flags(["--test"]);
    let program = (&*source.build(Profile::Debug), &source);
    let names = ["test_main", "test_head"];
    assert_noticed(program, "--test-threads=1", &["panic"], names, "libtest");
}

#[test]
fn a_renamed_function_of_tokio_or_parking_lot_is_a_caveat() {
    let source = Fixture::new("tests/debugger/fixtures/waiting/src/main.rs");
    let binary = cargo::built("tests/debugger/fixtures/waiting", Profile::Debug);
    let (program, names) = ((binary, &source), ["3raw4poll", "3raw4pull"]);
    assert_noticed(program, "single", &["until @look", "tasks"], names, "tokio");
    let names = ["lock_slow", "lock_lazy"];
    assert_noticed(program, "cycle", &["end", "locks"], names, "parking_lot");
}

#[test]
fn a_program_without_tasks_or_contention_has_no_caveat() {
    let source = fixture("failures");
    for profile in [Profile::Debug, Profile::Release] {
        let commands = ["panic", "locks", "tasks"];
        let found = caveats(&source.build(profile), &source, "exit", &commands);
        assert_eq!(found, [""; 0]);
    }
}
