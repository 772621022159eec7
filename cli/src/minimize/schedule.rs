//! `reprise minimize schedule`: the fewest preemptions that still fail, and the race between them.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use reprise_debugger::{Binaries, Caveat, CaveatKind};
use reprise_hunt::{Budget, Command, Minimized, RecordedFailure, StepDescription, is_primitive};
use reprise_terminal::excerpt;
use reprise_terminal::say::{self, BOLD, DIM};
use reprise_terminal::signals::{self, StopRequest};
use reprise_trace::Trace;
use reprise_words as words;
use serde::Serialize;

use crate::hunt::{OutputFolder, Traces};
use crate::record::{program, seconds};
use crate::{print, store};

#[derive(clap::Args)]
#[command(after_help = NOTE)]
pub struct Args {
    /// Write fail.trace and pass.trace to this folder, and not to the store
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Settle for the best answer so far after this many seconds
    #[arg(long, value_name = "SECS", value_parser = seconds, default_value = "60")]
    time: Duration,
    /// Print the answer as one JSON object
    #[arg(long)]
    json: bool,
    /// The trace of a run that failed
    #[arg(value_name = "FAIL")]
    trace: PathBuf,
}

const NOTE: &str = "\
This runs the recorded command again, for real, in its recorded folder and environment.
A value that the trace withholds is taken from the present environment.
The exit status is 0 if it fails again in the same way, and 1 if it does not.";

pub fn run(args: Args) -> Result<ExitCode> {
    let trace = Rc::new(store::open(Some(&args.trace))?);
    let handle = store::handle(trace.path());
    let Some(failure) = RecordedFailure::of(trace.clone())? else {
        bail!("the run in {handle} has not failed\nhelp: `reprise hunt` looks for one that does");
    };
    let temporary = store::scratch_folder()?;
    let command = recorded_command(&trace, temporary.path())?;
    let (program, output_folder) = (command.program.clone(), OutputFolder::prepare(args.output)?);
    say::status(format_args!(
        "rerunning {}",
        words::command(&command.arguments)
    ));

    let budget = Budget {
        until: Instant::now().checked_add(args.time),
        ..Budget::default()
    };
    let request = StopRequest::listen(&budget.stop)?;
    let (progress, mut runs) = (say::spinner(), 0);
    let minimized = failure.minimize(command, &budget, &mut || {
        runs += 1;
        progress.set_message(format!("run {runs}"));
    });
    drop(progress);
    let is_late = budget.is_spent();
    if let Some(signal) = request.signal() {
        say::status("interrupted");
        return Ok(ExitCode::from(signals::status(signal as i32)));
    }
    let mut minimized = minimized.map_err(|error| program::explain(error, &program))?;
    let name = format!("{}-min", store::short_name(&program));
    let keep = |(fail, pass)| output_folder.keep(&name, &program, fail, pass);
    let traces = minimized.recordings.take().map(keep).transpose()?;
    let late = "time ran out, so there may be a simpler schedule; --time allows more";
    let caveat = (traces.is_some() && is_late).then(|| Caveat::new(CaveatKind::Limit, late));
    match &traces {
        Some(_) if args.json => {}
        Some(traces) => print::lines(text(&minimized, traces, &Binaries::new(trace)))?,
        None => say::error(format_args!(
            "none of {} has failed in the same way\nhelp: raise --time; or the failure may need \
             input that is gone, such as stdin",
            words::count(runs, "run")
        )),
    }
    caveat.iter().for_each(|it| say::warning(&it.text));
    let status = ExitCode::from(u8::from(traces.is_none()));
    if args.json {
        print::json(Object {
            minimized,
            runs,
            traces,
            caveats: Vec::from_iter(caveat),
        })?;
    }
    Ok(status)
}

/// The one object of `--json`.
#[derive(Serialize)]
struct Object {
    #[serde(flatten)]
    minimized: Minimized,
    runs: usize,
    #[serde(flatten)]
    traces: Option<Traces>,
    caveats: Vec<Caveat>,
}

fn text(minimized: &Minimized, traces: &Traces, sources: &Binaries) -> [String; 3] {
    let preemptions = minimized.preemptions.unwrap_or(0);
    let least = match preemptions {
        0 => "",
        _ if minimized.is_fewest => ", and no schedule with fewer does",
        _ => ", and none of them can be left out",
    };
    let race = match &minimized.race {
        Some(race) => {
            let [first, second] = race.each_ref().map(|it| describe(it, sources));
            format!("\nIt fails if {first}\n\nbefore {second}\n\nIn the other order it passes.")
        }
        None if traces.pass.is_some() => {
            "No one pair of steps decides it; hash seeds or timing may.".into()
        }
        None => "No schedule near it passes, so the schedule may not be to blame.".into(),
    };
    let name = |path: PathBuf| words::quoted(store::handle(&path));
    let kept = Vec::from_iter(traces.paths().into_iter().map(name));
    let preemptions = words::count(preemptions, "preemption");
    [
        format!("It fails with {BOLD}{preemptions}{BOLD:#}{least}."),
        race,
        format!("Kept {}.", kept.join(" and ")),
    ]
}

/// The command of a trace. If its temporary folder is gone, it gets `temporary`.
fn recorded_command(trace: &Trace, temporary: &Path) -> Result<Command> {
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
    if std::fs::read(&binary.path).ok().as_deref() != Some(&trace.contents(binary.id)?) {
        say::warning(format_args!(
            "{} has changed since it was recorded",
            words::path(&binary.path)
        ));
    }
    for (name, value) in &mut environment {
        if name == "TMPDIR" && !folder.join(&value).exists() {
            *value = temporary.into();
        }
    }
    Ok(Command {
        disk_cache: crate::store::disk_cache(),
        program,
        arguments: header.command.clone(),
        environment,
        keeps_environment: false,
        folder,
    })
}

/// The step and its innermost line outside the standard library and locks. If that is a crate's,
/// the calls follow, up to the user's own.
fn describe(step: &StepDescription, sources: &Binaries) -> String {
    let what = match (&step.variable, &step.address) {
        (Some(variable), _) => format!(" `{}`", words::printable(variable)),
        (None, Some(address)) => format!(" {address}"),
        (None, None) => String::new(),
    };
    let when = (step.moment).map_or(String::new(), |it| format!("  {DIM}at {it}{DIM:#}"));
    let (thread, action) = (step.thread, &step.action);
    let mut lines = vec![format!(
        "{BOLD}thread {thread} {action}{what}{BOLD:#}{when}"
    )];
    let frames = step.frames.iter();
    let mut places = (frames.clone()).filter(|it| it.line.is_some() && !is_primitive(it));
    let innermost = places
        .next()
        .or(frames.clone().find(|it| it.function.is_some()));
    let mut callers = places.filter(|_| innermost.is_some_and(|it| !it.is_user));
    let crates = callers.clone().take_while(|place| !place.is_user).take(6);
    let shown = (innermost.into_iter().chain(crates)).chain(callers.find(|place| place.is_user));
    for (index, place) in shown.enumerate() {
        let lead = if index == 0 { "in" } else { "from" };
        lines.push(format!("  {lead} {}", excerpt::place(place)));
        if (index == 0 || place.is_user)
            && let Some((number, text)) = place.line.zip(sources.source_line(place))
        {
            lines.push(excerpt::source(number, &text, excerpt::WIDTH));
        }
    }
    lines.join("\n")
}
