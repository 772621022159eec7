//! The commands that follow a value through time.

use anyhow::Result;
use reprise_debugger::{Change, Held, Writer};
use serde_json::{Value, json};

use super::survey::numbered;
use super::{Bookmarks, Repl, show};

use crate::say::{BOLD, DIM};

impl Repl {
    /// Says what the write at this moment is about to do.
    pub(super) fn change(&mut self, Change { old, new }: Change) -> String {
        let text = format!("about to change from {BOLD}{old}{BOLD:#} to {BOLD}{new}{BOLD:#}");
        let text = if old == new {
            format!("about to be written with {BOLD}{new}{BOLD:#} again")
        } else {
            text
        };
        self.reply.field("old", old);
        self.reply.field("new", new);
        text
    }

    pub(super) fn origin(&mut self, arguments: &str) -> Result<()> {
        let after_flag = arguments.strip_prefix("--follow");
        let expression = after_flag.unwrap_or(arguments).trim();
        let origin =
            self.moving(|session| session.goto_origin(expression, after_flag.is_some()))?;
        let (writer, by) = match origin.writer {
            Writer::Instruction => ("program", String::new()),
            Writer::Kernel(call) => ("kernel", format!(", by the kernel in `{call}`")),
            Writer::Outside => ("outside", ", by a signal or another process".into()),
        };
        self.reply.field("writer", writer);
        let copies = origin.copies.iter().map(|copy| copy.to_string());
        self.reply.field("copies", copies.collect::<Value>());
        let headline = match origin.change {
            Some(change) => format!("`{expression}` is {}{by}", self.change(change)),
            None => {
                self.known.hits = origin.copies;
                let copies = crate::words::count(self.known.hits.len(), "move");
                format!(
                    "The value is made here{by} {DIM}({copies} back; `hit N` goes to one){DIM:#}"
                )
            }
        };
        self.reply.line(headline)?;
        self.show_position()
    }

    pub(super) fn history(&mut self, expression: &str) -> Result<()> {
        let Self {
            session,
            reply,
            known: Bookmarks { hits, .. },
            ..
        } = self;
        let (mut positions, mut objects) = (Vec::new(), Vec::new());

        let tenure = session.history(expression, |batch: &[Held]| {
            for Held {
                moment,
                thread,
                place,
                text,
            } in batch
            {
                positions.push((*moment).into());
                let at = format_args!("{text}  {DIM}in{DIM:#} {}", show::place(place));
                reply.line(numbered(positions.len(), moment, *thread, at))?;
                if reply.is_json() {
                    let mut object = show::place_json(place);
                    object.insert("moment".into(), json!(moment.to_string()));
                    object.insert("thread".into(), json!(thread.0));
                    object.insert("text".into(), json!(text));
                    objects.push(Value::from(object));
                }
            }
            anyhow::Ok(reply.flush()?)
        });
        if tenure.is_ok() || !positions.is_empty() {
            *hits = positions;
            reply.field("hits", objects);
        }
        if let Some(freed) = tenure?.until {
            reply.note(format_args!(
                "its memory is freed or reallocated at {freed}"
            ))?;
        }
        self.sum_up("value")
    }
}
