//! Traces that no recorder wrote: any code, with any events.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reprise_abi::{Address, AddressRange, Pid, Protection, Registers, StreamId, ThreadId, Ticks};
use reprise_tests::Sandbox;
use reprise_trace::{
    Backing, Effect, Ending, Event, FileKind, Header, Kind, Origin, StreamInfo, Summary, Writer,
};

pub const CODE: Address = Address(0x1000_0000);
pub const DATA: Address = Address(CODE.0 + 0x1000);
pub const CACHE: Address = Address(0x2000_0000);
pub const STREAM: StreamId = StreamId(1);

/// A process that starts at [`CODE`].
pub struct Forgery {
    pub registers: Registers,
    pub code: Vec<u8>,
    pub data: Vec<u8>,
    /// More for its start to do.
    pub effects: Vec<Effect>,
    /// Those between its start and its end.
    pub events: Vec<Event>,
}

impl Forgery {
    /// Writes the trace. It says that its program lay at `program`.
    pub fn write(self, sandbox: &Sandbox, program: &Path) -> PathBuf {
        let path = sandbox.root().join("forged.trace");
        let header = Header {
            command: vec![program.into()],
            environment: Vec::new(),
            folder: sandbox.work_dir().into(),
            started: SystemTime::UNIX_EPOCH,
            cpu: String::new(),
            recorder: String::new(),
            seed: None,
        };
        let mut writer = Writer::create(&path, header).unwrap();
        let file = writer
            .file(FileKind::Elf, program, [0; 4096].into())
            .unwrap();
        let stream = StreamInfo {
            id: STREAM,
            pid: Pid(1),
            origin: Origin::Command,
            program: file,
            arguments: Vec::new(),
        };
        writer.stream(stream).unwrap();

        let page = |start| AddressRange::sized(start, 4096);
        let effects = [
            Effect::Map(page(CODE), Protection::from_bits(7), Backing::Anonymous),
            Effect::Map(page(DATA), Protection::READ_WRITE, Backing::File(file, 0)),
            Effect::Write(CODE, self.code),
            Effect::Write(DATA, self.data),
            Effect::Registers(self.registers.into()),
        ];
        let start = Kind::Start {
            thread: ThreadId(1),
            tid: Pid(1),
            cache: AddressRange::sized(CACHE, 256 << 20),
        };
        let mut start = event(0, CODE, start);
        start.effects = [effects.into(), self.effects].concat();
        let end = event(1000, CODE, Kind::End(Ending::Exited(0)));
        for (serial, event) in (0..).zip([vec![start], self.events, vec![end]].concat()) {
            writer.event(STREAM, &Event { serial, ..event }).unwrap();
        }
        writer.finish(summary()).unwrap();
        path
    }
}

fn summary() -> Summary {
    Summary {
        ending: Ending::Exited(0),
        duration: Default::default(),
        events: 0,
        warnings: Vec::new(),
    }
}

pub fn event(ticks: u64, pc: Address, kind: Kind) -> Event {
    Event {
        serial: 0,
        ticks: Ticks(ticks),
        pc,
        digest: 0,
        begun: false,
        kind,
        effects: Vec::new(),
    }
}
