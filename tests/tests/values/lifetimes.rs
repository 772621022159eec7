//! A variable shows a value only while it holds one.

use reprise_tests::Profile;

use crate::{Recorded, fixture};

#[test]
fn a_value_that_is_gone_says_where_it_went() {
    let recorded = Recorded::new(fixture("lifetimes.rs"), Profile::Debug);
    let at = |verb, marker| format!("<{verb} at line {}>", recorded.fixture.line(marker));
    let part = format!(
        "Job {{ name: {}, tags: [1], tries: 2 }}",
        at("moved", "part")
    );
    recorded.assert_prints(
        "gone",
        &[
            ("whole", &at("moved", "whole")),
            ("part", &part),
            ("part.tags.len()", "1"),
            ("list", &at("dropped", "list")),
            ("list.len()", "error: dropped at line *"),
            ("maybe", &at("moved", "maybe")),
            ("reply", &format!("Ok({})", at("moved", "reply"))),
            ("later", "<uninitialized>"),
            ("number", "1 <unverified>"),
            ("certain", "3"),
            ("name", "\"first\""),
        ],
    );
    let answers = recorded.ask("consume", ["up", "print whole"].map(String::from));
    assert_eq!(answers[1]["value"], at("moved", "whole"));
    // The memory is still there to be asked about.
    let answers = recorded.ask("gone", ["origin list".into()]);
    assert_eq!(answers[0]["ok"], true, "{answers:?}");
    assert_eq!(answers[0]["new"], "[11, 22]");
}

#[test]
fn a_value_that_is_not_used_again_is_not_called_gone() {
    for flags in [&[][..], &["-Cpanic=abort"], &["-Cforce-frame-pointers=yes"]] {
        let source = fixture("lifetimes.rs").flags(flags.iter().copied());
        let recorded = Recorded::new(source, Profile::Debug);
        recorded.assert_prints("borrows", &[("text", "\"text\"")]);
        recorded.assert_prints("kept", &[("boxed", "1"), ("leaked[0]", "1")]);
        recorded.assert_prints("foreign", &[("boxed", "9")]);
    }
}

#[test]
fn an_argument_has_no_value_before_the_prologue_has_stored_it() {
    let recorded = Recorded::new(fixture("lifetimes.rs"), Profile::Debug);
    let commands = ["reverse-finish", "stepi", "print is_early"];
    let answers = recorded.ask("whole", commands.map(String::from));
    assert_eq!(answers[2]["value"], "<not yet stored>", "{answers:?}");
}

#[test]
fn a_function_that_is_passed_by_name_shows_no_address() {
    let recorded = Recorded::new(fixture("lifetimes.rs"), Profile::Debug);
    recorded.assert_prints("apply", &[("named", "fn() -> Job"), ("pointer", "0x*")]);
}
