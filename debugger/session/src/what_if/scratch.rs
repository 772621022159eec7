//! A copy of the replay in which the program's functions are called, one after another.

use std::cell::RefCell;

use reprise_abi::{Address, AddressRange, Gpr, Memory, Unreadable};
use reprise_replayer::{Fate, Replay};
use reprise_symbols::{self as symbols, Unavailable, failed};
use reprise_values::value::{Argument, Returned, Runner};
use rustc_hash::FxHashMap;

use crate::process::Monitor;
use crate::{Caveat, CaveatKind, Error, Result};

/// The most text that a `fmt` may write.
const SINK_LEN: u64 = 1 << 20;
/// No UTF-8 has this byte. In the sink, a `char` follows it.
const CHAR: u8 = 0xff;

/// `fmt::Write::write_str`, for a `self` that is a cursor and its limit.
#[rustfmt::skip]
const WRITE_STR: &[u8] = &[
    0x48, 0x89, 0xd1,       // mov rcx, rdx
    0x48, 0x8b, 0x07,       // mov rax, [rdi]
    0x48, 0x01, 0xc2,       // add rdx, rax
    0x48, 0x3b, 0x57, 0x08, // cmp rdx, [rdi + 8]
    0x77, 0x0b,             // ja full
    0x48, 0x89, 0x17,       // mov [rdi], rdx
    0x48, 0x89, 0xc7,       // mov rdi, rax
    0xf3, 0xa4,             // rep movsb
    0x31, 0xc0,             // xor eax, eax
    0xc3,                   // ret
    0xb0, 0x01,             // full: mov al, 1
    0xc3,                   // ret
];

/// `write_char`, which lies straight after it.
#[rustfmt::skip]
const WRITE_CHAR: &[u8] = &[
    0x48, 0xc1, 0xe6, 0x08,       // shl rsi, 8
    0x40, 0xb6, CHAR,             // mov sil, CHAR
    0x56,                         // push rsi
    0x48, 0x89, 0xe6,             // mov rsi, rsp
    0xba, 0x05, 0x00, 0x00, 0x00, // mov edx, 5
    0xe8, 0xce, 0xff, 0xff, 0xff, // call write_str
    0x5e,                         // pop rsi
    0xc3,                         // ret
];

/// What an evaluation is told when the replay itself has failed. Nobody sees its answer.
const BROKEN: Unavailable = Unavailable::Unknown("result");

pub(crate) struct Scratch<'a> {
    state: RefCell<State<'a>>,
    monitor: &'a Monitor,
}

struct State<'a> {
    replay: &'a mut Replay,
    /// Each call starts from these, so that the stack does not creep.
    gprs: [u64; 16],
    /// What is left of the memory that was last mapped.
    free: AddressRange,
    sink: Option<Sink>,
    /// The functions that have run for ever. That takes a second to find out.
    endless: FxHashMap<Address, Fate>,
    error: Option<Error>,
}

/// A `dyn fmt::Write` in the program's memory.
#[derive(Clone, Copy)]
struct Sink {
    cursor: Address,
    vtable: Address,
    buffer: Address,
}

impl<'a> Scratch<'a> {
    /// `replay` must be in an experiment.
    pub fn new(replay: &'a mut Replay, monitor: &'a Monitor) -> Self {
        let state = State {
            gprs: replay.registers().gprs,
            replay,
            free: AddressRange::sized(Address::NULL, 0),
            sink: None,
            endless: FxHashMap::default(),
            error: None,
        };
        Self {
            state: state.into(),
            monitor,
        }
    }

    /// Calls a function. Gives how that ended, and what it wrote to stdout and stderr.
    pub fn run(
        &self,
        function: Address,
        arguments: &[Argument],
    ) -> Result<(Result<Returned, Fate>, String)> {
        let mut state = self.state.borrow_mut();
        let returned = state.call(function, arguments)?;
        let output = state.replay.take_output().into_iter();
        let output: Vec<_> = output.flat_map(|it| it.bytes).collect();
        Ok((returned, String::from_utf8_lossy(&output).into_owned()))
    }

    /// Fails if the replay has, during any call.
    pub fn finish(self) -> Result<()> {
        self.state.into_inner().error.map_or(Ok(()), Err)
    }

    fn attempt<T>(&self, action: impl FnOnce(&mut State<'a>) -> Result<T>) -> symbols::Result<T> {
        let mut state = self.state.borrow_mut();
        if state.error.is_none() {
            match action(&mut state) {
                Ok(value) => return Ok(value),
                Err(error) => state.error = Some(error),
            }
        }
        Err(BROKEN.into())
    }
}

impl Memory for Scratch<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        self.state.borrow().replay.memory().read(address, buffer)
    }
}

