//! `watch`, `origin` and `history` find the writes that the program made.

use reprise_tests::{Profile, tool};
use serde_json::Value;

use crate::{Case, fixture, texts};

#[test]
fn a_watch_stops_at_the_same_changes_both_ways() {
    let case = Case::new("writes", Profile::Debug);
    let motions = [
        "continue",
        "continue",
        "until @account",
        "reverse-continue",
        "reverse-continue",
    ];
    let answers = case.run(
        &[
            &["until @deposit", "reverse-next", "watch account.balance"][..],
            &motions,
        ]
        .concat(),
    );
    for (forward, backward, old, new) in [(3, 7, "10", "15"), (4, 6, "15", "35")] {
        assert_eq!(answers[forward]["line"], case.fixture.line("deposit"));
        for (field, value) in [
            ("moment", &answers[forward]["moment"]),
            ("old", &old.into()),
            ("new", &new.into()),
        ] {
            assert_eq!(
                (&answers[forward][field], &answers[backward][field]),
                (value, value)
            );
        }
    }
}

#[test]
fn a_watch_on_a_local_ends_with_its_frame() {
    let case = Case::new("writes", Profile::Debug);
    let answers = case.run(&[
        "until @add",
        "watch total",
        "continue 3",
        "continue",
        "rc",
        "rc 9",
    ]);
    assert_eq!(answers[2]["new"], "7");
    assert_eq!(answers[3]["stop"], "end");
    assert_eq!(answers[4]["moment"], answers[2]["moment"]);
    assert_eq!(answers[5]["stop"], "start");
}

#[test]
fn origin_finds_a_stray_write_and_the_kernels() {
    let case = Case::new("writes", Profile::Debug);
    let stray = case
        .printed
        .lines()
        .last()
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    case.check(&[
        "until @last",
        "origin cells[0] => scribble",
        &format!("print turn == {stray}"),
        "print cells[0] == 0",
        "undo",
        "origin picked => pick",
        "undo",
        "origin --follow picked => compute",
        "undo",
        "origin --follow copied[2] => read",
    ]);
    let answer = case.ask(&["until @last", "origin word"]);
    assert_eq!(answer["line"], case.fixture.line("read"));
    assert_eq!(answer["writer"], "kernel");
}

