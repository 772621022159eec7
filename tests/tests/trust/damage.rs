//! A trace that is cut short or has a bit flipped replays correctly in part, or is clearly refused.

use std::fs;
use std::ops::Range;

use fastrand::Rng;
use reprise_tests::{Fixture, Outcome, Profile, Sandbox};

/// Asserts that a command has ended by itself, and has given a reason if it failed.
#[track_caller]
fn assert_is_civil(outcome: &Outcome, seed: u64) {
    let said = outcome.stderr_text();
    let is_civil = match outcome.ending.status() {
        Some(0) => true,
        Some(1) => outcome.stdout_text().contains(r#""error":"#),
        Some(2) => said.lines().any(|line| line.starts_with("error: ")),
        _ => false,
    };
    assert!(
        is_civil && !said.contains("panicked"),
        "seed {seed}\n{outcome}"
    );
}

fn damage(seeds: Range<u64>) {
    let (sandbox, fixture) = (
        Sandbox::new(),
        Fixture::new("tests/debugger/fixtures/busy.rs"),
    );
    let recording = sandbox.record(fixture.build(Profile::Debug), &[]);
    let printed = &recording.outcome.assert_success().stdout;
    let sound = fs::read(&recording.trace).unwrap();
    let log = format!("log {} \"{{worker}} {{turn}}\"", fixture.location("print"));
    for seed in seeds {
        let (mut random, mut bytes) = (Rng::with_seed(seed), sound.clone());
        // Most of a trace is binaries. Its catalog and its events lie near the ends.
        let distance = random.usize(..bytes.len()) >> random.u32(..20);
        let at = if random.bool() {
            distance
        } else {
            bytes.len() - 1 - distance
        };
        match random.bool() {
            true => bytes.truncate(at),
            false => bytes[at] ^= 1 << random.u32(..8),
        }
        let trace = sandbox.write("damaged", &bytes);

        let verified = sandbox.verify(&trace);
        assert_is_civil(&verified, seed);
        assert!(
            printed.starts_with(&verified.stdout),
            "seed {seed}\n{verified}"
        );
        let is_whole = verified.stdout == *printed && bytes.len() == sound.len();
        let has_warned = verified.stderr_text().contains("cut");
        assert!(
            verified.ending.status() == Some(2) || has_warned && !is_whole,
            "seed {seed} went unnoticed\n{verified}"
        );

        let logged = sandbox.try_replay(&trace, &[&log]);
        assert_is_civil(&logged, seed);
        for answer in logged.json() {
            for hit in answer["hits"].as_array().into_iter().flatten() {
                let mut lines = printed.split(|&byte| byte == b'\n');
                let text = hit["text"].as_str().unwrap();
                assert!(
                    lines.any(|line| line == text.as_bytes()),
                    "seed {seed}: {hit}"
                );
            }
        }
    }
}

#[test]
fn some_cuts_and_flips() {
    damage(0..36);
}

#[test]
#[ignore = "takes a minute or two"]
fn a_thousand_cuts_and_flips() {
    damage(1000..2000);
}
