//! The future that a thread has given to `block_on`. tokio polls it with no task around it.

use reprise_abi::{Address, Moment};
use reprise_runtimes::tokio;
use reprise_symbols::Frame;

use super::{Task, TaskKind, TaskState, TaskTable};
use crate::process::{Filter, Process, Scan};
use crate::stack::name;
use crate::{Result, Thread, lines};

/// What a thread does, as far as that tells the root's lines from those of tasks.
#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Poll,
    Return,
    Line(Moment),
}

/// The frames that the user's innermost call of `block_on` has led to.
fn inside(frames: &[Frame]) -> Option<&[Frame]> {
    let is_entry = |frame: &Frame| tokio::is_block_on(name(frame));
    Some(&frames[..frames.iter().position(is_entry)?])
}

impl Process {
    pub(super) fn root(&mut self, thread: &Thread, task_table: &TaskTable) -> Result<Option<Task>> {
        let Some(frames) = inside(&thread.frames) else {
            return Ok(None);
        };
        self.seek(task_table.now)?;
        let is_poll = |frame: &Frame| task_table.is_polling(frame);
        let polls = frames.iter().filter(|it| is_poll(it)).count();
        let own = frames.iter().rposition(is_poll).map_or(0, |poll| poll + 1);
        let state = match frames[own..].iter().any(|frame| frame.place.is_user) {
            true => TaskState::Running,
            false => TaskState::Waiting,
        };
        if state == TaskState::Waiting {
            let Some(moment) = self.last_own_line(thread, task_table, polls)? else {
                return Ok(None);
            };
            self.seek(moment)?;
        }
        let frames = self.frames(thread.id).unwrap_or_default();
        let frames = inside(&frames).unwrap_or_default();
        let own = frames.iter().rposition(is_poll).map_or(0, |poll| poll + 1);
        let stack = self.await_stack(&frames[own..], state);
        Ok((!stack.is_empty()).then(|| Task {
            number: 0,
            kind: TaskKind::Root,
            state,
            thread: thread.id,
            moment: self.replay.moment(),
            stack,
        }))
    }

    /// The last of the user's lines that a thread ran outside of tasks. It is in `depth` now.
    fn last_own_line(
        &mut self,
        thread: &Thread,
        task_table: &TaskTable,
        mut depth: usize,
    ) -> Result<Option<Moment>> {
        let edges = task_table.polls.iter().chain(&task_table.returns);
        let edges = lines::fixed(edges.map(|&at| lines::probe(at, None)));
        let filter = Filter::new(lines::both(edges, self.user_probes.clone())).on(thread.id);
        let mark = |moment: Moment| {
            let is_among = |all: &[Address]| all.contains(&moment.pc);
            match (is_among(&task_table.polls), is_among(&task_table.returns)) {
                (true, _) => Mark::Poll,
                (_, true) => Mark::Return,
                _ => Mark::Line(moment),
            }
        };
        self.scan_backward(filter.only_probes(), |process, until| {
            let mut marks = Vec::new();
            process.scan_hits(Scan::until(until), &filter, |hit| {
                let mark = mark(hit.moment);
                marks.pop_if(|last| matches!((*last, mark), (Mark::Line(_), Mark::Line(_))));
                marks.push(mark);
            })?;
            for mark in marks.into_iter().rev() {
                match mark {
                    Mark::Line(moment) if depth == 0 => return Ok(Some(moment)),
                    Mark::Line(_) => {}
                    Mark::Return => depth += 1,
                    Mark::Poll => depth = depth.saturating_sub(1),
                }
            }
            Ok(None)
        })
    }
}
