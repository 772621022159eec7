//! Expressions against the compiler's own results, and what a mistake in one is told.

use reprise_tests::Profile;
use reprise_tests::checks::assert_says;

use crate::oracle::prints;
use crate::{Recorded, fixture};

fn recorded() -> Recorded {
    Recorded::new(fixture("expressions.rs"), Profile::Debug)
}

#[test]
fn give_what_the_compiler_gives() {
    let recorded = recorded();
    let prints = prints(&recorded.fixture);
    let expressions: Vec<_> = prints
        .iter()
        .filter_map(|print| print.expression.as_deref())
        .collect();
    let expected: Vec<_> = recorded.stdout.lines().collect();
    assert_eq!(expressions.len(), expected.len());
    recorded.assert_prints(
        "end",
        &expressions.into_iter().zip(expected).collect::<Vec<_>>(),
    );
}

#[test]
fn reach_further_than_rust_does() {
    recorded().assert_prints(
        "end",
        &[
            ("shared.customer", "\"Ada Byron\""),
            ("lock.1", "2"),
            ("*cell + 1", "3"),
            ("order.state.0", "3"),
            ("order.state == Shipped(3)", "true"),
            ("index + negative", "-6"),
            ("stock.len()", "2"),
            ("weak.upgrade().unwrap().id", "7"),
        ],
    );
}

#[test]
fn say_what_would_have_panicked() {
    recorded().assert_prints(
        "end",
        &[
            ("numbers[4]", "error: index 4 is out of bounds of length 4"),
            (
                "numbers[negative]",
                "error: index -7 is out of bounds of length 4",
            ),
            (
                "numbers[3..1]",
                "error: index 3..1 is out of bounds of length 4",
            ),
            ("padded[2..]", "error: byte 2 is not a char boundary"),
            ("stock[\"fig\"]", "error: key \"fig\" not found"),
            ("small + 56", "error: `+` overflows `u8`"),
            ("index - 2", "error: `-` overflows `usize`"),
            ("small << 8", "error: `<<` overflows `u8`"),
            ("huge * 2", "error: `*` overflows `u128`"),
            ("i128::MIN / -1", "error: `/` overflows `i128`"),
            ("1 % (index - 1)", "error: division by zero"),
            (
                "parsed.unwrap()",
                "error: `unwrap` on `Err(ParseIntError { kind: InvalidDigit })`",
            ),
            ("order.state.days", "error: `Shipped` has no field `days`"),
        ],
    );
}

#[test]
fn mistakes_get_the_nearest_names() {
    recorded().assert_prints(
        "end",
        &[
            (
                "ordre",
                "error: no variable `ordre` in scope here*did you mean `order`?",
            ),
            (
                "order.custmer",
                "error: no field `custmer` in `Order`*did you mean `customer`?",
            ),
            (
                "shared.lines[0].cost",
                "error: no field `cost` in `Line`*`name`, `price`",
            ),
            (
                "order.note.len",
                "error: no field `len` in `Option<String>`*`.unwrap().len`",
            ),
            (
                "order.state == State::Opn",
                "error: no variant `Opn` in `State`*did you mean `Open`?",
            ),
            (
                "numbers.is_emtpy()",
                "error: no method `is_emtpy`*did you mean `is_empty`?",
            ),
            ("order.total()", "error: no method `total` for `Order`*"),
            ("LIMIT", "error: no static `LIMIT`*`const`*"),
            ("small == \"a\"", "error: cannot compare `u8` with `str`"),
            ("small && true", "error: expected `bool`, found `u8`"),
            ("order[0]", "error: `Order` cannot be indexed"),
            ("small = 1", "error: *write `==`\n  small = 1\n        ^"),
            ("small +", "error: *\n  small +\n         ^"),
            ("(small", "error: a bracket or a quote is not closed*"),
            (
                "drop(order)",
                "error: an expression cannot call the program's functions*",
            ),
            (
                &("(".repeat(5000) + &")".repeat(5000)),
                "error: the expression is too complex*",
            ),
        ],
    );
}

#[test]
fn a_bad_format_or_condition_is_refused_before_the_replay() {
    let recorded = recorded();
    let location = recorded.fixture.location("end");
    for (format, condition, message) in [
        ("{}", "true", "write the expression in the braces"),
        ("a {small", "true", "this `{` is not closed"),
        ("a } b", "true", "this `}` closes nothing"),
        ("{small:q}", "true", "a spec is like"),
        ("{order.lines[0].prize}", "false", "did you mean `price`?"),
        ("{small}", "false || order.di == 1", "no field `di`"),
        (
            "{ratio:x}",
            "true",
            "`f64` cannot be written in this notation",
        ),
        ("{small}", "small", "expected `bool`, found `u8`"),
    ] {
        let outcome =
            recorded
                .sandbox
                .log(&recorded.trace, &location, format, &["--if", condition]);
        assert_says(&outcome, 2, &[message]);
    }
}

#[test]
fn a_condition_holds_when_its_expression_prints_true() {
    let recorded = recorded();
    let location = recorded.fixture.location("end");
    let conditions = [
        "order.id % 4 == 3 && order.r#ref.1.1 > index",
        "negative >= 0 || huge < 5",
        "boxed + 1 == 6",
        "order.lines.len() != 2",
        "numbers.len() * 50 <= small",
        "negative < index",
        "order.customer.len() == 9 && maybe != None",
    ];
    let mut log = recorded.sandbox.reprise("log");
    log.arg(&recorded.trace).arg("--bare");
    for condition in conditions {
        log.args(["--at", &location, condition, "--if", condition]);
    }
    let printed = conditions.iter().zip(recorded.print("end", conditions));
    let expected: String = printed
        .filter(|(_, value)| value == "true")
        .map(|(condition, _)| format!("{condition}\n"))
        .collect();
    assert_eq!(expected.lines().count(), 5);
    assert_eq!(log.run().assert_success().stdout_text(), expected);
}

#[test]
fn a_hit_goes_on_after_a_part_that_fails() {
    let recorded = recorded();
    let format = r#"{numbers[9]} {stock["a:}"]} {letter == '}'} {u8::MAX:x} {numbers[1]}"#;
    let outcome = recorded.sandbox.log(
        &recorded.trace,
        &recorded.fixture.location("end"),
        format,
        &["--bare"],
    );
    let expected = "<index 9 is out of bounds of length 4> <key \"a:}\" not found> false ff -4\n";
    assert_eq!(outcome.assert_success().stdout_text(), expected);
}
