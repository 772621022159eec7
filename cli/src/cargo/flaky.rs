//! `--until-failure`: hunts the binaries that the runners have reported.

use std::path::PathBuf;

use anyhow::Result;
use reprise_hunt::Command;
use reprise_terminal::say;
use reprise_words as words;

use super::exchange::Quarry;
use crate::hunt::{self, Settings, Shelf};
use crate::record::program;

/// How a hunt ended.
pub enum Bag {
    /// With the trace of a failure, and then of a pass if there was one.
    Traces(Vec<PathBuf>),
    /// With this status, and no failure.
    Empty(u8),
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

/// Hunts them by turns, until one fails.
pub fn hunt(quarries: &[&Quarry], settings: &Settings, shelf: &Shelf) -> Result<Bag> {
    let command = |quarry: &&Quarry| {
        Ok(Command {
            program: program::find(&quarry.command[0])?,
            arguments: quarry.command.clone(),
            environment: quarry.environment.clone(),
            keeps_environment: settings.keep_env,
            folder: quarry.folder.clone().into(),
        })
    };
    let commands = quarries.iter().map(command).collect::<Result<Vec<_>>>()?;
    let mut names: Vec<_> = quarries.iter().map(|it| it.name.as_str()).collect();
    names.dedup();
    say::status(format_args!(
        "hunting {}",
        words::clipped(&names.join(", "), 200)
    ));

    let mut hunt = hunt::hunt(&commands, settings)?;
    let index = hunt.find.as_ref().map_or(0, |find| find.index);
    let kept = hunt.keep(shelf, &quarries[index].name)?;
    hunt.tell(kept.as_ref());
    Ok(match kept {
        Some(kept) => Bag::Traces([kept.fail].into_iter().chain(kept.pass).collect()),
        None => Bag::Empty(hunt.status_without_failure()),
    })
}
