//! Logpoints. A new one prints at once, for every time that its line ran in the whole recording.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use reprise_debugger::command::{Command, Update};
use reprise_debugger::types::{DebugInfoError, Format, Location, PreparedFormat, Program};
use reprise_debugger::{PrintPoint, Session, Site};
use reprise_words as words;

use super::debuggee::Debuggee;
use super::protocol::Event;

/// The most hits that are sent. More would swamp an editor.
const MOST_SHOWN: usize = 10_000;

#[derive(Clone, PartialEq, Eq)]
pub struct Logpoint {
    location: Location,
    message: String,
    condition: Option<String>,
}

impl Logpoint {
    /// Resolves a logpoint's location. Fails if its message or its condition makes no sense there.
    pub fn new(
        session: &Session,
        location: Location,
        message: &str,
        condition: Option<&str>,
    ) -> Result<(Self, Site)> {
        let mut logpoint = Self {
            location,
            message: message.into(),
            condition: condition.map(Into::into),
        };
        let site = session
            .prepare_log(&[logpoint.print_point()?], None)?
            .sites()[0]
            .clone();
        logpoint.prefer_debug(&session.binaries().program(site.streams[0])?);
        Ok((logpoint, site))
    }

    /// Editors teach `{value}`, and few structs and enums have a `Display` in the program.
    fn prefer_debug(&mut self, program: &Program) {
        let code = program.resolve(&self.location);
        let points = code.map(|code| code.points).unwrap_or_default();
        let needs_display = |format: Format| {
            let mut outcomes = points
                .iter()
                .map(|it| PreparedFormat::at(program, it, &format));
            outcomes.any(|it| matches!(it, Err(DebugInfoError::NeedsDisplay { .. })))
        };
        for Range { start, end } in placeholders(&self.message).into_iter().rev() {
            let inner = &self.message[start..end];
            let is_bare = format!("{{{inner}:?}}").parse::<Format>().is_ok();
            if is_bare && format!("{{{inner}}}").parse().is_ok_and(needs_display) {
                self.message.insert_str(end, ":?");
            }
        }
    }

    fn print_point(&self) -> reprise_debugger::Result<PrintPoint> {
        let condition = self.condition.as_deref();
        PrintPoint::new(self.location.clone(), &self.message, condition)
    }
}

/// What stands between each opening brace that is not doubled, and the next closing one.
fn placeholders(message: &str) -> Vec<Range<usize>> {
    let plain = message.replace("{{", "  ");
    let inner = |(brace, _)| {
        let start = brace + 1;
        Some(start..start + plain[start..].find('}')?)
    };
    plain.match_indices('{').filter_map(inner).collect()
}

/// The logpoints of each file, and whether each has printed.
#[derive(Default)]
pub struct Logpoints(BTreeMap<PathBuf, Vec<(Logpoint, bool)>>);

impl Logpoints {
    pub fn replace(&mut self, file: &Path, new: Vec<Logpoint>) {
        let old = self.0.remove(file).unwrap_or_default();
        let has_printed = |point: &Logpoint| old.iter().any(|(it, done)| it == point && *done);
        let marked = new.iter().map(|it| (it.clone(), has_printed(it)));
        self.0.insert(file.to_owned(), marked.collect());
    }

    fn take_new(&mut self) -> Vec<Logpoint> {
        let all = self.0.values_mut().flatten();
        let new = all.filter_map(|(it, done)| (!mem::replace(done, true)).then(|| it.clone()));
        new.collect()
    }
}

impl Debuggee {
    /// Prints the hits of new logpoints. Those set during start-up print together, in time order.
    pub fn print_new_logpoints(&mut self) {
        if !self.stop_policy.has_started {
            return;
        }
        let new = self.breakpoints.logpoints.take_new();
        if !new.is_empty()
            && let Err(error) = self.print_hits(&new)
        {
            let outbox = &self.editor.outbox;
            outbox.say(format_args!("The log is incomplete: {error}"));
        }
    }

    fn print_hits(&mut self, logpoints: &[Logpoint]) -> Result<()> {
        let points = logpoints.iter().map(Logpoint::print_point);
        let points = points.collect::<Result<Vec<_>, _>>()?;
        let session = self.console.session();
        let log = session.prepare_log(&points, None)?;
        let source = |site: &Site| {
            (
                site.file.clone(),
                self.sources.describe(session, &site.file),
            )
        };
        let sources: BTreeMap<_, _> = log.sites().iter().map(source).collect();
        self.check_cancellation()?;

        let (editor, mut count) = (&self.editor, 0);
        let mut listener = |update: Update<'_>| {
            let Update::Hits(first, hits) = update else {
                return Ok(());
            };
            count += hits.len();
            for (number, hit) in (first..=MOST_SHOWN).zip(hits) {
                editor.outbox.event(Event::Output {
                    category: "console",
                    output: &(reprise_repl::text::plain_hit(number, hit) + "\n"),
                    source: sources.get(&hit.file).and_then(Option::as_ref),
                    line: Some(editor.line(hit.line)),
                });
            }
            Ok(())
        };
        let session = self.console.session_mut();
        for caveat in session
            .execute(Command::Log(points, None), &mut listener)?
            .caveats
        {
            editor.outbox.say(caveat.text);
        }
        let hits = words::count(count, "hit");
        editor.outbox.say(match count {
            0 => hits,
            1..=MOST_SHOWN => format!("{hits}; `hit N` goes to one"),
            _ => format!("{hits}, of which {MOST_SHOWN} are shown; `hit N` goes to any"),
        });
        Ok(())
    }
}
