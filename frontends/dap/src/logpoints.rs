//! Logpoints. A new one prints at once, for every time that its line ran in the whole recording.

use std::collections::BTreeMap;
use std::mem;
use std::path::{Path, PathBuf};

use reprise_debugger::command::{Command, Row, Update};
use reprise_debugger::{PrintPoint, Site};
use reprise_repl::text;
use reprise_terminal::say::escape;
use reprise_words as words;

use super::debuggee::Debuggee;
use super::protocol::Event;
use super::wire;

/// The most hits that are sent. More would swamp an editor.
const MOST_SHOWN: usize = 10_000;

pub struct Logpoint {
    /// Its line, message and condition, by which it is known when the editor sends it again.
    pub key: (u32, String, Option<String>),
    /// `None` once it has printed.
    pub unprinted: Option<(PrintPoint, Site)>,
}

/// The logpoints of each file.
#[derive(Default)]
pub struct Logpoints(BTreeMap<PathBuf, Vec<Logpoint>>);

impl Logpoints {
    pub fn is_empty(&self) -> bool {
        self.0.values().all(Vec::is_empty)
    }

    pub fn replace(&mut self, file: &Path, mut new: Vec<Logpoint>) {
        let old = mem::take(self.0.entry(file.into()).or_default());
        for Logpoint { key, unprinted } in &mut new {
            unprinted.take_if(|_| (old.iter()).any(|it| it.key == *key && it.unprinted.is_none()));
        }
        self.0.insert(file.into(), new);
    }
}

impl Debuggee {
    /// Prints the hits of new logpoints. Those set during start-up print together, in time order.
    pub fn print_new_logpoints(&mut self) {
        if !self.has_started || self.only_runs {
            return;
        }
        let all = self.breakpoints.logpoints.0.values_mut().flatten();
        let (points, sites): (Vec<_>, Vec<_>) = all.filter_map(|it| it.unprinted.take()).unzip();
        if points.is_empty() {
            return;
        }
        let describe = |site: &Site| self.sources.describe(&self.session, &site.file);
        let sources: BTreeMap<_, _> = sites.iter().map(|it| (&it.file, describe(it))).collect();
        let mut count = 0;
        let mut listener = |update| {
            let Update::Rows(first, rows) = update else {
                return Ok(());
            };
            count += rows.len();
            for (number, row) in (first..=MOST_SHOWN).zip(&rows) {
                let Row::Hit(hit) = row else { continue };
                wire::event(Event::Output {
                    category: "console",
                    output: &(escape::plain(&text::row(number, row)) + "\n"),
                    source: sources.get(&hit.file).and_then(Option::as_ref),
                    line: Some(self.editor.line(hit.line)),
                });
            }
            Ok(())
        };
        match (self.session).execute(Command::Log(points, None), &mut listener) {
            Ok(answer) => answer.caveats.iter().for_each(|it| wire::note(&it.text)),
            Err(error) => return wire::say(format!("The log is incomplete: {error}")),
        }
        let hits = words::count(count, "hit");
        wire::say(match count {
            0 => hits,
            1..=MOST_SHOWN => format!("{hits}; `hit N` goes to one"),
            _ => format!("{hits}, of which {MOST_SHOWN} are shown; `hit N` goes to any"),
        });
    }
}
