//! The variables, as far as the page has opened them.

use anyhow::Result;
use reprise_debugger::Session;
use reprise_debugger::types::{Branch, Location, Outline};
use serde::{Deserialize, Serialize};

use super::motion::At;

/// A row that is open, and which of its children are on show.
#[derive(Deserialize)]
pub struct Opened {
    root: String,
    path: Vec<u64>,
    from: u64,
    to: u64,
}

#[derive(Serialize)]
pub struct Panel {
    locals: Rows,
    watches: Vec<Rows>,
    children: Vec<Rows>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Rows {
    Read(Vec<Row>),
    Error(String),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    summary: String,
    r#type: String,
    expression: Option<String>,
    children: u64,
    is_indexed: bool,
    root: String,
    path: Vec<u64>,
}

/// Answers for the whole panel at once, so that a step redraws it once.
pub fn read(
    session: &mut Session,
    at: &At,
    watches: &[String],
    opened: &[Opened],
) -> Result<Panel> {
    at.restore(session)?;
    let watch = |text: &String| rows(session.outline(text).map(|row| vec![row]));
    let children = |opened: &Opened| {
        let branch = Branch {
            root: opened.root.clone(),
            path: opened.path.clone(),
        };
        rows(session.outline_children(&branch, opened.from..opened.to))
    };
    Ok(Panel {
        locals: rows(session.outline_locals()),
        watches: watches.iter().map(watch).collect(),
        children: opened.iter().map(children).collect(),
    })
}

/// The names that a print point on a line can use.
pub fn in_scope(session: &Session, file: String, line: u32) -> Result<Vec<String>> {
    let file = file.into();
    Ok(session.variables_at(&Location::Line { file, line })?)
}

fn rows(rows: reprise_debugger::Result<Vec<Outline>>) -> Rows {
    let row = |row: Outline| Row {
        name: row.name,
        summary: row.summary,
        r#type: row.type_name,
        expression: row.expression,
        children: row.children,
        is_indexed: row.is_indexed,
        root: row.branch.root,
        path: row.branch.path,
    };
    match rows {
        Ok(rows) => Rows::Read(rows.into_iter().map(row).collect()),
        Err(error) => Rows::Error(error.to_string()),
    }
}
