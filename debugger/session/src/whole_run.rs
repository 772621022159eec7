//! Questions about the whole run: what it wrote, what happened to it, and how often each line ran.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use reprise_abi::{Address, Moment, ThreadId};
use reprise_replayer::Printed;
use reprise_trace::{Channel, Effect, Kind};
use rustc_hash::FxHashMap;

use crate::epochs::ModuleEpoch;
use crate::events::each_event;
use crate::lines::{self, Whose};
use crate::process::{Filter, Process, Scan};
use crate::{Error, Result, Session, ThreadName};

/// A line that the program wrote.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct OutputLine {
    /// The system call that wrote its first byte.
    #[serde(serialize_with = "crate::caveat::as_text")]
    pub moment: Moment,
    /// The thread that made that call.
    pub thread: ThreadId,
    /// What that thread is called. Only the commands that list fill it in.
    #[serde(flatten)]
    pub name: ThreadName,
    /// The async task that the thread was polling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<usize>,
    /// Where it went.
    #[serde(serialize_with = "reprise_words::channel_name")]
    pub channel: Channel,
    /// The line, without its end.
    pub text: String,
}

/// An event of the trace, and the thread that it happened to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadEvent {
    /// When it happened.
    pub moment: Moment,
    /// The thread that was running.
    pub thread: ThreadId,
    /// What happened.
    pub kind: Kind,
}

impl Session {
    /// What all the processes wrote to stdout and stderr, in order.
    pub fn output(&mut self) -> Result<Vec<OutputLine>> {
        let trace = self.trace().clone();
        self.attempt(|session| {
            let mut writes = Vec::new();
            for stream in session.streams() {
                let mut has_output = session.is_what_if();
                each_event(&trace, stream, |event| {
                    has_output |= (event.effects.iter()).any(|it| matches!(it, Effect::Output(..)));
                })?;
                if has_output {
                    writes.extend(
                        session.visit(stream, |process| process.listen(Process::run_to_end))?,
                    );
                }
            }
            writes.sort_by_key(|write| write.serial);
            Ok(into_lines(&writes))
        })
    }

    /// Hands `each` the events of the present process, in order.
    pub fn events(&self, mut each: impl FnMut(ThreadEvent)) -> Result<()> {
        if self.is_what_if() {
            return Err(Error::WhatIf);
        }
        let stream = self.process.stream();
        let mut running = ThreadId::default();
        each_event(self.trace(), stream, |event| {
            if let Kind::Start { thread, .. } = event.kind {
                running = thread;
            }
            each(ThreadEvent {
                moment: event.moment(stream),
                thread: running,
                kind: event.kind.clone(),
            });
            if let Kind::Switch { to, .. } = event.kind {
                running = to;
            }
        })
    }

    /// How often the present process hit each line of one of the user's files, if it did.
    pub fn line_counts(&mut self, file: &Arc<Path>) -> Result<BTreeMap<u32, u64>> {
        let (lines, wanted) = (self.process.lines.clone(), file.clone());
        let filter = Filter::new(lines.user_probes(move |point| point.file == wanted));
        let mut passes = FxHashMap::<(ModuleEpoch, Address), u64>::default();
        self.attempt(|Self { process, .. }| {
            let scan = Scan::until(None).from(process.replay.first_moment());
            process.scan_hits(scan, &filter, |hit| {
                *passes
                    .entry((lines.epoch.get(), hit.moment.pc))
                    .or_default() += 1;
            })
        })?;
        let mut counts = BTreeMap::new();
        for ((epoch, pc), passes) in passes {
            let points = lines.during(epoch, |lines| lines.of_function(pc, Whose::User));
            for point in lines::at(&points, pc).iter().filter(|it| it.file == *file) {
                *counts.entry(point.line).or_default() += passes;
            }
        }
        Ok(counts)
    }
}

/// One write may hold many lines, and one line may take many writes.
fn into_lines(writes: &[Printed]) -> Vec<OutputLine> {
    let mut lines: Vec<(&Printed, Vec<u8>)> = Vec::new();
    // For each channel, the line that has not ended yet.
    let mut open = [None; 2];
    for write in writes {
        let open = &mut open[write.channel as usize];
        for piece in write.bytes.split_inclusive(|&byte| byte == b'\n') {
            let index = open.unwrap_or(lines.len());
            if index == lines.len() {
                lines.push((write, Vec::new()));
            }
            let ended = piece.strip_suffix(b"\n");
            lines[index].1.extend(ended.unwrap_or(piece));
            *open = ended.is_none().then_some(index);
        }
    }
    let line = |(write, bytes): (&Printed, Vec<u8>)| OutputLine {
        moment: write.moment,
        thread: write.thread,
        name: ThreadName::default(),
        task: None,
        channel: write.channel,
        text: String::from_utf8_lossy(&bytes).into_owned(),
    };
    lines.into_iter().map(line).collect()
}
