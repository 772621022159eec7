//! What one command costs.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use reprise_tests::{Ending, Outcome, Sandbox, Watched};

pub struct Measured {
    pub outcome: Outcome,
    /// Of it and of all that it started.
    pub cpu: Duration,
    /// The most memory that its own process had.
    pub peak_megabytes: f64,
}

impl Measured {
    pub fn seconds(&self) -> f64 {
        self.outcome.elapsed.as_secs_f64()
    }
}

/// Runs a command that must succeed.
pub fn measure(command: &mut Watched) -> Result<Measured> {
    let (before, mut kilobytes) = (cpu_of_children()?, 0);
    let outcome = command.run_until(|_| {
        kilobytes = kilobytes.max(peak_of_child().unwrap_or(0));
        false
    });
    Ok(Measured {
        outcome: succeeded(outcome)?,
        cpu: cpu_of_children()? - before,
        peak_megabytes: kilobytes as f64 / 1024.0,
    })
}

pub fn succeeded(outcome: Outcome) -> Result<Outcome> {
    ensure!(outcome.ending == Ending::Exit(0), "a run failed\n{outcome}");
    Ok(outcome)
}

fn cpu_of_children() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let microseconds = (usage.user_time() + usage.system_time()).num_microseconds();
    Ok(Duration::from_micros(microseconds.cast_unsigned()))
}

fn peak_of_child() -> Option<u64> {
    let children = fs::read_to_string("/proc/thread-self/children").ok()?;
    let status = fs::read_to_string(format!("/proc/{}/status", children.trim())).ok()?;
    let (_, rest) = status.split_once("VmHWM:")?;
    rest.split_whitespace().next()?.parse().ok()
}

/// `rr SUBCOMMAND`, counting in software, with its traces in the sandbox.
pub fn peer(sandbox: &Sandbox, rr: &Path, subcommand: &str) -> Watched {
    let mut command = sandbox.command(rr);
    command.env("_RR_TRACE_DIR", sandbox.root().join("rr"));
    command.args([subcommand, "-W"]);
    command
}
