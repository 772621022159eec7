//! The page with two runs, and with the cause that a hunt has found.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use reprise_tests::{Fixture, Profile};
use serde_json::{Value, json};

use crate::fixture;
use crate::stage::{Stage, lines};

#[test]
fn a_run_whose_recorder_was_killed_is_cut_short_and_no_different() {
    let Some(stage) = Stage::new() else { return };
    let (sandbox, feed) = (&stage.sandbox, fixture("feed.rs"));
    let file = sandbox.write("feed", "1\n2\n3\n4\n");
    let whole = stage.record(&feed, &[]);

    // The second run waits for its third line, until the trace holds the first two.
    fs::remove_file(&file).unwrap();
    sandbox.command("mkfifo").arg(&file).run().assert_success();
    let mut pipe = File::options().read(true).write(true).open(file).unwrap();
    pipe.write_all(b"1\n2\n").unwrap();
    let cut = sandbox.root().join("killed.trace");
    let mut recorder = sandbox.reprise("record");
    recorder.arg("-o").arg(&cut).arg("--");
    recorder.arg(feed.build(Profile::Debug)).run_until(|_| {
        let hits = sandbox.log(&cut, &feed.location("print"), "sum={sum}", &[]);
        hits.stdout_text().contains("sum=3")
    });
    stage.play("cut", &[&whole, &cut], lines(&feed, &["print"]));
}

/// The failing and the passing run of a hunt, with names that differ only in the middle, and its facts.
fn hunt(stage: &Stage, idle_threads: &str) -> ([PathBuf; 2], Value) {
    let (sandbox, counter) = (&stage.sandbox, fixture("counter.rs"));
    let mut hunt = sandbox.reprise("hunt");
    hunt.args(["--json", "-o", ".", "--"]);
    hunt.arg(counter.build(Profile::Debug)).arg(idle_threads);
    let report = hunt.run().assert_exit(1).json().pop().unwrap();
    let traces = ["fail", "pass"].map(|side| {
        let name = format!("two_threads_that_count_at_once_lose_no_update-{side}-of-today.trace");
        let path = sandbox.work_dir().join(name);
        fs::rename(sandbox.work_dir().join(format!("{side}.trace")), &path).unwrap();
        path
    });
    let mut facts = lines(&counter, &["load", "store", "assert"]);
    facts["cause"] = report["cause"].clone();
    (traces, facts)
}

#[test]
fn a_hunted_failure_opens_on_its_cause_and_its_order_is_that_of_diff() {
    let Some(stage) = Stage::new() else { return };
    let ([fail, pass], mut facts) = hunt(&stage, "0");
    stage.play("hunted", &[&fail], facts.clone());
    let mut diff = stage.sandbox.reprise("diff");
    let outcome = diff.args([&pass, &fail]).arg("--json").run();
    let mut findings = outcome.assert_exit(1).json().into_iter();
    facts["swap"] = findings.find(|it| it.get("second").is_some()).unwrap();
    stage.play("order", &[&fail, &pass], facts);
}

#[test]
fn racing_lanes_and_the_difference_in_long_names_are_in_sight() {
    let Some(stage) = Stage::new() else { return };
    let ([fail, pass], facts) = hunt(&stage, "10");
    stage.play("sight", &[&fail, &pass], facts);
}

#[test]
fn a_print_point_is_on_the_same_statement_in_two_builds() {
    let Some(stage) = Stage::new() else { return };
    let old = fixture("relay.rs");
    let text = fs::read_to_string(old.source()).unwrap();
    let text = text.replace("fn main() {", "fn main() {\n    let added = 1; // @added\n");
    let new = Fixture::new(stage.sandbox.write("relay.rs", text));
    let traces = [stage.record(&old, &["1"]), stage.record(&new, &["2"])];
    let facts =
        json!({"old": old.line("last"), "new": new.line("last"), "added": new.line("added")});
    stage.play("builds", &[&traces[0], &traces[1]], facts);
}

#[test]
fn a_chain_says_what_it_lacks_and_outlasts_a_reload() {
    let Some(stage) = Stage::new() else { return };
    let relay = fixture("relay.rs");
    let [pass, fail] = ["1", "900"].map(|it| stage.record(&relay, &[it]));
    stage.play(
        "chain",
        &[&pass, &fail],
        lines(&relay, &["first", "assert"]),
    );
}

#[test]
fn runs_that_differ_only_by_the_clock_say_so() {
    let Some(stage) = Stage::new() else { return };
    let coin = fixture("coin.rs");
    let toss = |_| stage.sandbox.record(coin.build(Profile::Debug), &[]);
    let [pass, fail] = [0, 1].map(|status| {
        let mut tosses = (0..100).map(toss);
        let found = tosses.find(|it| it.outcome.ending.status() == Some(status));
        found.expect("the coin has two sides").trace
    });
    stage.play("chance", &[&pass, &fail], lines(&coin, &["clock"]));
}

#[test]
fn two_passing_runs_with_many_hits_say_what_is_not_done() {
    let Some(stage) = Stage::new() else { return };
    let long = fixture("long.rs");
    let [first, second] = ["50001", "50002"].map(|it| stage.record(&long, &[it]));
    stage.play("passing", &[&first, &second], lines(&long, &["hit"]));
}
