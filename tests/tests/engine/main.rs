//! Nothing that a program can see, and no count of ticks, depends on how its code was translated,
//! on the probes in it, or on the way by which a replay came to a moment.

mod switches;
mod watches;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use fastrand::Rng;
use reprise_abi::{Address, AddressRange, Moment, Registers, StreamId, ThreadId, Ticks};
use reprise_replayer::{Capture, Error, Options, Probe, Probes, Replay, Run, Stop};
use reprise_tests::{Fixture, Profile, Sandbox};
use reprise_trace::Trace;

const FIRST: StreamId = StreamId(1);

fn record(file: &str, profile: Profile, options: &[&str]) -> Rc<Trace> {
    let (sandbox, program) = (Sandbox::new(), Fixture::new(file).build(profile));
    let recording = sandbox.record_with(options, |command| command.arg(&program));
    recording.outcome.assert_success();
    Trace::open(&recording.trace).unwrap().into()
}

/// Runs `check` on a recording of each build.
fn for_each_build(check: fn(Rc<Trace>, &mut Rng)) {
    for (seed, profile) in (1..).zip(Profile::ALL) {
        let trace = record("tests/engine/busy.rs", profile, &["--seed", "7"]);
        check(trace, &mut Rng::with_seed(seed));
    }
}

/// Every shortcut on, every one off, and each off by itself.
fn layouts() -> impl Iterator<Item = Options> {
    [0, !0, 1, 2, 4, 8, 16].into_iter().map(|off: u8| Options {
        functions: off & 1 == 0,
        inline: off & 2 == 0,
        bind: off & 4 == 0,
        clobber_dead_flags: off & 8 == 0,
        near_operands: off & 16 == 0,
    })
}

/// Probes on about one instruction in `rarity`. Each copies the top of the stack.
fn scattered_probes(salt: u64, rarity: u64) -> Probes {
    Rc::new(move |range: AddressRange| {
        let is_chosen = |address: &u64| Rng::with_seed(address ^ salt).u64(..rarity) == 0;
        let probe = |address| Probe {
            address: Address(address),
            frame: None,
            captures: vec![Capture::new(Probe::register(reprise_abi::Gpr::Rsp), 0, 8)],
        };
        (range.start.0..range.end.0)
            .filter(is_chosen)
            .map(probe)
            .collect()
    })
}

/// All that the program could look at, but for the flags, which mean nothing where they are dead.
#[derive(Debug, PartialEq)]
struct State {
    running: ThreadId,
    threads: Vec<(Registers, Vec<Option<[u8; 16]>>)>,
    memory: Vec<(AddressRange, u64)>,
}

fn state(replay: &Replay) -> State {
    /// Of a stack, the top is enough. That takes in the dead bytes below the stack pointer.
    const TOP: u64 = 256 << 10;
    let threads = replay.threads().into_iter().map(|thread| {
        let vectors = replay.vectors(thread.id).unwrap();
        (
            Registers {
                flags: 0,
                ..thread.registers
            },
            (0..16).map(|index| vectors.xmm(index)).collect(),
        )
    });
    let writable = replay
        .regions()
        .filter(|region| region.protection.writable());
    let memory = writable.map(|region| {
        let (len, mut hasher) = (region.range.len().min(TOP), DefaultHasher::new());
        replay
            .memory()
            .read_vec(region.range.end - len, len)
            .unwrap()
            .hash(&mut hasher);
        (region.range, hasher.finish())
    });
    State {
        running: replay.thread(),
        threads: threads.collect(),
        memory: memory.collect(),
    }
}

/// The states at some moments all over the run, in order.
fn sample(trace: &Rc<Trace>, random: &mut Rng) -> Vec<(Moment, State)> {
    let mut replay = Replay::open(trace.clone(), FIRST).unwrap();
    let mut ticks: Vec<_> = (0..24)
        .map(|_| random.u64(..replay.last_moment().ticks.0))
        .collect();
    ticks.sort_unstable();
    let mut run_to = |ticks| {
        let bound = Moment {
            stream: FIRST,
            ticks: Ticks(ticks),
            pc: Address::NULL,
        };
        replay.run(Run::quietly(Some(bound))).unwrap();
        (replay.moment(), state(&replay))
    };
    ticks.into_iter().map(&mut run_to).collect()
}

fn assert_visits(replay: &mut Replay, samples: &[(Moment, State)], what: impl std::fmt::Debug) {
    for (moment, expected) in samples {
        replay.seek(*moment).unwrap();
        assert_eq!(&state(replay), expected, "at {moment}, with {what:?}");
    }
    // Each event on the way checks the ticks and the registers.
    assert_eq!(replay.run(Run::quietly(None)).unwrap(), Stop::End);
    assert_eq!(replay.moment(), replay.last_moment());
}

