//! The programs in `examples`.

use std::path::PathBuf;

use reprise_tests::checks::{assert_prints, items, stored};
use reprise_tests::{Fixture, Profile, Sandbox, cargo, checkout};

use crate::{Pair, causes, change, of_kind, text};

fn example(name: &str) -> PathBuf {
    checkout().join("examples").join(name)
}

#[test]
fn the_shell_sort_is_told_one_element_too_many() {
    let sort = Fixture::new(example("shell-sort/src/main.rs"));
    for profile in Profile::ALL {
        let explanation = Pair::of(&sort.build(profile), ["9 8 7", "11 14"]).explain(&[]);
        let chain = causes(&explanation);
        let find = |cause: &str| chain.iter().position(|link| link.starts_with(cause));
        let order = ["count: 3 -> 2", "a[2]: 7 -> 0", "a[0]: 7 -> 0"].map(find);
        assert!(order[0].is_some() && order.is_sorted(), "{chain:#?}");

        let link = &explanation["chain"][order[1].unwrap()];
        assert!(
            items(&link["transition"])
                .iter()
                .any(|it| it["line"] == sort.line("defect")),
            "{link}"
        );
    }
}

#[test]
fn only_y_matters_to_middle() {
    let middle = Fixture::new(example("middle/src/main.rs"));
    let runs = Profile::ALL.map(|profile| Pair::of(&middle.build(profile), ["3 3 5", "2 1 3"]));
    let tests = Pair::of(
        &middle.flags(["--test"]).build(Profile::Debug),
        ["two_are", "the_first"],
    );
    for pair in runs.iter().chain([&tests]) {
        let explanation = pair.explain(&["--state", "check"]);
        assert_eq!(causes(&explanation), ["y: 3 -> 1"]);
        assert!(
            explanation["experiments"].as_u64() <= Some(6),
            "{explanation}"
        );
    }
    let phrases = [
        "`y` was 1 instead of 3",
        "`found` was 1 instead of 3",
        "return y; // @defect",
        "left: 1",
    ];
    assert_prints(tests.run("explain", &[]).assert_success(), &phrases);
}

#[test]
fn an_xml_error_is_traced_to_the_offending_text() {
    let program = cargo::built("../examples/xml-check", Profile::Debug);
    for (name, good, bad, error) in [
        ("tag", "</title>", "</titel>", "UnexpectedCloseTag"),
        (
            "entity",
            "&amp; chips",
            "& chips",
            "MalformedEntityReference",
        ),
        (
            "attribute",
            r#"cy=\"10"#,
            r#"\" cx=\"10"#,
            "DuplicatedAttribute",
        ),
    ] {
        let sandbox = Sandbox::new();
        let traces = ["good", "bad"].map(|twin| {
            let document = example(&format!("xml-check/documents/{name}-{twin}.xml"));
            sandbox.record(program, &[document.to_str().unwrap()]).trace
        });
        let explanation = Pair { sandbox, traces }.explain(&[]);
        let [cause] = items(&explanation["chain"][0]["causes"]) else {
            panic!("expected one cause in {explanation}");
        };
        assert!(
            text(&cause["pass"]).contains(good) && text(&cause["fail"]).contains(bad),
            "{cause}"
        );
        assert!(
            text(&explanation["decided_at"]["function"]).contains("roxmltree::"),
            "{explanation}"
        );
        assert!(
            text(&explanation["failure"]["message"]).contains(error),
            "{explanation}"
        );
        // The twins also differ in ways that do no harm.
        assert!(
            !causes(&explanation)
                .iter()
                .any(|it| it.contains("400") || it.contains("Friday")),
            "{explanation}"
        );
    }
}

#[test]
fn a_late_fetch_changes_places_with_the_read_of_its_result() {
    let (sandbox, source) = (
        Sandbox::new(),
        Fixture::new(example("late-fetch/src/lib.rs")),
    );
    let mut hunt = sandbox.reprise("test");
    hunt.current_dir(example("late-fetch"))
        .env("CARGO_TARGET_DIR", cargo::target_dir().join("examples"));
    hunt.args(["--until-failure", "--seed", "1", "--locked", "--lib"])
        .run()
        .assert_exit(101);
    let stored = stored(&sandbox);
    let traces = ["-pass", "-fail"].map(|end| {
        stored
            .iter()
            .find(|name| name.ends_with(end))
            .expect(end)
            .into()
    });
    let pair = Pair { sandbox, traces };

    let objects = pair.diff(&[], 1);
    let swap = of_kind(&objects, "order")[0];
    assert_eq!(swap["first"]["line"], source.line("write"), "{swap}");
    assert_eq!(swap["second"]["line"], source.line("read"), "{swap}");
    assert_eq!(swap["shared"], "self.rate");

    let explanation = pair.explain(&[]);
    let last = items(&explanation["chain"]).last().unwrap();
    assert_eq!(change(&last["causes"][0]), "price: 90 -> 30");
}
