//! `reprise verify`: replays a whole trace, and says whether it does what was recorded.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context, Result};
use reprise_cpu::Cpu;
use reprise_debugger::{Binaries, StackSummary};
use reprise_replayer::{Divergence, Error, Replay, Run};
use reprise_symbols::Place;
use reprise_terminal::{excerpt, say};
use reprise_trace::{Channel, Summary, Trace, Walk};
use reprise_words as words;

use crate::store;

#[derive(clap::Args)]
pub struct Args {
    /// A path, or a name in the store [default: the newest trace]
    trace: Option<PathBuf>,
    /// Print what the replayed program writes to its stdout and stderr
    #[arg(long)]
    output: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let trace = Rc::new(store::open(args.trace.as_deref())?);
    store::first_stream(&trace)?;
    let mut written = Ok(());
    let verdict = reprise_replayer::verify(trace.clone(), &mut |channel, bytes| {
        if args.output && written.is_ok() {
            written = write(channel, bytes);
        }
    });
    doubts(&trace).for_each(say::warning);
    let verified = match verdict {
        Err(Error::Diverged(divergence)) => {
            say::error(report(&trace, &divergence).join("\n"));
            return Ok(ExitCode::FAILURE);
        }
        verdict => verdict?,
    };
    written.context("cannot print the program's output")?;
    let extent = match trace.summary() {
        Some(_) => "",
        None => " up to the cut",
    };
    let how = match doubts(&trace).next() {
        None => "faithfully",
        Some(_) => "without a divergence",
    };
    say::status(format_args!(
        "{} replays {how}{extent} ({})",
        store::handle(trace.path()),
        words::count(verified.events as usize, "event"),
    ));
    Ok(ExitCode::SUCCESS)
}

/// The recorder's warnings of inputs that it may have missed.
fn doubts(trace: &Trace) -> impl Iterator<Item = &String> {
    trace.summary().into_iter().flat_map(Summary::doubts)
}

fn write(channel: Channel, bytes: &[u8]) -> io::Result<()> {
    let written = match channel {
        // Flushed, so that the two keep their order in a shared file.
        Channel::Stdout => (io::stdout().write_all(bytes)).and_then(|()| io::stdout().flush()),
        Channel::Stderr => io::stderr().write_all(bytes),
    };
    match written {
        // The verdict still counts after a reader such as `head` has left.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn report(trace: &Rc<Trace>, divergence: &Divergence) -> Vec<String> {
    let (moment, thread) = (divergence.moment, divergence.thread);
    let process = trace.stream(moment.stream);
    let process = process.map_or(String::new(), |stream| format!(" of pid {}", stream.pid));
    let mut lines = vec![
        format!("the replay diverged at {moment}, in thread {thread}{process}"),
        format!("  expected {}", divergence.expected),
        format!("  but {}", divergence.happened),
    ];
    let places = stack(trace, divergence).unwrap_or_default();
    if let Some(innermost) = places.first().filter(|place| !place.is_user) {
        lines.push(format!("  while running {}", excerpt::place(innermost)));
    }
    lines.extend(excerpt::stack(&StackSummary::of(trace, &places)));
    let cpu = &trace.header().cpu;
    let mut walks = trace.environment().walks().values();
    lines.push(match *cpu == Cpu::host().model() {
        _ if doubts(trace).next().is_some() => {
            "help: record it again while no other process writes to that memory".into()
        }
        _ if walks.any(|&walk| walk == Walk::Unchecked) => {
            "help: it may need an environment value that is withheld; record with --keep-env".into()
        }
        true => "help: this is a fault in reprise; please report it, with the trace".into(),
        false => format!(
            "help: try a processor like the one that recorded it: {}",
            words::printable(cpu)
        ),
    });
    lines
}

/// The process that diverged is gone, so another is brought to the same point for its stack.
fn stack(trace: &Rc<Trace>, divergence: &Divergence) -> Result<Vec<Place>> {
    let Divergence {
        moment, registers, ..
    } = divergence;
    let program = Binaries::new(trace.clone()).program(moment.stream)?;
    if let Ok(mut replay) = Replay::open(trace.clone(), moment.stream)
        && let Ok(_) | Err(Error::Diverged(_)) = replay.run(Run::quietly(Some(*moment)))
        && replay.registers().sp() == registers.sp()
    {
        let frames = program.frames(registers, None, replay.memory());
        return Ok(frames.map(|frame| frame.place).collect());
    }
    Ok(program.describe(moment.pc))
}
