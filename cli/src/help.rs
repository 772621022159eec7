//! `reprise man` and `reprise completions`, which are made from the same definitions as `--help`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

/// Writes a page for each command into `folder`, or else prints the main page.
pub fn man(cli: Command, folder: Option<PathBuf>) -> Result<ExitCode> {
    let cli = cli.disable_help_subcommand(true);
    match folder {
        Some(folder) => fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(cli, &folder))
            .with_context(|| format!("cannot write to {}", folder.display()))?,
        None => clap_mangen::Man::new(cli).render(&mut io::stdout().lock())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a script that teaches a shell the subcommands and their options.
pub fn completions(mut cli: Command, shell: Shell) -> Result<ExitCode> {
    // The generator panics if a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "reprise", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
