//! `reprise report`: what failed and why, as Markdown for a job summary or a bug report.

mod annotations;
mod finding;
pub mod markdown;
mod redact;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use reprise_words as words;

use self::finding::Finding;
pub use self::finding::cause_lines;
use self::markdown::{code_block, code_span};
use crate::{print, store};

#[derive(clap::Args)]
pub struct Args {
    /// Paths, or names in the store [default: the newest trace]
    traces: Vec<PathBuf>,
    /// Also write GitHub's workflow commands to this file, which mark the lines at fault
    #[arg(long, value_name = "FILE")]
    annotations: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut paths = Vec::from_iter(args.traces.iter().map(Some));
    paths.extend(paths.is_empty().then_some(None));
    let mut all = Vec::new();
    for path in paths {
        all.extend(finding::all_in(store::open(path)?)?);
    }
    // A hunt's cause says more than `why` does of the same failure.
    let is_superseded = |it: &Finding| all.iter().any(|other| other.supersedes(it));
    let findings = Vec::from_iter(all.iter().filter(|it| !is_superseded(it)));

    if let Some(path) = &args.annotations {
        let commands = findings.iter().flat_map(|it| annotations::of(it));
        fs::write(path, String::from_iter(commands))
            .with_context(|| format!("cannot write {}", words::path(path)))?;
    }
    print::lines(findings.into_iter().map(section))?;
    Ok(ExitCode::SUCCESS)
}

fn section(finding: &Finding) -> String {
    let trace = words::quoted(&finding.trace);
    let command = |name| code_span(&format!("reprise {name} {trace}"));
    let first_step = match finding.is_flaky {
        true => format!("{} shows whether a fix holds", command("recheck")),
        false => format!("{} has more", command("why")),
    };
    let paragraphs = [
        format!("### {} {}", code_span(&finding.subject), finding.outcome),
        code_block(&finding.lines.join("\n")),
        format!(
            "With the trace, {first_step}, and {} debugs it.",
            command("replay")
        ),
    ];
    paragraphs.join("\n\n") + "\n"
}
