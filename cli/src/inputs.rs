//! `reprise inputs`: what a run took from outside.

use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::Result;
use nix::errno::Errno;
use reprise_abi::Pid;
use reprise_debugger::{Access, Binaries, Caller, Input, InputKind};
use reprise_terminal::excerpt;
use reprise_terminal::say::{self, BOLD, DIM};
use reprise_words as words;

use crate::{print, store};

#[derive(clap::Args)]
pub struct Args {
    /// A path, or a name in the store [default: the newest trace]
    trace: Option<PathBuf>,
    /// Also list the test harness, the start-up of each process, and searches of the PATH
    #[arg(long)]
    all: bool,
    /// Print one JSON object per row
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let trace = Rc::new(store::open(args.trace.as_deref())?);
    let command = store::first_stream(&trace)?.pid;
    let mut inputs = reprise_debugger::inputs(&Binaries::new(trace))?;
    if !args.all {
        drop_routine(&mut inputs);
    }
    if args.json {
        inputs.iter().try_for_each(print::json)?;
        return Ok(ExitCode::SUCCESS);
    }
    if inputs.is_empty() {
        say::status("the run took nothing from outside, apart from what `--all` lists");
    }
    for group in inputs.chunk_by(|a, b| a.access.kind == b.access.kind) {
        print::lines([format!("{BOLD}{}{BOLD:#}", group[0].access.kind)])?;
        let rows: Vec<_> = group.iter().map(|input| row(input, command)).collect();
        print::lines(words::table(&rows).iter().map(|line| format!("  {line}")))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Drops what every process does at its start, and the misses before a program is found.
fn drop_routine(inputs: &mut Vec<Input>) {
    let is_run = |input: &Input, error| input.access.action == "run" && input.access.error == error;
    let successes = inputs.iter().filter(|input| is_run(input, None));
    let finders: Vec<_> = successes.map(|input| input.caller.clone()).collect();
    inputs.retain(|input| {
        let is_miss = is_run(input, Some(Errno::ENOENT as i32)) && finders.contains(&input.caller);
        input.caller != Caller::Runtime && !is_miss
    });
}

fn row(input: &Input, command: Pid) -> [String; 5] {
    let times = match input.count {
        1 => String::new(),
        count => format!("×{count}"),
    };
    let mut caller = match &input.caller {
        Caller::User(place) => excerpt::line(place).unwrap_or_default(),
        Caller::Library => "(a library)".into(),
        Caller::Runtime => "(the runtime)".into(),
    };
    if input.pid != command {
        caller += &format!(", in pid {}", input.pid);
    }
    let moment = format!("{DIM}{}{DIM:#}", input.moment);
    let access = &input.access;
    [access.action.into(), subject(access), times, caller, moment]
}

fn subject(access: &Access) -> String {
    const VALUE_WIDTH: usize = 32;
    const COMMAND_WIDTH: usize = 72;
    let subject = match access.kind {
        InputKind::File => words::path(access.subject.as_ref()),
        InputKind::Process => words::clipped(&access.subject, COMMAND_WIDTH),
        _ => access.subject.clone(),
    };
    let subject = words::printable(&subject);
    let is_lookup = (access.kind, access.action) == (InputKind::Environment, "read");
    match (&access.value, access.error) {
        (Some(path), None) if access.kind == InputKind::File => {
            let path = words::printable(&words::path(path.as_ref()));
            format!("{subject} to {path}")
        }
        (Some(value), None) => {
            let value = words::quoted(words::clipped(value, VALUE_WIDTH));
            format!("{subject}={value}")
        }
        (_, Some(error)) => format!("{subject} ({})", words::errno(error)),
        _ if is_lookup && subject != "*" => format!("{subject} (not set)"),
        _ => subject,
    }
}
