//! A small trace that uses every part of the format, and a way to read all of a trace.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use reprise_abi::{
    Address, AddressRange, Pid, Protection, Registers, StreamId, ThreadId, Ticks, VectorState,
};
use reprise_trace::{
    Backing, Channel, Effect, Ending, Error, Event, FileId, FileKind, Header, Kind, Mapped, Origin,
    Output, SharedId, StreamInfo, Summary, Trace, Writer,
};
use tempfile::NamedTempFile;

const PAGE: AddressRange = AddressRange::sized(Address(0x7000_0000), 4096);

/// All that a trace holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Contents {
    pub header: Header,
    pub files: Vec<(FileKind, PathBuf, Vec<u8>)>,
    pub streams: BTreeMap<StreamId, Stream>,
    pub summary: Option<Summary>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    pub info: StreamInfo,
    pub modules: Vec<Mapped>,
    pub events: Vec<Event>,
}

impl Contents {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let trace = Trace::open(path)?;
        let mut files = Vec::new();
        for file in trace.files() {
            let bytes = trace.contents(file.id)?.to_vec();
            let pieces = (0..).map_while(|index| trace.piece(file.id, index).transpose());
            let pieces: Result<Vec<_>, _> = pieces.collect();
            assert!(pieces?.concat() == bytes && file.len == bytes.len() as u64);
            files.push((file.kind, file.path.clone(), bytes));
        }
        let mut streams = BTreeMap::new();
        for info in trace.streams() {
            let events = all_events(&trace, info.id)?;
            assert_eq!(trace.last_event(info.id)?.as_ref(), events.last());
            let stream = Stream {
                info: info.clone(),
                modules: trace.modules(info.id).to_vec(),
                events,
            };
            streams.insert(info.id, stream);
        }
        Ok(Self {
            header: trace.header().clone(),
            files,
            streams,
            summary: trace.summary().cloned(),
        })
    }

    /// The bytes of a trace with these contents. The streams' events go in by their serials.
    pub fn write(&self) -> Vec<u8> {
        let file = NamedTempFile::new().unwrap();
        let mut writer = Writer::create(file.path(), self.header.clone()).unwrap();
        for (kind, path, bytes) in &self.files {
            writer.file(*kind, path, bytes[..].into()).unwrap();
        }
        let mut events = Vec::new();
        for stream in self.streams.values() {
            events.extend(stream.events.iter().map(|event| (stream, event)));
        }
        events.sort_by_key(|(_, event)| event.serial);
        for (stream, event) in events {
            if event.serial == stream.events[0].serial {
                writer.stream(stream.info.clone()).unwrap();
                for &mapped in &stream.modules {
                    writer.module(stream.info.id, mapped).unwrap();
                }
            }
            writer.event(stream.info.id, event).unwrap();
        }
        match &self.summary {
            Some(summary) => writer.finish(summary.clone()).unwrap(),
            None => drop(writer),
        }
        fs::read(file).unwrap()
    }

    /// Whether this is what `whole` held at some time while it was written.
    pub fn is_prefix_of(&self, whole: &Self) -> bool {
        let stream_agrees = |(id, stream): (_, &Stream)| {
            let whole = &whole.streams[id];
            (&stream.info, &stream.modules) == (&whole.info, &whole.modules)
                && whole.events.starts_with(&stream.events)
        };
        self.header == whole.header
            && whole.files.starts_with(&self.files)
            && self.streams.iter().all(stream_agrees)
            && (self.summary.is_none() || self == whole)
    }
}

pub fn all_events(trace: &Trace, stream: StreamId) -> Result<Vec<Event>, Error> {
    let (mut events, mut cursor) = (Vec::new(), trace.events(stream)?);
    while let Some(event) = cursor.peek() {
        events.push(event.clone());
        cursor.advance(trace)?;
    }
    Ok(events)
}

