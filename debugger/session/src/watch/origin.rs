//! The last write to some memory, and the moves that led up to it.

use reprise_abi::syscall::Call;
use reprise_abi::{AddressRange, ThreadId};
use reprise_replayer::Write;
use reprise_slicer::{Follow, Input};
use reprise_symbols::Place;
use reprise_words as words;

use crate::process::{Filter, Process, Scan};
use crate::stack::users_place;
use crate::watcher::{Content, Target};
use crate::{CaveatKind, Change, Error, Position, Result, Session};

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Origin {
    /// What wrote it.
    pub writer: Writer,
    /// What that write did to the value, unless it has been copied since.
    #[serde(flatten)]
    pub change: Option<Change>,
    /// The moments of the [`Self::path`].
    pub copies: Vec<Position>,
    /// The lines that have moved it since, latest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<Move>,
}

/// A line that moved a value.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Move {
    /// Just before it did.
    pub moment: Position,
    /// Who ran it.
    pub thread: ThreadId,
    /// Where it is.
    #[serde(flatten)]
    pub place: Place,
}

/// What makes a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// The instruction at which the session stands.
    Instruction,
    /// The kernel, in this call.
    Kernel(Call),
    /// The delivery of a signal, or another process.
    Outside,
}

impl serde::Serialize for Writer {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(match self {
            Self::Instruction => "program",
            Self::Kernel(_) => "kernel",
            Self::Outside => "outside",
        })
    }
}

impl Session {
    /// Goes to just before the last write to an expression's memory. With `follow`, a write that
    /// only copies is traced further, to where the value was computed or read in.
    pub fn goto_origin(&mut self, expression: &str, follow: bool) -> Result<Origin> {
        let target = self.unbounded_target(expression)?;
        let present = target.text(&self.process);
        let is_there = target.content(&self.process, self.thread()) == Content::Value;
        let points_out = is_there && target.points_out(&self.process);
        let (ranges, is_variant) = match follow {
            true => target.place.telling_bytes(self.memory()),
            false if is_there => (target.significant_bytes(self.memory()), false),
            false => (vec![target.range()], false),
        };
        self.attempt(|session| {
            let write = session.process.last_write_to(&ranges)?;
            let write = write.ok_or_else(|| Error::NeverWritten(expression.into()))?;
            if follow
                && !write.is_from_outside
                && let Some(origin) = session.follow_moves(write, &ranges, is_variant)?
            {
                return Ok(origin);
            }
            let origin = session.goto_assignment(write, &target)?;
            if points_out && origin.change.as_ref().is_some_and(|it| it.new != present) {
                session.note_later_write(expression, &target)?;
            }
            Ok(origin)
        })
    }

    /// Says where the memory that a target points to was last written. It moves the replay.
    fn note_later_write(&mut self, expression: &str, target: &Target) -> Result<()> {
        let process = &mut self.process;
        process.jump(target.asked_at)?;
        let (_, shown) = target.place.observe(process.replay.memory());
        if let Some(write) = process.last_write_to(&shown)? {
            let (place, moment) = (users_place(&process.places()), write.moment);
            let line = place.file.as_deref().map(words::path).zip(place.line);
            let at = line.map_or(String::new(), |(file, line)| format!(" at {file}:{line}"));
            let text = format!(
                "what `{expression}` points to is changed again later{at}; \
                 `goto {moment}` goes there"
            );
            process.add_caveat(CaveatKind::Lost, text);
        }
        Ok(())
    }

    fn goto_assignment(&mut self, write: Write, target: &Target) -> Result<Origin> {
        let process = &mut self.process;
        let (write, change) = process.last_change(write, target)?;
        process.jump(write.moment)?;
        let writer = match process.next_instruction().mnemonic() {
            _ if !write.is_from_outside => Writer::Instruction,
            iced_x86::Mnemonic::Syscall if !write.is_from_process => {
                Writer::Kernel(Call::from_registers(process.replay.registers()))
            }
            _ => Writer::Outside,
        };
        self.arrive(write.moment.into())?;
        Ok(Origin {
            writer,
            change,
            copies: Vec::new(),
            path: Vec::new(),
        })
    }

    /// Goes to where the value that `write` puts into `ranges` was made, unless that is by this write.
    fn follow_moves(
        &mut self,
        write: Write,
        ranges: &[AddressRange],
        is_variant: bool,
    ) -> Result<Option<Origin>> {
        let mut written = ranges.iter().filter_map(|it| it.intersect(write.range));
        let byte = AddressRange::sized(written.next().unwrap_or(write.range).start, 1);
        self.process.run_to_write(byte)?;
        let end = self.process.replay.moment().min(self.position().moment);
        let mut walked = self.new_walk(if is_variant {
            Follow::Variant
        } else {
            Follow::Moves
        });
        walked.walk.ask_memory(byte, walked.walk.question(0));
        self.walk_back(&mut walked, end)?;

        let Some((made, moves)) = walked.walk.path.split_last() else {
            return Ok(None);
        };
        if moves.is_empty() && made.instance.moment == write.moment {
            return Ok(None);
        }
        let moved = |it: &reprise_slicer::Move| Move {
            moment: it.instance.moment.into(),
            thread: it.instance.thread,
            place: it.line.map(|it| walked.code.place(it)).unwrap_or_default(),
        };
        let mut path = Vec::from_iter(moves.iter().map(moved));
        if path.is_empty() {
            path.push(Move {
                moment: write.moment.into(),
                ..moved(made)
            });
        }
        self.goto(made.instance.moment.into())?;
        Ok(Some(Origin {
            writer: match made.instance.input {
                Some(Input::Byte(..)) => {
                    Writer::Kernel(Call::from_registers(self.process.replay.registers()))
                }
                Some(_) => Writer::Outside,
                None => Writer::Instruction,
            },
            change: None,
            copies: path.iter().map(|it| it.moment).collect(),
            path,
        }))
    }
}

impl Process {
    /// The assignment that `write` is a part of, by its first write. One that only moves the value's
    /// buffer gives way to the one before.
    fn last_change(
        &mut self,
        mut write: Write,
        target: &Target,
    ) -> Result<(Write, Option<Change>)> {
        loop {
            let Some(assignment) = target.assignment(self, write)? else {
                return Ok((write, None));
            };
            let change = target.change(self, &assignment)?;
            self.seek(assignment.first)?;
            let is_idle = assignment.is_change
                && change.old == change.new
                && !assignment.is_news(&change.old);
            let ranges = target.significant_bytes(self.replay.memory());
            match is_idle.then(|| self.last_write_to(&ranges)).transpose()? {
                Some(Some(earlier)) => write = earlier,
                _ => return Ok((assignment.write, Some(change))),
            }
        }
    }

    /// Goes to the last write to any of `range` before the present, if there is one.
    pub(crate) fn last_write(&mut self, range: AddressRange) -> Result<Option<Write>> {
        self.last_write_to(&[range])
    }

    fn last_write_to(&mut self, ranges: &[AddressRange]) -> Result<Option<Write>> {
        let origin = self.replay.moment();
        let filter = Filter {
            watches: ranges.into(),
            ..Filter::at([])
        };
        self.watch(&filter.watches);
        let found = self.scan_backward(None, |process, until| {
            if process.never_writes(ranges, until, origin)? {
                return Ok(None);
            }
            let mut last = None;
            process.scan_all(Scan::until(until), &filter, |process| {
                let past = process.replay.writes().filter(|it| it.moment < origin);
                last = past.last().or(last);
            })?;
            Ok(last)
        })?;
        found
            .map(|write| self.seek(write.moment).map(|()| write))
            .transpose()
    }
}
