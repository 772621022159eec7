//! What a user installs: the two binaries, the manual pages and the release archive.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use reprise_tests::checks::subcommands;
use reprise_tests::{Sandbox, cargo, checkout, reprise_bin};

use crate::reprise;

/// Records, verifies and debugs a program with the binaries in `bin`, as a user without privileges.
fn assert_does_its_job(sandbox: &Sandbox, bin: &Path) {
    let everyone = fs::Permissions::from_mode(0o777);
    for folder in [
        sandbox.root().into(),
        sandbox.store(),
        sandbox.root().join("tmp"),
    ] {
        fs::set_permissions(folder, everyone.clone()).unwrap();
    }
    let script = r#"PATH=$0:/usr/bin:/bin
        cargo-reprise reprise record echo installed && reprise verify --output && reprise replay -x end"#;
    let mut shell = sandbox.command("env");
    if nix::unistd::geteuid().is_root() {
        shell.args([
            "setpriv",
            "--reuid=65534",
            "--regid=65534",
            "--clear-groups",
        ]);
    }
    let outcome = shell.args(["sh", "-c", script]).arg(bin).run();
    let printed = outcome.assert_success().stdout_text();
    assert!(printed.starts_with("installed\ninstalled\n"), "{outcome}");
}

/// Runs the action's first step on an archive, and then on one whose digest is wrong.
fn assert_the_action_installs(sandbox: &Sandbox, archive: &str) {
    let paths = sandbox.write("paths", "");
    let install = || {
        let mut step = sandbox.command(checkout().join("action/install"));
        step.env("INPUT_ARCHIVE", format!("file://{archive}"))
            .env("RUNNER_TEMP", sandbox.root())
            .env("GITHUB_PATH", &paths);
        step.run()
    };
    install().assert_success();
    fs::write(format!("{archive}.sha256"), "0".repeat(64)).unwrap();
    install().assert_exit(1);
    let bin = fs::read_to_string(paths).unwrap();
    assert!(
        Path::new(bin.trim()).join("cargo-reprise").is_file(),
        "{bin}"
    );
}

#[test]
fn the_archive_works_wherever_it_is_unpacked() {
    let sandbox = Sandbox::new();
    // What is left is quicker to compress.
    let mut strip = sandbox.command("strip");
    strip
        .arg(reprise_bin())
        .args(["-o", "reprise"])
        .run()
        .assert_success();
    sandbox.copy(&reprise_bin().with_file_name("cargo-reprise"));
    let mut pack = sandbox.command(checkout().join("release/archive"));
    let packed = pack.env("REPRISE", "./reprise").arg("out").run();

    let archive = packed.assert_success().stdout_text();
    let mut unpack = sandbox.command("tar");
    unpack
        .args(["--strip-components=1", "-xpf", archive.trim()])
        .run()
        .assert_success();
    assert_does_its_job(&sandbox, &sandbox.work_dir().join("bin"));
    assert_the_action_installs(&sandbox, archive.trim());
    let read =
        |name: &str| fs::read_to_string(sandbox.work_dir().join("share").join(name)).unwrap();
    for name in subcommands(&reprise(&sandbox, "--help").stdout_text()) {
        assert!(read(&format!("man/man1/reprise-{name}.1")).contains(".SH SYNOPSIS"));
        assert!(read("zsh/site-functions/_reprise").contains(&format!("({name})")));
    }
    assert!(read("man/man1/reprise-record.1").contains(r"\-\-chaos"));
}

#[test]
#[ignore = "builds all of reprise again"]
fn cargo_installs_the_last_commit() {
    let sandbox = Sandbox::new();
    let mut install = sandbox.command(cargo::command().get_program());
    install.args([
        "install", "--locked", "--debug", "--root=.", "reprise", "--git",
    ]);
    install.arg(format!("file://{}", checkout().display()));
    install
        .arg("--target-dir")
        .arg(cargo::target_dir().join("install"));
    install
        .limit(Duration::from_secs(1800))
        .run()
        .assert_success();
    assert_does_its_job(&sandbox, &sandbox.work_dir().join("bin"));
}
