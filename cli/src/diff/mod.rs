//! `reprise diff`: where two runs part.

mod json;
pub mod show;
mod text;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use reprise_analysis::{Caveat, Diff, Progress, Row, Run, Runs, Side, StateDiff};
use reprise_debugger::{Position, PrintPoint};
use reprise_symbols::Location;
use reprise_terminal::say;
use reprise_words as words;

use crate::{print, store};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The run that passed: a path, a name in the store, or a stretch TRACE@FROM..TO
    pass: PathBuf,
    /// The run that failed, likewise
    fail: PathBuf,
    /// Print at this place in both runs, side by side; may be repeated
    #[arg(long, num_args = 2, value_names = ["LOCATION", "FORMAT"], allow_hyphen_values = true)]
    at: Vec<String>,
    /// Compare all variables at this place
    #[arg(long, value_name = "LOCATION")]
    state: Option<Location>,
    /// Print one JSON object for each finding
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  reprise diff bank-pass bank-fail
  reprise diff bank-pass bank-fail --at src/bank.rs:17 '{amount}' --state Bank::audit

The exit status is 0 if the runs are the same, 1 if they differ, and 2 for an error.";

/// The results of `diff`, with those of its `--at` and `--state`.
struct Findings {
    diff: Diff,
    rows: Vec<Row>,
    state: Option<StateDiff>,
}

impl Findings {
    fn caveats(&self) -> Vec<Caveat> {
        let of_state = self.state.iter().flat_map(StateDiff::caveats);
        self.diff.caveats.iter().cloned().chain(of_state).collect()
    }

    fn is_same(&self) -> bool {
        self.diff.is_same()
            && !self.rows.iter().any(|row| row.is_different)
            && self.state.iter().all(|state| state.variables.is_empty())
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let point =
        |[location, format]: &[String; 2]| Ok(PrintPoint::new(location.parse()?, format, None)?);
    let points = args.at.as_chunks().0.iter().map(point);
    let points = points.collect::<Result<Vec<_>>>()?;
    let (mut runs, progress) = open_both(&args.pass, &args.fail)?;
    // What the user may have mistyped comes first.
    let findings = Findings {
        rows: runs.prints(&points)?,
        state: args.state.map(|it| runs.state(&it)).transpose()?,
        diff: runs.diff()?,
    };
    progress.finish_and_clear();
    for (index, point) in points.iter().enumerate() {
        let rows = || findings.rows.iter().filter(|row| row.point == index);
        let reaches = |side: Side| rows().any(|row| row.hits[side].is_some());
        let who = match Side::ALL.map(reaches) {
            [true, true] => continue,
            [true, false] => "only the passing run",
            [false, true] => "only the failing run",
            [false, false] => "neither run",
        };
        say::warning(format_args!("{who} reaches {}", point.location));
    }
    match args.json {
        true => json::objects(&findings).iter().try_for_each(print::json)?,
        false => print::lines(text::lines(&runs, &findings))?,
    }
    Ok(ExitCode::from(u8::from(!findings.is_same())))
}

/// The two runs, and the line on which they show their progress until it is finished.
pub fn open_both(pass: &Path, fail: &Path) -> Result<(Runs, ProgressBar)> {
    /// How long the terminal is silent before progress is shown.
    const SILENCE: Duration = Duration::from_millis(300);
    let mut runs = Runs::open([open(pass)?, open(fail)?].into())?;
    let (bar, started) = (say::spinner(), Instant::now());
    let shown = bar.downgrade();
    runs.on_progress(move |progress| {
        let bar = shown.upgrade().filter(|_| started.elapsed() > SILENCE);
        if let Some(bar) = bar.filter(|it| !it.is_hidden()) {
            bar.set_message(match progress {
                Progress::Experimenting(at, count) => {
                    let experiments = words::count(count, "experiment");
                    format!("{experiments}, now at {}", show::line(at))
                }
                Progress::Comparing(at) => format!("comparing at {}", show::line(at)),
                _ => "aligning the runs".into(),
            });
        }
    });
    Ok((runs, bar))
}

/// A trace, or the stretch `TRACE@FROM..TO`.
fn open(word: &Path) -> Result<Run> {
    let stretch = word
        .to_str()
        .and_then(|it| it.rsplit_once('@'))
        .filter(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit() || c == '.'));
    let Some((name, moments)) = stretch.filter(|_| !word.is_file()) else {
        return Ok(Rc::new(store::open(Some(word))?).into());
    };
    let (from, to) = moments.split_once("..").context(
        "a stretch needs `..`\nhelp: write `TRACE@FROM..TO`; either moment may be left out",
    )?;
    let moment = |text: &str| match text {
        "" => Ok(None),
        _ => text.parse().map(|it: Position| Some(it.moment)),
    };
    let trace = Rc::new(store::open(Some(name))?);
    Ok(Run::stretch(trace, moment(from)?, moment(to)?))
}
