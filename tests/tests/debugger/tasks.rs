//! Async code by task: stacks, waits, cancellations and moves, on the real executors.

use std::collections::BTreeMap;

use reprise_tests::checks::assert_says;
use reprise_tests::{Fixture, Profile, Sandbox, cargo};
use serde_json::{Value, json};

use crate::Case;

const CRATE: &str = "tests/debugger/fixtures/waiting";

/// How the program is built: with the manifest in which folder, and in which profile.
#[derive(Clone, Copy)]
struct Build(&'static str, Profile);

impl Build {
    const DEBUG: Self = Self(CRATE, Profile::Debug);
    const RELEASE: Self = Self(CRATE, Profile::Release);
}

fn record(Build(folder, profile): Build, module: &str, arguments: &[&str]) -> Case {
    let source = Fixture::new(format!("{CRATE}/src/{module}.rs"));
    let arguments = [&[module], arguments].concat();
    Case::of(cargo::built(folder, profile), source, &arguments)
}

fn stacks(arguments: &[&str]) -> Case {
    record(Build::DEBUG, "stacks", arguments)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], |it| it)
}

/// One field of each item of a list.
fn each(list: &Value, field: &str) -> Value {
    items(list).iter().map(|it| it[field].clone()).collect()
}

fn lines(case: &Case, markers: &[&str]) -> Value {
    markers.iter().map(|it| case.fixture.line(it)).collect()
}

/// The tasks of `wrappers`, after it has checked their stacks.
fn check_wrappers(build: Build) -> (Case, Value) {
    let case = record(build, "stacks", &["wrappers"]);
    let answer = case.ask(&["until @look", "tasks"]);
    let outer = ["boxed", "select", "join", "timeout", "unordered", "traced"];
    for (task, marker) in items(&answer["tasks"])[1..].iter().zip(outer) {
        let expected = lines(&case, &["leaf", marker]);
        assert_eq!(each(&task["frames"], "line"), expected, "{marker}: {task}");
    }
    (case, answer)
}

#[test]
fn a_stack_is_read_through_every_wrapper() {
    check_details(Build::DEBUG);
}

fn check_details(build: Build) {
    let (case, answer) = check_wrappers(build);
    assert_eq!(answer["caveats"], Value::Null);
    let [_, boxed, select, join, _, _, traced, socket, set, moved] = items(&answer["tasks"]) else {
        panic!("{answer}");
    };
    assert_eq!(set["waits_for"], "the end of task 9");
    assert_eq!(moved["frames"][1]["locals"], json!([]));
    assert_eq!(boxed["spawned"]["line"], case.fixture.line("spawn"));
    // The future still has the bytes of `gone`.
    let locals = &boxed["frames"][0]["locals"];
    assert_eq!(each(locals, "name"), json!(["number", "kept"]));
    assert_eq!(each(locals, "value"), json!(["1", "\"kept 1\""]));
    assert_eq!(
        select["waits_for"],
        "`pending()`, which never ends, and for a timer"
    );
    assert_eq!(join["branches"][0][0]["locals"][0]["value"], "4");
    let fields = json!({"id": "7", "user": "ann", "path": "/a", "ids": "[1, 2]"});
    assert_eq!(
        traced["spans"],
        json!([{"name": "request", "fields": fields}])
    );
    assert_eq!(socket["waits_for"], "a socket or a pipe to be ready");
}

#[test]
fn each_stack_has_the_calls_that_its_task_has_entered_and_not_left() {
    let case = stacks(&["census"]);
    let mut commands = vec!["break @census"];
    let censuses: Vec<_> = case.printed.lines().collect();
    commands.extend(censuses.iter().flat_map(|_| ["continue", "tasks"]));
    let answers = case.run(&commands);
    assert_eq!(censuses.len(), 28);
    for (census, answer) in censuses.iter().zip(answers.iter().skip(2).step_by(2)) {
        let open: Vec<usize> = serde_json::from_str(census).unwrap();
        let mut seen = vec![false; open.len()];
        for task in items(&answer["tasks"])
            .iter()
            .filter(|it| it["kind"] == "spawned")
        {
            // The two workers have the first numbers.
            let index = task["task"].as_u64().unwrap() as usize - 3;
            let depth = items(&task["frames"]).len();
            // The other worker may be between a call and its count.
            let slack = if task["state"] == "running" && task["thread"] != answer["thread"] {
                4
            } else {
                0
            };
            assert!(depth.abs_diff(open[index]) <= slack, "{census}: {answer}");
            seen[index] = true;
        }
        let is_listed = |(&open, seen): (&usize, bool)| open == 0 || seen;
        assert!(open.iter().zip(seen).all(is_listed), "{census}: {answer}");
    }
}

