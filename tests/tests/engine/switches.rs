//! A switch of threads that the process replays by itself leaves what one with a stop would.

use fastrand::Rng;
use reprise_abi::{Address, Moment, ThreadId};
use reprise_replayer::{Replay, Run, Stop};
use reprise_tests::Profile;

use crate::{FIRST, all_hits, record, scattered_probes, state};

const TURNS: &str = "tests/engine/turns.rs";

/// A run for one thread's hits stops at every switch.
fn with_stops(thread: ThreadId, run: Run) -> Run {
    Run {
        thread: Some(thread),
        ..run
    }
}

#[test]
fn states_and_output_are_the_same() {
    let trace = record(TURNS, Profile::Debug, &[]);
    let [mut fast, mut slow] = [(); 2].map(|()| Replay::open(trace.clone(), FIRST).unwrap());
    fast.keep_output(true);
    slow.keep_output(true);
    let mut random = Rng::with_seed(1);
    loop {
        // Short runs end between a switch and the return of the next thread's call, too.
        let most = if random.bool() { 4 } else { 4000 };
        let run = Run::quietly(Some(Moment {
            ticks: fast.moment().ticks + random.u64(1..most),
            pc: Address::NULL,
            stream: FIRST,
        }));
        let stop = fast.run(run).unwrap();
        let until = Some(fast.moment());
        slow.run(with_stops(ThreadId(1), Run { until, ..run }))
            .unwrap();
        assert_eq!(fast.moment(), slow.moment());
        assert_eq!(state(&fast), state(&slow), "at {}", fast.moment());
        // At one moment, the running thread may be before its call or in it.
        let in_call = |replay: &Replay| {
            let others = replay
                .threads()
                .into_iter()
                .filter(|it| it.id != replay.thread());
            Vec::from_iter(others.map(|it| it.in_call))
        };
        assert_eq!(in_call(&fast), in_call(&slow), "at {}", fast.moment());
        if stop == Stop::End {
            break;
        }
    }
    let output = fast.take_output();
    assert_eq!(output.len(), 15);
    assert_eq!(output, slow.take_output());
}

#[test]
fn hits_belong_to_the_same_threads() {
    let mut replay = Replay::open(record(TURNS, Profile::Debug, &[]), FIRST).unwrap();
    replay.set_probes(scattered_probes(1, 40));
    let run = Run {
        batch: u32::MAX,
        ..Run::default()
    };
    let hits = all_hits(&mut replay, |_| run);
    for thread in (2..=4).map(ThreadId) {
        replay.seek(replay.first_moment()).unwrap();
        let own = all_hits(&mut replay, |_| with_stops(thread, run));
        assert!(own.len() > 500 && hits.iter().filter(|hit| hit.1 == thread).eq(&own));
    }
}
