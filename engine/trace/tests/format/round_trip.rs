//! What is written is what is read.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use reprise_abi::{Address, StreamId};
use reprise_trace::{Bulk, Effect, Error, FileKind, Kind, Trace, Writer};

use crate::sample::{Contents, event, file_of, sample};

fn assert_reads_back(contents: &Contents) {
    let read = Contents::read(file_of(&contents.write()).path()).unwrap();
    assert!(read == *contents);
}

fn noise(random: &mut fastrand::Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes
}

/// The sample, with megabytes of events spread over its streams.
fn long_sample() -> Contents {
    let mut random = fastrand::Rng::with_seed(1);
    let mut contents = sample();
    for serial in 100..3000 {
        // Now and then, one that is larger than a chunk by itself.
        let most = if serial % 1000 == 0 { 1 << 20 } else { 2000 };
        let len = random.usize(most / 2..most);
        let write = Effect::Write(Address(random.u64(..)), noise(&mut random, len));
        let stream = contents.streams.get_mut(&StreamId(random.u32(1..=3)));
        let events = &mut stream.unwrap().events;
        events.push(event(serial, Kind::Outside, vec![write]));
    }
    contents
}

#[test]
fn every_kind_of_record() {
    assert_reads_back(&sample());
}

#[test]
fn streams_that_take_turns_over_many_chunks() {
    assert_reads_back(&long_sample());
}

#[test]
fn files_around_the_size_of_a_chunk() {
    let bytes = noise(&mut fastrand::Rng::with_seed(2), (4 << 20) + 1);
    let mut contents = sample();
    for short_by in 0..3 {
        let file = (FileKind::Data, "big".into(), bytes[short_by..].to_vec());
        contents.files.push(file);
    }
    assert_reads_back(&contents);
}

#[test]
fn an_unfinished_trace_has_all_but_its_summary() {
    assert_reads_back(&Contents {
        summary: None,
        ..sample()
    });
}

#[test]
fn a_copy_of_a_cursor_keeps_its_place() {
    let contents = long_sample();
    let file = file_of(&contents.write());
    let trace = Trace::open(file.path()).unwrap();
    let mut cursor = trace.events(StreamId(2)).unwrap();
    let mut copies = Vec::new();
    while cursor.peek().is_some() {
        copies.push(cursor.clone());
        cursor.advance(&trace).unwrap();
    }
    let events = &contents.streams[&StreamId(2)].events;
    for (index, mut copy) in copies.into_iter().enumerate() {
        assert!(copy.peek() == events.get(index));
        copy.advance(&trace).unwrap();
        assert!(copy.peek() == events.get(index + 1));
    }
}

#[test]
fn only_its_owner_may_read_a_new_trace() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new");
    drop(Writer::create(&path, sample().header).unwrap());
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_full_disk_is_reported() {
    let Contents {
        header, summary, ..
    } = sample();
    let written = Writer::create(Path::new("/dev/full"), header)
        .and_then(|writer| writer.finish(summary.unwrap()));
    let Err(Error::Write(_, cause)) = written else {
        panic!("{written:?}");
    };
    assert_eq!(cause.kind(), std::io::ErrorKind::StorageFull);
}

#[test]
fn a_large_trace_warns_once_and_names_its_largest_part() {
    const PIECE: usize = 100_000;
    for (pieces, events, expected) in [(1, 1, None), (9, 2, Some("big")), (2, 9, Some("events"))] {
        let (file, mut random) = (file_of(&[]), fastrand::Rng::with_seed(1));
        let mut writer = Writer::create(file.path(), sample().header).unwrap();
        let (sender, warnings) = std::sync::mpsc::channel();
        writer.warn_beyond(10 * PIECE as u64, move |bulk| {
            let name = match bulk {
                Bulk::File(path) => path.display().to_string(),
                Bulk::Events => "events".into(),
            };
            sender.send(name).unwrap()
        });
        let contents = Vec::from_iter((0..pieces).map(|_| noise(&mut random, PIECE)));
        let stored =
            writer.file_in_pieces(FileKind::Data, Path::new("big"), contents.iter().cloned());
        for serial in 0..events {
            let write = Effect::Write(Address(1), noise(&mut random, PIECE));
            writer
                .event(StreamId(1), &event(serial, Kind::Outside, vec![write]))
                .unwrap();
        }
        writer.finish(sample().summary.unwrap()).unwrap();
        assert!(warnings.try_iter().eq(expected));
        let read = Trace::open(file.path()).unwrap().contents(stored.unwrap());
        assert!(*read.unwrap() == contents.concat());
    }
}
