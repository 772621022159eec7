//! Which tests a sweep hunts, and the command that runs just some of them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use reprise_debugger::Session;
use reprise_hunt::{Command, Shard};
use reprise_terminal::say;

use crate::cargo::Build;
use crate::hunt::recorded_command;
use crate::{libtest, store};

/// A test binary.
pub struct Binary {
    /// Its name, without cargo's hash.
    pub name: String,
    /// The command that runs it, as cargo or the user has given that.
    pub command: Command,
    /// The tests to hunt. There are none if it has a harness of its own, and is hunted whole.
    pub tests: Vec<String>,
    /// Whether its command also runs others, which are not hunted alone but may disturb these.
    pub has_others: bool,
    pub build: Option<Build>,
}

/// Has cargo build the tests.
pub fn built(arguments: &[OsString], keeps_environment: bool) -> Result<Vec<Binary>> {
    let build = Build::of_tests(arguments)?;
    let (targets, _) = build.run()?;
    let mut binaries = Vec::new();
    for target in targets {
        binaries.push(Binary {
            command: target.to_command(keeps_environment)?,
            build: Some(build.named(&target.name)),
            name: store::short_name(target.binary.as_ref()),
            tests: target.tests,
            has_others: false,
        });
    }
    Ok(binaries)
}

/// The tests that failed in some traces. `temporary` stands in for a folder that is gone.
pub fn failed_in(traces: &[PathBuf], temporary: &Path) -> Result<Vec<Binary>> {
    let mut binaries = Vec::new();
    for path in traces {
        let trace = Rc::new(store::open(Some(path))?);
        // A doctest's binary is gone by now, and the others are worth hunting all the same.
        let command = match recorded_command(&trace, temporary) {
            Ok(command) => command,
            Err(error) => {
                say::warning(format_args!("{error:#}"));
                continue;
            }
        };
        let failed = Session::open(trace)?.failed_tests()?;
        let tests = Vec::from_iter(failed.iter().map(|it| it.name.clone()));
        let is_divisible = libtest::is_in(&command.program);
        binaries.push(Binary {
            name: store::short_name(&command.program),
            tests: if is_divisible { tests } else { Vec::new() },
            has_others: true,
            build: None,
            command,
        });
    }
    Ok(binaries)
}

/// Deals the tests out in turn, and keeps those of one shard.
pub fn keep_shard(binaries: &mut Vec<Binary>, shard: Shard) {
    let mut numbers = 0..;
    let mut is_ours = || numbers.next().is_some_and(|it| shard.owns(it));
    binaries.retain_mut(|binary| {
        if binary.tests.is_empty() {
            return is_ours();
        }
        binary.tests.retain(|_| is_ours());
        !binary.tests.is_empty()
    });
}