/// Checks `tasks` at 100 of the lines that three tasks run, against what a `log` of those implies.
fn check_against_log(runtime: &str) {
    const MOMENTS: usize = 100;
    let case = stacks(&[runtime]);
    let points = ["@enter", "@pause", "@leave"].map(|it| [it, &it[1..]].map(String::from));
    let [first, rest @ ..] = points.map(|[at, name]| [at, name + " {depth}"]);
    let options = rest.iter().flat_map(|[at, format]| ["--at", at, format]);
    let options = Vec::from_iter(options.chain(["--json"]));
    let hits = case.log(&first[0], &first[1], &options).json();

    let mut commands = Vec::new();
    let chosen = Vec::from_iter((0..MOMENTS).map(|it| it * hits.len() / MOMENTS));
    assert!(hits.len() >= MOMENTS, "{hits:?}");
    for &index in &chosen {
        let moment = hits[index]["moment"].as_str().unwrap();
        commands.extend([format!("goto {moment}"), "tasks".into()]);
    }
    let answers = case.run(&commands);
    for (&index, answer) in chosen.iter().zip(answers.iter().skip(1).step_by(2)) {
        let mut open = BTreeMap::<u64, Vec<&str>>::new();
        for (at, hit) in hits[..=index].iter().enumerate() {
            let calls = open.entry(hit["task"].as_u64().unwrap()).or_default();
            match hit["text"].as_str().unwrap().split_once(' ').unwrap() {
                ("enter", depth) => calls.insert(0, depth),
                ("leave", _) if at < index => drop(calls.remove(0)),
                _ => {}
            }
        }
        for task in items(&answer["tasks"])
            .iter()
            .filter(|it| it["kind"] == "spawned")
        {
            let expected = open
                .remove(&task["task"].as_u64().unwrap())
                .unwrap_or_default();
            let depth = |frame: &Value| {
                let mut locals = items(&frame["locals"]).iter();
                Some(locals.find(|it| it["name"] == "depth")?["value"].clone())
            };
            let found = Vec::from_iter(items(&task["frames"]).iter().filter_map(depth));
            // The other worker may be between a call and its first line, or its last and the return.
            if task["state"] != "running" || task["thread"] == answer["thread"] {
                assert_eq!(found, expected, "{answer}");
            }
        }
        assert!(open.values().all(Vec::is_empty), "{open:?}: {answer}");
    }
}

#[test]
fn stacks_agree_with_a_log_on_two_workers() {
    check_against_log("walk_multi");
}

#[test]
fn stacks_agree_with_a_log_in_a_local_set() {
    check_against_log("walk_local");
}

#[test]
fn a_shared_future_is_in_each_task_and_a_span_has_its_latest_fields() {
    let case = stacks(&["sharing"]);
    let answers = case.run(&["until @look", "tasks", "until @look", "tasks"]);
    for task in &items(&answers[1]["tasks"])[1..3] {
        assert_eq!(
            each(&task["frames"], "line"),
            lines(&case, &["leaf", "shared"]),
            "{task}"
        );
    }
    for (answer, state) in [(&answers[1], "begun"), (&answers[3], "over")] {
        let fields = &answer["tasks"][3]["spans"][0]["fields"];
        assert_eq!(*fields, json!({"id": "2", "state": state}), "{answer}");
    }
}

#[test]
fn a_block_on_leads_to_what_woke_it() {
    check_roots(Build::DEBUG);
}

fn check_roots(build: Build) {
    for executor in ["root_single", "root_multi", "root_local", "root_futures"] {
        let case = record(build, "stacks", &[executor]);
        let answers = case.run(&[
            "log @far_send \"\"",
            "end",
            "reverse-until @resumed",
            "woken",
            "reverse-until @rooted",
            "woken",
        ]);
        let (last_send, woken) = (items(&answers[0]["hits"]).last().unwrap(), &answers[3]);
        assert_eq!(
            woken["line"],
            case.fixture.line("far_send"),
            "{executor}: {woken}"
        );
        assert_eq!(woken["thread"], last_send["thread"], "{executor}");
        assert_eq!(
            answers[5]["function"], "waiting::stacks::main",
            "{executor}"
        );
    }
}

#[test]
fn calls_and_values_name_their_task() {
    let case = stacks(&["census"]);
    let answers = case.run(&["calls nested if depth == 2", "calls nested --task 4"]);
    let mut tasks = Vec::from_iter(items(&answers[0]["hits"]).iter().map(|it| {
        let argument = it["arguments"][0]["value"].as_str().unwrap();
        (argument.parse().unwrap(), it["task"].as_u64().unwrap())
    }));
    tasks.sort();
    // The two workers have the first numbers.
    assert_eq!(tasks, [(0, 3), (1, 4), (2, 5), (3, 6)]);
    assert_eq!(
        each(&answers[1]["hits"], "task"),
        json!([4, 4, 4, 4, 4, 4, 4])
    );
    let answer = case.ask(&["until @census", "history open[2]"]);
    assert_eq!(
        items(&answer["hits"])[1..]
            .iter()
            .map(|it| &it["task"])
            .collect::<Vec<_>>(),
        [5; 14]
    );
}

