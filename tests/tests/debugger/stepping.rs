//! Motions stop where a Rust developer expects, and at the same places in both directions.

use std::collections::HashMap;

use reprise_tests::Profile;
use serde_json::Value;

use crate::Case;

#[test]
fn next_goes_over_calls_and_panics() {
    Case::new("calls", Profile::Debug).check(&[
        "next => first",
        "break @turn",
        "next => second",
        "next => third",
        "until @chain => chain",
        "next => catch",
        "next => last",
        "reverse-next 2 => chain",
        "reverse-until @third => third",
        "reverse-next => second",
        "reverse-next => first",
    ]);
}

#[test]
fn step_enters_calls_inlined_calls_and_closures() {
    Case::new("calls", Profile::Debug).check(&[
        "step => first",
        "step => test",
        "until @third",
        "step => double",
        "reverse-step => third",
        "until @chain",
        "step => closure",
        "print n == 1",
        "step 2 => closure",
        "print n == 2",
    ]);
}

#[test]
fn a_frame_is_not_taken_for_another_at_the_same_address() {
    Case::new("calls", Profile::Debug).check(&[
        "until @recurse",
        "step => test",
        "print n == 4",
        // Out of `fibonacci(4)`, and past `fibonacci(3)`.
        "next 4 => sum",
        "print n == 5",
        "reverse-step 2 => sum",
        "print n == 3",
        "reverse-next 3 => recurse",
        "print n == 5",
    ]);
}

#[test]
fn finish_leaves_the_selected_frame() {
    Case::new("calls", Profile::Debug).check(&[
        "until @leaf",
        "mark leaf",
        "finish => recurse",
        "print n == 2",
        "up",
        "finish => recurse",
        "print n == 4",
        "goto leaf",
        "reverse-finish 2 => recurse",
        "print n == 3",
        "undo => leaf",
        // A panic leaves a frame without returning from it.
        "until @refuse",
        "finish => last",
    ]);
}

#[test]
fn until_leaves_a_loop() {
    let script = [
        "until @turn",
        "until => spun",
        "reverse-next 2 => turn",
        "print turn == 199999",
    ];
    Case::new("calls", Profile::Debug).check(&script);
}

#[test]
fn a_breakpoint_stops_both_ways_where_its_condition_holds() {
    Case::new("calls", Profile::Debug).check(&[
        "break @turn if turn % 70000 == 9",
        "break refuse",
        "continue 2 => turn",
        "print turn == 70009",
        "continue 2 => refuse",
        "reverse-continue => turn",
        "print turn == 140009",
        "reverse-continue 2",
        "print turn == 9",
        "delete 1",
        "continue => refuse",
    ]);
}

#[test]
fn stepi_passes_every_instruction() {
    let case = Case::new("calls", Profile::Debug);
    let answers = case.run(&["until @double", "disassemble all"]);
    let pc = |answer: &Value| {
        format!(
            "0x{}",
            answer["moment"]
                .as_str()
                .unwrap()
                .split('.')
                .nth(2)
                .unwrap()
        )
    };
    let code = answers[1]["instructions"].as_array().unwrap().iter();
    let mut ahead = code.skip_while(|it| it["address"] != pc(&answers[0]));
    let call = ahead
        .clone()
        .position(|it| it["text"].as_str().unwrap().starts_with("call"));
    let steps = call.unwrap() + 1;
    let answers = case.run(&[vec!["until @double"], vec!["stepi"; steps]].concat());
    for answer in &answers[..steps] {
        assert_eq!(ahead.next().unwrap()["address"], pc(answer));
    }
    assert_eq!(
        case.ask(&["until @double", &format!("stepi {steps}"), "frame 0"])["function"],
        "core::hint::black_box"
    );
}

#[test]
fn steps_follow_the_selected_thread() {
    let case = Case::new("busy", Profile::Debug);
    let setup = ["break @print if turn == 20", "continue", "threads"];
    let here = case.ask(&setup);
    let threads = here["threads"].as_array().unwrap().iter();
    let mut workers = threads.map(|it| &it["thread"]).filter(|id| **id != 1);
    let other = workers.find(|id| **id != here["thread"]).unwrap();
    let select = format!("thread {other}");
    // The thread may have only just begun, so the way back is the shorter.
    let walk = [&setup[..], &[&select], &["step"; 30], &["reverse-next"; 8]].concat();
    for answer in &case.run(&walk)[setup.len()..] {
        assert_eq!(answer["thread"], *other, "{answer}");
    }
}

