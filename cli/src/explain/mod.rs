//! `reprise explain`: the chain of causes and effects that makes a run fail.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use reprise_analysis::{Both, Explanation, Link, Options, Runs, Tally};
use reprise_debugger::{Caveat, Failure};
use reprise_symbols::{Location, Place};
use reprise_terminal::say::{BAD, BOLD, DIM};
use reprise_words as words;
use serde::Serialize;

use crate::diff::json::{InputJson, SpotJson, SpotsJson, VariableJson};
use crate::diff::{self, show};
use crate::record;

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
    let mut runs = Runs::open(Both {
        pass: diff::open(&args.pass)?,
        fail: diff::open(&args.fail)?,
    })?;
    let mut options = Options::default();
    options.locations = args.state;
    options.time = args.time.unwrap_or(options.time);
    let progress = show::follow(&mut runs);
    let explanation = runs.explain(&options)?;
    drop(progress);
    match args.json {
        true => show::print_json(&[object(&explanation)])?,
        false => show::print(text(&runs, &explanation))?,
    }
    Ok(ExitCode::from(u8::from(explanation.chain.is_empty())))
}

fn text(runs: &Runs, explanation: &Explanation) -> Vec<String> {
    /// Of more inputs than this, `diff` has the rest.
    const MOST_INPUTS: usize = 3;
    let Explanation {
        inputs,
        chain,
        failed_at,
        ..
    } = explanation;
    let mut sections: Vec<_> = inputs.iter().take(MOST_INPUTS).map(show::input).collect();
    sections.extend(
        chain
            .iter()
            .enumerate()
            .map(|(index, it)| link(runs, index, it)),
    );
    let lead = if chain.is_empty() { "At" } else { "So at" };
    let mut end = vec![format!(
        "{lead} {}  {DIM}{}{DIM:#}",
        reprise_repl::text::place(&failed_at.place),
        failed_at.position
    )];
    end.extend(show::source(runs, &failed_at.place));
    let failure = failure(explanation);
    end.extend(
        failure
            .lines()
            .map(|line| {
                format!(
                    "   {BAD}{}{BAD:#}",
                    words::clipped(&words::printable(line), 200)
                )
            })
            .take(6),
    );
    sections.push(end);
    sections.extend(transitions(runs, explanation));
    sections.push(statistics(explanation));
    sections.join(&String::new())
}

