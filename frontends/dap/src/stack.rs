//! Threads and their stacks.

use std::collections::BTreeMap;

use anyhow::Result;
use reprise_debugger::Thread;
use reprise_debugger::types::ThreadId;
use serde::Deserialize;

use super::debuggee::{Debuggee, FrameKey};
use super::protocol::{self, Body, StackFrame};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StackQuery {
    thread_id: ThreadId,
    start_frame: Option<usize>,
    levels: Option<usize>,
}

impl Debuggee {
    /// Names each thread after the outermost of the user's functions on it, such as its test.
    pub fn threads(&self) -> Body {
        let describe = |Thread { id, frames, .. }: Thread| {
            let root = frames.iter().rfind(|frame| frame.place.is_user);
            let name = match root.and_then(|frame| frame.place.function.as_ref()) {
                Some(function) => format!("thread {id}: {function}"),
                None => format!("thread {id}"),
            };
            protocol::Thread { id, name }
        };
        let threads = self.session().threads().into_iter().map(describe);
        Body::Threads {
            threads: threads.collect(),
        }
    }

    /// The threads by number alone, which needs no unwinding.
    pub fn thread_numbers(&self) -> Body {
        let views = self.session().thread_views().into_iter();
        let threads = views.map(|it| protocol::Thread {
            id: it.id,
            name: format!("thread {}", it.id),
        });
        Body::Threads {
            threads: threads.collect(),
        }
    }

    pub fn stack_trace(&mut self, query: &StackQuery) -> Result<Body> {
        let thread = query.thread_id;
        self.select_thread(thread)?;
        let (session, editor) = (self.console.session(), &self.editor);
        let levels = query.levels.filter(|&it| it > 0).unwrap_or(usize::MAX);
        let wanted = session.frames().iter().enumerate();
        let (mut sources, mut frames) = (BTreeMap::new(), Vec::new());
        for (index, frame) in wanted.skip(query.start_frame.unwrap_or(0)).take(levels) {
            let place = &frame.place;
            let mut source = place.file.as_ref().and_then(|file| {
                let describe = || self.sources.describe(session, file);
                sources.entry(file).or_insert_with(describe).clone()
            });
            // That makes an editor look further, for the user's own frame.
            if let Some(source) = source.as_mut().filter(|_| !place.is_user) {
                source.presentation_hint = Some("deemphasize");
            }
            let line = place.line.filter(|_| source.is_some());
            let column = line.map(|_| place.column.unwrap_or(1).saturating_sub(1));
            frames.push(StackFrame {
                id: self.frames.add(FrameKey { thread, index }),
                name: place
                    .function
                    .as_deref()
                    .map_or(frame.pc.to_string(), Into::into),
                source,
                line: line.map_or(0, |line| editor.line(line)),
                column: column.map_or(0, |column| column + editor.first_column),
                presentation_hint: if place.is_user { "normal" } else { "subtle" },
            });
        }
        Ok(Body::StackTrace {
            stack_frames: frames,
            total_frames: session.frames().len(),
        })
    }

    /// Makes the session look at the frame that the editor names, if it names one.
    pub fn select_frame(&mut self, frame_id: Option<usize>) -> Result<FrameKey> {
        if let Some(id) = frame_id.filter(|&id| id != 0) {
            self.select(self.frames.get(id)?)?;
        }
        Ok(FrameKey {
            thread: self.session().thread(),
            index: self.session().frame_index(),
        })
    }

    pub fn select(&mut self, frame: FrameKey) -> Result<()> {
        self.select_thread(frame.thread)?;
        Ok(self.session_mut().select_frame(frame.index)?)
    }

    fn select_thread(&mut self, thread: ThreadId) -> Result<()> {
        if thread != self.session().thread() {
            self.session_mut().select_thread(thread)?;
        }
        Ok(())
    }
}