#[test]
fn the_tasks_of_a_thread_pool_are_said_to_be_missing() {
    let answer = stacks(&["thread_pool"]).ask(&["until @look", "tasks"]);
    assert_eq!(answer["caveats"][0]["kind"], "runtime", "{answer}");
}

#[test]
fn tasks_that_are_alike_are_folded_once_they_are_too_many() {
    let answers = stacks(&["crowd", "60"]).run(&["until @look", "tasks", "tasks 62"]);
    assert_eq!(each(&answers[1]["tasks"], "task"), json!([0, 1, 61]));
    assert_eq!(answers[1]["tasks"][1]["alike"], Value::from_iter(2..=60));
    assert_eq!(items(&answers[2]["tasks"]).len(), 62);
}

#[test]
fn other_executors_have_stacks_too() {
    let case = stacks(&["futures"]);
    let answer = case.ask(&["until @look", "tasks"]);
    let expected = lines(&case, &["leaf", "boxed"]);
    assert_eq!(
        each(&answer["tasks"][0]["frames"], "line"),
        expected,
        "{answer}"
    );

    let case = stacks(&["smol"]);
    let answers = case.run(&["until @look", "tasks", "cancellations"]);
    let [root, waiting, running] = items(&answers[1]["tasks"]) else {
        panic!("{}", answers[1]);
    };
    assert_eq!(each(&root["frames"], "line"), lines(&case, &["smol_root"]));
    assert_eq!(each(&waiting["frames"], "line"), expected);
    assert_eq!(waiting["spawned"]["line"], case.fixture.line("smol"));
    assert_eq!(running["state"], "running");
    assert_eq!(
        each(&answers[2]["hits"], "line"),
        lines(&case, &["boxed", "leaf"])
    );
}

#[test]
fn moves_stay_with_a_task_and_lead_to_what_woke_it() {
    let case = stacks(&["woken"]);
    case.check(&[
        "task 1 => begin",
        "until @signal => signal",
        "step => after",
        "woken => send",
        "task 1 => signal",
        "woken => relay",
    ]);
    let answers = case.run(&["output", "log @after \"\"", "hit 1", "backtrace"]);
    assert_eq!(each(&answers[0]["hits"], "task"), json!([1, 1]));
    assert_eq!(each(&answers[1]["hits"], "task"), json!([1]));
    let spawn = &answers[3]["tasks"][0]["spawned"];
    assert_eq!(spawn["line"], case.fixture.line("relay"));
    let refusals = case.run_failing(&["task 9"]);
    assert!(refusals[0]["error"].as_str().unwrap().contains("no task 9"));
}

/// A fault, the tasks of its cycle, the line of a wait, and those of the holders or peers of that.
type Hang = (
    &'static str,
    &'static [u64],
    &'static str,
    &'static [&'static str],
);

const HANGS: [Hang; 13] = [
    ("lock_order", &[1, 2], "second", &["first"]),
    ("nested_block_on", &[0, 1], "touch", &["outer_held"]),
    ("read_twice", &[0, 1], "inner_read", &["outer_read"]),
    ("futurelock", &[0], "touch", &["touch"]),
    ("unpolled_set", &[0], "touch", &["hold"]),
    ("full_channel", &[1], "full", &["full"]),
    ("forgotten_sender", &[0], "drain", &["drain"]),
    ("reply_under_lock", &[0, 1], "touch", &["asking"]),
    (
        "nested_permits",
        &[1],
        "second_permit",
        &["permit", "permit"],
    ),
    ("std_lock_over_await", &[2, 1], "std_wait", &["std_held"]),
    ("blocked_worker", &[], "blocking", &[]),
    ("early_notice", &[], "notified", &["notice"]),
    ("dropped_waker", &[], "no_waker", &[]),
];

/// With `may_doubt`, an answer with a caveat passes too.
fn check_hangs(build: Build, may_doubt: bool) {
    for (fault, cycle, waiter, others) in HANGS {
        let case = record(build, "faults", &[fault]);
        let answer = case.ask(&["panic"]);
        let is_it = |it: &&Value| it["line"] == case.fixture.line(waiter);
        let wait = items(&answer["waits"])
            .iter()
            .find(is_it)
            .unwrap_or(&Value::Null);
        let found = wait.get("holders").unwrap_or(&wait["peers"]);
        let stalled = items(found).iter().any(|it| it["stalled"] == true);
        let found = json!({
            "cycle": items(&answer["cycle_tasks"]),
            "others": each(found, "line"),
            "stalled": stalled,
            "blocks": wait["blocks_worker"] == true,
            "is listed": !wait.is_null(),
        });
        let expected = json!({
            "cycle": cycle,
            "others": lines(&case, others),
            "stalled": waiter == "touch" && cycle == [0],
            "blocks": matches!(waiter, "std_wait" | "blocking"),
            "is listed": true,
        });
        if answer.get("caveats").is_none() || !may_doubt {
            assert_eq!(found, expected, "{fault}: {answer}");
            assert_eq!(answer["caveats"], Value::Null, "{fault}");
        }
    }
}

