//! The variables, as far as the page has opened them.

use anyhow::Result;
use reprise_debugger::Session;
use reprise_debuginfo::Location;
use reprise_debuginfo::outline::{Branch, Outline};
use serde::Deserialize;
use serde_json::{Value, json};

use super::At;

/// A row that is open, and which of its children are on show.
#[derive(Deserialize)]
pub struct Opened {
    root: String,
    path: Vec<u64>,
    from: u64,
    to: u64,
}

/// Answers for the whole panel at once, so that a step redraws it once.
pub fn read(
    session: &mut Session,
    at: &At,
    watches: &[String],
    opened: &[Opened],
) -> Result<Value> {
    at.restore(session)?;
    let watch = |text: &String| rows(session.outline(text).map(|row| vec![row]));
    let children = |opened: &Opened| {
        let branch = Branch {
            root: opened.root.clone(),
            path: opened.path.clone(),
        };
        rows(session.outline_children(&branch, opened.from..opened.to))
    };
    Ok(json!({
        "locals": rows(session.outline_locals()),
        "watches": watches.iter().map(watch).collect::<Value>(),
        "children": opened.iter().map(children).collect::<Value>(),
    }))
}

/// The names that a print point on a line can use.
pub fn in_scope(session: &Session, file: String, line: u32) -> Result<Value> {
    let file = file.into();
    Ok(session.variables_at(&Location::Line { file, line })?.into())
}

fn rows(rows: reprise_debugger::Result<Vec<Outline>>) -> Value {
    let row = |row: Outline| {
        json!({
            "name": row.name,
            "summary": row.summary,
            "type": row.type_name,
            "expression": row.expression,
            "children": row.children,
            "isIndexed": row.is_indexed,
            "root": row.branch.root,
            "path": row.branch.path,
        })
    };
    match rows {
        Ok(rows) => rows.into_iter().map(row).collect(),
        Err(error) => error.to_string().into(),
    }
}