/// A file that holds these bytes.
pub fn file_of(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

pub fn event(serial: u64, kind: Kind, effects: Vec<Effect>) -> Event {
    Event {
        serial,
        ticks: Ticks(serial * 1000),
        pc: PAGE.start + serial,
        digest: 0xdead_beef,
        begun: serial.is_multiple_of(2),
        kind,
        effects,
    }
}

/// Three streams, with every variant of every enum.
pub fn sample() -> Contents {
    let not_text = OsString::from_vec(b"/caf\xe9".to_vec());
    let mut events: Vec<_> = (0..)
        .zip(kinds())
        .map(|(serial, kind)| event(serial, kind, Vec::new()))
        .collect();
    events[1].effects = effects();
    let moment = events[1].moment(StreamId(1));
    let origins = [Origin::Command, Origin::Fork(moment), Origin::Exec(moment)];
    let stream = |(number, origin): (u32, Origin)| {
        let (id, program) = (StreamId(number), FileId(0));
        let stream = Stream {
            info: StreamInfo {
                id,
                pid: Pid(100 + number.cast_signed()),
                origin,
                program,
                arguments: vec!["app".into(), not_text.clone()],
            },
            modules: vec![Mapped {
                file: program,
                range: PAGE,
                offset: 4096,
            }],
            events: (events.iter().skip(number as usize - 1).step_by(3).cloned()).collect(),
        };
        (id, stream)
    };
    Contents {
        header: Header {
            command: vec!["app".into(), "".into(), not_text.clone()],
            environment: vec![("HOME".into(), not_text.clone())],
            folder: not_text.clone(),
            started: SystemTime::UNIX_EPOCH + Duration::new(1_700_000_000, 5),
            cpu: "a processor".into(),
            recorder: "0.1.0".into(),
            seed: Some(u64::MAX),
        },
        files: vec![
            (FileKind::Elf, "/app".into(), b"\x7fELF".repeat(50)),
            (FileKind::Data, not_text.clone().into(), Vec::new()),
            (FileKind::Source, "main.rs".into(), b"fn main() {}".into()),
            (FileKind::DebugInfo, "/app.dwp".into(), vec![0; 3]),
        ],
        streams: (1..).zip(origins).map(stream).collect(),
        summary: Some(Summary {
            ending: Ending::Exited(101),
            duration: Duration::from_micros(1500),
            events: events.len() as u64,
            warnings: vec!["a warning".into()],
        }),
    }
}

fn kinds() -> Vec<Kind> {
    vec![
        Kind::Start {
            thread: ThreadId(1),
            tid: Pid(101),
            cache: PAGE,
        },
        Kind::Syscall {
            number: 257,
            result: -2,
        },
        Kind::Instruction,
        Kind::Switch {
            to: ThreadId(2),
            own_ticks: Ticks(u64::MAX),
        },
        Kind::Signal {
            number: 11,
            is_fault: true,
        },
        Kind::Outside,
        Kind::End(Ending::Exited(101)),
        Kind::End(Ending::Killed(9)),
        Kind::End(Ending::Replaced),
        Kind::End(Ending::Deadlock),
        Kind::End(Ending::Timeout),
        Kind::End(Ending::Interrupted(2)),
        Kind::End(Ending::Outlived),
        Kind::FarReturn,
    ]
}

fn effects() -> Vec<Effect> {
    let registers = Box::new(Registers {
        gprs: std::array::from_fn(|index| 1 << (4 * index)),
        pc: PAGE.start,
        flags: 0x246,
        fs_base: Address(1),
        gs_base: Address(2),
    });
    let map = |backing| Effect::Map(PAGE, Protection::READ_WRITE, backing);
    vec![
        Effect::Write(PAGE.start, vec![1, 2, 3]),
        Effect::WriteShared(SharedId(1), 8, vec![4]),
        map(Backing::Anonymous),
        map(Backing::File(FileId(0), 4096)),
        map(Backing::Shared(SharedId(1), 0)),
        Effect::Unmap(PAGE),
        Effect::Protect(PAGE, Protection::from_bits(5)),
        Effect::Remap(PAGE, AddressRange::sized(PAGE.end, 8192)),
        Effect::Discard(PAGE),
        Effect::Registers(registers.clone()),
        Effect::Vectors(VectorState(vec![0xff; 8])),
        Effect::Spawn(ThreadId(2), Pid(102), registers),
        Effect::Retire(ThreadId(2)),
        Effect::Fork(StreamId(2)),
        Effect::Output(Channel::Stdout, Output::Memory(vec![PAGE], 7)),
        Effect::Output(Channel::Stderr, Output::Bytes(b"oh".into())),
    ]
}
