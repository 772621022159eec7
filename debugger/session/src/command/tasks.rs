//! The commands about async tasks.

use reprise_abi::{Moment, ThreadId};
use reprise_words as words;

use super::filter::Attributed;
use super::{Reply, RowFilter};
use crate::{Cancellation, Caveat, CaveatKind, Direction, Result, Session, ThreadName, task_name};

impl Attributed for Cancellation {
    fn attribution(&mut self) -> (Moment, ThreadId, &mut ThreadName, &mut Option<usize>) {
        (self.moment, self.thread, &mut self.name, &mut self.task)
    }
}

impl Session {
    pub(super) fn list_tasks(&mut self, most: usize) -> Result<Reply> {
        let (tasks, more) = self.tasks(most)?;
        if more > 0 {
            let more = words::count(more, "later task");
            let text = format!("{more} left out; `tasks COUNT` shows more");
            (self.monitor).add_caveat(Caveat::new(CaveatKind::Limit, text));
        }
        self.commands.bookmarks.hits = tasks.iter().map(|task| task.moment.into()).collect();
        Ok(Reply::Tasks { tasks })
    }

    pub(super) fn list_cancellations(&mut self, filter: &RowFilter) -> Result<Reply> {
        let mut hits = self.cancellations()?;
        let streams = [self.process.stream()];
        self.selecting(&streams, filter, |_, selector| selector.select(&mut hits))?;
        self.commands.bookmarks.hits = hits.iter().map(|it| it.moment.into()).collect();
        Ok(Reply::Cancellations { hits })
    }

    pub(super) fn enter_task(&mut self, task: usize) -> Result<Reply> {
        match self.undoably(|session| session.select_task(task))? {
            None => {}
            Some(Direction::Backward) => self.note(format_args!(
                "task {task} was not running, so this is the last line that it ran before"
            )),
            Some(Direction::Forward) => self.note(format_args!(
                "task {task} had run no line of yours yet, so this is its first"
            )),
        }
        self.arrived(None)
    }

    pub(super) fn go_to_wake(&mut self) -> Result<Reply> {
        let thread = self.thread();
        let (task, how) = self.undoably(Self::goto_wake)?;
        let waker = self.task_at(self.thread(), self.position().moment)?;
        let by = waker.map_or(String::new(), |it| format!(", by task {it}"));
        let name = task_name(thread, Some(task));
        self.note(format_args!("{name} is {how} here{by}"));
        self.arrived(None)
    }
}
