//! The commands that list threads and processes.

use anyhow::Result;
use reprise_abi::ThreadId;
use reprise_abi::syscall::Call;
use reprise_debugger::Thread;
use reprise_trace::Origin;
use serde_json::{Value, json};

use super::{Repl, show, syntax};
use crate::words;

const COMMAND_WIDTH: usize = 100;

impl Repl {
    pub(super) fn threads(&mut self, _: &str) -> Result<()> {
        let (mut objects, mut rows) = (Vec::new(), Vec::new());
        for thread in self.session.threads() {
            let user = thread.frames.iter().find(|frame| frame.place.is_user);
            let place = user
                .or(thread.frames.first())
                .map(|frame| frame.place.clone());
            let place = place.unwrap_or_default();
            let mut object = show::place_json(&place);
            object.insert("thread".into(), thread.id.0.into());
            object.insert("tid".into(), thread.tid.0.into());
            object.insert("state".into(), state(&thread).into());
            objects.push(Value::from(object));
            rows.push((
                thread.id,
                [
                    thread.id.to_string(),
                    format!("tid {}", thread.tid),
                    state(&thread),
                    show::place(&place),
                ],
            ));
        }
        self.reply.field("threads", objects);
        self.pointed_table(rows, self.session.thread())
    }

    pub(super) fn thread(&mut self, number: &str) -> Result<()> {
        if !number.is_empty() {
            let thread = ThreadId(syntax::number(number, "the number of a thread")?);
            self.session.select_thread(thread)?;
        }
        self.show_position()
    }

    pub(super) fn processes(&mut self, _: &str) -> Result<()> {
        let (mut objects, mut rows) = (Vec::new(), Vec::new());
        for stream in self.session.trace().streams() {
            let ending = self.session.ending(stream.id)?;
            let (origin, parent) = match stream.origin {
                Origin::Command => (String::new(), None),
                Origin::Fork(at) => (format!("fork of {}", at.stream), Some(at.stream.0)),
                Origin::Exec(at) => (format!("exec by {}", at.stream), Some(at.stream.0)),
            };
            let command: Vec<_> = stream
                .arguments
                .iter()
                .map(|it| it.to_string_lossy())
                .collect();
            objects.push(json!({
                "process": stream.id.0,
                "pid": stream.pid.0,
                "parent": parent,
                "command": command,
                "ending": words::ending_json(ending),
            }));
            let command = words::clipped(&words::command(&stream.arguments), COMMAND_WIDTH);
            let row = [
                stream.id.to_string(),
                format!("pid {}", stream.pid),
                origin,
                words::ending(ending),
                command,
            ];
            rows.push((stream.id, row));
        }
        self.reply.field("processes", objects);
        self.pointed_table(rows, self.session.position().moment.stream)
    }

    fn pointed_table<K: PartialEq, const N: usize>(
        &mut self,
        rows: Vec<(K, [String; N])>,
        present: K,
    ) -> Result<()> {
        let (keys, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let line = |(key, row)| format!("{} {row}", show::pointer(key == present));
        Ok(self
            .reply
            .lines(keys.into_iter().zip(words::table(&rows)).map(line))?)
    }
}

fn state(thread: &Thread) -> String {
    if thread.in_call {
        format!("in {}", Call::from_registers(&thread.registers))
    } else if thread.is_running {
        "running".into()
    } else {
        "ready".into()
    }
}
