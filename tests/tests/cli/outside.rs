//! A recorded program among other processes: signals, job control and semaphores.

use std::thread;

use nix::sys::signal::Signal;
use reprise_tests::{Aim, Sandbox, reprise_bin};

use crate::{assert_no_process_left, assert_says, built, reprise};

#[track_caller]
fn assert_comes_once(how: &str, signal: Signal, aim: Aim) {
    let sandbox = Sandbox::new();
    let mut record = sandbox.reprise("record");
    record.arg(built("listener.c"));
    record.args([how, &(signal as i32).to_string()]);
    let outcome = record.signal_on("ready", signal, aim).run();
    let printed = outcome.assert_success().stdout_text();
    assert_eq!(printed, "ready\ncame 1 times\n", "{how}, {signal}");
    reprise(&sandbox, "verify").assert_success();
}

#[test]
fn a_signal_to_the_group_comes_once() {
    for how in ["handler", "sigwait", "signalfd"] {
        assert_comes_once(how, Signal::SIGTERM, Aim::Group);
    }
    assert_comes_once("handler", Signal::SIGUSR1, Aim::Group);
}

#[test]
fn a_signal_to_the_recorder_is_passed_on() {
    for signal in [Signal::SIGTERM, Signal::SIGUSR2, Signal::SIGWINCH] {
        assert_comes_once("handler", signal, Aim::Process);
    }
}

#[test]
fn a_wait_for_a_signal_is_no_deadlock() {
    const REAL_TIME: i32 = 40;
    let signals = [Signal::SIGWINCH, Signal::SIGCONT, Signal::SIGALRM];
    for signal in signals.map(|it| it as i32).into_iter().chain([REAL_TIME]) {
        let recording = Sandbox::new().record_with(&["--timeout", "0.7"], |command| {
            command.arg(built("listener.c"));
            command.args(["handler", &signal.to_string()])
        });
        assert_says(&recording.outcome, 124, &["timed out"]);
    }
}

#[test]
fn ctrl_z_stops_the_job_and_fg_continues_it() {
    for (arguments, state) in [(&[][..], "untidied"), (&["tidy"], "tidied")] {
        let sandbox = Sandbox::new();
        let mut shell = sandbox.command(built("job_shell.c"));
        shell.arg("20").arg(reprise_bin()).arg("record");
        let outcome = shell.arg(built("job.c")).args(arguments).run();
        let expected = format!("stopped, {state}\n").repeat(20);
        assert_eq!(outcome.assert_success().stdout_text(), expected);
        reprise(&sandbox, "verify").assert_success();
        assert_no_process_left(&sandbox);
    }
}

#[test]
fn semaphores_wake_in_both_directions() {
    let (sandbox, player) = (Sandbox::new(), built("semaphores.c"));
    sandbox.command(&player).arg("make").run().assert_success();
    let mut outsider = sandbox.command(&player);
    let outsider = thread::spawn(move || outsider.arg("pong").run());
    let recorded = sandbox.record(&player, &["ping"]).outcome;
    assert_eq!(recorded.assert_success().stdout_text(), "ping\n".repeat(3));
    outsider.join().unwrap().assert_success();
}

#[test]
fn a_real_time_signal_comes_once() {
    for target in ["-$recorder", "$recorder"] {
        let sandbox = Sandbox::new();
        let script = format!(
            r#"setsid "$0" record "$1" handler 40 >out & recorder=$!
            until [ -s out ]; do sleep 0.01; done; kill -40 {target}; wait $recorder && cat out"#
        );
        let mut shell = sandbox.command("sh");
        shell.args(["-c", &script]).arg(reprise_bin());
        let outcome = shell.arg(built("listener.c")).run();
        let printed = outcome.assert_success().stdout_text();
        assert_eq!(printed, "ready\ncame 1 times\n", "{target}");
        reprise(&sandbox, "verify").assert_success();
    }
}
