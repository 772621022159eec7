//! Each way in which cargo's configuration sets a runner or a target.

use std::fs;
use std::os::unix::fs::symlink;

use reprise_tests::checks::{assert_prints, assert_says, stored};
use reprise_tests::{Outcome, Sandbox};

use crate::{RUNNER, reprise, shop};

const HOST: &str = "target.x86_64-unknown-linux-gnu";

/// Runs a test that prints the variable `WRAPPER`, in a folder with these files.
fn run(
    sandbox: &Sandbox,
    files: &[(&str, &str)],
    options: &[&str],
    runner: Option<&str>,
) -> Outcome {
    fs::create_dir_all(sandbox.work_dir().join(".cargo/more")).unwrap();
    symlink("/usr/bin/env", sandbox.work_dir().join("env")).unwrap();
    for (name, text) in files {
        sandbox.write(&format!(".cargo/{name}"), text.replace("HOST", HOST));
    }
    let mut command = reprise(
        sandbox,
        "test --test own_harness --keep all --manifest-path",
    );
    command.arg(shop().join("Cargo.toml"));
    for option in options {
        command.arg("--config").arg(option.replace("HOST", HOST));
    }
    if let Some(runner) = runner {
        command.env(RUNNER, runner);
    }
    command.current_dir(sandbox.work_dir()).run()
}

#[track_caller]
fn assert_right_runner(files: &[(&str, &str)], options: &[&str], runner: Option<&str>) {
    let sandbox = Sandbox::new();
    let outcome = run(&sandbox, files, options, runner);
    assert_prints(outcome.assert_success(), &[r#"Some("right")"#]);
    assert_eq!(stored(&sandbox), ["own_harness-1"]);
}

const RIGHT: &str = "HOST.runner = ['./env', 'WRAPPER=right']";
const WRONG: &str = "HOST.runner = ['env', 'WRAPPER=wrong']";

#[test]
fn a_runner_in_an_included_file() {
    let outer = "include = ['a.toml', 'more/b.toml', { path = 'none.toml', optional = true }]";
    let inner = "HOST.runner = ['../env', 'WRAPPER=right']";
    let files = [
        ("config.toml", outer),
        ("a.toml", WRONG),
        ("more/b.toml", "include = ['c.toml']"),
        ("more/c.toml", inner),
    ];
    assert_right_runner(&files, &[], None);
    let outer = format!("include = ['a.toml']\n{RIGHT}");
    assert_right_runner(&[("config.toml", &outer), ("a.toml", WRONG)], &[], None);
}

#[test]
fn a_runner_in_an_option() {
    let wrong = Some("env WRAPPER=wrong");
    assert_right_runner(&[("config.toml", WRONG)], &[WRONG, RIGHT], None);
    assert_right_runner(&[], &["HOST.runner='env WRAPPER=right'"], wrong);
    assert_right_runner(&[("a.toml", RIGHT)], &[".cargo/a.toml"], wrong);
    let runner = |cfg, name| format!("target.'cfg({cfg})'.runner='env WRAPPER={name}'");
    assert_right_runner(
        &[],
        &[&runner("unix", "right"), &runner("windows", "wrong")],
        None,
    );
}

#[test]
fn a_runner_in_the_environment_overrules_a_file() {
    assert_right_runner(&[("config.toml", WRONG)], &[], Some("env WRAPPER=right"));
}

#[test]
fn a_foreign_target_is_refused_wherever_it_is_set() {
    let target = "build.target = 'wasm32-wasip1'";
    let files = [("config.toml", "include = ['a.toml']"), ("a.toml", target)];
    for (files, options) in [(&files[..], &[][..]), (&[], &[target])] {
        let outcome = run(&Sandbox::new(), files, options, None);
        assert_says(&outcome, 2, &["only x86-64 Linux"]);
    }
}

#[test]
fn files_that_include_each_other_are_an_error() {
    let files = [("config.toml", "include = ['config.toml']")];
    assert_says(
        &run(&Sandbox::new(), &files, &[], None),
        2,
        &["includes itself"],
    );
}
