//! Which of the editor's files is which of the trace's.
//!
//! A trace may come from another checkout, or be older than the last edit. So the editor is sent to
//! a file of its own only if that holds the recorded text, and otherwise gets the text from us.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use reprise_debugger::Session;
use serde::Deserialize;

use super::protocol::{self, Body};

/// A file as the editor names it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    path: Option<PathBuf>,
    /// One more than the file's place among the trace's sources. Zero is none.
    source_reference: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceQuery {
    source: Option<Source>,
    source_reference: Option<usize>,
}

/// The editor's copies that it has shown us, by their recorded paths.
#[derive(Default)]
pub struct Sources(BTreeMap<PathBuf, PathBuf>);

fn referred(session: &Session, reference: Option<usize>) -> Option<&Path> {
    session.sources().nth(reference?.checked_sub(1)?)
}

impl Sources {
    /// What the editor is told of a file. `None` if its text is not to be had.
    pub fn describe(&self, session: &Session, path: &Path) -> Option<protocol::Source> {
        let name = path.file_name()?.to_string_lossy();
        let source = |path: &Path| protocol::Source {
            name: name.to_string(),
            path: path.to_string_lossy().into(),
            ..protocol::Source::default()
        };
        let Some(index) = session.sources().position(|it| it == path) else {
            let is_here = path.is_absolute() && path.is_file();
            return is_here.then(|| source(path));
        };
        let folder = std::env::current_dir().unwrap_or_default();
        let mut tails = path.ancestors().filter_map(|it| path.strip_prefix(it).ok());
        let is_copy = |local: &PathBuf| session.is_copy(path, local);
        let local = (self.0.get(path).cloned().filter(is_copy))
            .or_else(|| Some(folder.join(path)).filter(is_copy))
            .or_else(|| tails.find_map(|tail| Some(folder.join(tail)).filter(is_copy)));
        Some(match local {
            Some(local) => source(&local),
            None => protocol::Source {
                source_reference: Some(index + 1),
                origin: Some("as it was recorded"),
                ..source(path)
            },
        })
    }

    /// The recorded path of the file that the editor means, and whether the editor's text differs.
    pub fn recorded(&mut self, session: &Session, source: &Source) -> Result<(PathBuf, bool)> {
        if let Some(file) = referred(session, source.source_reference) {
            return Ok((file.into(), false));
        }
        let local = source.path.as_deref().context("the source has no path")?;
        // Of the files that fit, the one whose path ends most alike.
        let likeness = |file: &&Path| {
            let pairs = file.iter().rev().zip(local.iter().rev());
            pairs.take_while(|(ours, theirs)| ours == theirs).count()
        };
        let is_copy = |file: &&Path| session.is_copy(file, local);
        let namesakes = session.sources().filter(|file| likeness(file) > 0);
        let file = (session.sources().find(|file| *file == local))
            .or_else(|| namesakes.filter(is_copy).max_by_key(likeness));
        let Some(file) = file else {
            return Ok((local.into(), false));
        };
        self.0.insert(file.to_owned(), local.to_owned());
        Ok((file.into(), local.exists() && !is_copy(&file)))
    }

    /// The answer to `source`.
    pub fn text(&self, session: &Session, query: &SourceQuery) -> Result<Body> {
        let source = query.source.as_ref();
        let reference = (source.and_then(|it| it.source_reference)).or(query.source_reference);
        let path = referred(session, reference).or(source.and_then(|it| it.path.as_deref()));
        let path = path.context("the trace has no such source")?;
        Ok(Body::Source {
            content: session.source(path)?,
        })
    }
}
