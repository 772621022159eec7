//! A source file of one run, in the build of the other.

use std::path::{Path, PathBuf};

use anyhow::Result;
use reprise_analysis::{LineMap, corresponding_file};
use serde::Serialize;

use crate::run::Run;

#[derive(Serialize)]
pub struct Counterpart {
    file: String,
    #[serde(flatten)]
    map: LineMap,
}

/// `None` if the other build has no such file.
pub fn find(run: &Run, other: &Run, file: String) -> Result<Option<Counterpart>> {
    let (path, text, is_stored, is_only) = run.stepper.ask(move |session| {
        let path = session.source_named(&file)?;
        let is_stored = session.sources().any(|it| it == path);
        let is_only = session.sources().count() == 1;
        Ok((
            PathBuf::from(path),
            session.source(path)?,
            is_stored,
            is_only,
        ))
    })?;
    other.stepper.ask(move |session| {
        let others: Vec<&Path> = session.sources().collect();
        // A library's file is the same in both, or else the other build does not have it.
        let found = match is_stored {
            true => corresponding_file(&path, is_only, &others),
            false => Some(&*path),
        };
        let counterpart = |file: &Path| {
            Ok(Counterpart {
                file: file.display().to_string(),
                map: LineMap::new(&text, &session.source(file)?),
            })
        };
        found.map(counterpart).transpose()
    })
}
