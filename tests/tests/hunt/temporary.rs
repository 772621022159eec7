//! A run that the hunt cuts off leaves no temporary file, and nothing else is removed.

use std::fs;

use reprise_tests::{Fixture, Profile, Sandbox};

use crate::verdict;

/// Hunts the fixture, and gives the names that are left in its `TMPDIR`.
fn left_by(sandbox: &Sandbox, options: &str, how: &str) -> Vec<String> {
    let folder = sandbox.root().join("tmp");
    fs::write(folder.join("input"), "given").unwrap();
    sandbox.write("data", "precious");
    let program = Fixture::new("tests/hunt/fixtures/temporary.rs").build(Profile::Debug);
    assert_eq!(verdict(sandbox, options, program, how)["kind"], "deadlock");
    let names = fs::read_dir(folder).unwrap();
    let names = names.map(|it| it.unwrap().file_name().into_string().unwrap());
    names.collect()
}

#[test]
fn only_what_the_run_has_made_is_removed() {
    for strategy in ["auto", "native"] {
        let sandbox = Sandbox::new();
        let left = left_by(&sandbox, &format!("--strategy {strategy}"), "");
        assert_eq!(left, ["input"], "{strategy}");
        assert!(sandbox.work_dir().join("result").exists());
    }
}

#[test]
fn the_only_copy_of_an_older_file_stays() {
    for how in ["moves", "overwrites"] {
        let sandbox = Sandbox::new();
        left_by(&sandbox, "", how);
        let backup = fs::read_to_string(sandbox.root().join("tmp/backup"));
        assert_eq!(backup.unwrap(), "precious", "{how}");
    }
}