#[test]
fn a_history_is_of_one_value_and_not_of_its_memory() {
    let case = Case::new("writes", Profile::Debug);
    let history = |marker, expression| {
        case.ask(&[
            &format!("until @{marker}"),
            &format!("history {expression}"),
        ])
    };
    assert_eq!(
        texts(&history("account", "account.balance")["hits"]),
        ["10", "15", "35"]
    );
    assert_eq!(
        texts(&history("account", "account.name")["hits"]),
        [r#""""#, r#""savings""#]
    );
    assert_eq!(
        texts(&history("counted", "total")["hits"]),
        ["1", "2", "4", "7"]
    );
    assert_eq!(
        texts(&history("last", "CALLS")["hits"]),
        ["100", "101", "102"]
    );
    case.check(&[
        "until @account",
        "history account.balance",
        "hit 3 => deposit",
        "print amount == 20",
    ]);
}

#[test]
fn every_state_that_is_shown_is_one_that_the_program_printed() {
    let case = Case::new("states", Profile::Debug);
    let (_, printed) = case.printed.split_once("again").unwrap();
    for (marker, place) in [
        ("end", "order"),
        ("method", "self"),
        ("end", "ranks"),
        ("round", "upper"),
        ("end", "locked"),
        ("moved", "items[0]"),
        ("moved_in", "label"),
        ("gathered", "names"),
    ] {
        let name = format!("{place}: ");
        let states = Vec::from_iter(printed.lines().filter_map(|it| it.strip_prefix(&name)));
        let mut commands = vec!["end".into(), format!("reverse-until @{marker}")];
        commands.extend(["history", "watch"].map(|it| format!("{it} {place}")));
        commands.push("end".into());
        for motion in ["rc", "c"] {
            commands.extend(vec![motion.to_owned(); states.len() + 1]);
        }
        let answers = case.run(&commands);
        assert_eq!(texts(&answers[2]["hits"]), states, "{place}");

        let (backward, forward) = answers[5..].split_at(states.len() + 1);
        assert_eq!(backward[states.len()]["stop"], "start", "{place}");
        assert_eq!(forward[states.len()]["stop"], "end", "{place}");
        for (index, new) in states.iter().enumerate() {
            let is_first = index == 0 || place == "upper";
            let old = if is_first {
                "<uninitialized>"
            } else {
                states[index - 1]
            };
            let (stop, same) = (&forward[index], &backward[states.len() - 1 - index]);
            assert_eq!([&stop["old"], &stop["new"]], [old, new], "{place}");
            assert_eq!(stop["line"], answers[2]["hits"][index]["line"], "{place}");
            for field in ["moment", "old", "new"] {
                assert_eq!(stop[field], same[field], "{place}");
            }
        }
    }
}

#[test]
fn a_call_that_panics_leaves_a_value_that_was_held() {
    let case = Case::new("states", Profile::Debug);
    let answers = case.run(&["until @kept", "history kept", "watch kept", "c", "c"]);
    assert_eq!(texts(&answers[1]["hits"]), ["[1, 2, 3]", "[2, 3]"]);
    assert_eq!([&answers[3]["new"], &answers[4]["stop"]], ["[2, 3]", "end"]);
}

#[test]
fn a_watch_on_the_heap_goes_into_a_what_if_and_out_of_it() {
    let case = Case::new("writes", Profile::Debug);
    let answers = case.run(&[
        "until @deposit",
        "watch account.balance",
        "continue 2",
        "reverse-until @deposit",
        "set amount = 7",
        "continue",
        "rejoin",
        "continue",
    ]);
    assert_eq!([&answers[5]["new"], &answers[7]["new"]], ["22", "35"]);
}

#[test]
fn origin_passes_over_a_call_that_only_locks_or_reserves() {
    let case = Case::new("states", Profile::Debug);
    let origin = |place| case.ask(&["until @end", &format!("origin {place}")]);
    let name = origin("order.name");
    assert_eq!(name["old"], r#""an order with a long name""#);
    assert_eq!(name["new"], r#""an order with a long name and more""#);
    let old = "Mutex { data: RefCell { value: [1] }, poisoned: false, .. }";
    assert_eq!(origin("locked")["old"], old);
}

#[test]
fn origin_says_if_the_last_change_is_behind_a_pointer() {
    let case = Case::new("states", Profile::Debug);
    let answer = case.ask(&["until @moved", "origin items"]);
    assert!(answer["new"].as_str().unwrap().starts_with("[10, 0, "));
    assert_eq!(answer["caveats"][0]["kind"], "lost");
    let text = answer["caveats"][0]["text"].as_str().unwrap();
    assert!(text.contains(&case.fixture.location("bump")), "{text}");
}

#[test]
fn an_optimised_variable_is_followed_with_a_caveat() {
    let case = Case::new("states", Profile::Release);
    let answer = case.ask(&["until @round", "history upper"]);
    assert_eq!(texts(&answer["hits"])[0], r#""THE SAME LONG WORD""#);
    assert_eq!(answer["caveats"][0]["kind"], "optimised");
}

#[test]
fn a_history_misses_none_of_many_writes() {
    const TURNS: u64 = 9000;
    let case = Case::record(fixture("counters"), Profile::Debug, &[&TURNS.to_string()]);
    let history = |expression| {
        let hits = case.ask(&["until @end", &format!("history {expression}")])["hits"].take();
        let entry = |hit: &Value| {
            (
                hit["text"].as_str().unwrap().to_owned(),
                hit["line"].clone(),
            )
        };
        Vec::from_iter(hits.as_array().unwrap().iter().map(entry))
    };
    let line = |marker| Value::from(case.fixture.line(marker));

    let sums = (1..=TURNS).map(|turn| ((turn * (turn + 1) / 2).to_string(), line("sum")));
    assert!(history("sum").ends_with(&Vec::from_iter(sums)));
    let totals = (1..=TURNS).map(|turn| {
        let marker = if turn % 1000 == 0 { "store" } else { "add" };
        ((turn + turn / 1000 * 1000).to_string(), line(marker))
    });
    assert!(history("TOTAL")[1..] == Vec::from_iter(totals));
    let names = (1..=TURNS / 1000).map(|it| format!("\"turn {}\"", it * 1000));
    let found = history("status.name").into_iter().map(|(text, _)| text);
    assert!(Vec::from_iter(found).ends_with(&Vec::from_iter(names)));
}

#[test]
fn a_watch_passes_writes_that_change_nothing() {
    let case = Case::record(fixture("counters"), Profile::Debug, &["300000"]);
    case.check(&[
        "until @sum",
        "watch status.level",
        "break @sum if turn == 150000",
        "continue => level",
        "print turn == 100001",
        "continue => sum",
        "continue => level",
        "print turn == 200001",
        "until @end",
        "reverse-continue => level",
        "print turn == 200001",
        "reverse-continue => sum",
        "reverse-continue => level",
        "print turn == 100001",
    ]);
}

#[test]
fn a_distant_write_is_found_whoever_made_it() {
    let case = Case::new("distant", Profile::Debug);
    for (place, marker) in [
        ("own[0]", "same"),
        ("bytes[3]", "read"),
        ("*time", "clock"),
        ("*wide", "wide"),
    ] {
        let answer = case.ask(&["until @look", &format!("origin {place}")]);
        assert_eq!(answer["line"], case.fixture.line(marker), "{answer}");
    }
    let answer = case.ask(&["until @look", "watch bytes[3]", "reverse-continue"]);
    assert_eq!(answer["line"], case.fixture.line("read"), "{answer}");
}

#[test]
fn a_watch_sees_every_way_to_write_shared_memory() {
    let case = Case::new("shared", Profile::Debug);
    let values = ["1", "2", "3", "4", "5", "6"];
    for target in ["*word", "*copy"] {
        let (watch, history) = (format!("watch {target}"), format!("history {target}"));
        let start = ["until @neighbour", &history, &watch];
        let answers = case.run(&[&start[..], &["continue"; 7], &["rc"; 6]].concat());
        let held = texts(&answers[1]["hits"]);
        // Nothing comes from what was mapped at that address before.
        assert_eq!(held, values, "{target}");
        for (index, value) in values.into_iter().enumerate() {
            let (forward, backward) = (&answers[3 + index], &answers[15 - index]);
            assert_eq!([&forward["new"], &backward["new"]], [value; 2], "{target}");
            assert_eq!(forward["moment"], backward["moment"]);
        }
    }
}

#[test]
fn origin_sees_every_way_to_write_shared_memory() {
    let case = Case::new("shared", Profile::Debug);
    for (line, writer, old, new) in [
        ("@waited", "outside", "1", "2"),
        ("@unmap", "program", "2", "3"),
        ("@end", "outside", "5", "6"),
    ] {
        let answer = case.ask(&[&format!("until {line}"), "origin *word"]);
        let found = [&answer["writer"], &answer["old"], &answer["new"]];
        assert_eq!(found, [writer, old, new], "{answer}");
    }
    case.check(&["until @file", "origin *word => alias"]);
    case.check(&["until @end", "origin *neighbour => neighbour"]);
}

#[test]
fn gdbs_watchpoints_see_every_way_to_write_shared_memory() {
    if tool("gdb").is_none() {
        return;
    }
    let case = Case::new("shared", Profile::Debug);
    let start = ["break @neighbour", "continue", "delete", "watch -l *word"];
    let mut gdb = case.sandbox.reprise("gdb");
    gdb.arg(&case.trace)
        .args(["--", "-nx", "-batch", "-iex", "set debuginfod enabled off"]);
    for command in [&start[..], &["continue"; 6], &["reverse-continue"; 6]].concat() {
        gdb.arg("-ex").arg(case.expand(command));
    }
    let outcome = gdb.run();
    let printed = outcome.stdout_text();
    let values = printed
        .lines()
        .filter_map(|it| it.strip_prefix("New value = "));
    assert_eq!(values.collect::<String>(), "123456543210", "{outcome}");
}
