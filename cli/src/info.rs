//! `reprise info`: what a trace holds. It reads the trace and replays nothing.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::Result;
use reprise_abi::{Pid, StreamId};
use reprise_terminal::say::BOLD;
use reprise_trace::{Ending, FileInfo, FileKind, Kind, Origin, Trace};
use reprise_words::{self as words, TaggedEnding};
use serde::Serialize;

use crate::{environment, print, store};

#[derive(clap::Args)]
pub struct Args {
    /// A path, or a name in the store [default: the newest trace]
    trace: Option<PathBuf>,
    /// List every process and every stored file
    #[arg(short, long)]
    verbose: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

const FILE_KINDS: [(FileKind, &str, &str); 5] = [
    (FileKind::Elf, "elf", "ELF file"),
    (FileKind::DebugInfo, "debuginfo", "debug info file"),
    (FileKind::Data, "data", "mapped data file"),
    (FileKind::Partial, "data", "partly stored data file"),
    (FileKind::Source, "source", "source file"),
];

pub fn run(args: Args) -> Result<ExitCode> {
    let trace = store::open(args.trace.as_deref())?;
    if args.json {
        print::json(object(&trace)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let fact =
        |(label, text): (_, String)| format!("{BOLD}{label:10}{BOLD:#}{}", words::printable(&text));
    print::lines(facts(&trace).into_iter().map(fact))?;
    let section = |heading, lines: Vec<String>| {
        let lines = lines.join("\n  ");
        print::lines([format!("\n{BOLD}{heading}{BOLD:#}\n  {lines}")])
    };
    section("processes", process_lines(&trace, args.verbose)?)?;
    if args.verbose {
        let path = |file: &FileInfo| words::printable(&file.path.to_string_lossy());
        let rows = Vec::from_iter(trace.files().map(|it| [words::size(it.len), path(it)]));
        section("files", words::table(&rows))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn facts(trace: &Trace) -> Vec<(&'static str, String)> {
    let header = trace.header();
    let size = words::size(file_size(trace));
    let mut facts = vec![
        ("trace", format!("{} ({size})", trace.path().display())),
        ("command", words::command(&header.command)),
        ("folder", header.folder.display().to_string()),
        ("started", date(header.started).unwrap_or("unknown".into())),
    ];
    match trace.summary() {
        Some(summary) => {
            let ending = words::ending(Some(summary.ending));
            let duration = words::duration(summary.duration);
            facts.push(("ending", format!("{ending} after {duration}")));
            facts.push(("events", summary.events.to_string()));
            // Their advice was for whoever made the recording.
            let warnings = summary.warnings.iter().flat_map(|text| text.lines().next());
            facts.extend(warnings.map(|text| ("warning", text.into())));
        }
        None => facts.push(("ending", words::ending(None))),
    }
    if let Some(seed) = header.seed {
        facts.push(("schedule", format!("--chaos --seed {seed}")));
    }
    let held = FILE_KINDS.iter().filter_map(|(kind, _, noun)| {
        let number = trace.files().filter(|file| file.kind == *kind).count();
        (number > 0).then(|| words::count(number, noun))
    });
    facts.push(("holds", held.collect::<Vec<_>>().join(", ")));
    let (withheld, secrets) = (environment::withheld(trace), environment::secrets(trace));
    if !withheld.is_empty() {
        let values = words::count(withheld.len(), "environment value");
        facts.push(("withheld", format!("{values} that the run did not use")));
    }
    if !secrets.is_empty() {
        facts.push(("secrets", Vec::from_iter(secrets).join(", ")));
    }
    facts.push(("cpu", header.cpu.clone()));
    facts.push(("recorder", format!("reprise {}", header.recorder)));
    facts
}

fn process_lines(trace: &Trace, all: bool) -> Result<Vec<String>> {
    const MOST: usize = 12;
    const COMMAND_WIDTH: usize = 80;
    let processes = processes(trace)?;
    let (shown, width) = match all {
        true => (usize::MAX, usize::MAX),
        false => (MOST, COMMAND_WIDTH),
    };
    let row = |it: &Process<'_>| {
        let command = words::clipped(&words::command(it.command), width);
        [it.pid.to_string(), words::ending(it.ending), command]
    };
    let mut lines = words::table(&processes.iter().take(shown).map(row).collect::<Vec<_>>());
    if let more @ 1.. = processes.len().saturating_sub(shown) {
        lines.push(format!("and {more} more; -v lists them"));
    }
    Ok(lines)
}

/// One program that a process ran.
#[derive(Serialize)]
struct Process<'a> {
    pid: Pid,
    stream: StreamId,
    #[serde(serialize_with = "words::lossy_words")]
    command: &'a [OsString],
    #[serde(serialize_with = "words::tagged_ending")]
    ending: Option<Ending>,
}

/// The moments between a fork and an exec are of no interest here, and are left out.
fn processes(trace: &Trace) -> Result<Vec<Process<'_>>> {
    let mut processes = Vec::new();
    for stream in trace.streams() {
        let ending = match trace.last_event(stream.id)?.map(|event| event.kind) {
            Some(Kind::End(Ending::Replaced)) if matches!(stream.origin, Origin::Fork(_)) => {
                continue;
            }
            Some(Kind::End(ending)) => Some(ending),
            _ => None,
        };
        processes.push(Process {
            pid: stream.pid,
            stream: stream.id,
            command: &stream.arguments,
            ending,
        });
    }
    Ok(processes)
}

/// `bank-1: target/debug/bank, exit status 101`, with which a debugger greets its user.
pub fn headline(trace: &Trace) -> String {
    format!(
        "{}: {}, {}",
        store::handle(trace.path()),
        words::clipped(&words::command(&trace.header().command), 80),
        words::ending(trace.summary().map(|summary| summary.ending)),
    )
}

/// The fields of `--json` that `ls` prints too.
#[derive(Serialize)]
pub struct Overview<'a> {
    #[serde(serialize_with = "words::lossy_path")]
    path: &'a Path,
    bytes: u64,
    #[serde(serialize_with = "words::lossy_words")]
    command: &'a [OsString],
    #[serde(serialize_with = "words::lossy_path")]
    folder: &'a Path,
    started: Option<String>,
    seconds: Option<f64>,
    ending: TaggedEnding,
    seed: Option<u64>,
}

/// The one object of `--json`.
#[derive(Serialize)]
struct Object<'a> {
    #[serde(flatten)]
    overview: Overview<'a>,
    cpu: &'a str,
    recorder: &'a str,
    events: Option<u64>,
    warnings: &'a [String],
    withheld: BTreeSet<String>,
    secrets: BTreeSet<String>,
    processes: Vec<Process<'a>>,
    files: Vec<FileJson<'a>>,
}

