//! Values that are no values, and values that have no end.

use reprise_tests::Profile;

use crate::{Recorded, fixture};

#[test]
fn damaged_values_are_short_and_say_so() {
    let recorded = Recorded::new(fixture("damage.rs"), Profile::Debug);
    recorded.assert_prints(
        "damaged",
        &[
            ("ring", "Node { next: RefCell { value: Some(Node { next: RefCell { value: Some(<cycle>) } }) } }"),
            ("nest", "Nest(Cell { value: [Nest(Cell { value: <cycle> })] })"),
            ("dangling", "<unreadable 0x10>"),
            ("dangling.next", "<unreadable 0x10>"),
            ("endless", "<invalid length 0x1000000000000000>"),
            ("endless_text", "<invalid length 0x1000000000000000>"),
            ("endless[0]", "1"),
            ("overlong", "<unreadable 0x*>"),
            ("*bad.0", "<invalid bool 0x7>"),
            ("*bad.1", "<invalid char 0xd800>"),
            ("*bad.2", "<invalid variant 0x7>"),
            ("*bad.3", "<invalid UTF-8 byte 0xff>"),
            ("ring == ring", "error: the values are too large to compare"),
            ("endless.contains(&0)", "error: *too many*"),
        ],
    );
    let location = recorded.fixture.location("damaged");
    let commands = [
        "-x",
        &format!("break {location}"),
        "-x",
        "continue",
        "-x",
        "locals",
    ];
    let outcome = recorded
        .sandbox
        .reprise("replay")
        .arg(&recorded.trace)
        .args(commands)
        .run();
    let locals = outcome.assert_success().stdout_text();
    assert!(locals.len() < 20_000, "{locals}");
    for (name, sign) in [
        ("chain", "…"),
        ("units", "…"),
        ("doubling", "…"),
        ("noise", "<invalid"),
    ] {
        assert!(
            locals
                .lines()
                .any(|line| line.trim_start().starts_with(name) && line.contains(sign)),
            "{name} in {locals}"
        );
    }
    let whole = recorded.print("damaged", ["chain", "noise"]);
    assert!(whole.iter().all(|text| text.len() < 100_000));
}
