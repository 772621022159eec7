//! The commands that ask something of the whole run.

use std::collections::VecDeque;

use anyhow::Result;
use reprise_abi::syscall::Call;
use reprise_abi::{Moment, ThreadId};
use reprise_debugger::{Happening, Hit, PrintPoint};
use reprise_trace::{Channel, Kind};
use serde_json::{Value, json};

use super::{Bookmarks, Repl, show, syntax};
use crate::log;
use crate::say::{DIM, PLAIN, STDERR};
use crate::words;

impl Repl {
    pub(super) fn log(&mut self, arguments: &str) -> Result<()> {
        let after_flag = arguments.strip_prefix("--backtrace");
        let (location, format, condition) =
            syntax::print_point(after_flag.unwrap_or(arguments).trim())?;
        let location = self.location(location)?;
        let mut point = PrintPoint::new(location.clone(), &format, condition)?;
        point.backtrace = after_flag.is_some();
        let log = self.session.prepare_log(&[point], None)?;
        for remark in show::remarks(&location, &log.sites()[0]) {
            self.reply.note(remark)?;
        }

        let Self {
            session,
            reply,
            known: Bookmarks { hits, .. },
            ..
        } = self;
        hits.clear();
        let mut objects = Vec::new();

        let outcome = session.run_log(log, |batch: &[Hit]| {
            for hit in batch {
                hits.push(hit.position);
                if reply.is_json() {
                    objects.push(json!(show::HitJson::new(hit)));
                } else {
                    reply.line(numbered(hits.len(), hit.position, hit.thread, &hit.text))?;
                    reply.lines(show::callers(hit))?;
                }
            }
            anyhow::Ok(reply.flush()?)
        });
        reply.field("hits", objects);
        if let Some(undecided) = outcome? {
            reply.note(log::undecided(&undecided))?;
        }
        self.sum_up("hit")
    }

    pub(super) fn sum_up(&mut self, noun: &str) -> Result<()> {
        let hint = if self.known.hits.is_empty() {
            ""
        } else {
            "; `hit N` goes to one"
        };
        let count = words::count(self.known.hits.len(), noun);
        Ok(self.reply.line(format_args!("{DIM}{count}{hint}{DIM:#}"))?)
    }

    pub(super) fn output(&mut self, text: &str) -> Result<()> {
        let text = (text
            .strip_prefix('"')
            .and_then(|text| text.strip_suffix('"')))
        .unwrap_or(text);
        let mut lines = self.session.output()?;
        lines.retain(|line| line.text.contains(text));
        self.known.hits = lines.iter().map(|line| line.moment.into()).collect();
        let mut objects = Vec::new();
        for (number, line) in (1..).zip(lines) {
            let (channel, style) = match line.channel {
                Channel::Stdout => ("stdout", PLAIN),
                Channel::Stderr => ("stderr", STDERR),
            };
            let text = format_args!("{style}{}{style:#}", line.text);
            self.reply
                .line(numbered(number, line.moment, line.thread, text))?;
            let mut object = entry_json(line.moment, line.thread, &line.text);
            object["channel"] = channel.into();
            objects.push(object);
        }
        self.reply.field("hits", objects);
        self.sum_up("line")
    }

    pub(super) fn events(&mut self, text: &str) -> Result<()> {
        const EACH_SIDE: usize = 10;
        let now = self.session.position().moment;
        let (mut past, mut future) = (VecDeque::new(), Vec::new());
        self.session.events(|event| {
            if !matches!(text, "" | "all") && !describe(&event).contains(text) {
                return;
            }
            if event.moment < now {
                past.push_back(event);
            } else if !text.is_empty() || future.len() < EACH_SIDE {
                future.push(event);
            }
            if text.is_empty() && past.len() > EACH_SIDE {
                past.pop_front();
            }
        })?;
        self.known.hits.clear();
        let mut objects = Vec::new();
        for event in past.iter().chain(&future) {
            if self.known.hits.len() == past.len() {
                self.reply
                    .line(format_args!("{} now", show::pointer(true)))?;
            }
            self.known.hits.push(event.moment.into());
            let text = describe(event);
            self.reply.line(numbered(
                self.known.hits.len(),
                event.moment,
                event.thread,
                &text,
            ))?;
            objects.push(entry_json(event.moment, event.thread, &text));
        }
        self.reply.field("hits", objects);
        self.sum_up("event")
    }

    pub(super) fn line_counts(&mut self, file: &str) -> Result<()> {
        let file = match file {
            "" => self.present_file()?,
            _ => self.session.program().source_file(file.as_ref())?,
        };
        let text = self.session.binaries().source(&file)?;
        let counts = self.session.line_counts(&file)?;
        let to_json = |(line, count)| json!({"line": line, "count": count});
        self.reply
            .field("counts", counts.iter().map(to_json).collect::<Value>());
        let width = counts
            .values()
            .max()
            .map_or(0, |most| most.to_string().len());
        let last = text.lines().count() as u32;
        let line = |(number, source)| {
            let count = counts.get(&number).map(u64::to_string).unwrap_or_default();
            format!("{count:>width$}{source}")
        };
        Ok(self
            .reply
            .lines((1..).zip(show::source(&text, 1..=last, None)).map(line))?)
    }
}

/// A line that `hit` can go to.
pub(super) fn numbered(
    number: usize,
    moment: impl std::fmt::Display,
    thread: ThreadId,
    text: impl std::fmt::Display,
) -> String {
    format!("{number:>4}  {DIM}{moment}  thread {thread}{DIM:#}  {text}")
}

fn entry_json(moment: Moment, thread: ThreadId, text: &str) -> Value {
    json!({"moment": moment.to_string(), "thread": thread.0, "text": text})
}

fn describe(event: &Happening) -> String {
    match event.kind {
        Kind::Start { .. } => "start".into(),
        Kind::Syscall { number, result } => {
            let call = Call {
                number,
                args: [0; 6],
            };
            match result {
                -4095..0 => format!("{call} = {:?}", nix::errno::Errno::from_raw(-result as i32)),
                0x1000_0000.. => format!("{call} = {result:#x}"),
                _ => format!("{call} = {result}"),
            }
        }
        Kind::Instruction => "input from the processor".into(),
        Kind::Switch { to, .. } => format!("switch to thread {to}"),
        Kind::Signal { number, .. } => format!("signal {}", words::signal(number)),
        Kind::Outside => "memory changed from outside".into(),
        Kind::FarReturn => "far return".into(),
        Kind::End(ending) => format!("end: {}", words::ending(Some(ending))),
    }
}