#[derive(Serialize)]
struct FileJson<'a> {
    kind: Option<&'a str>,
    #[serde(serialize_with = "words::lossy_path")]
    path: &'a Path,
    bytes: u64,
}

pub fn overview(trace: &Trace) -> Overview<'_> {
    let (header, summary) = (trace.header(), trace.summary());
    Overview {
        path: trace.path(),
        bytes: file_size(trace),
        command: &header.command,
        folder: header.folder.as_ref(),
        started: date(header.started),
        seconds: summary.map(|summary| summary.duration.as_secs_f64()),
        ending: summary.map(|summary| summary.ending).into(),
        seed: header.seed,
    }
}

fn object(trace: &Trace) -> Result<Object<'_>> {
    let files = trace.files().map(|file| {
        let kind = FILE_KINDS.iter().find(|(kind, ..)| *kind == file.kind);
        FileJson {
            kind: kind.map(|(_, name, _)| *name),
            path: &file.path,
            bytes: file.len,
        }
    });
    Ok(Object {
        overview: overview(trace),
        cpu: &trace.header().cpu,
        recorder: &trace.header().recorder,
        events: trace.summary().map(|summary| summary.events),
        warnings: trace.summary().map_or(&[], |summary| &summary.warnings),
        withheld: environment::withheld(trace),
        secrets: environment::secrets(trace),
        processes: processes(trace)?,
        files: files.collect(),
    })
}

fn file_size(trace: &Trace) -> u64 {
    Path::metadata(trace.path()).map_or(0, |metadata| metadata.len())
}

/// In RFC 3339, which has no way to write a time after the year 9999.
fn date(time: SystemTime) -> Option<String> {
    use std::fmt::Write;
    let mut text = String::new();
    write!(text, "{}", humantime::format_rfc3339_seconds(time)).ok()?;
    Some(text)
}
