//! A print point prints what the program's own `println!` printed.

use reprise_tests::{Outcome, Profile};

use crate::{Case, fixture, texts};

#[track_caller]
fn assert_prints(log: &Outcome, case: &Case, wanted: impl Fn(&str) -> bool) {
    let logged = log.assert_success().stdout_text();
    let expected: Vec<_> = case.printed.lines().filter(|line| wanted(line)).collect();
    assert!(!expected.is_empty());
    for (number, (logged, expected)) in (1..).zip(logged.lines().zip(&expected)) {
        assert_eq!(logged, *expected, "hit {number} of {}", log.command);
    }
    assert_eq!(logged.lines().count(), expected.len(), "{}", log.command);
}

#[test]
fn a_log_equals_a_println() {
    for profile in Profile::ALL {
        let case = Case::new("values", profile);
        for (location, format) in [
            ("@ship", "ship {order:?}"),
            ("@weigh", "weigh {id:#x} {weight:.1}"),
            ("@show", "show {item:?}"),
            ("values::tally", "tally {counts:?}"),
        ] {
            let tag = format.split(' ').next().unwrap();
            let log = case.log(location, format, &["--bare"]);
            assert_prints(&log, &case, |line| line.starts_with(tag));
        }
    }
}

#[test]
fn no_hit_is_lost_between_batches() {
    let case = Case::record(fixture("hot"), Profile::Release, &["60000"]);
    let log = case.log("hot::work", "{i} {op:?} {name} {items:?}", &["--bare"]);
    assert_prints(&log, &case, |_| true);
}

#[test]
fn each_condition_belongs_to_the_point_before_it() {
    let case = Case::new("values", Profile::Debug);
    let options = [
        ["--bare", "--if", "order.note.is_some()"],
        ["--at", "@show", "show {item:?}"],
        ["--at", "@weigh", "weigh {id:#x} {weight:.1}"],
    ];
    let options = [options.as_flattened(), &["--if", "id == 0x20"]].concat();
    let log = case.log("@ship", "ship {order:?}", &options);
    assert_prints(&log, &case, |line| {
        line.contains("rare") || line.starts_with("show") || line.starts_with("weigh 0x20 ")
    });
}

#[test]
fn a_condition_without_a_value_is_reported() {
    let case = Case::new("values", Profile::Debug);
    let log = case.log("@ship", "{order.id}", &["--if", "order.lines[5] > 0"]);
    assert_eq!(log.assert_success().stdout_text().lines().count(), 100);
    assert!(log.stderr_text().contains("left out 600 hits"), "{log}");
}

#[test]
fn hits_of_threads_and_of_processes_come_in_the_order_of_time() {
    let threads = Case::new("busy", Profile::Debug);
    let log = threads.log("@print", "{worker} {turn}", &["--bare"]);
    assert_prints(&log, &threads, |_| true);

    let processes = Case::new("family", Profile::Debug);
    let log = processes.log("@say", "{who} {turn}", &["--bare"]);
    assert_prints(&log, &processes, |_| true);
    let log = r#"log @say "{turn}""#;
    processes.check(&[
        log,
        "hit 4 => say",
        r#"print who == "child""#,
        "hit -1",
        "print turn == 3",
    ]);
}

#[test]
fn a_hit_says_where_to_find_it() {
    for profile in Profile::ALL {
        let case = Case::new("busy", profile);
        let log = case.log("@add", "{worker}", &["--json", "--backtrace"]);
        let hits = log.assert_success().json();
        assert_eq!(hits.len(), 120);
        for hit in hits.iter().step_by(50) {
            assert_eq!(hit["frames"][1]["line"], case.fixture.line("work"), "{hit}");
            let there = case.ask(&[
                &format!("goto {}", hit["moment"].as_str().unwrap()),
                "print worker",
            ]);
            for field in ["moment", "thread", "file", "line"] {
                assert_eq!(there[field], hit[field]);
            }
            assert_eq!(there["value"], hit["text"]);
        }
    }
}

#[test]
fn a_log_covers_the_whole_run_and_moves_nothing() {
    let case = Case::new("calls", Profile::Debug);
    let answers = case.run(&[
        "until @third",
        r#"log @turn "{turn}" if turn % 50000 == 7"#,
        "print small",
    ]);
    assert_eq!(
        texts(&answers[1]["hits"]),
        ["7", "50007", "100007", "150007"]
    );
    assert_eq!(answers[1]["moment"], answers[0]["moment"]);
    assert_eq!(answers[2]["value"], "5");
}

#[test]
fn output_leads_to_the_line_that_wrote_it() {
    let case = Case::new("family", Profile::Debug);
    let answers = case.run(&["output", "output child 1", "hit 1", "print turn"]);
    assert_eq!(
        texts(&answers[0]["hits"]),
        case.printed.lines().collect::<Vec<_>>()
    );
    assert_eq!(answers[2]["line"], case.fixture.line("say"));
    assert_eq!(answers[3]["value"], "1");
}

#[test]
fn lines_are_counted() {
    let case = Case::new("calls", Profile::Debug);
    let counts = case.ask(&["hits calls.rs"])["counts"].take();
    for (marker, count) in [("first", 1), ("test", 15), ("leaf", 8), ("turn", 200_000)] {
        let line = case.fixture.line(marker);
        let entry = counts
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["line"] == line);
        assert_eq!(entry.unwrap()["count"], count, "{marker}");
    }
}

#[test]
fn a_comparison_that_the_probe_makes_agrees_with_rust() {
    type Comparison = fn(&i64, &i64) -> bool;
    const COMPARISONS: [(&str, Comparison); 6] = [
        ("==", i64::eq),
        ("!=", i64::ne),
        ("<", i64::lt),
        ("<=", i64::le),
        (">", i64::gt),
        (">=", i64::ge),
    ];
    const NAMES: [&str; 5] = [
        "wide",
        "plain",
        "outer.small",
        "outer.inner.medium",
        "outer.inner.items.len()",
    ];
    for profile in Profile::ALL {
        let case = Case::new("integers", profile);
        let numbers = |line: &str| Vec::from_iter(line.split(' ').map(|it| it.parse().unwrap()));
        let rows: Vec<Vec<i64>> = case.printed.lines().map(numbers).collect();
        let (mut commands, mut expected) = (Vec::new(), Vec::new());
        for (column, name) in NAMES.iter().enumerate() {
            for (sign, holds) in COMPARISONS {
                let (low, high) = (rows[1][column], rows[4][column]);
                let conditions = [
                    (format!("{name} {sign} {low}"), None),
                    (format!("{high} {sign} {name} && true"), Some(high)),
                ];
                for (condition, left) in conditions {
                    let holds = |it| left.map_or(holds(it, &low), |left| holds(&left, it));
                    commands.push(format!(r#"log integers::visit "{{wide}}" if {condition}"#));
                    let hits = rows.iter().filter(|row| holds(&row[column]));
                    expected.push(Vec::from_iter(hits.map(|row| row[0].to_string())));
                }
            }
        }
        for (answer, expected) in case.run(&commands).iter().zip(expected) {
            assert_eq!(texts(&answer["hits"]), expected, "{answer}");
        }
    }
}