#[test]
fn states_do_not_depend_on_the_layout_of_the_cache() {
    for_each_build(|trace, random| {
        let samples = sample(&trace, random);
        for options in layouts() {
            let mut replay = Replay::open_with(trace.clone(), FIRST, options).unwrap();
            assert_visits(&mut replay, &samples, options);
        }
    });
}

#[test]
fn states_do_not_depend_on_probes() {
    for_each_build(|trace, random| {
        let samples = sample(&trace, random);
        for rarity in [1, 5, 200] {
            let mut replay = Replay::open(trace.clone(), FIRST).unwrap();
            replay.set_probes(scattered_probes(random.u64(..), rarity));
            assert_visits(&mut replay, &samples, rarity);
        }
    });
}

#[test]
fn states_do_not_depend_on_the_order_of_visits() {
    for_each_build(|trace, random| {
        let mut samples = sample(&trace, random);
        random.shuffle(&mut samples);
        assert_visits(
            &mut Replay::open(trace, FIRST).unwrap(),
            &samples,
            "a shuffle",
        );
    });
}

type Hits = Vec<(Moment, ThreadId, [u64; 16])>;

fn all_hits(replay: &mut Replay, mut next: impl FnMut(Moment) -> Run) -> Hits {
    let mut hits = Vec::new();
    loop {
        let stop = replay.run(next(replay.moment())).unwrap();
        hits.extend(
            replay
                .hits()
                .map(|hit| (hit.moment, hit.thread, hit.registers().gprs)),
        );
        if stop == Stop::End {
            return hits;
        }
    }
}

#[test]
fn hits_do_not_depend_on_the_layout_or_on_where_runs_stop() {
    for_each_build(|trace, random| {
        let probes = scattered_probes(random.u64(..), 60);
        let open = |options| {
            let mut replay = Replay::open_with(trace.clone(), FIRST, options).unwrap();
            replay.set_probes(probes.clone());
            replay
        };
        let mut replay = open(Options::default());
        let hits = all_hits(&mut replay, |_| Run {
            batch: u32::MAX,
            ..Run::default()
        });
        assert!(hits.len() > 1000 && hits.is_sorted_by(|a, b| a.0 < b.0));

        for options in layouts().take(3) {
            let piecemeal = all_hits(&mut open(options), |now| {
                // Stop at a hit, or just after some tick, or when a small batch is full.
                let later =
                    hits.partition_point(|hit| hit.0 <= now) + random.usize(..hits.len() / 20);
                let mut until = hits.get(later).map(|hit| hit.0);
                if random.bool() {
                    until = Some(Moment {
                        ticks: now.ticks + random.u64(1..5000),
                        pc: Address::NULL,
                        ..now
                    });
                }
                Run {
                    until,
                    batch: random.u32(1..500),
                    ..Run::default()
                }
            });
            let first_difference = hits.iter().zip(&piecemeal).find(|(a, b)| a != b);
            assert_eq!(
                (first_difference, hits.len()),
                (None, piecemeal.len()),
                "{options:?}"
            );
        }
        for _ in 0..20 {
            let (moment, thread, registers) = hits[random.usize(..hits.len())];
            replay.seek(moment).unwrap();
            assert_eq!(
                (replay.thread(), replay.registers().gprs),
                (thread, registers),
                "{moment}"
            );
        }
    });
}

#[test]
fn a_moment_that_never_was_is_refused() {
    for_each_build(|trace, _| {
        let mut replay = Replay::open(trace, FIRST).unwrap();
        let (first, last) = (replay.first_moment(), replay.last_moment());
        let nowhere = Moment {
            ticks: Ticks(1000),
            pc: Address(1),
            ..first
        };
        for moment in [
            nowhere,
            Moment {
                ticks: last.ticks + 1,
                ..last
            },
        ] {
            assert!(matches!(replay.seek(moment), Err(Error::NoSuchMoment(_))));
        }
        replay.seek(last).unwrap();
    });
}

/// Every released trace depends on this.
#[test]
fn ticks_are_counted_as_the_format_defines() {
    let fixture = Fixture::new("tests/engine/counted.c").flags(["-nostdlib", "-static"]);
    let sandbox = Sandbox::new();
    let recording = sandbox.record(fixture.build(Profile::Debug), &[]);
    sandbox.assert_replays(&recording);
    let end = Trace::open(&recording.trace).unwrap().last_event(FIRST);
    assert_eq!(end.unwrap().unwrap().ticks, Ticks(15));
}
