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
    let locals = recorded.locals("damaged");
    assert_eq!(locals.len(), 15);
    for local in &locals {
        assert!(local.len() < 10_000, "{local}");
    }
    let cut = recorded.print("damaged", ["chain", "units", "doubling"]);
    assert!(cut.iter().all(|text| text.contains('…')));
    let noise = recorded.print("damaged", ["noise"]);
    assert!(
        noise[0].len() < 100_000 && noise[0].contains("<invalid"),
        "{}",
        noise[0]
    );
}
