//! Watches see every write, and a what-if that changes nothing repeats the recording.

use reprise_abi::{AddressRange, Moment, Ticks};
use reprise_replayer::{Fate, Replay, Run, Stop, Write};

use crate::{FIRST, for_each_build, sample, scattered_probes};

fn writes_until(replay: &mut Replay, until: Moment, batch: u32) -> Vec<Write> {
    let mut writes = Vec::new();
    while replay.moment() < until {
        replay
            .run(Run {
                until: Some(until),
                batch,
                ..Run::default()
            })
            .unwrap();
        writes.extend(replay.writes());
    }
    writes
}

#[test]
fn watched_memory_changes_only_at_a_write() {
    for_each_build(|trace, random| {
        let samples = sample(&trace, random);
        let mut replay = Replay::open(trace, FIRST).unwrap();
        let mut seen = 0;
        for pair in samples.windows(2).step_by(3) {
            let (from, to) = (pair[0].0, pair[1].0);
            replay.seek(from).unwrap();
            // The stack, and whatever else the registers point at.
            let registers = *replay.registers();
            let pointers = registers.gprs.into_iter().map(reprise_abi::Address);
            let mut ranges: Vec<_> = pointers
                .chain([registers.fs_base - 128])
                .map(|at| AddressRange::sized(at, 100))
                .collect();
            let read = |replay: &Replay, range: &AddressRange| {
                replay.memory().read_vec(range.start, range.len()).ok()
            };
            ranges.retain(|range| read(&replay, range).is_some());
            // By chance none of those might ever be written, so the first to count is the frame.
            let range = match seen {
                0 => AddressRange::sized(registers.sp(), 100),
                _ => ranges[random.usize(..ranges.len())],
            };
            replay.set_watches(vec![range]);

            // A call pushes its return address unseen, so only what lies off the stack must be whole.
            let is_off_stack = registers.sp().0.abs_diff(range.start.0) > 1 << 20;
            let (mut value, mut one_by_one) = (read(&replay, &range), Vec::new());
            let mut may_change = true;
            while replay.moment() < to && one_by_one.len() < 500 {
                replay
                    .run(Run {
                        until: Some(to),
                        ..Run::default()
                    })
                    .unwrap();
                let now = read(&replay, &range);
                assert!(
                    may_change || now == value || !is_off_stack || now.is_none(),
                    "{range:?} at {}",
                    replay.moment()
                );
                value = now;
                may_change = replay
                    .writes()
                    .inspect(|write| one_by_one.push(*write))
                    .count()
                    > 0;
            }
            let reached = replay.moment();
            replay.seek(from).unwrap();
            replay.set_probes(scattered_probes(random.u64(..), 3));
            assert_eq!(writes_until(&mut replay, reached, u32::MAX), one_by_one);
            replay.set_probes(scattered_probes(0, u64::MAX));
            assert!(one_by_one.iter().all(|write| write.range.overlaps(range)));
            seen += one_by_one.len();
        }
        assert!(seen > 0);
    });
}

#[test]
fn a_what_if_runs_to_the_end_and_leaves_the_recording_alone() {
    for_each_build(|trace, random| {
        let samples = sample(&trace, random);
        let mut replay = Replay::open(trace, FIRST).unwrap();
        for (moment, before) in samples.iter().step_by(4) {
            replay.seek(*moment).unwrap();
            replay.change_registers(replay.registers().gprs).unwrap();
            replay.keep_output(true);
            assert_eq!(replay.run(Run::quietly(None)).unwrap(), Stop::End);
            assert_eq!(replay.fate(), Some(&Fate::Exited(0)), "from {moment}");
            let printed = replay.take_output();
            assert!(
                printed
                    .iter()
                    .all(|printed| printed.bytes.starts_with(b"["))
            );

            // It repeats itself too.
            let (end, state) = (replay.moment(), crate::state(&replay));
            let middle = Ticks(random.u64(moment.ticks.0..=end.ticks.0));
            replay.seek(*moment).unwrap();
            replay
                .run(Run::quietly(Some(Moment {
                    ticks: middle,
                    ..*moment
                })))
                .unwrap();
            replay.seek(end).unwrap();
            assert_eq!(crate::state(&replay), state);

            replay.rejoin().unwrap();
            assert_eq!((replay.moment(), &crate::state(&replay)), (*moment, before));
        }
    });
}
