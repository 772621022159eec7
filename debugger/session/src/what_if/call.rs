//! Runs the program's own functions, each in a copy of the replay that is then thrown away.

use reprise_abi::Address;
use reprise_expr::{Argument, Call, Format, Fragment, Inspector, Printed};
use reprise_replayer::Replay;
use reprise_symbols::Frame;
use reprise_values::Style;

use crate::process::Process;
use crate::{Error, Result, Session};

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

/// The result of calling one of the program's functions.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Called {
    /// What it returned or, if it is a `fmt`, what it wrote.
    #[serde(flatten)]
    pub value: Printed,
    /// What it wrote to stdout and stderr.
    pub output: String,
}

impl Session {
    /// Runs `function(a, b)` or `value.method(a)`, or for any other expression its own `Debug`.
    /// Whatever that changes is changed back.
    pub fn call(&mut self, text: &str, style: Style) -> Result<Called> {
        let call = self.inspector().plan_call(text)?;
        self.attempt(|session| session.process.call(&call, style))
    }

    /// The text of a format. A `{}` may run the program's own `Display`.
    pub fn format(&mut self, format: &str) -> Result<String> {
        let (frame, format) = (self.frame().clone(), format.parse()?);
        self.attempt(|session| session.process.format(&frame, &format))
    }
}

impl Process {
    pub(crate) fn format(&mut self, frame: &Frame, format: &Format) -> Result<String> {
        let mut text = String::new();
        for fragment in
            Inspector::new(self.program(), frame, self.replay.memory()).plan_format(format)?
        {
            text += &match fragment {
                Fragment::Text(text) => text,
                Fragment::Call(call) => match self.call(&call, Style::FULL) {
                    Err(Error::NoReturn(fate, _)) => format!("<its `fmt` did not return: {fate}>"),
                    called => called?.value.text,
                },
            };
        }
        Ok(text)
    }

    fn call(&mut self, call: &Call, style: Style) -> Result<Called> {
        self.program().note_experiment();
        self.replay.experiment(|replay| {
            let (arguments, sink) = lay_out(replay, &call.arguments)?;
            replay.keep_output(true);
            let returned = replay.call(call.function, &arguments)?;
            let output: Vec<_> = (replay.take_output().into_iter())
                .flat_map(|it| it.bytes)
                .collect();
            let output = String::from_utf8_lossy(&output).into_owned();
            let registers = returned.map_err(|fate| Error::NoReturn(fate, output.clone()))?;
            let value = match call.is_fmt() {
                true => Printed {
                    type_name: call.type_name().into(),
                    text: sink.text(replay)?,
                },
                false => {
                    let vectors = replay.vectors(replay.thread());
                    call.result(&registers, vectors.as_ref(), replay.memory(), style)
                }
            };
            Ok(Called { value, output })
        })?
    }
}

/// A `dyn fmt::Write` in the program's memory.
struct Sink {
    cursor: Address,
    buffer: Address,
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

/// Puts a sink and the arguments into new memory. Returns the word for each argument.
fn lay_out(replay: &mut Replay, arguments: &[Argument]) -> Result<(Vec<u64>, Sink)> {
    /// Room for the sink's code and tables, and for the padding after each argument.
    const OVERHEAD: u64 = 4096;
    let copied = |argument: &Argument| match argument {
        Argument::Bytes(bytes) => bytes.len() as u64,
        _ => 0,
    };
    let buffer =
        replay.allocate(SINK_LEN + OVERHEAD + arguments.iter().map(copied).sum::<u64>())?;
    let start = buffer + SINK_LEN;
    let mut image = Vec::new();
    let mut put = |bytes: &[u8]| {
        image.resize(image.len().next_multiple_of(16), 0);
        image.extend(bytes);
        start.0 + (image.len() - bytes.len()) as u64
    };
    let words =
        |words: &[u64]| -> Vec<u8> { words.iter().flat_map(|it| it.to_le_bytes()).collect() };

    let code = put(&[WRITE_STR, WRITE_CHAR].concat());
    let cursor = put(&words(&[buffer.0, start.0]));
    // No drop, a size and an alignment, and the methods. A `Formatter` never calls `write_fmt`.
    let vtable = put(&words(&[0, 16, 8, code, code + WRITE_STR.len() as u64, 0]));
    let pass = |argument: &Argument| match argument {
        Argument::Word(word) => *word,
        Argument::Bytes(bytes) => put(bytes),
        Argument::Formatter { options } => put(&words(&[cursor, vtable, *options])),
    };
    let arguments = arguments.iter().map(pass).collect();
    replay.change_memory(start, &image)?;
    let cursor = Address(cursor);
    Ok((arguments, Sink { cursor, buffer }))
}
