//! Runs that are long enough to have checkpoints, and too large to keep them all.

#[path = "../../bench/travel/prompt.rs"]
mod prompt;

use reprise_tests::{Fixture, Profile};

use self::prompt::Prompt;
use crate::{Case, texts};

#[test]
fn checkpoints_keep_to_their_budget_and_lose_nothing() {
    const HEAP: u64 = 8;
    const BUDGET: u64 = 30;
    let (fixture, heap) = (Fixture::new("bench/travel/program.rs"), HEAP.to_string());
    let case = Case::record(fixture, Profile::Debug, &["6", &heap, &heap]);
    let mut prompt = Prompt::open(&case.trace, Some(BUDGET)).unwrap();
    prompt.ask("end").unwrap();
    let output = prompt.ask("output").unwrap();
    assert_eq!(texts(&output["hits"]), Vec::from_iter(case.printed.lines()));

    for line in [50, 7, 33, 34, 12, 58, 21] {
        prompt.ask(&format!("hit {}", line + 1)).unwrap();
        prompt
            .time("reverse-next", Some(case.fixture.line("print")))
            .unwrap();
        assert_eq!(
            prompt.ask("print turn").unwrap()["value"],
            (line * 100_000).to_string()
        );
        // The replay itself has a heap too.
        let (_, megabytes) = prompt.memory().unwrap();
        assert!(megabytes <= BUDGET + HEAP, "they hold {megabytes} MB");
    }
}

#[test]
fn a_search_that_leaves_out_idle_stretches_misses_no_hit() {
    let case = Case::new("seldom", Profile::Debug);
    let turns = Vec::from_iter(case.printed.lines());
    assert!(turns.len() > 4, "{turns:?}");
    let visit = |motion: &str, turn| {
        [
            format!("{motion} => seldom"),
            format!("print turn == {turn}"),
        ]
    };
    let mut script = Vec::from(["end", "break @seldom"].map(String::from));
    script.extend(
        turns
            .iter()
            .rev()
            .flat_map(|it| visit("reverse-continue", it)),
    );
    script.extend(turns[1..].iter().flat_map(|it| visit("continue", it)));
    let mut script = Vec::from_iter(script.iter().map(String::as_str));
    script.extend([
        "delete",
        "start",
        "until @second",
        "reverse-next => first",
        "next => second",
    ]);
    case.check(&script);
}
