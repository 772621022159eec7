//! `reprise minimize schedule`: the fewest preemptions that still fail, and the race between them.

use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use reprise_debugger::{Binaries, Caveat, CaveatKind};
use reprise_hunt::{Budget, CauseKind, Minimized, RecordedFailure, StepDescription, is_primitive};
use reprise_terminal::excerpt;
use reprise_terminal::say::{self, BOLD, DIM};
use reprise_terminal::signals::{self, StopRequest};
use reprise_words as words;
use serde::Serialize;

use crate::cargo::Build;
use crate::hunt::{OutputFolder, Traces, is_recorded_build, recorded_command};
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
    if !is_recorded_build(&trace)? {
        let program = words::path(&program);
        say::warning(format_args!("{program} has changed since it was recorded"));
    }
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
    let keep = |(fail, pass)| output_folder.keep(&name, &program, Build::of(&trace), fail, pass);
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
        1.. if minimized.is_fewest => ", and no schedule with fewer does",
        _ => "",
    };
    let cause = minimized.cause.as_ref();
    let summary = cause.map_or("", |it| &it.summary);
    let race = match &minimized.race {
        Some(race) if cause.is_some_and(|it| it.kind == CauseKind::Order && it.proven) => {
            let [first, second] = race.each_ref().map(|it| describe(it, sources));
            format!("\nIt fails if {first}\n\nbefore {second}\n\nIn the other order it passes.")
        }
        _ => format!("\n{summary}"),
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

/// The step and its innermost line outside the standard library and locks. If that is a crate's,
/// the calls follow, up to the user's own.
fn describe(step: &StepDescription, sources: &Binaries) -> String {
    let what = match (&step.variable, &step.address) {
        (Some(variable), _) => format!(" `{}`", words::printable(variable)),
        (None, Some(address)) => format!(" {address}"),
        (None, None) => String::new(),
    };
    let when = (step.moment).map_or(String::new(), |it| format!("  {DIM}at {it}{DIM:#}"));
    let (actor, action) = (step.actor(), &step.action);
    let mut lines = vec![format!("{BOLD}{actor} {action}{what}{BOLD:#}{when}")];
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
