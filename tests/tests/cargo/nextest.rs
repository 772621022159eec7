//! `reprise runner` under the real nextest, set up as the manual says.

use std::fs;
use std::path::Path;

use reprise_tests::checks::{info, stored};
use reprise_tests::{Outcome, Sandbox, reprise_bin, tool};

use crate::{RUNNER, in_shop};

/// Runs the tests of `faults` that match `filters`, and returns the JUnit report too.
fn nextest(sandbox: &Sandbox, settings: &str, filters: &[&str]) -> Option<(Outcome, String)> {
    let mut command = in_shop(sandbox.command(tool("cargo-nextest")?));
    let config = format!(
        "store.dir = {:?}\n[profile.default]\nfail-fast = false\njunit.path = 'junit.xml'\n{settings}",
        sandbox.work_dir()
    );
    command.args(["nextest", "run", "--test", "faults", "--config-file"]);
    command
        .arg(sandbox.write("nextest.toml", config))
        .args(filters);
    let runner = format!("{} runner", reprise_bin().display());
    let outcome = command.env(RUNNER, runner).run();
    let report = fs::read_to_string(sandbox.work_dir().join("default/junit.xml"));
    Some((
        outcome.clone(),
        report.unwrap_or_else(|_| panic!("no report\n{outcome}")),
    ))
}

#[test]
fn retries_leave_a_pair_that_is_named_after_the_test() {
    let sandbox = Sandbox::new();
    let settings = "retries = 2\njunit.store-success-output = true";
    let filters = ["third_try", "refund_twice", "refund_as_expected"];
    let Some((outcome, report)) = nextest(&sandbox, settings, &filters) else {
        return;
    };
    outcome.assert_exit(100);
    let mut traces = stored(&sandbox);
    traces.sort();
    let expected = [
        ("faults-passes_on_the_third_try-fail", 101),
        ("faults-passes_on_the_third_try-pass", 0),
        ("faults-refund_twice-fail", 101),
    ];
    assert_eq!(traces, expected.map(|(name, _)| name), "{outcome}");
    for (name, status) in expected {
        let info = info(&sandbox, Path::new(name));
        assert_eq!(info["ending"]["status"], status);
        assert!(report.contains(info["path"].as_str().unwrap()), "{report}");
    }

    // A pass in a later run is no partner to a failure in this one.
    fs::write(sandbox.root().join("tmp/tries"), "x").unwrap();
    nextest(&sandbox, settings, &["third_try"])
        .unwrap()
        .0
        .assert_success();
    let pair = ["fail", "pass"].map(|it| format!("faults-passes_on_the_third_try-2-{it}"));
    assert_eq!(stored(&sandbox)[3..], pair);
}

#[test]
fn a_test_that_nextest_ends_for_being_slow_is_kept() {
    let sandbox = Sandbox::new();
    let settings = "slow-timeout = { period = '2s', terminate-after = 1, grace-period = '60s' }";
    let Some((outcome, report)) = nextest(&sandbox, settings, &["waits"]) else {
        return;
    };
    outcome.assert_exit(100);
    assert!(report.contains("faults-waits-fail.trace"), "{report}");
    sandbox
        .verify(Path::new("faults-waits-fail"))
        .assert_success();
}
