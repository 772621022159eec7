//! `reprise explain`: the chain of causes and effects that makes a run fail.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use reprise_analysis::{Both, Explanation, Link, Options, Spot};
use reprise_debugger::Failure;
use reprise_symbols::Location;
use reprise_terminal::say::{BAD, BOLD};
use reprise_words as words;
use serde::Serialize;

use crate::diff::show::{self, Report};
use crate::{diff, print, record};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The run that passed: a path, or a name in the store
    pass: PathBuf,
    /// The run that failed, of the same binary
    fail: PathBuf,
    /// Look for the cause at this place only; may be repeated
    #[arg(long, value_name = "LOCATION")]
    state: Vec<Location>,
    /// Start no experiment after this many seconds [default: 40]
    #[arg(long, value_name = "SECS", value_parser = record::seconds)]
    time: Option<Duration>,
    /// Print the chain as one JSON object
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  reprise explain bank-pass bank-fail
  reprise explain bank-pass bank-fail --state Bank::transfer --state src/bank.rs:41

The exit status is 0 if a cause was isolated, 1 if none was, and 2 for an error.";

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut runs, progress) = diff::open_both(&args.pass, &args.fail)?;
    let mut options = Options::default();
    options.locations = args.state;
    options.time = args.time.unwrap_or(options.time);
    let explanation = runs.explain(&options)?;
    progress.finish_and_clear();
    match args.json {
        true => print::json(object(&explanation))?,
        false => print::lines(text(Report::new(&runs), &explanation))?,
    }
    Ok(ExitCode::from(u8::from(explanation.chain.is_empty())))
}

fn text(mut out: Report<'_>, explanation: &Explanation) -> Vec<String> {
    /// Of more inputs than this, `diff` has the rest.
    const MOST_INPUTS: usize = 3;
    (explanation.inputs.iter().take(MOST_INPUTS)).for_each(|it| out.input(it));
    let mut lead = "At";
    for link in &explanation.chain {
        let Both { pass, fail } = &link.at;
        let moments = format!("pass {}, fail {}", pass.position, fail.position);
        out.gap();
        out.place(std::mem::replace(&mut lead, "So at"), &fail.place, moments);
        for (index, cause) in link.causes.iter().enumerate() {
            let and = if index > 0 { "and " } else { "" };
            let whose = show::whose(cause, &fail.place);
            let contrast = words::printable(&cause.contrast());
            let name = words::printable(&cause.expression);
            out.add(format!("   {and}{BOLD}`{name}`{BOLD:#}{whose} {contrast}"));
        }
    }
    let failed_at = &explanation.failed_at;
    out.gap();
    out.place(lead, &failed_at.place, failed_at.position);
    for line in failure(explanation).lines().take(6) {
        let line = words::clipped(&words::printable(line), 200);
        out.add(format_args!("   {BAD}{line}{BAD:#}"));
    }
    transitions(&mut out, explanation);
    statistics(&mut out, explanation);
    out.lines
}

fn failure(explanation: &Explanation) -> String {
    let complaint = explanation.complaint.iter().map(|it| format!("\n{it}"));
    match &explanation.failure {
        Failure::Panic(Some(message)) => format!("it panicked: {message}"),
        Failure::Panic(None) => "it panicked".into(),
        Failure::Ending(ending) => format!(
            "the run failed: {}{}",
            words::ending(Some(*ending)),
            complaint.collect::<String>()
        ),
    }
}

fn transitions(out: &mut Report<'_>, explanation: &Explanation) {
    let all = explanation.transitions();
    if !all.is_empty() {
        let text = "the defect is likely to be where the cause changes";
        out.heading("transitions", text);
    }
    for transition in all {
        let (from, places) = (transition.from.names(), transition.lines);
        let to = transition.to.map_or("the failure".into(), Link::names);
        let line = show::line(&places[0]);
        out.add(format_args!("   from {from} to {to}, at {line}"));
        places.iter().for_each(|place| out.source(place));
    }
}

fn statistics(out: &mut Report<'_>, explanation: &Explanation) {
    let tally = &explanation.tally;
    out.gap();
    out.add(format_args!(
        "{} at {} took {}: {} failed in the same way, {} passed, {} did neither",
        words::count(explanation.experiments, "experiment"),
        words::count(tally.places, "place"),
        words::duration(tally.elapsed),
        tally.failed,
        tally.passed,
        tally.unresolved,
    ));
    (explanation.caveats.iter()).for_each(|it| out.labelled("note", &it.text));
    if explanation.chain.is_empty() {
        let (why, help) = explanation.why_no_chain();
        out.labelled("no cause isolated", why);
        out.labelled("help", help);
    }
}

/// The one object of `--json`.
#[derive(Serialize)]
struct Object<'a> {
    #[serde(flatten)]
    explanation: &'a Explanation,
    failure: FailureJson<'a>,
    outcomes: Outcomes,
    seconds: f64,
    finished: bool,
    reason: Option<String>,
}

#[derive(Serialize)]
struct FailureJson<'a> {
    #[serde(flatten)]
    at: &'a Spot,
    message: String,
}

#[derive(Serialize)]
struct Outcomes {
    pass: usize,
    fail: usize,
    unresolved: usize,
}

fn object(explanation: &Explanation) -> Object<'_> {
    let Explanation { tally, .. } = explanation;
    Object {
        explanation,
        failure: FailureJson {
            at: &explanation.failed_at,
            message: failure(explanation),
        },
        outcomes: Outcomes {
            pass: tally.passed,
            fail: tally.failed,
            unresolved: tally.unresolved,
        },
        seconds: tally.elapsed.as_secs_f64(),
        finished: !tally.is_cut_short,
        reason: explanation
            .chain
            .is_empty()
            .then(|| explanation.why_no_chain().0),
    }
}
