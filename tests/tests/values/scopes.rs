//! Which variables there are, and which one a name means.

use reprise_tests::Profile;

use crate::oracle::assert_logs_what_it_prints;
use crate::{Recorded, fixture};

fn recorded() -> Recorded {
    Recorded::new(fixture("scopes.rs"), Profile::Debug)
}

#[test]
fn names_mean_what_they_mean_to_the_compiler() {
    for profile in Profile::ALL {
        assert_logs_what_it_prints(fixture("scopes.rs"), profile);
    }
}

#[test]
fn locals_are_the_users_own_and_not_hidden() {
    let recorded = recorded();
    assert_eq!(recorded.locals("before_let"), ["x = 2"]);
    assert_eq!(
        recorded.locals("namesakes"),
        [
            "val = 2",
            "result = 11",
            "iter = 7",
            "function = fn(Option<u8>)"
        ]
    );
    assert_eq!(
        recorded.locals("in_loop"),
        ["iter = \"mine\"", "args = \"also mine\"", "x = 0"]
    );
    assert_eq!(
        recorded.locals("guarded"),
        ["pair = (Some(50), Some(60))", "n = 11"]
    );
    assert_eq!(
        recorded.locals("in_closure"),
        ["n = 1", "total = 1", "name = \"n\"", "pair.1.0 = 2"]
    );
}

#[test]
fn a_variable_has_no_value_until_it_is_bound() {
    let recorded = recorded();
    for marker in ["declared", "scrutinee"] {
        assert_eq!(
            recorded.locals(marker),
            ["limit = Some(4)", "late = <uninitialized>"]
        );
    }
}

#[test]
fn a_closure_shows_its_captures() {
    recorded().assert_prints(
        "after_closure",
        &[
            ("add", "{closure#0} { total: 3, name: \"n\", pair.1.0: 2 }"),
            ("add.total", "3"),
        ],
    );
}

#[test]
fn a_closure_that_borrows_a_string_or_a_slice_shows_all_of_it() {
    let (word, names) = (("word", r#""apple""#), ("names", r#"["x", "y"]"#));
    let recorded = recorded();
    recorded.assert_prints(
        "borrows",
        &[
            word,
            names,
            ("label.text", r#""fruit""#),
            ("label.bytes", "[4, 5]"),
            ("path", r#""/a/b""#),
            ("first", "97"),
            ("any", "7"),
        ],
    );
    recorded.assert_prints("nested_borrow", &[word]);
    recorded.assert_prints("chained", &[("word", r#""chained""#)]);
    recorded.assert_prints("called_at_once", &[word]);
    recorded.assert_prints("block_borrows", &[names]);
}

#[test]
fn a_variable_that_an_await_has_lost_is_not_shown() {
    let recorded = recorded();
    recorded.assert_prints(
        "before_await",
        &[("before", "20"), ("local", "100"), ("rounds", "2")],
    );
    recorded.assert_prints(
        "after_await",
        &[
            ("name", "\"task\""),
            ("round", "0"),
            ("rounds", "<optimized out>"),
        ],
    );
}

#[test]
fn a_future_shows_its_state_and_what_it_still_holds() {
    let recorded = recorded();
    recorded.assert_prints(
        "pending",
        &[
            ("future", "Suspend0 { name: \"task\", * }"),
            ("future.round", "0"),
            ("future.rounds", "error: `Suspend0` has no field `rounds`"),
        ],
    );
    recorded.assert_prints("finished", &[("future", "Returned")]);
}

#[test]
fn thread_locals() {
    let recorded = recorded();
    recorded.assert_prints(
        "before_loop",
        &[("LAZY", "<uninit>"), ("EAGER", "Cell { value: 2 }")],
    );
    recorded.assert_prints(
        "thread_locals",
        &[
            ("LAZY_OWNER", "RefCell { value: \"a\" }"),
            ("EAGER_OWNER[0]", "1"),
        ],
    );
}
