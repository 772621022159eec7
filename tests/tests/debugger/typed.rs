//! Displays, types, events, the options of lists and more, each typed on a real terminal.

use reprise_tests::{Fixture, Profile, cargo};
use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::{Case, shop, texts};

/// Asserts that there are as many lines as patterns, and that each holds its `…`-separated parts.
#[track_caller]
fn assert_lines(lines: Vec<String>, patterns: &[&str]) {
    let fits = |(line, pattern): (&String, &&str)| {
        let after = |rest, part| Some(str::split_once(rest, part)?.1);
        pattern.split('…').try_fold(&**line, after).is_some()
    };
    let all_fit = lines.len() == patterns.len() && lines.iter().zip(patterns).all(fits);
    assert!(all_fit, "expected {patterns:#?}, found {lines:#?}");
}

#[test]
fn rows_carry_their_threads_name_and_are_chosen_by_it() {
    let case = shop();
    let mut terminal = Terminal::at(&case, "write");
    let mut ask = |line: &str| terminal.ask(&case.expand(line));
    let clerk = "thread 4 (the clerk at the back in stock_is_counted_twice)";
    assert_lines(
        ask("log @counted {who} --thread stock"),
        &[
            &format!("{clerk}  clerk"),
            "thread 5 (in stock_is_counted_twice)  helper",
            "thread 3 (stock_is_counted_twice)  stock",
            "3 hits",
        ],
    );
    assert_lines(ask("calls --thread \"clerk at\" count"), &[clerk, "1 call"]);
    assert_lines(
        ask("log @counted {who} --thread 2"),
        &["(prices_are_summed_up)  prices", "1 hit"],
    );
    assert_lines(
        ask("output --thread stock_is_counted_twice \" counted\""),
        &[
            "clerk counted",
            "helper counted",
            "stock counted",
            "3 lines",
        ],
    );
    assert_lines(ask("log @counted {who} --thread main"), &["0 hits"]);
    assert_lines(
        ask("output --thread nobody"),
        &[
            "no thread or test is called `nobody`",
            "help…prices_are_summed_up",
        ],
    );

    ask("log @counted {who} --thread clerk");
    ask("hit 1");
    assert_lines(
        ask("threads stock"),
        &["3 (stock_is_counted_twice)", ">…4 (the clerk"],
    );
    assert!(ask("thread stock")[0].contains("thread 3,"));

    let hits = case
        .log("@counted", "{who}", &["--json", "--thread", "clerk"])
        .json();
    let names = hits.iter().map(|it| json!([it["thread_name"], it["test"]]));
    let expected = json!([["the clerk at the back", "stock_is_counted_twice"]]);
    assert_eq!(Value::from_iter(names), expected);
}

#[test]
fn a_list_ends_at_its_limit_and_says_so() {
    let case = shop();
    let mut terminal = Terminal::at(&case, "summed");
    let mut ask = |line: &str| terminal.ask(&case.expand(line));
    let more = "note: `--limit…has left out the rest";
    assert_lines(
        ask("history sum --limit 2"),
        &["  0", "  4", more, "2 values"],
    );
    assert_lines(ask("events all --limit=1"), &[more, "start", "1 event"]);
    assert_lines(
        ask("log @add {sum} --limit 3"),
        &["  0", "  4", "  9", "3 hits"],
    );
    assert_lines(
        ask("log --limit 1 @turn {turn} if turn > 6"),
        &["  7", more, "1 hit"],
    );
    assert_lines(ask("hit 2"), &["they go from 1 to 1"]);
    assert_lines(ask("output --limit 0"), &["needs a number", "help"]);

    let answer = case.ask(&["calls count --limit 1"]);
    assert_eq!(texts(&answer["hits"]).len(), 1);
    assert_eq!(answer["caveats"][0]["kind"], "limit");
    let logged = case.log("@turn", "{turn}", &["--bare", "--limit", "2"]);
    assert_eq!(logged.assert_success().stdout_text(), "0\n1\n");
}

#[test]
fn a_display_follows_each_move_where_it_is_in_scope() {
    let case = shop();
    let mut terminal = Terminal::at(&case, "add");
    let mut displays = |line: &str| {
        let mut lines = terminal.ask(&case.expand(line));
        lines.retain(|it| !it.contains(" |") && !it.starts_with("shop::"));
        lines
    };
    assert_eq!(displays("display sum"), ["1: sum = 0"]);
    assert_eq!(displays("display/x line.price"), ["2: line.price = 0x4"]);
    assert_lines(displays("display smu"), &["no variable `smu`", "`sum`"]);
    assert_eq!(
        displays("until @add"),
        ["1: sum = 4", "2: line.price = 0x5"]
    );
    assert_eq!(displays("until @summed"), ["1: sum = 15"]);
    assert!(displays("up").is_empty());
    assert_eq!(displays("undisplay 2"), ["Deleted 1 display"]);
    assert_eq!(displays("display"), ["1: sum is not in scope here"]);
    assert_eq!(displays("reverse-until @add"), ["1: sum = 9"]);
    assert_eq!(displays("set sum = 1")[1], "1: sum = 1");
    assert_eq!(displays("rejoin")[1], "1: sum = 9");
}

