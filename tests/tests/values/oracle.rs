//! Puts a print point on each `println!` of a program, with that call's own format.

use reprise_tests::checks::matches;
use reprise_tests::{Fixture, Profile, rust_version};

use crate::Recorded;

pub const GONE: &str = "<optimized out>";

/// A line that ends in `println!("FORMAT");` or in `println!("{:SPEC}", EXPRESSION);`.
pub struct Print {
    pub line: usize,
    pub format: String,
    pub expression: Option<String>,
}

pub fn prints(fixture: &Fixture) -> Vec<Print> {
    let source = std::fs::read_to_string(fixture.source()).expect("reads the fixture");
    let parse = |(line, text): (usize, &str)| {
        let (_, call) = text.split(" // @").next()?.split_once("println!(\"")?;
        let (format, rest) = call
            .strip_suffix([';', ','])?
            .strip_suffix(')')?
            .split_once('"')?;
        let expression = rest.strip_prefix(", ").map(str::to_owned);
        let format = format.replacen(
            '{',
            &format!("{{{}", expression.as_deref().unwrap_or("")),
            1,
        );
        Some(Print {
            line,
            format,
            expression,
        })
    };
    (1..).zip(source.lines()).filter_map(parse).collect()
}

/// What each `println!` wrote. The further lines of `{:#?}` start with a space or a bracket.
fn records(stdout: &str) -> Vec<String> {
    let mut records: Vec<String> = Vec::new();
    for line in stdout.lines() {
        match records.last_mut() {
            Some(last) if line.starts_with([' ', ')', ']', '}']) => *last += &format!("\n{line}"),
            _ => records.push(line.to_owned()),
        }
    }
    records
}

/// The debugger writes as today's std does. Older releases rounded half a unit of a `Duration` up,
/// escaped a quote in an `OsStr`, and gave a `MaybeUninit` its path.
fn in_todays_words(stdout: &str) -> String {
    match rust_version() {
        ..95 => (stdout.replace("|1.3ms|1.25ms", "|1.2ms|1.25ms"))
            .replace(r"\xFF\'", r"\xFF'")
            .replace("core::mem::maybe_uninit::", ""),
        _ => stdout.to_owned(),
    }
}

/// Asserts that the log is the program's output. An optimised build may lack parts of some values,
/// but what it shows must be right, and most hits must be whole.
#[track_caller]
pub fn assert_logs_what_it_prints(fixture: Fixture, profile: Profile) {
    let recorded = Recorded::new(fixture, profile);
    let source = recorded.fixture.source().display();
    let mut log = recorded.sandbox.reprise("log");
    log.arg(&recorded.trace).arg("--json");
    for Print { line, format, .. } in prints(&recorded.fixture) {
        log.args(["--at", &format!("{source}:{line}"), &format]);
    }
    let hits = log.run().assert_success().json();
    let expected = records(&in_todays_words(&recorded.stdout));
    let mut whole = 0;
    for (hit, expected) in hits.iter().zip(&expected) {
        let text = hit["text"].as_str().expect("a hit has a text");
        whole += usize::from(text == expected);
        assert!(
            text == expected || profile == Profile::Release && matches(text, GONE, expected),
            "{source}:{}, {profile:?}\n  logged  {text:.2000}\n  printed {expected:.2000}",
            hit["line"]
        );
    }
    assert_eq!(hits.len(), expected.len(), "hits in {source}, {profile:?}");
    assert!(
        2 * whole > hits.len(),
        "only {whole} of {} hits in {source} are whole",
        hits.len()
    );
}
