//! Telling which writes make up one assignment. Between them the value is half written.
//!
//! The stores of one statement are one assignment, and so are all that one call into a library makes.

use reprise_abi::{Address, AddressRange, Moment, Ticks};
use reprise_replayer::Write;

use super::author::{Author, Means, OpenCall, ReturnProbes};
use super::target::{Target, is_opaque};
use crate::Result;
use crate::process::Process;

/// The most ticks between a statement's stores and the copies that it makes by a call.
const NEAR: u64 = 4;
/// A call that has written nothing for this many ticks is taken to be doing something else.
const LONGEST_PAUSE: u64 = 1 << 20;

/// The writes that take a target from one whole value to the next.
pub(crate) struct Assignment {
    /// The first that changes anything, and its author.
    pub write: Write,
    pub author: Author,
    /// The moments of the very first and of the last.
    pub first: Moment,
    pub last: Moment,
    /// The new value, as `{:?}` shows it.
    pub text: String,
    /// Whether the memory has other bytes after it, or a value for the first time.
    pub is_change: bool,
    written: Vec<AddressRange>,
    /// For the slots of a collection, the last byte that `text` shows.
    last_shown: Option<Address>,
}

impl Assignment {
    pub fn new(write: Write, author: Author, text: String, is_change: bool) -> Self {
        Self {
            is_change: is_change || author.initialises,
            first: write.moment,
            last: write.moment,
            written: vec![write.range],
            last_shown: None,
            write,
            author,
            text,
        }
    }

    pub fn is_continued_by(&self, write: Write, author: &Author) -> bool {
        let gap = write.moment.ticks.since(self.last.ticks);
        let (own, other) = (&self.author.place, &author.place);
        let is_close = match (self.author.means, author.means) {
            _ if self.author.is_foreign != author.is_foreign => false,
            _ if self.author.initialises && (author.initialises || gap == 0) => true,
            _ if (&own.file, own.line) != (&other.file, other.line) => false,
            (Means::Store, Means::Store) => gap == 0,
            (Means::Call, _) | (_, Means::Call) => false,
            _ => gap <= NEAR,
        };
        is_close
            && write.thread == self.write.thread
            && !(write.is_from_outside || self.write.is_from_outside)
            && !self.written.iter().any(|it| it.overlaps(write.range))
    }

    pub fn extend(&mut self, next: Self) {
        if !self.is_change && next.is_change {
            (self.write, self.author, self.is_change) = (next.write, next.author, true);
        }
        next.written
            .into_iter()
            .for_each(|it| it.append_to(&mut self.written));
        (self.last, self.text, self.last_shown) = (next.last, next.text, next.last_shown);
    }

    /// Whether it leaves a value that is worth showing, after the value `old`.
    pub fn is_news(&self, old: &str) -> bool {
        let author = &self.author;
        if author.is_foreign {
            return false;
        }
        if author.initialises {
            // A slice has no value until its last slot is filled.
            let is_written = |byte| self.written.iter().any(|it| it.contains(byte));
            return self.last_shown.is_none_or(is_written);
        }
        // A library may change the bytes and keep the value, as a `Vec` does that grows its buffer.
        let may_keep_value = author.is_library && author.means != Means::Copy;
        self.is_change && !(may_keep_value && self.text == old && !is_opaque(old))
    }
}

impl Target {
    /// Whether a write may leave the value half written until its call returns.
    pub fn waits_for_return(&self, write: Write, author: &Author) -> bool {
        author.means != Means::Store && !self.is_whole(write, author)
    }

    /// The stores of a copy may overlap, and a first value would then count twice.
    fn is_whole(&self, write: Write, author: &Author) -> bool {
        let may_repeat = author.initialises && author.means != Means::Store;
        write.is_from_outside || write.range.covers(self.range()) && !may_repeat
    }

