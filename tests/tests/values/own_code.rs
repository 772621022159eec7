//! What only the program or its source knows: its own `Debug`, its methods and its constants.

use reprise_tests::Profile;
use serde_json::Value;

use crate::oracle::assert_logs_what_it_prints;
use crate::{Recorded, fixture};

fn recorded(name: &str) -> Recorded {
    Recorded::new(fixture(name), Profile::Debug)
}

fn logged(recorded: &Recorded, format: &str, condition: &str) -> String {
    let (location, options) = (
        recorded.fixture.location("loop"),
        ["--bare", "--if", condition],
    );
    let outcome = recorded
        .sandbox
        .log(&recorded.trace, &location, format, &options);
    outcome.assert_success().stdout_text()
}

#[test]
fn own_debug_and_methods_give_what_the_program_got() {
    assert_logs_what_it_prints(fixture("own_code.rs"), Profile::Debug);
}

#[test]
fn code_runs_in_a_scratch_copy() {
    let recorded = recorded("own_code.rs");
    recorded.assert_prints(
        "end",
        &[
            ("order.read()", "2"),
            ("order.read()", "2"),
            ("order.prices", "[$1.50, $0.05]"),
            ("raw(order.prices)", "[Money(150), Money(5)]"),
            ("logins.0.password", "\"a\""),
            ("order.price(9)", "error: `price` did not return: *"),
            ("order.price()", "error: *cannot be called*"),
            ("order.clear()", "error: `clear` takes `&mut self`*"),
        ],
    );
    assert!(
        recorded
            .locals("end")
            .contains(&"map = {$0.01: Some($0.02)}".to_owned())
    );
    assert_eq!(
        logged(
            &recorded,
            "{index} {level} {order.price(index)}",
            "order.price(index).0 < 100"
        ),
        "1 Low $0.05\n"
    );

    let answers = recorded.ask("end", ["print fragile".to_owned()]);
    assert_eq!(answers[0]["value"], "[<1>, Fragile(None), <3>]");
    assert!(caveat(&answers[0], "unevaluated").contains("`Fragile`"));
}

#[test]
fn only_a_handwritten_debug_costs_a_call() {
    let recorded = recorded("own_code.rs");
    let calls = |format: &str| {
        let mut log = recorded.sandbox.reprise("log");
        log.arg(&recorded.trace)
            .args([recorded.fixture.location("end").as_str(), format]);
        let outcome = log.env("REPRISE_LOG", "reprise_debugger=debug").run();
        outcome
            .assert_success()
            .stderr_text()
            .matches("calling the program")
            .count()
    };
    assert_eq!(calls("{level:?} {order.reads:?}"), 0);
    assert_eq!(calls("{order:?}"), 2);
}

#[test]
fn a_constant_has_the_value_that_the_program_got() {
    assert_logs_what_it_prints(fixture("constants/main.rs"), Profile::Debug);
}

#[test]
fn a_constant_that_may_be_another_is_refused() {
    let recorded = recorded("constants/main.rs");
    recorded.assert_prints(
        "loop",
        &[
            ("ONLY_EAST", "3"),
            ("PORT", "error: `PORT` is ambiguous*east::PORT*west::PORT"),
            ("MODE", "error: a `cfg` or a macro decides*"),
            (
                "AFTER_MODE",
                "error: *since a `cfg` or a macro decides what `MODE` is*",
            ),
            ("COMPUTED", "error: *since it calls a function*"),
        ],
    );
    recorded.assert_prints("hidden", &[("FEE", "error: *"), ("PI", "error: *")]);
    assert_eq!(logged(&recorded, "{round}", "round == RETRIES"), "3\n");
}

fn caveat<'a>(answer: &'a Value, kind: &str) -> &'a str {
    assert_eq!(answer["caveats"][0]["kind"], kind, "{answer}");
    answer["caveats"][0]["text"]
        .as_str()
        .expect("a caveat has a text")
}

#[test]
fn the_users_rules_come_from_a_file() {
    let recorded = recorded("own_code.rs");
    let rule = |body: &str| {
        let text = format!("[[rule]]\ntype = \"own_code::Ring\"\n{body}");
        recorded.sandbox.write("reprise-rules.toml", text);
    };
    rule("list = 'for n in start..start + count { yield slots[n % slots.len()] }'");
    let cases = [
        ("ring", "[1, 2, 3]"),
        ("(ring[2], ring.len(), ring.start)", "(3, 3, 2)"),
    ];
    recorded.assert_prints("end", &cases);

    for (body, reason) in [
        ("content = 'items'", "no field `items`"),
        ("content = 'slots[9]'", "out of bounds"),
        (
            "content = 'slots'\nversions = ['1.0', '2']",
            "which version",
        ),
    ] {
        rule(body);
        let location = recorded.fixture.location("end");
        let commands = [
            "print ring".to_owned(),
            "locals".to_owned(),
            "print level".to_owned(),
        ];
        let answers = recorded.ask("end", commands);
        assert_eq!(
            answers[0]["value"],
            "Ring { slots: [3, 0, 1, 2], start: 2, count: 3 }"
        );
        assert!(
            caveat(&answers[0], "runtime").contains(reason),
            "{}",
            answers[0]
        );
        assert!(answers[1]["caveats"].to_string().contains("of own_code"));
        assert!(answers[2]["caveats"].is_null(), "{}", answers[2]);
        let outcome = recorded
            .sandbox
            .log(&recorded.trace, &location, "{ring:?}", &[]);
        assert!(
            outcome.assert_success().stderr_text().contains(reason),
            "{outcome}"
        );
    }

    for (body, pattern) in [
        (
            "debug = 'format!(\"{self:?}{self:?}\")'",
            "*<unknown end of a rule that uses itself>*",
        ),
        (
            "content = 'slots['",
            "error: cannot use the rules in *`own_code::Ring`*`content`*",
        ),
        ("colour = 1", "error: cannot use the rules in *line 3*"),
    ] {
        rule(body);
        recorded.assert_prints("end", &[("ring", pattern)]);
    }
}
