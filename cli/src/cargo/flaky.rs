//! `--until-failure`: hunts the binaries that the runners have reported.

use std::path::PathBuf;

use anyhow::Result;
use reprise_hunt::Command;
use reprise_terminal::say;
use reprise_words as words;

use super::exchange::HuntTarget;
use crate::hunt::{self, OutputFolder, Settings};
use crate::record::program;

/// How a hunt ended.
pub enum HuntOutcome {
    /// The trace of the failed run, and then of a passing one if there was any.
    Failed(Vec<PathBuf>),
    /// No run failed. This is the status to exit with.
    NoFailure(u8),
}

/// Whether any option is given that only a hunt has a use for.
pub fn is_implied_by(settings: &Settings) -> bool {
    settings.runs.is_some()
        || settings.time.is_some()
        || settings.strategy.is_some()
        || settings.preemptions.is_some()
        || settings.shard.is_some()
        || settings.max_delay.is_some()
        || settings.same_output
}

/// Hunts the targets in turn, until one fails.
pub fn hunt(
    targets: &[&HuntTarget],
    settings: &Settings,
    output_folder: &OutputFolder,
) -> Result<HuntOutcome> {
    let command = |hunt_target: &&HuntTarget| {
        Ok(Command {
            program: program::find(&hunt_target.command[0])?,
            arguments: hunt_target.command.clone(),
            environment: hunt_target.environment.clone(),
            keeps_environment: settings.keep_env,
            folder: hunt_target.folder.clone().into(),
        })
    };
    let commands = targets.iter().map(command).collect::<Result<Vec<_>>>()?;
    let mut names: Vec<_> = targets.iter().map(|it| it.name.as_str()).collect();
    names.dedup();
    say::status(format_args!(
        "hunting {}",
        words::clipped(&names.join(", "), 200)
    ));

    let mut hunt = hunt::hunt(&commands, settings)?;
    let index = hunt.find.as_ref().map_or(0, |find| find.index);
    let kept = hunt.keep(output_folder, &targets[index].name)?;
    hunt.tell(kept.as_ref());
    Ok(match kept {
        Some(kept) => HuntOutcome::Failed([kept.fail].into_iter().chain(kept.pass).collect()),
        None => HuntOutcome::NoFailure(hunt.status_without_failure()),
    })
}
