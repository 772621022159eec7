//! `reprise minimize schedule`: the fewest preemptions that still fail, and the race between them.

use std::env;
use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use reprise_abi::ThreadId;
use reprise_debugger::Binaries;
use reprise_hunt::{Budget, Case, Command, Minimized, Racer, is_primitive};
use reprise_symbols::Place;
use reprise_terminal::excerpt;
use reprise_terminal::say::{self, BOLD, DIM};
use reprise_terminal::signals::{self, StopRequest};
use reprise_trace::Trace;
use reprise_words as words;
use serde::Serialize;

use crate::hunt::OutputFolder;
use crate::record::{program, seconds};
use crate::store;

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
    let Some(case) = Case::of(trace.clone())? else {
        bail!("the run in {handle} has not failed\nhelp: `reprise hunt` looks for one that does");
    };
    let temporary = tempfile::Builder::new().prefix("reprise-job-").tempdir()?;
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
    let minimized = case.minimize(command, &budget, &mut || {
        runs += 1;
        progress.set_message(format!("run {runs}"));
    });
    drop(progress);
    if let Some(signal) = request.signal() {
        say::status("interrupted");
        return Ok(ExitCode::from(signals::status(signal as i32)));
    }
    let mut out = say::escape::stdout();
    let Some(minimized) = minimized.map_err(|error| program::blame(error, &program))? else {
        say::error(format_args!(
            "none of {} has failed in the same way\nhelp: raise --time; or the failure may need \
             input that is gone, such as stdin",
            words::count(runs, "run")
        ));
        if args.json {
            let object = Object {
                runs,
                ..Object::default()
            };
            writeln!(out, "{}", serde_json::to_string(&object)?)?;
        }
        return Ok(ExitCode::from(1));
    };
    let Minimized {
        preemptions,
        is_fewest,
        race,
        fail,
        pass,
        ..
    } = minimized;
    let name = format!("{}-min", store::short_name(&program));
    let (fail, pass) = output_folder.keep(&name, &program, fail, pass)?;
    if args.json {
        let object = Object {
            preemptions: Some(preemptions),
            race: race.as_ref().map(|race| race.each_ref().map(to_json)),
            runs,
            found: Some(Found {
                fewest: is_fewest,
                fail: words::absolute_path(&fail),
                pass: pass.as_deref().map(words::absolute_path),
            }),
        };
        writeln!(out, "{}", serde_json::to_string(&object)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let least = match preemptions {
        0 => "",
        _ if is_fewest => ", and no schedule with fewer does",
        _ => ", and none of them can be left out",
    };
    writeln!(
        out,
        "It fails with {BOLD}{}{BOLD:#}{least}.",
        words::count(preemptions, "preemption")
    )?;
    match &race {
        Some(race) => {
            let sources = Binaries::new(trace);
            for (order, racer) in ["It fails if", "before"].into_iter().zip(race) {
                writeln!(out, "\n{order} {}", describe(racer, &sources).join("\n"))?;
            }
            writeln!(out, "\nIn the other order it passes.")?;
        }
        None if pass.is_some() => writeln!(
            out,
            "No one pair of steps decides it; hash seeds or timing may."
        )?,
        None => writeln!(
            out,
            "No schedule near it passes, so the schedule may not be to blame."
        )?,
    }
    let kept = [Some(&fail), pass.as_ref()].into_iter().flatten();
    let kept: Vec<_> = kept
        .map(|path| words::quoted(store::handle(path)))
        .collect();
    writeln!(out, "Kept {}.", kept.join(" and "))?;
    Ok(ExitCode::SUCCESS)
}

/// The command of a trace. If its temporary folder is gone, it gets `temporary`.
fn recorded_command(trace: &Trace, temporary: &Path) -> Result<Command> {
    let header = trace.header();
    let (folder, first) = (PathBuf::from(&header.folder), store::first_stream(trace)?);
    let with_value = |(name, value): (&OsStr, Option<&OsStr>)| {
        let value = value.map(OsStr::to_owned).or_else(|| env::var_os(name))?;
        Some((name.to_owned(), value))
    };
    let mut environment: Vec<_> = trace
        .environment()
        .of(first.id)
        .filter_map(with_value)
        .collect();
    if environment.is_empty() {
        environment.clone_from(&header.environment);
    }
    let name = Path::new(
        header
            .command
            .first()
            .context("the trace names no command")?,
    );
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
        program,
        arguments: header.command.clone(),
        environment,
        keeps_environment: false,
        folder,
    })
}

/// The one object of `--json`.
#[derive(Default, Serialize)]
struct Object<'a> {
    preemptions: Option<usize>,
    race: Option<[RacerJson<'a>; 2]>,
    runs: usize,
    #[serde(flatten)]
    found: Option<Found>,
}

/// The fields that are there only if a run has failed again.
#[derive(Serialize)]
struct Found {
    fewest: bool,
    fail: String,
    pass: Option<String>,
}

#[derive(Serialize)]
struct RacerJson<'a> {
    thread: ThreadId,
    frames: &'a [Place],
    action: &'a str,
    address: Option<String>,
    variable: Option<&'a str>,
    moment: Option<String>,
}

fn to_json(Racer { step, moment, .. }: &Racer) -> RacerJson<'_> {
    RacerJson {
        thread: step.thread,
        frames: &step.frames,
        action: &step.action,
        address: step.address.map(|address| address.to_string()),
        variable: step.variable.as_deref(),
        moment: moment.map(|moment| moment.to_string()),
    }
}

/// The step and its innermost line outside the standard library and locks. If that is a crate's,
/// the calls follow, up to the user's own.
fn describe(Racer { step, moment, .. }: &Racer, sources: &Binaries) -> Vec<String> {
    let address = step.address.map(|address| format!(" {address}"));
    let variable = step
        .variable
        .as_deref()
        .map(|it| format!(" `{}`", words::printable(it)));
    let what = variable.or(address);
    let when = moment.map(|it| format!("  {DIM}at {it}{DIM:#}"));
    let mut lines = vec![format!(
        "{BOLD}thread {} {}{}{BOLD:#}{}",
        step.thread,
        step.action,
        what.unwrap_or_default(),
        when.unwrap_or_default()
    )];
    let mut places = step
        .frames
        .iter()
        .filter(|place| place.line.is_some() && !is_primitive(place));
    let innermost = places
        .next()
        .or(step.frames.iter().find(|it| it.function.is_some()));
    let mut callers = places.filter(|_| innermost.is_some_and(|it| !it.is_user));
    let crates = callers.clone().take_while(|place| !place.is_user).take(6);
    let shown = (innermost.into_iter().chain(crates)).chain(callers.find(|place| place.is_user));
    for (index, place) in shown.enumerate() {
        lines.push(format!(
            "  {} {}",
            if index == 0 { "in" } else { "from" },
            excerpt::place(place)
        ));
        if index == 0 || place.is_user {
            lines.extend(source_line(place, sources));
        }
    }
    lines
}

fn source_line(place: &Place, sources: &Binaries) -> Option<String> {
    let number = place.line?;
    let text = sources.source(place.file.as_ref()?).ok()?;
    let line = text.lines().nth(number.checked_sub(1)? as usize)?;
    Some(excerpt::source(number, line, excerpt::WIDTH))
}
