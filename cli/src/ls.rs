//! `reprise ls`: the traces in the store.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use reprise_terminal::say::{self, BOLD};
use reprise_trace::Trace;
use reprise_words as words;
use serde::Serialize;

use crate::store::{Entry, Store};
use crate::{info, print};

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object per trace
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let store = Store::find()?;
    let entries = store.entries()?;
    if args.json {
        entries.iter().try_for_each(print_json)?;
    } else if entries.is_empty() {
        say::status(store.emptiness());
    } else {
        let heading = ["NAME", "AGE", "SIZE", "ENDING", "COMMAND"].map(String::from);
        let rows = Vec::from_iter([heading].into_iter().chain(entries.iter().map(row)));
        let mut lines = words::table(&rows);
        lines[0] = format!("{BOLD}{}{BOLD:#}", lines[0]);
        print::lines(lines)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn row(entry: &Entry) -> [String; 5] {
    const COMMAND_WIDTH: usize = 60;
    let (ending, command) = match Trace::open(&entry.path) {
        Ok(trace) => {
            let mut command = trace.header().command.clone();
            if let Some(program) = command.first_mut() {
                *program = Path::new(program).file_name().unwrap_or_default().into();
            }
            let ending = trace.summary().map(|summary| summary.ending);
            (words::ending(ending), words::command(&command))
        }
        Err(_) => ("unreadable".into(), String::new()),
    };
    [
        entry.name.clone(),
        words::duration(entry.modified.elapsed().unwrap_or_default()),
        words::size(entry.size),
        ending,
        words::clipped(&command, COMMAND_WIDTH),
    ]
}

/// One line of `--json`.
#[derive(Serialize)]
#[serde(untagged)]
enum Object<'a> {
    Readable {
        name: &'a str,
        #[serde(flatten)]
        overview: info::Overview<'a>,
    },
    Unreadable {
        name: &'a str,
        #[serde(serialize_with = "words::lossy_path")]
        path: &'a Path,
        bytes: u64,
        error: String,
    },
}

fn print_json(entry: &Entry) -> std::io::Result<()> {
    let name = &entry.name;
    print::json(match &Trace::open(&entry.path) {
        Ok(trace) => Object::Readable {
            name,
            overview: info::overview(trace),
        },
        Err(error) => Object::Unreadable {
            name,
            path: &entry.path,
            bytes: entry.size,
            error: error.to_string(),
        },
    })
}