#[test]
fn each_hang_is_explained() {
    check_hangs(Build::DEBUG, false);
}

#[test]
fn a_cycle_is_found_beside_a_ticking_timer() {
    let case = record(Build::DEBUG, "faults", &["beside_a_timer"]);
    let answer = case.ask(&["until @ticking", "locks"]);
    assert_eq!(answer["cycle_tasks"], json!([2, 3]), "{answer}");
}

#[test]
fn the_report_of_a_deadlock_has_the_holders_and_the_cycle() {
    let program = cargo::built(CRATE, Profile::Debug);
    let outcome = Sandbox::new()
        .record(program, &["faults", "futurelock"])
        .outcome;
    let phrases = [
        "waits for the Mutex",
        "nothing polls any more",
        "each waits for the next",
    ];
    assert_says(&outcome, 124, &phrases);
}

/// A fault, how its future is dropped, the line that does it, and the `.await`s that are given up.
const LOSSES: [(&str, &str, &str, &[&str]); 3] = [
    ("timed_out", "drop", "timeout", &["halfway"]),
    ("lost_race", "drop", "scope", &["halfway"]),
    ("aborted", "abort", "abort", &["aborted", "halfway"]),
];

#[test]
fn each_lost_piece_of_work_is_a_cancellation() {
    check_losses(Build::DEBUG);
}

fn check_losses(build: Build) {
    for (fault, cause, by, awaits) in LOSSES {
        let case = record(build, "faults", &[fault]);
        let hits = &case.ask(&["cancellations"])["hits"];
        assert_eq!(each(hits, "line"), lines(&case, awaits), "{fault}: {hits}");
        for hit in items(hits) {
            let found = json!([hit["cause"], hit["by"]["line"]]);
            assert_eq!(found, json!([cause, case.fixture.line(by)]), "{fault}");
        }
    }
}

#[test]
fn why_names_the_cancellation_that_kept_a_write_from_happening() {
    let case = record(Build::DEBUG, "faults", &["timed_out"]);
    let step = &case.ask(&["why"])["steps"][1];
    let halfway = case.fixture.line("halfway");
    assert_eq!(step["line"], halfway, "{step}");
    let remark = step["remark"].as_str().unwrap();
    assert!(
        remark.contains(&format!("so line {},", halfway + 1)),
        "{remark}"
    );

    // The same future is cancelled earlier, with accounts of its own.
    let case = record(Build::DEBUG, "faults", &["aborted", "timed_out"]);
    let steps = &case.ask(&["until @timeout", "why limit"])["steps"];
    assert!(!items(steps).is_empty());
    assert!(
        items(steps).iter().all(|it| it["line"] != halfway),
        "{steps}"
    );
}

#[test]
fn the_corrected_twins_show_nothing() {
    let faults = HANGS
        .map(|it| it.0)
        .into_iter()
        .chain(LOSSES.map(|it| it.0));
    let case = record(
        Build::DEBUG,
        "faults",
        &Vec::from_iter(["fixed"].into_iter().chain(faults)),
    );
    let answers = case.run(&["until @done", "locks", "tasks", "cancellations"]);
    assert_eq!(answers[0]["line"], case.fixture.line("done"));
    assert_eq!(
        [&answers[1]["waits"], &answers[2]["tasks"]],
        [&json!([]); 2]
    );
    // The `select!` of `futurelock` gives up its wait for the lock, as it is meant to.
    assert_eq!(each(&answers[3]["hits"], "line"), lines(&case, &["touch"]));
    assert_eq!(answers[3]["caveats"], Value::Null);
}

#[test]
#[ignore = "builds another tokio"]
fn the_oldest_tokio_is_understood() {
    let oldest = Build("tests/debugger/fixtures/waiting/oldest", Profile::Debug);
    check_details(oldest);
    check_hangs(oldest, false);
    check_losses(oldest);
    check_roots(oldest);
}

#[test]
#[ignore = "builds tokio with optimisation"]
fn a_release_build_is_right_or_has_a_caveat() {
    check_wrappers(Build::RELEASE);
    check_hangs(Build::RELEASE, true);
    let case = record(Build::RELEASE, "faults", &["timed_out"]);
    assert_eq!(case.ask(&["cancellations"])["caveats"][0]["kind"], "lost");
}
