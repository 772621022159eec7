//! `reprise explain`.

use reprise_tests::checks::assert_says;
use reprise_tests::{Fixture, Profile, Sandbox};

use crate::{Pair, causes, quirks};

#[test]
fn every_kind_of_difference_can_be_carried_over_alone() {
    let program = Fixture::new("tests/analysis/fixtures/shapes.rs").build(Profile::Debug);
    for (rule, cause) in [
        ("field", "order.lines[2].price: 20 -> 21"),
        (
            "element",
            r#"order.lines[4]: absent -> Line { name: "item4", price: 4 }"#,
        ),
        (
            "variant",
            r#"order.status: Open -> Held { reasons: ["late"] }"#,
        ),
        (
            "option",
            r#"order.note: Some(Line { name: "item9", price: 9 }) -> None"#,
        ),
        (
            "text",
            r#"order.text[24..44]: "over the lazy dog" -> "over the lazy walrus""#,
        ),
        ("value", r#"order.stock["k1"]: 11 -> 12"#),
        ("entry", r#"order.stock["k17"]: absent -> 17"#),
        ("member", "order.flags.contains(3): true -> false"),
        ("tree", r#"order.index[151]: absent -> "151""#),
        ("queue", "order.queue[3]: absent -> 201"),
        (
            "alias",
            "order.current: Ring { id: 1, next: RefCell { value: (Weak) } } -> Ring { id: 2, next: RefCell { value: (Weak) } }",
        ),
        ("dyn", r#"order.extra: 5 -> "text""#),
        ("static", "RETRIES: 6 -> 7"),
    ] {
        let pair = Pair::of(&program, [&format!("good {rule}"), &format!("bad {rule}")]);
        let explanation = pair.explain(&["--state", "check"]);
        assert_eq!(causes(&explanation), [cause]);
        assert_eq!(explanation["outcomes"]["unresolved"], 0, "{rule}");
    }
}

#[test]
fn experiments_never_touch_the_world() {
    let pair = Pair::of_quirks(["journal a", "journal abc"]);
    let journal = pair.sandbox.work_dir().join("journal");
    assert_eq!(std::fs::read_to_string(&journal).unwrap(), "1\n3\n");
    std::fs::remove_file(&journal).unwrap();
    assert_eq!(
        causes(&pair.explain(&[])),
        [r#"words[2]: "a" -> "abc""#, "len: 1 -> 3"]
    );
    assert!(!journal.exists());
}

#[test]
fn a_crash_is_explained() {
    let chain = causes(&Pair::of_quirks(["crash a", "crash ab"]).explain(&[]));
    assert_eq!(chain.last().unwrap(), "stride: 0 -> 1");
}

#[test]
fn a_hang_is_explained() {
    let (sandbox, program) = (Sandbox::new(), quirks().build(Profile::Debug));
    let record = |options: &[&str], word| {
        sandbox
            .record_with(options, |it| it.arg(&program).args(["countdown", word]))
            .trace
    };
    let traces = [record(&[], "4"), record(&["--timeout", "1"], "5")];
    let chain = causes(&Pair { sandbox, traces }.explain(&[]));
    assert_eq!(chain.last().unwrap(), "left: 4 -> 5");
}

#[test]
fn the_chain_leads_through_a_thread_of_a_child_process() {
    let chain = causes(&Pair::of_quirks(["child worker a", "child worker abc"]).explain(&[]));
    assert_eq!(
        chain,
        [
            r#"words[2]: "a" -> "abc""#,
            "doubled: 2 -> 6",
            "total: 3 -> 7"
        ]
    );
}

#[test]
fn what_cannot_be_explained_is_said_plainly() {
    let mut pair = Pair::of_quirks(["worker a", "journal abc"]);
    let outcome = pair.run("explain", &["--state", "journal"]);
    assert_says(&outcome, 2, &["only the failing run reaches journal"]);
    let story = pair
        .run("explain", &["--time", "0.000001"])
        .assert_exit(1)
        .stdout_text();
    assert!(
        story.contains("no cause isolated: the search did not finish"),
        "{story}"
    );

    let [pass, fail] = pair.traces.clone();
    for (traces, phrase) in [
        ([&pass, &pass], "both runs passed"),
        ([&fail, &fail], "both runs failed"),
        ([&fail, &pass], "name the passing run first"),
    ] {
        pair.traces = traces.map(Clone::clone);
        assert_says(&pair.run("explain", &[]), 2, &[phrase]);
    }
}
