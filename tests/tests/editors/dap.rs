//! Runs the sessions of `client/scenarios.js`, and checks the VS Code extension.

use std::fs;
use std::path::PathBuf;

use reprise_tests::{
    Fixture, Profile, Sandbox, Watched, checkout, npm, reprise_bin, tests_dir, tool,
};
use serde_json::json;

use crate::Case;

fn client() -> PathBuf {
    tests_dir().join("tests/editors/client")
}

/// Node, once the client's packages are installed.
fn node() -> Option<PathBuf> {
    let node = tool("node")?;
    npm::install(&client()).map(|_| node)
}

fn play(scenario: &str, case: impl FnOnce() -> Case) {
    let Some(node) = node() else { return };
    let case = case();
    let setting = json!({
        "reprise": reprise_bin(),
        "program": case.program,
        "source": case.fixture.source(),
        "trace": case.trace,
        "printed": case.printed,
    });
    let mut command = case.sandbox.command(node);
    command.arg(client().join("scenarios.js")).arg(scenario);
    command.arg(setting.to_string()).run().assert_success();
    case.assert_nothing_is_left();
}

/// A lost update. What is `printed` is the hunt's report.
fn hunted() -> Case {
    let (sandbox, fixture) = (
        Sandbox::new(),
        Fixture::new("tests/browser/fixtures/counter.rs"),
    );
    let program = fixture.build(Profile::Debug);
    let mut hunt = sandbox.reprise("hunt");
    hunt.args(["--json", "-o", ".", "--"])
        .arg(&program)
        .arg("0");
    Case {
        printed: hunt.run().assert_exit(1).stdout_text(),
        trace: sandbox.work_dir().join("fail.trace"),
        sandbox,
        fixture,
        program,
    }
}

macro_rules! scenarios {
    ($($name:ident: $case:expr,)*) => {$(
        #[test]
        fn $name() {
            play(stringify!($name), || $case);
        }
    )*};
}

scenarios! {
    whole_session: Case::new("ledger", &["fail"]),
    kinds_of_breakpoint: Case::new("ledger", &["fail"]),
    logpoints_and_console: Case::new("ledger", &["fail"]),
    values_and_pages: Case::new("ledger", &[]),
    sources_from_the_trace: Case::of_own_copy(),
    recording_a_program: Case::new("ledger", &[]),
    recording_a_test: Case::new("ledger", &[]),
    one_command_from_a_test_to_its_defect: Case::new("ledger", &[]),
    running_without_debugging: Case::new("ledger", &[]),
    the_cause_of_a_hunt: hunted(),
    progress_pause_and_cancel: Case::new("grind", &["0"]),
}

#[test]
fn the_extension_and_the_client_fit_their_types() {
    let Some(node) = node() else { return };
    let mut tsc = Watched::new(node);
    tsc.arg("node_modules/typescript/bin/tsc");
    tsc.current_dir(client()).run().assert_success();
}

#[test]
#[ignore = "downloads vsce, which is 150 MB"]
fn the_extension_packages() {
    let Some(npm) = tool("npm") else { return };
    let sandbox = Sandbox::new();
    let package = sandbox.work_dir().join("reprise.vsix");
    let mut command = Watched::new(npm);
    command
        .args(["run", "package", "--", "--out"])
        .arg(&package);
    command.current_dir(checkout().join("editors/vscode"));
    command.run().assert_success();
    // A zip file holds its names as they are.
    let archive = fs::read(package).unwrap();
    for name in ["extension/package.json", "extension/extension.js"] {
        assert!(String::from_utf8_lossy(&archive).contains(name), "{name}");
    }
}
