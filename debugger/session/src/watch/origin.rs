//! The last write to some memory.

use reprise_abi::AddressRange;
use reprise_abi::syscall::Call;
use reprise_replayer::Write;
use reprise_values::Style;

use crate::process::{Filter, Process, Scan};
use crate::{Change, Error, Position, Result, Session};

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Origin {
    /// What wrote it.
    pub writer: Writer,
    /// What that write did to the value, unless it has been copied since.
    #[serde(flatten)]
    pub change: Option<Change>,
    /// The copies that were followed back, latest first.
    pub copies: Vec<Position>,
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
        let place = self.locate(expression)?;
        let new = self.print(expression, Style::BRIEF)?.text;
        self.attempt(|session| {
            let process = &mut session.process;
            let write = process.last_write(place.range())?;
            let write = write.ok_or_else(|| Error::NeverWritten(expression.into()))?;
            let old = place.print(process.replay.memory(), Style::BRIEF);
            let (write, copies) = match follow {
                true => process.follow_copies(write, place.range())?,
                false => (write, Vec::new()),
            };
            process.seek(write.moment)?;
            let writer = match process.next_instruction().mnemonic() {
                _ if !write.is_from_outside => Writer::Instruction,
                iced_x86::Mnemonic::Syscall if !write.is_from_process => {
                    Writer::Kernel(Call::from_registers(process.replay.registers()))
                }
                _ => Writer::Outside,
            };
            session.arrive(write.moment.into())?;
            Ok(Origin {
                writer,
                change: copies.is_empty().then_some(Change { old, new }),
                copies: copies.into_iter().map(Position::from).collect(),
            })
        })
    }
}

impl Process {
    /// Goes to the last write to any of `range` before the present, if there is one.
    pub(crate) fn last_write(&mut self, range: AddressRange) -> Result<Option<Write>> {
        let origin = self.replay.moment();
        let filter = Filter {
            watches: vec![range],
            ..Filter::at([])
        };
        self.watch(&filter.watches);
        let found = self.scan_backward(None, |process, until| {
            if process.never_writes(&[range], until, origin)? {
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
