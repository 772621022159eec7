//! A token in CI's environment stays out of the traces that cargo and nextest leave.

use std::path::Path;

use reprise_tests::checks::stored;
use reprise_tests::secrets::{assert_withheld, with_token};
use reprise_tests::{Sandbox, reprise_bin, tool};

use crate::{RUNNER, in_shop, reprise};

#[track_caller]
fn assert_all_withhold(sandbox: &Sandbox) {
    let names = stored(sandbox);
    assert!(!names.is_empty());
    for name in names {
        assert_withheld(sandbox, Path::new(&name));
    }
}

#[test]
fn under_reprise_test() {
    let sandbox = Sandbox::new();
    for options in ["", " --until-failure"] {
        let mut test = reprise(
            &sandbox,
            &format!("test --test faults refund_twice{options}"),
        );
        with_token(&mut test).run().assert_exit(101);
    }
    assert_all_withhold(&sandbox);
}

#[test]
fn under_nextest() {
    let (sandbox, Some(nextest)) = (Sandbox::new(), tool("cargo-nextest")) else {
        return;
    };
    let mut command = in_shop(sandbox.command(nextest));
    command.args(["nextest", "run", "--test", "faults", "refund_twice"]);
    command.env(RUNNER, format!("{} runner", reprise_bin().display()));
    with_token(&mut command).run().assert_exit(100);
    assert_all_withhold(&sandbox);
}

#[test]
fn with_cargo_itself_in_the_trace() {
    let sandbox = Sandbox::new();
    let script = "cargo test --test faults refund_twice";
    // Recording the compiler too would take a minute.
    in_shop(sandbox.command("sh"))
        .args(["-c", script])
        .run()
        .assert_exit(101);
    let mut record = reprise(&sandbox, "record -- sh -c");
    with_token(record.arg(script)).run().assert_exit(101);
    assert_all_withhold(&sandbox);
}
