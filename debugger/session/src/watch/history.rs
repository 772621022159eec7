//! Every value that some memory has held, while it belongs to one variable or allocation.

use reprise_abi::{Address, AddressRange, Gpr, Memory, Moment, ThreadId};
use reprise_replayer::Write;
use reprise_runtimes::glibc::{self, SIZE_WORD};
use reprise_symbols::Place;
use reprise_values::Style;

use crate::print::{Partial, Tracepoints};
use crate::process::{Filter, Process, Scan};
use crate::routes::{Route, Routes};
use crate::stack::{places_up_to_user, users_place};
use crate::watcher::{ChangingWrite, Target, Watcher};
use crate::{Caveat, Error, Result, Session, lines};

/// A value, and the write that made it.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Assignment {
    /// Just before the write.
    #[serde(serialize_with = "crate::caveat::as_text")]
    pub moment: Moment,
    /// Who made it.
    pub thread: ThreadId,
    /// Where: in the user's code, if any is on the stack.
    #[serde(flatten)]
    pub place: Place,
    /// The value, as `{:?}` shows it.
    pub text: String,
}

/// The life of the heap block that holds a value. A history leaves out the writes before and after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AllocationLifetime {
    /// The last time before the present that it was freed or reallocated.
    pub since: Option<Moment>,
    /// The first time after.
    pub until: Option<Moment>,
}

impl Session {
    /// Hands `sink` each value that an expression's memory takes. The session stays where it is.
    pub fn history<E: From<Error>>(
        &mut self,
        expression: &str,
        mut sink: impl FnMut(Vec<Assignment>) -> Result<(), E>,
    ) -> Result<AllocationLifetime, E> {
        let now = self.position().moment;
        self.attempt(|session| {
            let target = session.target(expression, true)?;
            let process = &mut session.process;
            let lifetime = match target.owner.is_some() {
                true => AllocationLifetime::default(),
                false => process.lifetime(target.range().start, now)?,
            };
            let (birth, death) = target.life().unzip();
            let until = lifetime.until.or(death);
            // What is there from the start, as a static is, has a value that no write made.
            let has_initial_value = target.owner.is_none() && lifetime.since.is_none();
            let since = lifetime.since.or(birth);
            process.jump(since.unwrap_or(process.replay.first_moment()))?;

            let mut assignments = Assignments::default();
            if let (true, (Some(_), text)) = (has_initial_value, target.read(process)) {
                assignments.done.push(Assignment {
                    moment: process.replay.moment(),
                    thread: process.replay.thread(),
                    place: Place::default(),
                    text,
                });
            }
            let mut watcher = Watcher::new(vec![target.clone()], true);
            let mut tracepoints = Tracepoints::new(&process.lines, []);
            let mut routes = Routes::default();
            loop {
                let was_alive = target.is_alive(process);
                let (changing_writes, _) = watcher.advance(process, &mut tracepoints, until)?;
                let end = process.replay.moment();
                let is_alive = was_alive && target.is_alive(process);
                for changing in changing_writes {
                    let known = is_alive
                        .then(|| target.entry_from_snapshots(process, &changing, &mut routes));
                    let entry = match known.flatten() {
                        Some(entry) => Some(entry),
                        None => target.entry_from_replay(process, changing.write)?,
                    };
                    entry.into_iter().for_each(|entry| assignments.enter(entry));
                }
                process.seek(end)?;
                let is_over = !watcher.has_more(process, until);
                if is_over {
                    assignments.close();
                }

                let outcome = sink(std::mem::take(&mut assignments.done));
                if is_over || outcome.is_err() {
                    return Ok(outcome.map(|()| lifetime));
                }
            }
        })?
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
    open: Option<(Assignment, Vec<AddressRange>)>,
}

impl Assignments {
    fn enter(&mut self, entry: Entry) {
        let (write, author, text) = (entry.write, entry.author, entry.text);
        if self.open.is_none() && author.is_allocator {
            return;
        }
        if let Some((assignment, written)) = &mut self.open
            && assignment.moment.ticks == write.moment.ticks
            && !written.iter().any(|it| it.overlaps(write.range))
        {
            written.push(write.range);
            assignment.text = text;
            return;
        }
        self.close();

        let assignment = Assignment {
            moment: write.moment,
            thread: write.thread,
            place: author.place,
            text,
        };
        self.open = Some((assignment, vec![write.range]));
    }

    fn close(&mut self) {
        self.done
            .extend(self.open.take().map(|(assignment, _)| assignment));
    }
}

/// Until it hands a block out, the C library keeps its own notes there.
fn is_allocator(place: &Place) -> bool {
    let name = place.function.as_deref().unwrap_or_default();
    let is_entry = glibc::HEAP_WRITERS.iter().any(|it| name.ends_with(it));
    is_entry && !place.is_user && !name.contains("::")
}

impl Process {
    /// Looks for the calls of the C library that give up the block which holds `address`.
    fn lifetime(&mut self, address: Address, now: Moment) -> Result<AllocationLifetime> {
        let probe = |at| lines::copying(at, Gpr::Rdi, -(SIZE_WORD as i64), SIZE_WORD as u16);
        let mut lifetime = AllocationLifetime::default();
        if self.program().symbol(glibc::SIGNATURE).is_none() {
            return Ok(lifetime);
        }
        let entries = glibc::RELEASE_BLOCK.map(|name| {
            let entry = self.program().symbol(name);
            (self.monitor).add_caveats(entry.is_none().then(|| Caveat::missing(glibc::NAME, name)));
            entry
        });
        let filter = Filter::new(lines::fixed(entries.into_iter().flatten().map(probe)));
        let layout = probe(Address::NULL);
        let scan = Scan::until(None).from(self.replay.first_moment());
        self.scan(scan, &filter, |process, _| {
            for hit in process.replay.hits() {
                let block = Address(hit.registers()[Gpr::Rdi]);
                let header = hit.record.memory(&layout).read_u64(block - SIZE_WORD);
                let size = header.unwrap_or(0) & !glibc::SIZE_FLAGS;
                if AddressRange::sized(block, size.saturating_sub(SIZE_WORD)).contains(address) {
                    match hit.moment < now {
                        true => lifetime.since = Some(hit.moment),
                        false => lifetime.until = lifetime.until.or(Some(hit.moment)),
                    }
                }
            }
            Ok(lifetime.until.into())
        })?;
        Ok(lifetime)
    }
}
