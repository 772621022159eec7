//! Every value that some memory has held, while it belongs to one variable or allocation.

use reprise_abi::{Moment, ThreadId};
use reprise_replayer::Write;
use reprise_symbols::Place;
use reprise_values::Style;

use super::lifetime::is_allocator;
use crate::print::{Partial, Tracepoints};
use crate::process::Process;
use crate::routes::{Route, Routes};
use crate::stack::{places_up_to_user, users_place};
use crate::watcher::{ChangingWrite, Target, Watcher};
use crate::{Result, Session, ThreadName};

/// A value, and the write that made it.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Assignment {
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

impl Session {
    /// Hands `sink` each value that an expression's memory takes, and says when that is freed. The
    /// session stays where it is.
    pub fn history(
        &mut self,
        expression: &str,
        mut sink: impl FnMut(Vec<Assignment>) -> Result<()>,
    ) -> Result<Option<Moment>> {
        let now = self.position().moment;
        self.attempt(|session| {
            let mut target = session.target(expression, true)?;
            let (process, address) = (&mut session.process, target.range().start);
            if let Some((birth, death)) = target.life() {
                process.jump(birth)?;
                return process
                    .list_values(&target, Some(death), &mut sink)
                    .map(|()| None);
            }
            let stays = process.stays(address, now)?;
            for stay in &stays {
                target.place = target.place.moved_to(stay.address);
                process.jump(stay.since.unwrap_or(process.replay.first_moment()))?;
                // What is there from the start, as a static is, has a value that no write made.
                if let (None, (Some(_), text)) = (stay.since, target.read(process)) {
                    sink(vec![Assignment {
                        moment: process.replay.moment(),
                        thread: process.replay.thread(),
                        name: ThreadName::default(),
                        task: None,
                        place: Place::default(),
                        text,
                    }])?;
                }
                process.list_values(&target, stay.until, &mut sink)?;
            }
            Ok(stays.last().and_then(|it| it.until))
        })
    }
}

impl Process {
    /// Hands `sink` each value that a target takes from now on.
    fn list_values(
        &mut self,
        target: &Target,
        until: Option<Moment>,
        sink: &mut impl FnMut(Vec<Assignment>) -> Result<()>,
    ) -> Result<()> {
        let mut assignments = Assignments::default();
        let mut watcher = Watcher::new(vec![target.clone()], true);
        let mut tracepoints = Tracepoints::new(&self.lines, []);
        let mut routes = Routes::default();
        loop {
            let was_alive = target.is_alive(self);
            let (changing_writes, _) = watcher.advance(self, &mut tracepoints, until)?;
            let end = self.replay.moment();
            let is_alive = was_alive && target.is_alive(self);
            for changing in changing_writes {
                let known =
                    is_alive.then(|| target.entry_from_snapshots(self, &changing, &mut routes));
                let entry = match known.flatten() {
                    Some(entry) => Some(entry),
                    None => target.entry_from_replay(self, changing.write)?,
                };
                entry.into_iter().for_each(|it| assignments.enter(self, it));
            }
            self.seek(end)?;
            let is_over = !watcher.has_more(self, until);
            if is_over {
                assignments.close();
            }
            sink(std::mem::take(&mut assignments.done))?;
            if is_over {
                return Ok(());
            }
        }
    }
}

/// A write that has changed the value.
struct Entry {
    write: Write,
    author: Author,
    /// The new value.
    text: String,
}

/// The code that makes a write.
#[derive(Clone)]
struct Author {
    place: Place,
    is_allocator: bool,
}

impl Author {
    /// Takes the stack, up to the user's code.
    fn of(places: &[Place]) -> Self {
        Self {
            place: users_place(places),
            is_allocator: places.iter().any(is_allocator),
        }
    }
}

impl Target {
    /// `None` if it takes memory that was not copied, as the text of a `String` does.
    fn entry_from_snapshots(
        &self,
        process: &Process,
        changing: &ChangingWrite,
        routes: &mut Routes<Author>,
    ) -> Option<Entry> {
        let (before, after) = (changing.before.as_ref()?, changing.after.as_ref()?);
        let value = Partial::new(&after.memory);
        let text = self.place.print(&value, Style::BRIEF);
        value.sufficed().then_some(())?;

        let (epoch, registers) = (process.lines.epoch.get(), &before.registers);
        if routes.find(epoch, registers, &&before.memory).is_none() {
            let stack = Partial::new(&before.memory);
            let author =
                |frames: &mut dyn Iterator<Item = _>| Author::of(&places_up_to_user(frames));
            let route = Route::follow(process.program(), registers, &stack, author);
            (route.finding.place.is_user || stack.sufficed())
                .then(|| routes.add(epoch, registers, route));
        }
        Some(Entry {
            write: changing.write,
            author: routes.find(epoch, registers, &&before.memory)?.clone(),
            text,
        })
    }

    fn entry_from_replay(&self, process: &mut Process, write: Write) -> Result<Option<Entry>> {
        process.seek(write.moment)?;
        let author = Author::of(&process.places());
        Ok(self.apply_write(process)?.map(|change| Entry {
            write,
            author,
            text: change.new,
        }))
    }
}

/// Turns writes into values. One assignment may take several stores, and leaves one value.
#[derive(Default)]
struct Assignments {
    done: Vec<Assignment>,
    /// The assignment that may not be over, and what it has written.
    open: Option<(Assignment, Vec<Write>)>,
}

impl Assignments {
    fn enter(&mut self, process: &Process, entry: Entry) {
        let (write, author, text) = (entry.write, entry.author, entry.text);
        if self.open.is_none() && author.is_allocator {
            return;
        }
        if let Some((assignment, written)) = &mut self.open
            && !written.iter().any(|it| it.range.covers(write.range))
            && (process.continues(written, &write)
                || assignment.moment.ticks == write.moment.ticks
                    && !written.iter().any(|it| it.range.overlaps(write.range)))
        {
            written.push(write);
            assignment.text = text;
            return;
        }
        self.close();

        let assignment = Assignment {
            moment: write.moment,
            thread: write.thread,
            name: ThreadName::default(),
            task: None,
            place: author.place,
            text,
        };
        self.open = Some((assignment, vec![write]));
    }

    fn close(&mut self) {
        self.done
            .extend(self.open.take().map(|(assignment, _)| assignment));
    }
}
