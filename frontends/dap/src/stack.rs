//! Threads and their stacks.

use std::collections::BTreeMap;

use anyhow::Result;
use reprise_debugger::Selection;
use reprise_debugger::types::ThreadId;
use serde::Deserialize;

use super::debuggee::Debuggee;
use super::protocol::{Body, StackFrame, Thread};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StackQuery {
    thread_id: ThreadId,
    start_frame: Option<usize>,
    levels: Option<usize>,
}

impl Debuggee {
    /// A thread without a name is called after the function that it was started for.
    pub fn threads(&mut self) -> Result<Body> {
        let (names, threads) = (self.session.present_thread_names()?, self.session.threads());
        let name = |id| names.get(&id).map(String::as_str);
        let threads = threads
            .iter()
            .map(|it| thread(it.id, name(it.id).or(it.root_function())))
            .collect();
        Ok(Body::Threads { threads })
    }

    /// The threads by number alone, which needs no unwinding.
    pub fn thread_numbers(&self) -> Body {
        let views = self.session.thread_views();
        let threads = views.iter().map(|it| thread(it.id, None)).collect();
        Body::Threads { threads }
    }

    pub fn stack_trace(&mut self, query: &StackQuery) -> Result<Body> {
        if query.thread_id != self.session.thread() {
            self.session.select_thread(query.thread_id)?;
        }
        let (session, editor) = (&self.session, &self.editor);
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
            let mut selection = session.selection();
            selection.frame = Some(index);
            frames.push(StackFrame {
                id: self.frames.add(selection),
                name: (place.function.as_deref()).map_or(frame.pc.to_string(), Into::into),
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
    pub fn select_frame(&mut self, frame_id: Option<usize>) -> Result<Selection> {
        if let Some(id) = frame_id.filter(|&id| id != 0) {
            self.session.select(&self.frames.get(id)?)?;
        }
        Ok(self.session.selection())
    }
}

fn thread(id: ThreadId, name: Option<&str>) -> Thread {
    let name = name.map_or(format!("thread {id}"), |it| format!("thread {id}: {it}"));
    Thread { id, name }
}
