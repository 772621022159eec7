//! Runs each program of `tests/programs` natively, records it, replays it, and compares the output.
//!
//! A test is named `SUBJECT::PROGRAM::VARIANT`. Every program runs as `debug` and `release_chaos`;
//! `--include-ignored` adds `debug_chaos` and `release`. With `REPRISE_TEST_NATIVE` set, nothing is
//! recorded, which checks the programs themselves.

mod catalog;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Trial};
use reprise_tests::{Outcome, Profile, Sandbox};

use catalog::Program;

/// What `record` exits with when it ends a deadlock.
const DEADLOCK_STATUS: i32 = 124;

/// Natively nothing ends a deadlock, so the program is watched for this long after its first output.
const DEADLOCK_PATIENCE: Duration = Duration::from_millis(100);

/// Programs that need something that cannot be recorded, each with the recorder's name for it. They
/// fail under recording; the recorder must say why, and that run must still replay.
const REFUSED: &[(&str, &str)] = &[
    ("confinement::own_memory_file", "/proc/PID/mem"),
    ("confinement::own_system_call_filter", "prctl"),
    ("messages::write_into_child", "process_vm_writev"),
];

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for program in catalog::all() {
        for profile in Profile::ALL {
            trials.extend([false, true].map(|chaos| trial(program.clone(), profile, chaos)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trial(program: Program, profile: Profile, chaos: bool) -> Trial {
    let suffix = if chaos { "_chaos" } else { "" };
    let name = format!("{}::{}{suffix}", program.name, profile.name());
    let ignored = chaos != (profile == Profile::Release);
    let test = move || {
        run_natively(&program, profile);
        if std::env::var_os("REPRISE_TEST_NATIVE").is_none() {
            record_and_replay(&program, profile, chaos);
        }
        Ok(())
    };
    Trial::test(name, test).with_ignored_flag(ignored)
}

fn run_natively(program: &Program, profile: Profile) {
    let (line, sandbox) = (program.command_line(profile), Sandbox::new());
    let mut first_output = None;
    let has_deadlocked = |stdout: &[u8]| {
        program.status.is_none()
            && !stdout.is_empty()
            && first_output.get_or_insert_with(Instant::now).elapsed() > DEADLOCK_PATIENCE
    };
    let native = sandbox
        .command(&line[0])
        .args(&line[1..])
        .run_until(has_deadlocked);
    assert!(
        native.ending.status() == program.status,
        "expected status {:?} natively\n{native}",
        program.status
    );
    assert!(
        !native.stdout.is_empty(),
        "the program prints nothing to compare\n{native}"
    );
}

fn record_and_replay(program: &Program, profile: Profile, chaos: bool) {
    let (line, sandbox) = (program.command_line(profile), Sandbox::new());
    let options: &[&str] = if chaos { &["--chaos"] } else { &[] };
    let recording = sandbox.record_with(options, |command| command.args(&line));
    let recorded = &recording.outcome;
    if let Some((_, what)) = REFUSED.iter().find(|(name, _)| *name == program.name) {
        let names_it = |line: &str| line.starts_with("warning:") && line.contains(what);
        assert!(
            recorded.stderr_text().lines().any(names_it),
            "no warning names {what}\n{recorded}"
        );
    } else {
        recorded.assert_exit(program.status.unwrap_or(DEADLOCK_STATUS));
        assert!(
            !recorded.stdout.is_empty(),
            "the output was lost\n{recorded}"
        );
    }
    let replay = sandbox.assert_replays(&recording);
    assert!(
        own_stderr(&replay) == own_stderr(recorded),
        "stderr differs\n{recorded}\n{replay}"
    );
}

/// The lines that a program marks as its own; the others on stderr may be the recorder's.
fn own_stderr(outcome: &Outcome) -> Vec<String> {
    outcome
        .stderr_text()
        .lines()
        .filter(|line| line.starts_with("program: "))
        .map(String::from)
        .collect()
}
