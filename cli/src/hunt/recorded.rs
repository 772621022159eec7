//! The command of a trace, to be run again.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use reprise_hunt::Command;
use reprise_trace::Trace;
use reprise_words as words;

use crate::store;

/// Whether the program's file still holds what was recorded.
pub fn is_recorded_build(trace: &Trace) -> Result<bool> {
    let binary = trace.file(store::first_stream(trace)?.program)?;
    Ok(fs::read(&binary.path).ok().as_deref() == Some(&trace.contents(binary.id)?))
}

/// The command of a trace. If its temporary folder is gone, it gets `temporary`.
pub fn recorded_command(trace: &Trace, temporary: &Path) -> Result<Command> {
    let header = trace.header();
    let (folder, first) = (PathBuf::from(&header.folder), store::first_stream(trace)?);
    let with_value = |(name, value): (&OsStr, Option<&OsStr>)| {
        let value = value.map(OsStr::to_owned).or_else(|| env::var_os(name))?;
        Some((name.to_owned(), value))
    };
    let mut environment = Vec::from_iter(trace.environment().of(first.id).filter_map(with_value));
    if environment.is_empty() {
        environment.clone_from(&header.environment);
    }
    let name = header.command.first().map(Path::new);
    let name = name.context("the trace names no command")?;
    let binary = trace.file(first.program)?;
    let path = environment.iter().find(|(name, _)| name == "PATH");
    let mut places = env::split_paths(path.map_or(OsStr::new(""), |(_, value)| value));
    let program = match name.components().count() {
        1 => places.find_map(|place| Some(folder.join(place).join(name)).filter(|it| it.is_file())),
        _ => Some(folder.join(name)),
    };
    let program = program.unwrap_or_else(|| binary.path.clone());
    if let Some(gone) = [&folder, &program].into_iter().find(|path| !path.exists()) {
        bail!(
            "{} is gone, and the command must run again\nhelp: build the program there, or hunt for \
             the failure on this machine",
            words::path(gone)
        );
    }
    for (name, value) in &mut environment {
        if name == "TMPDIR" && !folder.join(&value).exists() {
            *value = temporary.into();
        }
    }
    Ok(Command {
        disk_cache: store::disk_cache(),
        program,
        arguments: header.command.clone(),
        environment,
        keeps_environment: false,
        folder,
    })
}