impl Runner for Scratch<'_> {
    fn call(&self, function: Address, arguments: &[Argument]) -> symbols::Result<Returned> {
        let returned = self.attempt(|state| state.call(function, arguments))?;
        returned.map_err(|fate| failed!("{fate}"))
    }

    fn store(&self, bytes: &[u8]) -> symbols::Result<Address> {
        self.attempt(|state| state.store(bytes))
    }

    fn warn(&self, text: String) {
        self.monitor
            .add_caveat(Caveat::new(CaveatKind::Unevaluated, text));
    }
}

impl State<'_> {
    fn call(
        &mut self,
        function: Address,
        arguments: &[Argument],
    ) -> Result<Result<Returned, Fate>> {
        if let Some(fate) = self.endless.get(&function) {
            return Ok(Err(fate.clone()));
        }
        tracing::debug!("calling the program at {function}");
        let mut sink = None;
        let pass = |argument: &Argument| match *argument {
            Argument::Word(word) => Ok(word),
            Argument::Bytes(ref bytes) => Ok(self.store(bytes)?.0),
            Argument::Formatter {
                ref bytes,
                sink: offset,
            } => {
                let Sink { cursor, vtable, .. } = *sink.insert(self.empty_sink()?);
                let mut bytes = bytes.clone();
                bytes[offset..][..16].copy_from_slice(&words(&[cursor.0, vtable.0]));
                Ok(self.store(&bytes)?.0)
            }
        };
        let arguments: Vec<_> = arguments.iter().map(pass).collect::<Result<_>>()?;
        self.replay.change_registers(self.gprs)?;
        self.replay.keep_output(true);
        let registers = match self.replay.call(function, &arguments)? {
            Ok(registers) => registers,
            Err(fate) => {
                self.endless.extend(
                    self.replay
                        .fate()
                        .is_none()
                        .then(|| (function, fate.clone())),
                );
                return Ok(Err(fate));
            }
        };
        let mut written = sink.map_or(Ok(String::new()), |sink| sink.text(self.replay))?;
        // A `fmt` gives an error when the sink is full.
        written.extend((sink.is_some() && registers[Gpr::Rax] & 1 == 1).then_some('…'));
        Ok(Ok(Returned {
            registers,
            vectors: self.replay.vectors(self.replay.thread()),
            first_argument: Address(arguments.first().copied().unwrap_or_default()),
            written,
        }))
    }

    fn store(&mut self, bytes: &[u8]) -> Result<Address> {
        const CHUNK: u64 = 1 << 16;
        let len = (bytes.len() as u64 + 1).next_multiple_of(64);
        if self.free.len() < len {
            let size = len.next_multiple_of(CHUNK);
            self.free = AddressRange::sized(self.replay.allocate(size)?, size);
        }
        let start = self.free.start;
        self.free.start = start + len;
        if !bytes.is_empty() {
            self.replay.change_memory(start, bytes)?;
        }
        Ok(start)
    }

    fn empty_sink(&mut self) -> Result<Sink> {
        let sink = match self.sink {
            Some(sink) => sink,
            None => {
                let code = self.store(&[WRITE_STR, WRITE_CHAR].concat())?.0;
                // No drop, a size and an alignment, and the methods. A `Formatter` never calls `write_fmt`.
                let vtable = words(&[0, 16, 8, code, code + WRITE_STR.len() as u64, 0]);
                Sink {
                    vtable: self.store(&vtable)?,
                    cursor: self.store(&[0; 16])?,
                    buffer: self.replay.allocate(SINK_LEN)?,
                }
            }
        };
        self.sink = Some(sink);
        let bounds = words(&[sink.buffer.0, sink.buffer.0 + SINK_LEN]);
        self.replay.change_memory(sink.cursor, &bounds)?;
        Ok(sink)
    }
}

impl Sink {
    fn text(&self, replay: &Replay) -> Result<String> {
        let len = Address(replay.memory().read_u64(self.cursor)?) - self.buffer;
        let bytes = replay.memory().read_vec(self.buffer, len.min(SINK_LEN))?;
        let (mut text, mut rest) = (String::new(), &bytes[..]);
        while let Some(at) = rest.iter().position(|&byte| byte == CHAR)
            && let Some((&code, after)) = rest[at + 1..].split_first_chunk()
        {
            text += &String::from_utf8_lossy(&rest[..at]);
            text.extend(char::from_u32(u32::from_le_bytes(code)));
            rest = after;
        }
        Ok(text + &String::from_utf8_lossy(rest))
    }
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|it| it.to_le_bytes()).collect()
}