    /// Lets the write that the process stands at happen, and the rest of its call.
    pub fn apply(
        &self,
        process: &mut Process,
        write: Write,
        author: Author,
        returns: &mut ReturnProbes,
    ) -> Result<Assignment> {
        let call = self.waits_for_return(write, &author);
        let call = call.then(|| self.open_call(process, author.initialises));
        let before = self.bytes(process);
        let mut assignment = Assignment::new(write, author, String::new(), false);
        let is_over = match call.flatten() {
            Some(call) => self.finish(process, &call, &mut assignment, returns)?,
            None => false,
        };
        if !is_over {
            // What the value points to may not last, so it is read soon, and before the next write.
            process.seek(assignment.last)?;
            process.run_to_write(self.range())?;
        }
        assignment.is_change |= self.bytes(process) != before;
        assignment.text = self.text(process);
        if assignment.author.initialises && self.variable.is_none() {
            let shown = self.place.observe(process.replay.memory()).1;
            let own = shown.iter().filter_map(|it| it.intersect(self.range()));
            assignment.last_shown = own.map(|it| it.end - 1).max();
        }
        Ok(assignment)
    }

    /// Runs to a call's return, or to a write that is none of its own. Says whether either has come.
    fn finish(
        &self,
        process: &mut Process,
        call: &OpenCall,
        assignment: &mut Assignment,
        returns: &mut ReturnProbes,
    ) -> Result<bool> {
        let filter = self.filter_in_caller(call, returns.with(call.returns_to));
        let mut unchanged = self.bytes(process).filter(|_| !assignment.is_change);
        loop {
            let bound = process.at(assignment.last.ticks + LONGEST_PAUSE);
            let bound = self.until.map_or(bound, |it| it.min(bound));
            let has_more = process.run(&filter, Some(bound), 1)?;
            if (process.replay.hits()).any(|it| it.moment.pc == call.returns_to) {
                return Ok(true);
            }
            let Some(write) = process.replay.writes().next() else {
                match has_more {
                    true => continue,
                    false => return Ok(false),
                }
            };
            if write.thread == assignment.write.thread && call.is_unwound(process) {
                return Ok(false);
            }
            let places = process.program().describe(write.moment.pc);
            let is_callback =
                !assignment.author.initialises && places.iter().any(|it| self.is_own_code(it));
            if is_callback || write.is_from_outside || write.thread != assignment.write.thread {
                return Ok(true);
            }
            unchanged = unchanged.filter(|it| Some(it) == self.bytes(process).as_ref());
            if unchanged.is_some() {
                assignment.write = write;
            }
            assignment.last = write.moment;
            write.range.append_to(&mut assignment.written);
        }
    }

    /// The assignment that a write is a part of, unless the memory is another's then.
    pub fn assignment(&self, process: &mut Process, write: Write) -> Result<Option<Assignment>> {
        process.seek(write.moment)?;
        if !self.is_alive(process) {
            return Ok(None);
        }
        let (author, returns) = (self.author(process), &mut ReturnProbes::default());
        if !self.is_whole(write, &author) {
            let start = match self.open_call(process, author.initialises) {
                Some(call) => self.start_of(process, &call)?,
                None => write.moment,
            };
            // The loop that fills an array takes a tick for each element.
            let reach = 4 * NEAR + self.range().len() * u64::from(author.initialises);
            process.watch(&[self.range()]);
            process.seek_near(Ticks(start.ticks.0.saturating_sub(reach)))?;
            let found = self.run_through(process, write, returns)?;
            if let Some(found) = found.filter(|it| (it.first..=it.last).contains(&write.moment)) {
                return Ok(Some(found));
            }
            process.seek(write.moment)?;
        }
        self.apply(process, write, author, returns).map(Some)
    }

    /// Runs through the assignments up to that of `write`, and gives the last.
    fn run_through(
        &self,
        process: &mut Process,
        write: Write,
        returns: &mut ReturnProbes,
    ) -> Result<Option<Assignment>> {
        let (mut open, mut passed) = (None::<Assignment>, process.replay.moment());
        loop {
            let bound = process.at(passed.max(write.moment).ticks + NEAR + 1);
            let Some(next) = process.next_write(self.range(), passed, bound)? else {
                return Ok(open);
            };
            passed = next.moment;
            if !self.is_alive(process) {
                continue;
            }
            let author = self.author(process);
            let is_continued = (open.as_ref()).is_some_and(|it| it.is_continued_by(next, &author));
            if !is_continued && next.moment > write.moment {
                return Ok(open);
            }
            let part = self.apply(process, next, author, returns)?;
            passed = part.last;
            match &mut open {
                Some(open) if is_continued => open.extend(part),
                _ => open = Some(part),
            }
        }
    }
}
