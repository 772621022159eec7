//! What one recording leaves for the next changes nothing but the speed.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reprise_tests::{Profile, Recording, Sandbox};

use crate::fixture;

/// Puts a build of the fixture where the last one was.
fn install(sandbox: &Sandbox, answer: u8) -> PathBuf {
    // Without a build ID, no header gives the change away.
    let flags = [format!("-DANSWER={answer}"), "-Wl,--build-id=none".into()];
    sandbox.copy(&fixture("answer.c").flags(flags).build(Profile::Debug))
}

fn record(sandbox: &Sandbox, program: &Path, cache: &Path) -> Recording {
    let recording = sandbox.record_with(&[], |it| it.env("REPRISE_CACHE_DIR", cache).arg(program));
    recording.outcome.assert_success();
    recording
}

/// What the program prints, both recorded and replayed.
fn replayed(sandbox: &Sandbox, recording: &Recording, cache: &Path) -> String {
    let mut verify = sandbox.reprise("verify");
    verify.env("REPRISE_CACHE_DIR", cache).arg("--output");
    let replay = verify.arg(&recording.trace).run();
    (replay.assert_success()).assert_same_stdout(&recording.outcome);
    replay.stdout_text()
}

fn printed(sandbox: &Sandbox, program: &Path, cache: &Path) -> String {
    replayed(sandbox, &record(sandbox, program, cache), cache)
}

/// Each file with its inode, which changes when it is written again.
fn files(cache: &Path) -> BTreeMap<PathBuf, u64> {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().unwrap();
        assert_eq!(metadata.mode() & 0o777, 0o600);
        (entry.path(), metadata.ino())
    };
    let entries = fs::read_dir(cache).unwrap();
    entries.flatten().map(describe).collect()
}

#[test]
fn a_second_run_adds_nothing_and_a_new_build_runs_its_own_code() {
    let sandbox = Sandbox::new();
    let (program, cache) = (install(&sandbox, 41), sandbox.root().join("cache"));
    assert_eq!(printed(&sandbox, &program, &cache), "41\n");
    let first = files(&cache);
    assert!(!first.is_empty());
    assert_eq!(printed(&sandbox, &program, &cache), "41\n");
    assert_eq!(files(&cache), first);

    install(&sandbox, 42);
    assert_eq!(printed(&sandbox, &program, &cache), "42\n");
}

#[test]
fn an_old_trace_replays_its_own_build_and_leaves_the_cache_alone() {
    let sandbox = Sandbox::new();
    let (program, cache) = (install(&sandbox, 41), sandbox.root().join("cache"));
    let old = record(&sandbox, &program, &cache);
    fs::remove_dir_all(&cache).unwrap();
    record(&sandbox, &install(&sandbox, 42), &cache);
    let before = files(&cache);
    assert_eq!(replayed(&sandbox, &old, &cache), "41\n");
    assert_eq!(files(&cache), before);
}

#[test]
fn a_damaged_or_impossible_cache_is_done_without() {
    let sandbox = Sandbox::new();
    let (program, cache) = (install(&sandbox, 41), sandbox.root().join("cache"));
    printed(&sandbox, &program, &cache);
    for path in files(&cache).keys() {
        let mut bytes = fs::read(path).unwrap();
        bytes.iter_mut().step_by(99).for_each(|byte| *byte ^= 1);
        fs::write(path, bytes).unwrap();
    }
    for cache in [&cache, Path::new("/dev/null")] {
        assert_eq!(printed(&sandbox, &program, cache), "41\n");
    }
}
