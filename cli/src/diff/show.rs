//! What `diff` and `explain` both show: places in two runs, values, and progress.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use reprise_analysis::{Both, InputDifference, Progress, Runs, Side, Spot, Variable};
use reprise_symbols::Place;
use reprise_terminal::excerpt;
use reprise_terminal::say::{self, BAD, BOLD, DIM, GOOD};
use reprise_words as words;

/// How long the terminal is silent before progress is shown.
const PATIENCE: Duration = Duration::from_millis(300);
const WIDTH: usize = 100;

/// Has `runs` show what it is doing, on a terminal, until the result is dropped.
pub fn follow(runs: &mut Runs) -> impl Drop + use<> {
    struct Shown(ProgressBar);
    impl Drop for Shown {
        fn drop(&mut self) {
            self.0.finish_and_clear();
        }
    }
    let bar = say::spinner();
    let (shown, started) = (Shown(bar.clone()), Instant::now());
    if io::stderr().is_terminal() {
        runs.on_progress(move |progress| match progress {
            _ if started.elapsed() < PATIENCE => {}
            Progress::Experimenting(at, count) => {
                bar.set_message(format!(
                    "{}, now at {}",
                    words::count(count, "experiment"),
                    line(at)
                ));
            }
            Progress::Comparing(at) => bar.set_message(format!("comparing at {}", line(at))),
            _ => bar.set_message("aligning the runs"),
        });
    }
    shown
}

pub fn print(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> io::Result<()> {
    let mut out = say::escape::stdout();
    let text: String = lines.into_iter().map(|line| format!("{line}\n")).collect();
    out.write_all(text.as_bytes())
}

/// Prints each object as a line of JSON.
pub fn print_json(objects: &[impl serde::Serialize]) -> io::Result<()> {
    let lines: Result<Vec<_>, _> = objects.iter().map(serde_json::to_string).collect();
    print(lines?)
}

pub fn heading(label: &str, text: impl std::fmt::Display) -> String {
    format!("{BOLD}{label}:{BOLD:#} {text}")
}

/// `src/bank.rs:17`, or else the function.
pub fn line(place: &Place) -> String {
    excerpt::line(place)
        .unwrap_or_else(|| words::printable(place.function.as_deref().unwrap_or("unknown code")))
}

/// The line of source, if it is to be had.
pub fn source(runs: &Runs, place: &Place) -> Option<String> {
    Some(excerpt::source(
        place.line?,
        &runs.source_line(place)?,
        WIDTH,
    ))
}

/// Where a line is, its text, and its moment in each run.
pub fn excerpt(runs: &Runs, spots: Both<Option<&Spot>>) -> Vec<String> {
    let Some(any) = spots.fail.or(spots.pass) else {
        return Vec::new();
    };
    let when = Side::ALL.map(|side| match spots[side] {
        Some(spot) => format!("{side} {} (thread {})", spot.position, spot.thread),
        None => format!("{side} ended first"),
    });
    let mut lines = vec![format!("    --> {}", reprise_repl::text::place(&any.place))];
    lines.extend(source(runs, &any.place));
    lines.push(format!("        {DIM}= {}{DIM:#}", when.join(", ")));
    lines
}

pub fn both(spots: &Both<Spot>) -> Both<Option<&Spot>> {
    Both::new(|side| Some(&spots[side]))
}

/// A line for each run.
pub fn sides(texts: Both<impl AsRef<str>>) -> [String; 2] {
    [(Side::Pass, GOOD), (Side::Fail, BAD)].map(|(side, style)| {
        format!(
            "   {style}{side}{style:#}  {}",
            words::printable(texts[side].as_ref())
        )
    })
}

/// Named values in columns, one for each run.
pub fn table(rows: impl IntoIterator<Item = (String, Both<String>)>) -> Vec<String> {
    let cell = |text: &str| words::printable(text);
    let rows = rows
        .into_iter()
        .map(|(name, texts)| [cell(&name), cell(&texts.pass), cell(&texts.fail)]);
    let rows: Vec<_> = [["", "pass", "fail"].map(String::from)]
        .into_iter()
        .chain(rows)
        .collect();
    let lines = words::table(&rows);
    if lines.iter().all(|line| line.chars().count() <= WIDTH) {
        return lines.into_iter().map(|line| format!("   {line}")).collect();
    }
    let stacked = rows[1..].iter().flat_map(|[name, pass, fail]| {
        let values = sides(Both { pass, fail }).map(|line| format!("  {line}"));
        [format!("   {name}")].into_iter().chain(values)
    });
    stacked.collect()
}

pub fn input(difference: &InputDifference) -> Vec<String> {
    let texts = Both::new(|side| {
        let value = difference.values[side].as_deref().unwrap_or("nothing");
        (value, difference.positions[side])
    });
    let lines = sides(texts.map(|(value, _)| value))
        .into_iter()
        .zip(Side::ALL);
    let lines = lines.map(|(line, side)| format!("{line}  {DIM}{}{DIM:#}", texts[side].1));
    [heading("input", words::printable(&difference.subject))]
        .into_iter()
        .chain(lines)
        .collect()
}

/// ` in main`, for a variable that is not of the function at `place`.
pub fn whose(variable: &Variable, place: &Place) -> String {
    match &variable.function {
        Some(function) if variable.function != place.function => format!(" in {function}"),
        _ => String::new(),
    }
}
