//! The commands about async tasks.

use reprise_words as words;

use super::Reply;
use crate::{Caveat, CaveatKind, Direction, Result, Session};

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

    pub(super) fn list_cancellations(&mut self) -> Result<Reply> {
        let hits = self.cancellations()?;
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
        let (task, how) = self.undoably(Self::goto_wake)?;
        self.note(format_args!("task {task} is {how} here"));
        self.arrived(None)
    }
}
