//! `reprise diff`: where two runs part.

pub mod json;
pub mod show;
mod text;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context, Result};
use reprise_abi::Moment;
use reprise_analysis::{Both, Caveat, Diff, Row, Run, Runs, Side, StateDiff};
use reprise_debugger::{Position, PrintPoint};
use reprise_symbols::Location;
use reprise_terminal::say;

use crate::store;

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
            && self
                .state
                .as_ref()
                .is_none_or(|state| state.variables.is_empty())
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let point =
        |[location, format]: &[String; 2]| Ok(PrintPoint::new(location.parse()?, format, None)?);
    let points: Vec<_> = args
        .at
        .as_chunks()
        .0
        .iter()
        .map(point)
        .collect::<Result<_>>()?;
    let mut runs = Runs::open(Both {
        pass: open(&args.pass)?,
        fail: open(&args.fail)?,
    })?;
    let progress = show::follow(&mut runs);
    // What the user may have mistyped comes first.
    let findings = Findings {
        rows: runs.prints(&points)?,
        state: args
            .state
            .map(|location| runs.state(&location))
            .transpose()?,
        diff: runs.diff()?,
    };
    drop(progress);
    for (index, point) in points.iter().enumerate() {
        let reaches = |side: Side| {
            findings
                .rows
                .iter()
                .any(|row| row.point == index && row.hits[side].is_some())
        };
        let who = match Side::ALL.map(reaches) {
            [true, true] => continue,
            [true, false] => "only the passing run",
            [false, true] => "only the failing run",
            [false, false] => "neither run",
        };
        say::warning(format_args!("{who} reaches {}", point.location));
    }
    match args.json {
        true => show::print_json(&json::objects(&findings))?,
        false => show::print(text::lines(&runs, &findings))?,
    }
    Ok(ExitCode::from(u8::from(!findings.is_same())))
}

/// A trace, or the stretch `TRACE@FROM..TO`.
pub fn open(word: &Path) -> Result<Run> {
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
    let moment = |text: &str| -> Result<Option<Moment>> {
        let position = (!text.is_empty())
            .then(|| text.parse::<Position>())
            .transpose()?;
        Ok(position.map(|position| position.moment))
    };
    Ok(Run::stretch(
        Rc::new(store::open(Some(name))?),
        moment(from)?,
        moment(to)?,
    ))
}
