//! Traces with edits behind their checksums, which no random change of the file would get past.

use std::io::Write;
use std::rc::Rc;

use arbitrary::{Result, Unstructured};
use reprise_trace::{Error, Trace};
use tempfile::NamedTempFile;

const SAMPLES: [&[u8]; 8] = [
    include_bytes!("../../tests/tests/formats/1/clock.trace"),
    include_bytes!("../../tests/tests/formats/1/fork.trace"),
    include_bytes!("../../tests/tests/formats/1/signal.trace"),
    include_bytes!("../../tests/tests/formats/1/threads.trace"),
    include_bytes!("../../tests/tests/formats/2/clock.trace"),
    include_bytes!("../../tests/tests/formats/2/fork.trace"),
    include_bytes!("../../tests/tests/formats/2/signal.trace"),
    include_bytes!("../../tests/tests/formats/2/threads.trace"),
];
/// A trace may ask for years of computing, and that is no fault of the replay's.
const MOST_TICKS: u64 = 20_000_000;

/// Reads all of an edited trace. Says whether it was sound.
pub fn read(input: &[u8]) -> bool {
    let file = edited(input);
    Trace::open(file.path()).and_then(|it| walk(&it)).is_ok()
}

/// Replays an edited trace. Says whether it was faithful.
pub fn replay(input: &[u8]) -> bool {
    let file = edited(input);
    let Ok(trace) = Trace::open(file.path()) else {
        return false;
    };
    walk(&trace).is_ok_and(|ticks| ticks <= MOST_TICKS)
        && reprise_replayer::verify(Rc::new(trace), &mut |_, _| {}).is_ok()
}

/// Gives the ticks that a replay would have to run for, at most.
fn walk(trace: &Trace) -> std::result::Result<u64, Error> {
    trace.check()?;
    for file in trace.files() {
        assert_eq!(trace.contents(file.id)?.len() as u64, file.len);
    }
    let mut ticks = 0_u64;
    for stream in trace.streams() {
        let (mut events, mut last) = (trace.events(stream.id)?, None::<reprise_trace::Event>);
        while let Some(event) = events.peek() {
            assert_eq!(events.ahead().first(), Some(event));
            let before = last.replace(event.clone()).unwrap_or(event.clone());
            ticks = ticks.saturating_add(event.ticks.0.abs_diff(before.ticks.0));
            events.advance(trace)?;
        }
        assert_eq!(trace.last_event(stream.id)?, last);
    }
    Ok(ticks)
}

#[derive(Clone)]
struct Chunk {
    topic: u32,
    key: u32,
    /// The length that its head gives, if that is to be wrong.
    claim: Option<u32>,
    body: Vec<u8>,
}

fn edited(input: &[u8]) -> NamedTempFile {
    let mut input = Unstructured::new(input);
    let (preamble, rest) = input.choose(&SAMPLES).unwrap_or(&SAMPLES[0]).split_at(12);
    let mut chunks = unpack(rest);
    while !input.is_empty() && edit(&mut chunks, &mut input).is_ok() {}
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(&[preamble, &pack(&chunks)].concat())
        .unwrap();
    file
}

fn edit(chunks: &mut Vec<Chunk>, input: &mut Unstructured<'_>) -> Result<()> {
    let index = input.choose_index(chunks.len())?;
    let chunk = &mut chunks[index];
    let at = input.int_in_range(0..=chunk.body.len())?;
    let end = chunk.body.len().min(at + input.int_in_range(0..=16)?);
    match input.int_in_range(0..=15)? {
        0 => (chunk.topic, chunk.key) = (input.int_in_range(0..=4)?, input.int_in_range(0..=4)?),
        1 => chunk.claim = input.arbitrary()?,
        2 => chunk.body.truncate(at),
        3 => {
            let moved = chunks.remove(index);
            let to = input.int_in_range(0..=chunks.len())?;
            chunks.splice(to..to, vec![moved; input.int_in_range(0..=2)?]);
        }
        4 => {
            let copied = chunk.body[at..end].to_vec();
            let to = input.int_in_range(0..=chunk.body.len())?;
            chunk.body.splice(to..to, copied);
        }
        5..=7 => {
            let len = input.int_in_range(0..=16)?;
            chunk.body.splice(at..end, input.bytes(len)?.to_vec());
        }
        _ => *chunk.body.get_mut(at).unwrap_or(&mut 0) = input.arbitrary()?,
    }
    Ok(())
}

fn unpack(mut rest: &[u8]) -> Vec<Chunk> {
    let mut chunks = Vec::new();
    while let Some(head) = rest.split_off(..24) {
        let word = |index: usize| u32::from_le_bytes(head.as_chunks().0[index]);
        let packed = rest.split_off(..word(3) as usize).unwrap();
        chunks.push(Chunk {
            topic: word(0),
            key: word(1),
            claim: None,
            body: zstd::bulk::decompress(packed, word(2) as usize).unwrap(),
        });
    }
    chunks
}

fn pack(chunks: &[Chunk]) -> Vec<u8> {
    let (mut bytes, mut compressor) = (Vec::new(), zstd::bulk::Compressor::new(-5).unwrap());
    for chunk in chunks {
        let packed = compressor.compress(&chunk.body).unwrap();
        let len = chunk.claim.unwrap_or(chunk.body.len() as u32);
        let sum = crc32fast::hash(&packed);
        let head = [chunk.topic, chunk.key, len, packed.len() as u32, sum];
        let head = head.map(u32::to_le_bytes).concat();
        bytes.extend([&head, &crc32fast::hash(&head).to_le_bytes()[..], &packed].concat());
    }
    bytes
}
