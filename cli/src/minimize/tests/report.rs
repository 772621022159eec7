//! The answer of `minimize tests`, for people and for scripts.

use std::process::ExitCode;

use anyhow::Result;
use reprise_debugger::{Caveat, CaveatKind};
use reprise_hunt::polluters::{Arrangement, Finding, Rate, Resource, Shared};
use reprise_terminal::excerpt;
use reprise_terminal::say::{self, BOLD};
use reprise_words as words;
use serde::Serialize;

use super::Answer;
use crate::{print, store};

pub fn print(answer: &Answer, as_json: bool) -> Result<ExitCode> {
    if as_json {
        print::json(object(answer))?;
    }
    let victim = &answer.victim;
    match &answer.finding {
        Finding::Polluters {
            tests,
            arrangement,
            rate,
        } => {
            if !as_json {
                print::lines(describe_polluters(answer, tests, *arrangement, *rate))?;
            }
            if answer.is_out_of_time {
                say::warning("time ran out, so fewer tests may do\nhelp: raise --time");
            }
            return Ok(ExitCode::SUCCESS);
        }
        Finding::FailsAlone(rate) => {
            let files = answer.found_files.iter().take(5).map(|it| words::path(it));
            let help = match &*words::command(&Vec::from_iter(files)) {
                "" => String::new(),
                files => {
                    format!("\nhelp: an earlier run may have left a file that it reads: {files}")
                }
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
             help: raise --{}, or hunt with `reprise test --until-failure`",
            words::count(*runs as usize, "run"),
            words::count(answer.others, "other test"),
            if answer.is_out_of_time {
                "time"
            } else {
                "runs"
            },
        )),
    }
    Ok(ExitCode::FAILURE)
}

fn describe_polluters(
    answer: &Answer,
    tests: &[String],
    how: Arrangement,
    rate: Rate,
) -> Vec<String> {
    let mut lines = vec![format!(
        "{BOLD}{}{BOLD:#} passes alone, and fails with {} of the {}:",
        answer.victim,
        tests.len(),
        words::count(answer.others, "other test"),
    )];
    lines.extend(tests.iter().map(|test| format!("  {BOLD}{test}{BOLD:#}")));
    let how = match how {
        Arrangement::Serial => "one after another",
        Arrangement::Separate => "in an earlier process",
        Arrangement::Parallel => "side by side",
        Arrangement::Chaos => "at once, with threads switched at random",
    };
    lines.push(format!("That was {}, run {how}.", how_often(rate)));
    for shared in &answer.shared {
        let subject = match shared.kind {
            Resource::File | Resource::Folder => words::path(shared.subject.as_ref()),
            _ => words::printable(&shared.subject),
        };
        lines.push(format!("\n{} {BOLD}{subject}{BOLD:#}", shared.kind));
        let rows = [&shared.change, &shared.dependence].map(|it| {
            let line = excerpt::line(&it.place).unwrap_or_default();
            [it.action.into(), it.test.clone(), line]
        });
        lines.extend(words::table(&rows).iter().map(|row| format!("  {row}")));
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
    arrangement: Option<Arrangement>,
    rate: Option<f64>,
    runs: u32,
    out_of_time: bool,
    shared: &'a [Shared],
    trace: Option<String>,
    caveats: Vec<Caveat>,
}

fn object(answer: &Answer) -> Object<'_> {
    let (fails, tests, arrangement, rate) = match &answer.finding {
        Finding::Polluters {
            tests,
            arrangement,
            rate,
        } => ("company", &tests[..], Some(*arrangement), Some(rate)),
        Finding::FailsAlone(rate) => ("alone", &[][..], None, Some(rate)),
        Finding::NeverFails(_) => ("never", &[][..], None, None),
    };
    let late = "time ran out before the search had ended";
    let late = || Caveat::new(CaveatKind::Limit, late);
    Object {
        victim: &answer.victim,
        fails,
        tests,
        arrangement,
        rate: rate.map(|it| f64::from(it.failures) / f64::from(it.runs)),
        runs: answer.runs,
        out_of_time: answer.is_out_of_time,
        shared: &answer.shared,
        trace: answer.trace.as_ref().map(|it| it.display().to_string()),
        caveats: Vec::from_iter(answer.is_out_of_time.then(late)),
    }
}

fn how_often(Rate { failures, runs }: Rate) -> String {
    format!("in {failures} of {}", words::count(runs as usize, "run"))
}
