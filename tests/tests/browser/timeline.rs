//! What the timeline says of a program whose every wait is known.

use std::collections::BTreeSet;

use reprise_tests::checks::items;
use reprise_tests::{Profile, Sandbox};
use serde_json::{Value, json};

use crate::fixture;
use crate::server::{Server, serve};

fn with_waits(profile: Profile, test: impl FnOnce(&Server, &Value)) {
    let sandbox = Sandbox::new();
    let recording = sandbox.record(fixture("waits.rs").build(profile), &[]);
    serve(&sandbox, &[&recording.trace], |server| {
        test(server, &server.ask(json!({"ask": "runs"}))[0])
    });
}

fn numbers(array: &Value) -> Vec<u64> {
    items(array).iter().map(|it| it.as_u64().unwrap()).collect()
}

#[test]
fn each_thread_is_seen_to_wait_for_what_it_is_named_after() {
    for profile in Profile::ALL {
        with_waits(profile, |server, run| {
            let landmarks = server.ask(json!({"ask": "landmarks"}));
            let (threads, pauses) = (&run["turns"]["thread"], &run["turns"]["pause"]);
            let waits_of = |thread: u64| {
                let turns = 0..items(threads).len();
                let turns = turns.filter(|&turn| threads[turn] == thread && pauses[turn] != 0);
                let waits = server.ask(json!({"ask": "waits", "turns": turns.collect::<Value>()}));
                let what = |wait: &Value| wait["what"].as_str().unwrap().to_owned();
                items(&waits).iter().map(what).collect::<BTreeSet<_>>()
            };
            let names = landmarks["names"].as_object().unwrap();
            assert_eq!(names.len(), 7, "{landmarks}");
            for (thread, name) in names {
                let waits = waits_of(thread.parse().unwrap());
                assert!(
                    waits.contains(name.as_str().unwrap()),
                    "{name}: {waits:?}, {profile:?}"
                );
            }
            assert!(waits_of(1).contains("join"));

            let marks = items(&run["marks"])
                .iter()
                .chain(items(&landmarks["panics"]));
            let marks: Vec<_> = marks
                .map(|mark| json!([mark["kind"], mark["text"]]))
                .collect();
            let expected = [
                ["signal", "SIGURG"],
                ["end", "exit status 0"],
                ["failure", "deadlock"],
                ["panic", "caught"],
            ];
            assert_eq!(json!(marks), json!(expected));

            let failure = server.go(&Value::Null, json!({"kind": "failure"}));
            let blockers = server.ask(json!({"ask": "blockers", "at": failure}));
            let on_mutex = items(&blockers).iter().find(|it| it["lock"] == "Mutex");
            let holder = &on_mutex.unwrap()["holders"][0];
            assert_eq!(holder["place"]["line"], fixture("waits.rs").line("take"));
        });
    }
}

#[test]
fn a_click_anywhere_on_a_lane_selects_its_thread_at_that_time() {
    with_waits(Profile::Debug, |server, run| {
        let (mut starts, threads) = (
            numbers(&run["turns"]["start"]),
            numbers(&run["turns"]["thread"]),
        );
        starts.extend(run["end"].as_u64());
        assert!(starts.is_sorted_by(|a, b| a < b), "{starts:?}");
        assert_eq!(items(&run["processes"]).len(), 2);

        let mut random = fastrand::Rng::with_seed(10);
        let click = |time, thread: &Value| {
            let standing = server.go(
                &Value::Null,
                json!({"kind": "time", "time": time, "thread": thread}),
            );
            assert_eq!(&standing["thread"], thread, "at {time}");
            standing["time"].as_u64().unwrap()
        };
        for (ends, &thread) in starts.windows(2).zip(&threads) {
            let turn = ends[0]..ends[1];
            for time in [turn.start, random.u64(turn.clone()), turn.end - 1] {
                let reached = click(time, &thread.into());
                assert!(
                    turn.contains(&reached),
                    "{time} led to {reached}, outside {turn:?}"
                );
            }
        }
        for lane in items(&run["lanes"]) {
            let [born, died] = ["born", "died"].map(|end| lane[end].as_u64().unwrap());
            for time in [0, born, random.u64(born..died), died] {
                click(time, &lane["thread"]);
            }
        }
    });
}
