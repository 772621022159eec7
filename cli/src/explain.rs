//! `reprise explain`: the chain of causes and effects that makes a run fail.

use std::path::PathBuf;
use std::process::ExitCode;
use std::slice;
use std::time::Duration;

use anyhow::Result;
use reprise_analysis::{Both, Explanation, Link, Options, Spot, Tally};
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
    let names = |link: &Link| {
        let names = link.causes.iter().map(|it| format!("`{}`", it.expression));
        words::printable(&names.collect::<Vec<_>>().join(" and "))
    };
    let chain = &explanation.chain;
    let pairs = (chain.windows(2)).map(|two| (&two[0], names(&two[1]), &two[1].transition[..]));
    let mut all = Vec::from_iter(pairs.filter(|(.., places)| !places.is_empty()));
    if let (Some(last), Some(at)) = (chain.last(), &explanation.decided_at)
        && at.fail.place.line != explanation.failed_at.place.line
    {
        all.push((last, "the failure".into(), slice::from_ref(&at.fail.place)));
    }
    if !all.is_empty() {
        let text = "the defect is likely to be where the cause changes";
        out.heading("transitions", text);
    }
    for (from, to, places) in all {
        let (from, line) = (names(from), show::line(&places[0]));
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
        let (why, help) = why_no_chain(tally);
        out.labelled("no cause isolated", why);
        out.labelled("help", help);
    }
}

/// Why there is no chain, and what to try.
fn why_no_chain(tally: &Tally) -> (String, &'static str) {
    const DIFF: &str = "`reprise diff` shows where the runs part, and what ran in another order";
    const BUILD: &str =
        "an optimised build may hide the variables; try a debug build, or `reprise diff`";
    const SHARE: &str = "of two tests, both must call the function that makes the check; \
        `reprise diff` needs no such thing";
    const APART: &str = "the runs have no line in common before the failure";
    const UNREACHED: &str =
        "the passing run never enters the function that fails, and no experiment did";
    const ALIKE: &str = "no variable that can be changed differs where the runs meet";
    const HARMLESS: &str = "no difference in state makes the passing run fail in the same way";
    match &tally.obstacle {
        _ if tally.is_cut_short => ("the search did not finish".into(), DIFF),
        _ if tally.places == 0 => (APART.into(), DIFF),
        _ if tally.is_out_of_reach => (UNREACHED.into(), SHARE),
        _ if tally.different == 0 => (ALIKE.into(), BUILD),
        Some(obstacle) if tally.unresolved > tally.passed => (
            format!("the experiments did not get to the failure; in one, {obstacle}"),
            DIFF,
        ),
        _ => (HARMLESS.into(), BUILD),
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
        reason: explanation.chain.is_empty().then(|| why_no_chain(tally).0),
    }
}
