//! A running `reprise replay`, which is asked one thing at a time.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use reprise_tests::reprise_bin;
use serde_json::Value;

pub struct Prompt {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Prompt {
    /// `megabytes` is the budget for checkpoints, if not the usual.
    pub fn open(trace: &Path, megabytes: Option<u64>) -> Result<Self> {
        let mut command = Command::new(reprise_bin());
        command.args(["replay", "--json"]).arg(trace);
        command.envs(megabytes.map(|it| ("REPRISE_CHECKPOINT_MB", it.to_string())));
        let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped())).spawn()?;
        let answers = BufReader::new(child.stdout.take().context("it has no stdout")?);
        Ok(Self { child, answers })
    }

    /// The answer to a command that must succeed.
    pub fn ask(&mut self, command: &str) -> Result<Value> {
        let stdin = self.child.stdin.as_mut().context("it has no stdin")?;
        stdin.write_all(format!("{command}\n").as_bytes())?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let answer: Value = serde_json::from_str(&line).context("reprise has not answered")?;
        ensure!(answer["ok"] == true, "`{command}` failed: {answer}");
        Ok(answer)
    }

    /// The seconds that a command takes. With a `line`, it must arrive there.
    pub fn time(&mut self, command: &str, line: Option<u32>) -> Result<f64> {
        let started = Instant::now();
        let answer = self.ask(command)?;
        ensure!(
            line.is_none_or(|line| answer["line"] == line),
            "`{command}` went astray: {answer}"
        );
        Ok(started.elapsed().as_secs_f64())
    }

    /// How many processes the replay and its checkpoints are, and the megabytes that they take.
    pub fn memory(&self) -> Result<(usize, u64)> {
        let id = self.child.id();
        let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?;
        let mut kilobytes = 0;
        for child in children.split_whitespace() {
            // One that is dying has no memory to tell of.
            let read =
                |file| fs::read_to_string(format!("/proc/{child}/{file}")).unwrap_or_default();
            for line in (read("smaps_rollup") + &read("status")).lines() {
                if let Some(("Pss_Anon" | "VmPTE", value)) = line.split_once(':') {
                    kilobytes += value.trim_end_matches("kB").trim().parse::<u64>()?;
                }
            }
        }
        ensure!(kilobytes > 0, "the kernel does not tell a process's memory");
        Ok((children.split_whitespace().count(), kilobytes >> 10))
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        // Closing its stdin ends it.
        let _ = self.child.wait();
    }
}