fn link(runs: &Runs, index: usize, link: &Link) -> Vec<String> {
    let Both { pass, fail } = &link.at;
    let lead = if index == 0 { "At" } else { "So at" };
    let mut lines = vec![format!(
        "{lead} {}  {DIM}pass {}, fail {}{DIM:#}",
        reprise_repl::text::place(&fail.place),
        pass.position,
        fail.position
    )];
    lines.extend(show::source(runs, &fail.place));
    for (index, cause) in link.causes.iter().enumerate() {
        let and = if index > 0 { "and " } else { "" };
        let whose = show::whose(cause, &fail.place);
        let contrast = words::printable(&cause.contrast());
        let name = words::printable(&cause.expression);
        lines.push(format!("   {and}{BOLD}`{name}`{BOLD:#}{whose} {contrast}"));
    }
    lines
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

fn transitions(runs: &Runs, explanation: &Explanation) -> Option<Vec<String>> {
    let names = |link: &Link| {
        let names = link
            .causes
            .iter()
            .map(|it| format!("`{}`", words::printable(&it.expression)));
        names.collect::<Vec<_>>().join(" and ")
    };
    let mut lines = Vec::new();
    for (before, link) in explanation
        .chain
        .iter()
        .zip(explanation.chain.iter().skip(1))
    {
        if let Some(first) = link.transition.first() {
            lines.push(format!(
                "   from {} to {}, at {}",
                names(before),
                names(link),
                show::line(first)
            ));
            lines.extend(
                link.transition
                    .iter()
                    .filter_map(|place| show::source(runs, place)),
            );
        }
    }
    if let Some((link, at)) = explanation
        .chain
        .last()
        .zip(explanation.decided_at.as_ref())
        && at.fail.place.line != explanation.failed_at.place.line
    {
        lines.push(format!(
            "   from {} to the failure, at {}",
            names(link),
            show::line(&at.fail.place)
        ));
        lines.extend(show::source(runs, &at.fail.place));
    }
    let heading = show::heading(
        "transitions",
        "the defect is likely to be where the cause changes",
    );
    (!lines.is_empty()).then(|| [vec![heading], lines].concat())
}

fn statistics(
    Explanation {
        chain,
        experiments,
        tally,
        caveats,
        ..
    }: &Explanation,
) -> Vec<String> {
    let Tally {
        places,
        passed,
        failed,
        unresolved,
        ..
    } = *tally;
    let mut lines = vec![format!(
        "{} at {} took {}: {failed} failed in the same way, {passed} passed, {unresolved} did neither",
        words::count(*experiments, "experiment"),
        words::count(places, "place"),
        words::duration(tally.elapsed),
    )];
    lines.extend(caveats.iter().map(|it| show::heading("note", &it.text)));
    if chain.is_empty() {
        let (why, help) = why_no_chain(tally);
        lines.extend([
            show::heading("no cause isolated", why),
            show::heading("help", help),
        ]);
    }
    lines
}

/// Why there is no chain, and what to try.
fn why_no_chain(tally: &Tally) -> (String, &'static str) {
    const DIFF: &str = "`reprise diff` shows where the runs part, and what ran in another order";
    const BUILD: &str =
        "an optimised build may hide the variables; try a debug build, or `reprise diff`";
    const SHARE: &str = "of two tests, both must call the function that makes the check; \
        `reprise diff` needs no such thing";
    match &tally.obstacle {
        _ if tally.is_cut_short => ("the search did not finish".into(), DIFF),
        _ if tally.places == 0 => (
            "the runs have no line in common before the failure".into(),
            DIFF,
        ),
        _ if tally.is_out_of_reach => (
            "the passing run never enters the function that fails, and no experiment did".into(),
            SHARE,
        ),
        _ if tally.different == 0 => (
            "no variable that can be changed differs where the runs meet".into(),
            BUILD,
        ),
        Some(obstacle) if tally.unresolved > tally.passed => (
            format!("the experiments did not get to the failure; in one, {obstacle}"),
            DIFF,
        ),
        _ => (
            "no difference in state makes the passing run fail in the same way".into(),
            BUILD,
        ),
    }
}

/// The one object of `--json`.
#[derive(Serialize)]
struct Object<'a> {
    experiments: usize,
    chain: Vec<LinkJson<'a>>,
    decided_at: Option<SpotsJson<'a>>,
    failure: FailureJson<'a>,
    inputs: Vec<InputJson<'a>>,
    outcomes: Outcomes,
    seconds: f64,
    finished: bool,
    caveats: &'a [Caveat],
    reason: Option<String>,
}

#[derive(Serialize)]
struct LinkJson<'a> {
    #[serde(flatten)]
    at: SpotsJson<'a>,
    causes: Vec<VariableJson<'a>>,
    after: Option<SpotsJson<'a>>,
    transition: &'a [Place],
}

#[derive(Serialize)]
struct FailureJson<'a> {
    #[serde(flatten)]
    at: SpotJson<'a>,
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
    let chain = explanation.chain.iter().map(|link| LinkJson {
        at: (&link.at).into(),
        causes: link.causes.iter().map(Into::into).collect(),
        after: link.after.as_ref().map(Into::into),
        transition: &link.transition,
    });
    Object {
        experiments: explanation.experiments,
        chain: chain.collect(),
        decided_at: explanation.decided_at.as_ref().map(Into::into),
        failure: FailureJson {
            at: (&explanation.failed_at).into(),
            message: failure(explanation),
        },
        inputs: explanation.inputs.iter().map(Into::into).collect(),
        outcomes: Outcomes {
            pass: tally.passed,
            fail: tally.failed,
            unresolved: tally.unresolved,
        },
        seconds: tally.elapsed.as_secs_f64(),
        finished: !tally.is_cut_short,
        caveats: &explanation.caveats,
        reason: explanation.chain.is_empty().then(|| why_no_chain(tally).0),
    }
}
