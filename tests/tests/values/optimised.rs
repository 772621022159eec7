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
