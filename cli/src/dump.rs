//! `reprise dump`: a trace's events and the engine's code, for those who work on reprise.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use reprise_abi::syscall::Call;
use reprise_abi::{Address, Moment, StreamId};
use reprise_debugger::command::disassemble;
use reprise_replayer::Replay;
use reprise_terminal::say::{DIM, escape};
use reprise_trace::{Effect, Event, Kind, Trace};

use crate::store;

/// How many of the bytes of a write are shown.
const BYTES_SHOWN: usize = 48;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List every event, with its effects
    Events {
        /// A path, or a name in the store [default: the newest trace]
        trace: Option<PathBuf>,
        /// Only the events of this stream, which is the first number of a moment
        #[arg(long, value_name = "N")]
        stream: Option<u32>,
    },
    /// Show what the function that runs at a moment is translated to
    Code {
        /// A path, or a name in the store [default: the newest trace]
        trace: Option<PathBuf>,
        /// The moment, such as that of a divergence
        #[arg(long, value_name = "MOMENT")]
        at: Moment,
    },
}

pub fn run(command: Command) -> Result<ExitCode> {
    let mut out = escape::stdout().buffered();
    match command {
        Command::Events { trace, stream } => {
            events(&store::open(trace)?, stream.map(StreamId), &mut out)?
        }
        Command::Code { trace, at } => code(store::open(trace)?, at, &mut out)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn events(trace: &Trace, only: Option<StreamId>, out: &mut impl Write) -> Result<()> {
    let all = trace.streams().iter().map(|stream| stream.id);
    let streams: Vec<_> = all
        .filter(|&id| only.is_none_or(|only| only == id))
        .collect();
    ensure!(
        !streams.is_empty(),
        "the trace has no such stream\nhelp: `reprise info --json` lists them"
    );
    for stream in streams {
        let mut events = trace.events(stream)?;
        while let Some(event) = events.peek() {
            writeln!(out, "{}", heading(event, stream))?;
            (event.effects.iter()).try_for_each(|it| writeln!(out, "    {}", effect(it)))?;
            events.advance(trace)?;
        }
    }
    Ok(())
}

fn heading(event: &Event, stream: StreamId) -> String {
    let what = match event.kind {
        Kind::Syscall { number, result } => {
            let args = [0; 6];
            format!("{} = {result}", Call { number, args })
        }
        ref other => format!("{other:?}"),
    };
    let Event { serial, digest, .. } = event;
    format!(
        "{}  {what}  {DIM}serial {serial}, digest {digest:08x}{DIM:#}",
        event.moment(stream)
    )
}

fn effect(effect: &Effect) -> String {
    let bytes = |bytes: &[u8]| {
        let shown = &bytes[..bytes.len().min(BYTES_SHOWN)];
        let rest = if shown.len() < bytes.len() { "…" } else { "" };
        format!("{} bytes: {}{rest}", bytes.len(), shown.escape_ascii())
    };
    match effect {
        Effect::Write(address, written) => format!("Write {address}, {}", bytes(written)),
        Effect::WriteShared(object, offset, written) => {
            format!("WriteShared {} + {offset:#x}, {}", object.0, bytes(written))
        }
        Effect::Vectors(_) => "Vectors".into(),
        other => format!("{other:x?}"),
    }
}

fn code(trace: Trace, at: Moment, out: &mut impl Write) -> Result<()> {
    let mut replay = Replay::open(Rc::new(trace), at.stream)?;
    replay.seek(at)?;
    let (origin, unit) =
        (replay.translation_at(at.pc)).context("there is no code at that moment")?;
    let mut sites = unit.sites.iter().peekable();
    for (address, text) in disassemble(&unit.code, origin)? {
        // The instruction of the program that the following ones stand for.
        let mut original: Option<Address> = None;
        while let Some(site) = sites.next_if(|site| origin + site.offset.into() <= address) {
            original = Some(site.pc);
        }
        let original = original.map_or(String::new(), |pc| pc.to_string());
        writeln!(out, "{original:16}  {DIM}{address}{DIM:#}  {text}")?;
    }
    Ok(())
}
