//! The bytes are as `docs/trace-format.md` says. This reads them without the crate's help.

use reprise_abi::{Address, Ticks};
use reprise_trace::{Effect, Event, Kind};

use crate::sample::sample;

pub const PREAMBLE: &[u8] = b"reprise\0\x04\0\0\0";

/// A chunk, decompressed.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub topic: u32,
    pub key: u32,
    pub claimed_len: u32,
    pub body: Vec<u8>,
}

pub fn split(trace: &[u8]) -> Vec<Chunk> {
    let mut rest = trace.strip_prefix(PREAMBLE).unwrap();
    let mut chunks = Vec::new();
    while let Some(head) = rest.split_off(..24) {
        let [topic, key, len, packed_len, checksum, head_checksum] =
            std::array::from_fn(|index| u32::from_le_bytes(head.as_chunks().0[index]));
        let packed = rest.split_off(..packed_len as usize).unwrap();
        assert_eq!(head_checksum, crc32fast::hash(&head[..20]));
        assert_eq!(checksum, crc32fast::hash(packed));
        chunks.push(Chunk {
            topic,
            key,
            claimed_len: len,
            body: zstd::decode_all(packed).unwrap(),
        });
    }
    assert!(rest.is_empty());
    chunks
}

pub fn join(chunks: &[Chunk]) -> Vec<u8> {
    let mut trace = PREAMBLE.to_vec();
    for chunk in chunks {
        let packed = zstd::bulk::compress(&chunk.body, 1).unwrap();
        let (packed_len, checksum) = (packed.len() as u32, crc32fast::hash(&packed));
        let words = [
            chunk.topic,
            chunk.key,
            chunk.claimed_len,
            packed_len,
            checksum,
        ];
        let head = words.map(u32::to_le_bytes).concat();
        trace.extend([&head, &crc32fast::hash(&head).to_le_bytes()[..], &packed].concat());
    }
    trace
}

#[test]
fn chunks_are_laid_out_as_documented() {
    let trace = sample().write();
    let chunks = split(&trace);
    assert!(chunks.iter().all(|c| c.body.len() as u32 == c.claimed_len));
    let source = chunks.iter().find(|c| (c.topic, c.key) == (1, 2));
    assert_eq!(source.unwrap().body, b"fn main() {}");
    assert_eq!(join(&chunks), trace);
}

#[test]
fn the_documented_event_has_the_documented_bytes() {
    let event = Event {
        serial: 7,
        ticks: Ticks(300),
        pc: Address(0x40_1000),
        digest: 5,
        begun: true,
        kind: Kind::Syscall {
            number: 0,
            result: 2,
        },
        effects: vec![Effect::Write(Address(0x5000), b"hi".into())],
    };
    let bytes = postcard::to_stdvec(&event).unwrap();
    let bytes: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let page = include_str!("../../../../docs/trace-format.md");
    let example = page.split("```text\n").last().unwrap().lines();
    let documented = example.flat_map(|line| line.split(' ').take_while(|word| word.len() == 2));
    assert_eq!(documented.collect::<Vec<_>>(), bytes);
}

/// A chunk's body as format 1 has it: with each event's steps summed.
fn in_format_1(chunk: Chunk) -> Vec<u8> {
    const EVENTS: u32 = 2;
    if chunk.topic != EVENTS {
        return chunk.body;
    }
    let (mut rest, mut body, mut last) = (&chunk.body[..], Vec::new(), (0, 0));
    while let Ok((mut event, after)) = postcard::take_from_bytes::<Event>(rest) {
        event.serial = event.serial.wrapping_add(last.0);
        event.ticks.0 = event.ticks.0.wrapping_add(last.1);
        (rest, last) = (after, (event.serial, event.ticks.0));
        body.extend(postcard::to_stdvec(&event).unwrap());
    }
    assert!(rest.is_empty());
    body
}

/// If this fails, traces that users already have would be misread.
#[test]
fn the_encoding_of_every_record_stays_as_it_is() {
    let chunks = split(&sample().write());
    let bodies: Vec<_> = chunks.into_iter().flat_map(in_format_1).collect();
    assert_eq!(
        (bodies.len(), crc32fast::hash(&bodies)),
        (1065, 2_753_468_027)
    );
}