#[test]
fn a_temporary_breakpoint_stops_once() {
    let case = shop();
    let mut terminal = Terminal::at(&case, "total");
    let mut ask = |line: &str| terminal.ask(&case.expand(line));
    assert_lines(
        ask("tbreak @add if sum > 0"),
        &["Breakpoint 1…for one stop"],
    );
    assert_eq!(ask("continue")[0], "Breakpoint 1");
    assert_eq!(ask("print sum"), ["4"]);
    assert_eq!(ask("info breakpoints"), ["No breakpoints"]);
    assert!(ask("continue")[0].starts_with("The end of the recording"));
}

#[test]
fn a_type_is_shown_as_it_is_declared() {
    let case = shop();
    let mut terminal = Terminal::at(&case, "write");
    assert_lines(
        terminal.ask("ptype shared"),
        &[
            "Arc<Mutex<Order>>",
            "struct shop::Order {  // 48 bytes",
            "    customer: String,",
            "    lines: Vec<Line>,",
            "}",
        ],
    );
    assert_lines(
        terminal.ask("ptype Kind"),
        &[
            "Kind",
            "enum shop::Kind {",
            "    Loose,",
            "    Boxed(u8),",
            "    Crate { width: u16, height: u16 },",
            "}",
        ],
    );
    assert_eq!(terminal.ask("whatis total + 1"), ["u32"]);
    assert_lines(terminal.ask("ptype Ordre"), &["no type `Ordre`", "`Order`"]);
}

#[test]
fn events_show_what_each_call_has_touched() {
    let case = shop();
    let mut terminal = Terminal::at(&case, "write");
    let bytes = r#"(prices.txt)  "total = 15\n""#;
    let (write, read) = (format!("write = 11…{bytes}"), format!("read = 11…{bytes}"));
    let mut lines = terminal.ask("events prices.txt");
    lines.retain(|it| {
        ["open", "write", "read = 11", "close"]
            .iter()
            .any(|call| it.contains(call))
    });
    let (open, close) = ("openat = …prices.txt", "close = 0  fd…(prices.txt)");
    assert_lines(lines, &[open, &write, close, open, &read, close]);
    assert_lines(
        terminal.ask("events total = 15"),
        &["now", &write, &read, "2 events"],
    );
    assert_lines(
        terminal.ask("events running 2"),
        &[
            r#"thread 1…fd 1 (stdout)  "\nrunning 2 tests\n""#,
            "1 event",
        ],
    );
}

#[test]
fn a_child_has_the_descriptors_that_it_was_given() {
    let script = "echo far > note; exec 7< note; cat <&7 > copy; true";
    let case = Case::of("sh".as_ref(), crate::fixture("shop"), &["-c", script]);
    let last = case.ask(&["processes"])["processes"]
        .as_array_mut()
        .unwrap()
        .pop()
        .unwrap();
    let answer = case.ask(&[&format!("process {}", last["process"]), "events close"]);
    let hits = answer["hits"].as_array().unwrap().iter();
    let standard = hits.filter(|it| it["descriptor"].as_u64() < Some(3));
    let names = Value::from_iter(standard.map(|it| it["descriptor_name"].clone()));
    assert_eq!(names, json!(["note", "copy", "stderr"]), "{answer}");
}

#[test]
fn a_step_enters_a_dependency_when_asked_to() {
    const CRATE: &str = "tests/debugger/fixtures/waiting";
    let source = Fixture::new(format!("{CRATE}/src/stacks.rs"));
    let case = Case::of(
        cargo::built(CRATE, Profile::Debug),
        source,
        &["stacks", "woken"],
    );
    let mut terminal = Terminal::at(&case, "channel");
    let mut function = |line: &str| {
        let lines = terminal.ask(line);
        let heading = lines
            .iter()
            .position(|it| it.contains(" at ") && it.ends_with(']'));
        let heading = heading.unwrap_or_else(|| panic!("{lines:?}"));
        assert!(
            lines[heading..].iter().any(|it| it.starts_with('>')),
            "{lines:?}"
        );
        lines[heading]
            .split([' ', '<'])
            .next()
            .unwrap()
            .trim_end_matches(':')
            .to_owned()
    };
    let (own, channel) = (
        "waiting::stacks::woken::{{closure}}",
        "tokio::sync::oneshot::channel",
    );
    assert_eq!(function("step --deps"), channel);
    assert_eq!(function("reverse-step --deps"), own);
    assert_eq!(function("step --deps"), channel);
    // It soon calls more of tokio, and std on the way is passed over.
    let mut functions = std::iter::repeat_with(|| function("")).take(10);
    let callee = functions.find(|it| it != channel).unwrap();
    assert!(callee.starts_with("tokio::"), "{callee}");
    assert_eq!(function("finish"), channel);
    assert_eq!(function("next"), channel);
    assert_eq!(function("step"), own);
}
