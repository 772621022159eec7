//! Every value that some memory has held, while it belongs to one variable or allocation.

use reprise_abi::{Moment, ThreadId};
use reprise_symbols::{Frame, Place};
use reprise_values::Style;

use crate::print::{Partial, Tracepoints};
use crate::process::Process;
use crate::routes::{Route, Routes};
use crate::stack::places_up_to_user;
use crate::watcher::{Assignment, Author, ChangingWrite, ReturnProbes, Target, Watcher};
use crate::{Result, Session, ThreadName};

/// A value, and the write that made it.
#[derive(Clone, Debug, serde::Serialize)]
pub struct HeldValue {
    /// Just before the write.
    #[serde(serialize_with = "crate::caveat::as_text")]
    pub moment: Moment,
    /// Who made it.
    pub thread: ThreadId,
    /// What that thread is called. Only the commands that list fill it in.
    #[serde(flatten)]
    pub name: ThreadName,
    /// The async task that the thread was polling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<usize>,
    /// Where: in the user's code, if any is on the stack.
    #[serde(flatten)]
    pub place: Place,
    /// The value, as `{:?}` shows it.
    pub text: String,
}

type Sink<'a> = &'a mut dyn FnMut(Vec<HeldValue>) -> Result<()>;

impl Session {
    /// Hands `sink` each value that an expression's memory takes, and says when that is freed. The
    /// session stays where it is.
    pub fn history(
        &mut self,
        expression: &str,
        mut sink: impl FnMut(Vec<HeldValue>) -> Result<()>,
    ) -> Result<Option<Moment>> {
        self.attempt(|session| {
            let target = session.target(expression, true)?;
            let process = &mut session.process;
            target.add_caveat_if_optimised(process);
            let whole_run = process.replay.first_moment()..=process.replay.last_moment();
            let stays = process.stays(&target, whole_run)?;
            for stay in &stays {
                process.jump(stay.since.unwrap_or(process.replay.first_moment()))?;
                History::new(stay).list(process, &mut sink)?;
            }
            let last = stays.last().filter(|it| it.owner.is_none());
            Ok(last.and_then(|it| it.until))
        })
    }
}

/// Turns the writes to a target into its values.
struct History<'a> {
    target: &'a Target,
    authors: Routes<Author>,
    returns: ReturnProbes,
    /// The latest assignment, which may not be over.
    open: Option<Assignment>,
    /// The latest value that has been listed, and those that the sink has yet to get.
    listed: String,
    done: Vec<HeldValue>,
}

impl<'a> History<'a> {
    fn new(target: &'a Target) -> Self {
        Self {
            target,
            authors: Routes::default(),
            returns: ReturnProbes::default(),
            open: None,
            listed: String::new(),
            done: Vec::new(),
        }
    }

    /// Hands `sink` each value that the target takes from now on.
    fn list(mut self, process: &mut Process, sink: Sink<'_>) -> Result<()> {
        let (target, until) = (self.target, self.target.until);
        // What is there from the start, as a static is, has a value that no write made.
        if target.since.is_none() && target.owner.is_none() && target.bytes(process).is_some() {
            let (now, thread) = (process.replay.moment(), process.replay.thread());
            self.add(now, thread, Place::default(), target.text(process));
        }
        let mut watcher = Watcher::new(vec![target.clone()], true);
        let mut tracepoints = Tracepoints::new(&process.lines, []);
        loop {
            let was_alive = target.is_alive(process);
            let (changing_writes, _) = watcher.advance(process, &mut tracepoints, until)?;
            let end = process.replay.moment();
            let is_alive = was_alive && target.is_alive(process);
            for changing in changing_writes {
                if (self.open.as_ref()).is_some_and(|it| changing.write.moment <= it.last) {
                    continue;
                }
                let noted = is_alive.then(|| self.noted(process, &changing)).flatten();
                match noted {
                    Some(part) => self.enter(part),
                    None => self.replay(process, &changing)?,
                }
            }
            process.seek(end)?;
            let is_over = !watcher.has_more(process, until);
            if is_over {
                self.close();
            }
            sink(std::mem::take(&mut self.done))?;
            if is_over {
                return Ok(());
            }
        }
    }

    /// What a write has done, if its snapshots tell. They lack what the value points to.
    fn noted(&self, process: &Process, changing: &ChangingWrite) -> Option<Assignment> {
        let (before, after) = (changing.before.as_ref()?, changing.after.as_ref()?);
        let (epoch, write) = (process.lines.epoch.get(), changing.write);
        let author = (self.authors).find(epoch, &before.registers, &&before.memory)?;
        (!self.target.waits_for_return(write, author)).then_some(())?;
        let value = Partial::new(&after.memory);
        let text = self.target.place.print(&value, Style::BRIEF);
        (value.sufficed()).then(|| Assignment::new(write, author.clone(), text, changing.is_change))
    }

    /// Goes to a write, to see what it does.
    fn replay(&mut self, process: &mut Process, changing: &ChangingWrite) -> Result<()> {
        process.seek(changing.write.moment)?;
        if !self.target.is_alive(process) {
            return Ok(());
        }
        let (registers, memory) = (process.replay.registers(), process.replay.memory());
        let epoch = process.lines.epoch.get();
        let known = self.authors.find(epoch, registers, memory).cloned();
        let author = known.unwrap_or_else(|| {
            let author = self.target.author(process);
            let find = |frames: &mut dyn Iterator<Item = Frame>| {
                places_up_to_user(frames);
                author.clone()
            };
            let route = Route::follow(process.program(), registers, memory, find);
            self.authors.add(epoch, registers, route);
            author
        });
        let part = (self.target).apply(process, changing.write, author, &mut self.returns)?;
        self.enter(part);
        Ok(())
    }

    fn enter(&mut self, part: Assignment) {
        match &mut self.open {
            Some(open) if open.is_continued_by(part.write, &part.author) => open.extend(part),
            _ => {
                self.close();
                self.open = Some(part);
            }
        }
    }

    fn close(&mut self) {
        if let Some(it) = self.open.take().filter(|it| it.is_news(&self.listed)) {
            self.add(it.write.moment, it.write.thread, it.author.place, it.text);
        }
    }

    fn add(&mut self, moment: Moment, thread: ThreadId, place: Place, text: String) {
        self.listed.clone_from(&text);
        self.done.push(HeldValue {
            moment,
            thread,
            name: ThreadName::default(),
            task: None,
            place,
            text,
        });
    }
}
