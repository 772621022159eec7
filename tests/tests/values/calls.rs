//! Arguments and results of the program's own functions, and values that are assigned.

use reprise_tests::Profile;

use crate::oracle::prints;
use crate::{Recorded, fixture};

fn recorded() -> Recorded {
    Recorded::new(fixture("calls.rs"), Profile::Debug)
}

#[test]
fn a_call_gives_what_the_program_got() {
    let recorded = recorded();
    let calls = prints(&recorded.fixture)
        .into_iter()
        .filter_map(|print| Some(format!("call {}", print.expression?)));
    let answers = recorded.ask("end", calls);
    let mut lines = recorded.stdout.lines();
    for (answer, line) in answers.iter().zip(&mut lines) {
        assert_eq!(answer["value"], line, "{answer}");
    }
    let format = "|{account:*^15}|{account:.3}|";
    let logged = recorded.sandbox.log(
        &recorded.trace,
        &recorded.fixture.location("end"),
        format,
        &["--bare"],
    );
    assert_eq!(
        logged
            .assert_success()
            .stdout_text()
            .lines()
            .collect::<Vec<_>>(),
        lines.collect::<Vec<_>>()
    );
}

#[test]
fn an_assigned_value_reads_back() {
    let cases = [
        ("point.x", "-300", Ok("-300")),
        ("numbers[1]", "numbers[2] * 2", Ok("6")),
        ("suit", "Suit::Clubs", Ok("Clubs")),
        ("shape", "Line(8)", Ok("Line(8)")),
        ("maybe", "None", Ok("None")),
        ("maybe", "Some(9)", Ok("Some(9)")),
        ("colour", "Colour(7, colour.0, 9)", Ok("Colour(7, 1, 9)")),
        ("count", "4", Ok("Cell { value: 4 }")),
        ("colour.0", "256", Err("does not fit `u8`")),
        ("suit", "1", Err("expected `Suit`")),
        ("account.name", "\"Bob\"", Err("takes new memory")),
        ("numbers", "numbers", Err("would free the same memory")),
        ("1 + 1", "2", Err("is not a variable")),
    ];
    let commands = cases
        .iter()
        .flat_map(|(place, value, _)| [format!("set {place} = {value}"), format!("print {place}")]);
    for (answers, (_, _, expected)) in recorded().ask("end", commands).chunks(2).zip(cases) {
        match expected {
            Ok(text) => assert_eq!(answers[1]["value"], text, "{}", answers[0]),
            Err(part) => assert!(
                answers[0]["error"]
                    .as_str()
                    .is_some_and(|error| error.contains(part)),
                "{}",
                answers[0]
            ),
        }
    }
}
