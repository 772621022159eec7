//! Builds again what cargo has built for a hunt. The trace of its failure says how.

use std::ffi::OsString;
use std::path::Path;
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use reprise_hunt::{Command, Recording};
use reprise_trace::{FileKind, Trace};
use reprise_words as words;
use serde::{Deserialize, Serialize};

use super::exchange::{Exchange, HuntTarget, Plan, Report};
use super::launch::Cargo;
use super::line::CargoOptions;
use crate::libtest;
use crate::record::{Keep, RecordOptions};

/// No mapped file has a relative path.
const NAME: &str = "[cargo]";

/// The cargo command that has built a hunted binary.
#[derive(Clone, Serialize, Deserialize)]
pub struct Build {
    subcommand: String,
    arguments: Vec<OsString>,
    folder: OsString,
    /// Which of its binaries, by the name of its traces.
    pub name: String,
    /// Which of that binary's tests, if not all that the arguments choose.
    tests: Vec<String>,
}

/// The commands of a new build.
pub struct Rebuilt {
    pub commands: Vec<Command>,
    /// It holds the binaries of doctests.
    _exchange: Exchange,
}

impl Build {
    pub fn new(subcommand: &str, arguments: Vec<OsString>) -> Result<Self> {
        Ok(Self {
            subcommand: subcommand.into(),
            arguments,
            folder: env::current_dir()?.into(),
            name: String::new(),
            tests: Vec::new(),
        })
    }

    /// `cargo test`, without the doctests.
    pub fn of_tests(arguments: &[OsString]) -> Result<Self> {
        let options = CargoOptions::of("test", arguments);
        ensure!(
            !options.has_only_doctests,
            "a sweep leaves doctests out\nhelp: `reprise test --doc --until-failure` hunts those"
        );
        let tests = (!options.chooses_targets).then(|| "--tests".into());
        Self::new(
            "test",
            tests.into_iter().chain(arguments.to_vec()).collect(),
        )
    }

    /// For one of its binaries, unless it is for one already.
    pub fn named(&self, name: &str) -> Self {
        let mut build = self.clone();
        if build.name.is_empty() {
            build.name = name.into();
        }
        build
    }

    /// For some tests of its binary.
    pub fn selecting(&self, tests: &[String]) -> Self {
        Self {
            tests: tests.to_vec(),
            ..self.clone()
        }
    }

    /// That of a trace, if `reprise test` or `run` has hunted for it.
    pub fn of(trace: &Trace) -> Option<Self> {
        let file = trace.find(FileKind::Data, Path::new(NAME))?;
        serde_json::from_slice(&trace.contents(file).ok()?).ok()
    }

    pub fn store_in(&self, run: &mut Recording) -> Result<()> {
        let bytes = serde_json::to_vec(self)?;
        (run.trace).file(FileKind::Data, Path::new(NAME), bytes.into())?;
        Ok(())
    }

    /// Runs it again. Its folder becomes ours, since cargo's configuration depends on that.
    pub fn repeat(&self) -> Result<Rebuilt> {
        let folder = Path::new(&self.folder);
        env::set_current_dir(folder).with_context(|| {
            format!(
                "cannot build in {}, where the failure was found",
                words::path(folder)
            )
        })?;
        ensure!(
            ["test", "run"].contains(&&*self.subcommand),
            "the trace names a cargo command that reprise never runs\nhelp: hunt for the failure again"
        );
        let (targets, exchange) = self.run()?;
        let commands = targets
            .iter()
            .filter(|it| it.name == self.name)
            .map(|it| it.to_command(false));
        let mut commands = commands.collect::<Result<Vec<_>>>()?;
        for command in &mut commands {
            libtest::select(&mut command.arguments, &self.tests);
        }
        ensure!(
            !commands.is_empty(),
            "cargo no longer runs {}\nhelp: if the test has a new name, hunt it with `reprise test --until-failure NAME`",
            words::printable(&self.name)
        );
        Ok(Rebuilt {
            commands,
            _exchange: exchange,
        })
    }

    /// Builds the binaries, and gives their commands in place of running them.
    pub fn run(&self) -> Result<(Vec<HuntTarget>, Exchange)> {
        let options = CargoOptions::of(&self.subcommand, &self.arguments);
        let mut cargo = Cargo::new(&self.subcommand, &self.arguments, &options)?;
        let plan = Plan {
            is_test: self.subcommand == "test",
            is_for_hunt: true,
            hunts_doctests: options.has_only_doctests,
            users_runner: cargo.users_runner.clone(),
            record_options: RecordOptions {
                chaos: false,
                seed: None,
                timeout: None,
                keep_env: false,
            },
            keep: Keep::Failed,
        };
        let exchange = Exchange::open(&plan, &mut cargo.command)?;
        // Ours may be for JSON alone.
        cargo.command.stdout(io::stderr());
        let (status, request) = cargo.run()?;
        let reports = exchange.reports(request.unwrap_or(nix::sys::signal::Signal::SIGTERM))?;
        if request.is_some() || !status.success() {
            bail!("cargo did not finish, so nothing was run");
        }
        let targets = reports.iter().filter_map(Report::hunt_target);
        Ok((targets.cloned().collect(), exchange))
    }
}
