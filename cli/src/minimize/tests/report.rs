//! The answer of `minimize tests`, for people and for scripts.

use std::borrow::Cow;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use reprise_hunt::company::{Arrangement, Finding, Medium, Rate, Shared, Touch};
use reprise_terminal::excerpt;
use reprise_terminal::say::{self, BOLD};
use reprise_words as words;
use serde::Serialize;

use super::Answer;
use super::runner::TestRunner;
use crate::store;

pub fn print(answer: &Answer, runner: &TestRunner, as_json: bool) -> Result<ExitCode> {
    let mut out = say::escape::stdout();
    if as_json {
        writeln!(out, "{}", serde_json::to_string(&object(answer, runner))?)?;
    }
    let victim = &answer.victim;
    match &answer.finding {
        Finding::Culprits {
            tests,
            arrangement,
            rate,
        } => {
            if !as_json {
                let lines = describe_polluters(answer, runner, tests, *arrangement, *rate);
                writeln!(out, "{}", lines.join("\n"))?;
            }
            if answer.is_out_of_time {
                say::warning("time ran out, so fewer tests may do\nhelp: raise --time");
            }
            return Ok(ExitCode::SUCCESS);
        }
        Finding::FailsAlone(rate) => {
            let files: Vec<_> = answer
                .found_files
                .iter()
                .map(|it| words::path(it))
                .collect();
            let help = match &files[..files.len().min(5)] {
                [] => String::new(),
                files => format!(
                    "\nhelp: an earlier run may have left a file that it reads: {}",
                    words::command(files)
                ),
            };
            say::status(format_args!(
                "{victim} fails alone too, {}{help}\nhelp: `reprise test --until-failure {}` \
                 records that",
                how_often(*rate),
                words::quoted(victim)
            ));
        }
        Finding::NeverFails(runs) => say::status(format_args!(
            "cannot reproduce: {victim} did not fail in {} with {}\n\
             help: raise {}, or hunt with `reprise test --until-failure`",
            words::count(*runs as usize, "run"),
            words::count(answer.others, "other test"),
            if answer.is_out_of_time {
                "--time"
            } else {
                "--runs"
            },
        )),
    }
    Ok(ExitCode::FAILURE)
}

fn describe_polluters(
    answer: &Answer,
    runner: &TestRunner,
    tests: &[String],
    arrangement: Arrangement,
    rate: Rate,
) -> Vec<String> {
    let mut lines = vec![format!(
        "{BOLD}{}{BOLD:#} passes alone, and fails with {} of the {}:",
        answer.victim,
        tests.len(),
        words::count(answer.others, "other test"),
    )];
    lines.extend(tests.iter().map(|test| format!("  {BOLD}{test}{BOLD:#}")));
    lines.push(format!(
        "That was {}, {}.",
        how_often(rate),
        in_words(arrangement).1
    ));
    for Shared {
        change, dependence, ..
    } in &answer.shared
    {
        let subject = words::printable(&match change.medium {
            Medium::File | Medium::WorkingFolder => {
                words::path(&runner.usual_path(&change.subject))
            }
            _ => change.subject.clone(),
        });
        lines.push(format!(
            "\n{} {BOLD}{subject}{BOLD:#}",
            medium(change.medium)
        ));
        let row = |touch: &Touch| {
            let line = touch.place.as_ref().and_then(excerpt::line);
            [
                touch.action.into(),
                touch.test.clone(),
                line.unwrap_or_default(),
            ]
        };
        let rows = words::table(&[row(change), row(dependence)]);
        lines.extend(rows.iter().map(|row| format!("  {row}")));
    }
    if answer.shared.is_empty() {
        lines.push("\nThey were not seen to share a file, a variable or a static.".into());
    }
    if let Some(trace) = &answer.trace {
        let name = words::quoted(store::handle(trace));
        lines.push(format!("\nDebug the failure with `reprise replay {name}`."));
    }
    lines
}

/// The one object of `--json`.
#[derive(Serialize)]
struct Object<'a> {
    victim: &'a str,
    fails: &'a str,
    tests: &'a [String],
    arrangement: Option<&'a str>,
    rate: Option<f64>,
    runs: u32,
    out_of_time: bool,
    shared: Vec<SharedJson<'a>>,
    trace: Option<Cow<'a, str>>,
}

#[derive(Serialize)]
struct SharedJson<'a> {
    kind: &'a str,
    subject: String,
    culprit: AccessJson<'a>,
    victim: AccessJson<'a>,
}

#[derive(Serialize)]
struct AccessJson<'a> {
    test: &'a str,
    action: &'a str,
    file: Option<Cow<'a, str>>,
    line: Option<u32>,
}

fn object<'a>(answer: &'a Answer, runner: &TestRunner) -> Object<'a> {
    let (outcome, tests, arrangement, rate) = match &answer.finding {
        Finding::Culprits {
            tests,
            arrangement,
            rate,
        } => ("company", &tests[..], Some(*arrangement), Some(rate)),
        Finding::FailsAlone(rate) => ("alone", &[][..], None, Some(rate)),
        Finding::NeverFails(_) => ("never", &[][..], None, None),
    };
    let touch = |touch: &'a Touch| {
        let place = touch.place.as_ref();
        AccessJson {
            test: &touch.test,
            action: touch.action,
            file: place.and_then(|place| Some(place.file.as_ref()?.to_string_lossy())),
            line: place.and_then(|place| place.line),
        }
    };
    let shared = |it: &'a Shared| SharedJson {
        kind: medium(it.change.medium),
        subject: runner
            .usual_path(&it.change.subject)
            .to_string_lossy()
            .into(),
        culprit: touch(&it.change),
        victim: touch(&it.dependence),
    };
    Object {
        victim: &answer.victim,
        fails: outcome,
        tests,
        arrangement: arrangement.map(|it| in_words(it).0),
        rate: rate.map(|it| f64::from(it.failures) / f64::from(it.runs)),
        runs: answer.runs,
        out_of_time: answer.is_out_of_time,
        shared: answer.shared.iter().map(shared).collect(),
        trace: answer.trace.as_ref().map(|it| it.to_string_lossy()),
    }
}

fn how_often(rate: Rate) -> String {
    format!(
        "in {} of {}",
        rate.failures,
        words::count(rate.runs as usize, "run")
    )
}

fn medium(medium: Medium) -> &'static str {
    match medium {
        Medium::File => "file",
        Medium::Variable => "environment",
        Medium::Static => "static",
        Medium::WorkingFolder => "folder",
        Medium::Socket => "socket",
        _ => "other",
    }
}

/// An arrangement's name in JSON, and its description for people.
fn in_words(arrangement: Arrangement) -> (&'static str, &'static str) {
    match arrangement {
        Arrangement::OneByOne => ("serial", "run one after another"),
        Arrangement::Beforehand => ("separate", "run in an earlier process"),
        Arrangement::Chaos => ("chaos", "run at once, with threads switched at random"),
        _ => ("parallel", "run side by side"),
    }
}
