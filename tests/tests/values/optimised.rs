//! In an optimised build, a value is true, or else marked.

use reprise_tests::Profile;

use crate::{Recorded, fixture};

#[test]
fn a_register_that_has_been_reused_is_not_passed_off_as_the_variable() {
    let recorded = Recorded::new(fixture("optimised.rs"), Profile::Release);
    let commands = ["continue 20", "print len"].map(String::from);
    assert_eq!(recorded.ask("inner", commands)[1]["value"], "7");

    let log = format!("log {} \"{{len}}\"", recorded.fixture.location("inner"));
    let answers = recorded.ask("inner", [log]);
    let hits = answers[0]["hits"].as_array().unwrap();
    assert!(!hits.is_empty());
    for text in hits.iter().map(|hit| hit["text"].as_str().unwrap()) {
        assert!(
            text == "7" || text.ends_with(" <unverified>") || text == "<optimized out>",
            "{text}"
        );
    }
}

#[test]
fn a_lost_value_is_recovered_from_this_call_and_no_other() {
    let recorded = Recorded::new(fixture("optimised.rs"), Profile::Release);
    let commands = [
        "print (argument, first)",
        "continue",
        "print (argument, first)",
    ];
    let answers = recorded.ask("forgotten", commands.map(String::from));
    assert_eq!(
        [&answers[0]["value"], &answers[2]["value"]],
        ["(5, 15)", "(10, 30)"]
    );

    let answers = recorded.ask("report", ["up", "print argument"].map(String::from));
    assert_eq!(answers[1]["value"], "5");
}

/// What a print point on a marked line shows of one variable.
fn logged(recorded: &Recorded, marker: &str, name: &str) -> Vec<String> {
    let mut log = recorded.sandbox.reprise("log");
    log.arg(&recorded.trace).arg("--bare");
    log.args([recorded.fixture.location(marker), format!("{{{name}}}")]);
    let text = log.run().assert_success().stdout_text();
    text.lines().map(String::from).collect()
}

#[test]
fn each_hit_shows_what_the_debug_build_has_there_or_is_marked() {
    let [debug, release] = Profile::ALL.map(|it| Recorded::new(fixture("optimised.rs"), it));
    for (marker, name, is_recovered) in [
        ("forgotten", "argument", true),
        ("total", "total", true),
        ("flags", "has_letter", false),
        ("flags", "spaces", false),
        ("strides", "index", false),
        ("strides", "start", false),
        ("strides", "number", false),
        ("splits", "count", false),
        ("narrows", "days", false),
        ("low_bits", "left", false),
    ] {
        let [held, shown] = [&debug, &release].map(|it| logged(it, marker, name));
        let is_right = |(held, shown): (&String, &String)| {
            held == shown || !is_recovered && shown.ends_with('>')
        };
        assert!(
            held.len() == shown.len() && held.iter().zip(&shown).all(is_right),
            "{name}: {shown:?} for {held:?}"
        );
    }
}
