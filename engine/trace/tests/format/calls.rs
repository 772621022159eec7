//! Packed calls read back as the events that they stand for.

use reprise_abi::{Address, StreamId, Ticks};
use reprise_trace::{Event, Kind, SimpleCall, Trace, Writer};
use tempfile::NamedTempFile;

use crate::layout;
use crate::sample::{all_events, event, file_of, sample};

const STREAM: StreamId = StreamId(1);

/// A trace of these events. Those that are simple calls are packed.
fn packed(events: &[Event]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let mut writer = Writer::create(file.path(), sample().header).unwrap();
    for event in events {
        match SimpleCall::of(event) {
            Some(call) => writer.calls(STREAM, [call]).unwrap(),
            None => writer.event(STREAM, event).unwrap(),
        }
    }
    file
}

fn read(file: &NamedTempFile) -> Result<Vec<Event>, reprise_trace::Error> {
    all_events(&Trace::open(file.path())?, STREAM)
}

fn clock_read(serial: u64, nanoseconds: u64) -> Event {
    let time = [nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000].map(u64::to_le_bytes);
    let call = SimpleCall {
        serial,
        ticks: Ticks(7 * serial),
        pc: Address(0x7fff_f7fc_9ff0),
        number: 228,
        address: Address(0x7fff_ffff_e0a0),
        bytes: time.as_flattened(),
        ..SimpleCall::default()
    };
    call.to_event()
}

fn mixed(seed: u64, count: u64) -> Vec<Event> {
    let mut random = fastrand::Rng::with_seed(seed);
    let make = |serial| {
        let mut any = || random.u64(..) >> random.u32(..64);
        let bytes: Vec<_> = (0..any() % 3 * 8).map(|_| any() as u8).collect();
        let call = SimpleCall {
            serial,
            ticks: Ticks(any()),
            pc: Address(any()),
            digest: any() as u32,
            number: [0, 228][any() as usize % 2],
            result: any() as i64,
            address: Address(any()),
            bytes: &bytes,
        };
        match any() % 4 {
            0 => event(serial, Kind::Instruction, Vec::new()),
            1 => call.to_event(),
            _ => clock_read(serial, any()),
        }
    };
    (0..count).map(make).collect()
}

#[test]
fn any_mixture_reads_back() {
    for (seed, count) in (0..50).zip(1..).chain([(0, 30_000)]) {
        let events = mixed(seed, count);
        assert_eq!(read(&packed(&events)).unwrap(), events, "seed {seed}");
    }
}

/// Clock reads at even steps, with something else now and then.
fn interrupted(seed: u64) -> Vec<Event> {
    let mut random = fastrand::Rng::with_seed(seed);
    let make = |serial| {
        let read = clock_read(serial, 40 * serial);
        match random.u8(..40) {
            0 => event(serial, Kind::Instruction, Vec::new()),
            1 | 2 => Event { digest: 7, ..read },
            3 => clock_read(serial, u64::MAX / 2),
            _ => read,
        }
    };
    (0..20_000).map(make).collect()
}

#[test]
fn a_cursor_gives_the_calls_ahead_wherever_it_has_leapt_to() {
    let (events, mut random) = (interrupted(1), fastrand::Rng::with_seed(2));
    let file = packed(&events);
    assert_eq!(read(&file).unwrap(), events);
    let trace = Trace::open(file.path()).unwrap();
    let (mut cursor, mut rest) = (trace.events(STREAM).unwrap(), &events[..]);
    while !rest.is_empty() {
        let expected = rest[..cursor.at_hand()].iter().map_while(SimpleCall::of);
        assert_eq!(Vec::from_iter(cursor.calls(0)), Vec::from_iter(expected));
        let leap = random.usize(..50);
        rest = &rest[leap.min(cursor.at_hand())..];
        cursor.advance_by(leap, &trace).unwrap();
        assert_eq!(cursor.peek(), rest.first());
    }
}

#[test]
fn two_clocks_in_turn_take_under_two_bytes_a_read() {
    let (mut random, mut now) = (fastrand::Rng::with_seed(1), 5_000_000_000);
    let mut next = |serial| {
        now += random.u64(20..60);
        clock_read(serial, now + serial % 2 * 1_700_000_000_000_000_000)
    };
    let events: Vec<_> = (0..100_000).map(&mut next).collect();
    assert!(packed(&events).as_file().metadata().unwrap().len() < 200_000);
}

#[test]
fn nonsense_with_good_checksums_makes_no_panic() {
    let sound = layout::split(&std::fs::read(packed(&mixed(1, 40))).unwrap());
    let is_refused = |seed: &u64| {
        let (mut random, mut chunks) = (fastrand::Rng::with_seed(*seed), sound.clone());
        let body = &mut chunks.last_mut().unwrap().body;
        let offset = random.usize(..body.len());
        body[offset] = random.u8(..);
        read(&file_of(&layout::join(&chunks))).is_err()
    };
    assert!((0..1000).filter(is_refused).count() > 100);
}

/// If this fails, traces that users already have would be misread.
#[test]
fn the_packing_stays_as_it_is() {
    let events = [
        clock_read(1, 1_000),
        event(2, Kind::Instruction, Vec::new()),
        clock_read(3, 1_030),
        clock_read(5, 1_061),
    ];
    let chunk = layout::split(&std::fs::read(packed(&events)).unwrap())
        .pop()
        .unwrap();
    assert_eq!(
        (chunk.topic, chunk.body.len(), crc32fast::hash(&chunk.body)),
        (3, 63, 1_885_801_896)
    );
}