#[test]
fn next_follows_a_task_across_an_await() {
    Case::new("tasks", Profile::Debug).check(&[
        "until @before",
        "next => first",
        "next => second",
        "print id == 1",
        "next => after",
        "print id == 1",
        "reverse-next => second",
        "print id == 1",
        "reverse-next => first",
        "print id == 1",
    ]);
}

#[test]
fn next_enters_an_async_block_of_the_same_function() {
    let script = ["until @run", "next => block", "reverse-next => run"];
    Case::new("tasks", Profile::Debug).check(&script);
}

fn stop(answer: &Value) -> [&Value; 4] {
    ["moment", "thread", "function", "line"].map(|field| &answer[field])
}

/// Commands that go to one of the first hits of some line.
fn somewhere(random: &mut fastrand::Rng, markers: &[&str]) -> Vec<String> {
    let marker = random.choice(markers).unwrap();
    let hit = format!("continue {}", random.u32(1..=3));
    ["delete", "start", &format!("break @{marker}"), &hit]
        .map(String::from)
        .into()
}

const WALKS: [(&str, &[&str]); 3] = [
    ("calls", &["test", "leaf", "sum", "closure", "turn"]),
    ("busy", &["add", "print", "work", "handler"]),
    ("tasks", &["before", "after"]),
];

#[test]
fn going_back_visits_the_same_stops_in_reverse() {
    let mut random = fastrand::Rng::with_seed(1);
    for (profile, (name, markers)) in Profile::ALL
        .into_iter()
        .flat_map(|it| WALKS.map(|walk| (it, walk)))
    {
        let case = Case::new(name, profile);
        for motion in ["step", "step", "step", "stepi", "continue"] {
            let mut commands = somewhere(&mut random, markers);
            let (first, count) = (commands.len() - 1, random.usize(10..40));
            commands.extend(vec![motion.to_owned(); count]);
            let forward = case.run(&commands).split_off(first);
            // The edge of the recording is no line, and any number of steps end there.
            let count = forward.iter().take_while(|it| it["stop"] != "end").count() - 1;
            commands.truncate(first + 1 + count);
            commands.extend(vec![format!("reverse-{motion}"); count]);
            let answers = case.run(&commands);
            let backward: Vec<_> = answers[first + count..].iter().rev().map(stop).collect();
            let forward: Vec<_> = forward[..=count].iter().map(stop).collect();
            assert_eq!(backward, forward, "{name}, {profile:?}: {commands:?}");
        }
    }
}

#[test]
fn next_mirrors_within_a_frame() {
    for profile in Profile::ALL {
        let case = Case::new("busy", profile);
        let commands = [&["until @work"][..], &["next"; 30], &["reverse-next"; 30]].concat();
        let answers = case.run(&commands);
        let stops: Vec<_> = answers.iter().map(stop).collect();
        assert!(
            stops.iter().eq(stops.iter().rev()),
            "{profile:?}: {stops:#?}"
        );
        assert!(stops.windows(2).all(|pair| pair[0] != pair[1]));
    }
}

#[test]
fn a_moment_has_one_state_however_it_is_reached() {
    const MOTIONS: [&str; 5] = ["step", "next", "continue", "until", "step 3"];
    let mut random = fastrand::Rng::with_seed(2);
    for (profile, (name, markers)) in Profile::ALL.into_iter().cycle().zip(WALKS) {
        let case = Case::new(name, profile);
        let mut commands = somewhere(&mut random, markers);
        for _ in 0..60 {
            let way = random.choice(["", "reverse-"]).unwrap();
            commands.extend([
                format!("{way}{}", random.choice(MOTIONS).unwrap()),
                "registers".into(),
            ]);
        }
        let state = |answer: Value| {
            Some((
                answer["moment"].as_str()?.to_owned(),
                answer.get("registers")?.clone(),
            ))
        };
        let walked: Vec<_> = case.run(&commands).into_iter().filter_map(state).collect();
        let jumps = (walked.iter().rev())
            .flat_map(|(moment, _)| [format!("goto {moment}"), "registers".into()]);
        let answers = case.run(&jumps.collect::<Vec<_>>());
        let jumped: HashMap<_, _> = answers.into_iter().filter_map(state).collect();
        assert!(jumped.len() > 5);
        for (moment, registers) in &walked {
            assert_eq!(jumped[moment], *registers, "{name} at {moment}");
        }
    }
}
