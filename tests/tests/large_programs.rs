//! The benchmark workloads and everyday tools print under recording what they print natively, and
//! replay. Run these with `--ignored`.

use std::ffi::OsStr;

use reprise_tests::{Profile, Sandbox, cargo, workloads};

fn assert_records_as_it_runs(sandbox: &Sandbox, program: impl AsRef<OsStr>, args: &[&str]) {
    let native = sandbox.command(&program).args(args).run();
    let recording = sandbox.record(&program, args);
    recording
        .outcome
        .assert_success()
        .assert_same_stdout(native.assert_success());
    sandbox.assert_replays(&recording);
}

#[test]
#[ignore = "takes minutes to build"]
fn workloads_keep_their_checksums() {
    for profile in Profile::ALL {
        let binary = cargo::build_crate("workloads", profile).unwrap();
        for name in workloads::COMPUTE.iter().chain(&workloads::SYSTEM) {
            assert_records_as_it_runs(&Sandbox::new(), &binary, &[name]);
        }
    }
}

#[test]
#[ignore = "makes a large trace"]
fn cargo_version() {
    assert_records_as_it_runs(&Sandbox::new(), "cargo", &["--version"]);
}

#[test]
#[ignore = "makes a large trace"]
fn cargo_test_with_compiler_and_linker() {
    let sandbox = Sandbox::new();
    let manifest =
        "[package]\nname = 'small'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[workspace]\n";
    sandbox.write("Cargo.toml", manifest);
    sandbox.write("lib.rs", "#[test] fn adds() { assert_eq!(1 + 1, 2); }");
    let recording = sandbox.record("cargo", &["test", "--offline", "--target-dir=target"]);
    assert!(
        recording
            .outcome
            .assert_success()
            .stdout_text()
            .contains("test adds ... ok")
    );
    sandbox.assert_replays(&recording);
}

#[test]
#[ignore = "needs python3"]
fn python_with_ssl() {
    let script = "import hashlib, ssl\n\
        ssl.create_default_context()\n\
        print(len(ssl.RAND_bytes(64)), hashlib.sha256(bytes(10**6)).hexdigest())";
    assert_records_as_it_runs(&Sandbox::new(), "python3", &["-c", script]);
}

#[test]
#[ignore = "needs node"]
fn node_with_a_hot_loop() {
    let script = "let sum = 0; for (let i = 0; i < 1e8; i++) sum = (sum + i * 7) % 1000003; console.log(sum)";
    assert_records_as_it_runs(&Sandbox::new(), "node", &["-e", script]);
}
