//! `reprise minimize tests`.

use std::fs;
use std::path::{Path, PathBuf};

use reprise_tests::checks::{assert_no_temporary_file, assert_prints, assert_says, stored};
use reprise_tests::{Fixture, Outcome, Profile, Sandbox, cargo, checkout};
use serde_json::{Value, json};

use crate::failure_in;

fn fixture() -> Fixture {
    Fixture::new("tests/cargo/fixtures/company.rs").flags(["--test"])
}

fn minimize(sandbox: &Sandbox, words: &str, binary: &Path, filters: &[&str]) -> Outcome {
    let mut command = sandbox.reprise("minimize");
    command.arg("tests").args(words.split(' ')).arg("--");
    command.arg(binary).args(filters).run()
}

/// The answer for the victim of one module of the fixture, among the tests of all but `crash`.
fn answer(sandbox: &Sandbox, module: &str, profile: Profile) -> Value {
    let words = format!("--json {module}::victim");
    let outcome = minimize(
        sandbox,
        &words,
        &fixture().build(profile),
        &["--skip", "crash"],
    );
    outcome.assert_success().json().pop().unwrap()
}

/// Of each thing shared: its kind, its name, and the test that changed it.
fn shared(answer: &Value) -> Value {
    let each = answer["shared"].as_array().unwrap().iter();
    each.map(|it| json!([it["kind"], it["subject"], it["culprit"]["test"]]))
        .collect()
}

fn example() -> PathBuf {
    let mut build = cargo::command();
    build.current_dir(checkout().join("examples/pages"));
    build.args(["build", "--locked", "--test", "languages", "--target-dir"]);
    let built = cargo::artifacts(build.arg(cargo::target_dir().join("pages"))).unwrap();
    built[0]["executable"].as_str().unwrap().into()
}

#[test]
fn two_tests_among_thirty_share_a_key_on_disk() {
    let sandbox = Sandbox::new();
    let outcome = minimize(&sandbox, "c_sharp", &example(), &[]);
    let file = format!(
        "file {}",
        sandbox.root().join("tmp/page-cache/c.html").display()
    );
    let phrases = [
        "1 of the 29 other tests:\n  c_plus_plus\n",
        &file,
        "src/lib.rs:",
    ];
    assert_prints(outcome.assert_success(), &phrases);
    assert_no_temporary_file(&sandbox);
    assert_eq!(stored(&sandbox), ["languages-c_sharp-fail"]);
    assert_eq!(
        failure_in(&sandbox, "languages-c_sharp-fail").0,
        "languages.rs"
    );
}

#[test]
fn a_variable_is_named() {
    let answer = answer(&Sandbox::new(), "variable", Profile::Debug);
    assert_eq!(answer["tests"], json!(["variable::a_culprit"]));
    let expected = json!([["environment", "COMPANY_REGION", "variable::a_culprit"]]);
    assert_eq!(shared(&answer), expected);
    assert_eq!(
        answer["shared"][0]["culprit"]["line"],
        fixture().line("set_variable")
    );
}

#[test]
fn two_culprits_write_one_static() {
    for profile in Profile::ALL {
        let answer = answer(&Sandbox::new(), "registry", profile);
        let culprits = ["registry::a_culprit", "registry::c_culprit"];
        assert_eq!(answer["tests"], json!(culprits));
        let expected = culprits.map(|test| ["static", "company::registry::PLUGINS", test]);
        assert_eq!(shared(&answer), json!(expected), "{profile:?}");
        assert_eq!(
            answer["shared"][0]["culprit"]["line"],
            fixture().line("register")
        );
    }
}

#[test]
fn files_that_outlast_a_run_are_named_and_put_back() {
    let sandbox = Sandbox::new();
    let (settings, lock) = (
        sandbox.write("settings", "plain"),
        sandbox.work_dir().join("lock"),
    );
    let answer = answer(&sandbox, "leftover", Profile::Debug);
    assert_eq!(answer["arrangement"], "separate");
    assert_eq!(
        shared(&answer),
        json!([["file", lock, "leftover::z_culprit"]])
    );
    assert!(!lock.exists());
    assert_eq!(fs::read(&settings).unwrap(), b"plain");

    sandbox.write("settings", "from an earlier run");
    let binary = fixture().build(Profile::Debug);
    let outcome = minimize(&sandbox, "leftover::victim", &binary, &["leftover"]);
    assert_says(
        &outcome,
        1,
        &["fails alone too", "a file that it reads: settings"],
    );
}

#[test]
fn a_victim_that_takes_the_process_with_it_has_failed() {
    let binary = fixture().build(Profile::Debug);
    let outcome = minimize(&Sandbox::new(), "--json crash::victim", &binary, &[]);
    assert_eq!(
        outcome.assert_success().json()[0]["tests"],
        json!(["crash::a_culprit"])
    );
}

#[test]
fn when_there_is_nobody_to_blame() {
    let (sandbox, binary) = (Sandbox::new(), fixture().build(Profile::Debug));
    for (words, status, phrase) in [
        ("always_fails", 1, "fails alone too, in 3 of 3 runs"),
        ("--runs 4 never_fails", 1, "did not fail in 4 runs"),
        ("victim", 2, "is ambiguous"),
        ("never_fail", 2, "did you mean `other::never_fails`?"),
    ] {
        assert_says(
            &minimize(&sandbox, words, &binary, &["other"]),
            status,
            &[phrase],
        );
    }
    let outcome = minimize(&sandbox, "victim", Path::new("true"), &[]);
    assert_says(&outcome, 2, &["standard test harness"]);
    assert_eq!(stored(&sandbox), [""; 0]);
    assert_no_temporary_file(&sandbox);
}
