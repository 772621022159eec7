//! The futures that were dropped halfway. Whatever the executor, that is a call of the drop glue of
//! `async` code while its state is one in which it waits.

use reprise_abi::{Address, AddressRange, Gpr, Moment, ThreadId};
use reprise_expr::Observed;
use reprise_replayer::Probe;
use reprise_runtimes::stdlib;
use reprise_symbols::registers::Known;
use reprise_symbols::{Frame, Place, Program};
use reprise_values::Style;
use reprise_values::layout::Kind;
use reprise_values::value::{Context, Value};
use reprise_values::variables::is_future;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::functions::{self, OwnedType};
use super::futures::{Reader, state_of};
use super::history::{History, task_functions};
use crate::process::{Filter, Process, Scan};
use crate::stack::users_place;
use crate::{CaveatKind, Result, Session, ThreadName, limits, lines};

/// A future of the user's that was dropped after it had begun, and before it ended.
#[derive(Clone, Debug, Serialize)]
pub struct Cancellation {
    /// The start of the drop.
    #[serde(serialize_with = "crate::caveat::as_text")]
    pub moment: Moment,
    /// The thread that dropped it.
    pub thread: ThreadId,
    /// What that thread is called. Only the commands that list fill it in.
    #[serde(flatten)]
    pub name: ThreadName,
    /// The task that this was in, if any.
    pub task: Option<usize>,
    /// Its function, and the `.await` where it stood.
    #[serde(flatten)]
    pub place: Place,
    /// The user's line that dropped it, or that aborted its task.
    pub by: Option<Place>,
    /// How that came about.
    pub cause: CancellationCause,
}

/// How a future came to be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CancellationCause {
    /// Its owner dropped it, as a `select!` or a timeout does.
    Drop,
    /// Its task was aborted.
    Abort,
    /// Its task was still waiting when the runtime was dropped.
    Shutdown,
}

impl Session {
    /// All those of the present process, in order. An outer future comes before those that it awaits.
    pub fn cancellations(&mut self) -> Result<Vec<Cancellation>> {
        self.depend_on_whole_run();
        self.attempt(|session| {
            let found = session.process.unfinished_drops(None)?;
            session.with_causes(found)
        })
    }

    /// The last `most` before `end`, in a program that has tasks. The replay may move.
    pub(crate) fn last_cancellations(
        &mut self,
        end: Moment,
        most: usize,
    ) -> Result<Vec<Cancellation>> {
        if task_functions(self.program()).is_empty() {
            return Ok(Vec::new());
        }
        let mut found = self.process.unfinished_drops(Some(end))?;
        self.with_causes(found.split_off(found.len().saturating_sub(most)))
    }

    fn with_causes(&mut self, mut found: Vec<Cancellation>) -> Result<Vec<Cancellation>> {
        if let Some(last) = found.last() {
            let history = self.task_history(Some(last.moment))?;
            for cancellation in &mut found {
                self.process.add_cause(cancellation, &history)?;
            }
        }
        Ok(found)
    }
}

impl Process {
    /// At a cancellation, each variable of the future with the memory outside that it leads to.
    pub(crate) fn reach_of_dropped_future(&self) -> Vec<(String, Vec<AddressRange>)> {
        let (program, registers) = (self.program(), self.replay.registers());
        let (address, mut variables) = (Address(registers[Gpr::Rdi]), Vec::new());
        let observed = Observed::new(self.replay.memory());
        let cx = Context::new(program, Known::NONE, &observed);
        if let Some(ty) = dropped_type(program, registers.pc)
            && let future = ty.at(address)
            && let Some(state) = state_of(&cx, future)
            && let Some(point) = Reader::default().point(&cx, future)
        {
            let own = AddressRange::sized(address, future.ty.size);
            point.fields(&cx, future, state, |cx, _, saved| {
                observed.take();
                Style {
                    limit: 1 << 12,
                    ..Style::FULL
                }
                .text(cx, Value::Object(saved.object));
                let outside = observed.take().into_iter().filter(|it| !it.overlaps(own));
                variables.push((saved.name.into(), outside.collect()));
            });
        }
        variables
    }

    fn unfinished_drops(&mut self, until: Option<Moment>) -> Result<Vec<Cancellation>> {
        let program = self.program().clone();
        let glue = drop_glue(&program);
        if !functions::is_debug_build(&program) {
            let text = "only a debug build shows every future that is dropped";
            self.add_caveat(CaveatKind::Lost, text);
        }
        let filter = Filter::new(lines::fixed(glue.values().map(|(probe, _)| probe.clone())));
        let (mut found, mut reader) = (Vec::new(), Reader::default());
        let scan = Scan::until(until).from(self.replay.first_moment());
        let is_cut = self.scan(scan, &filter, |process, _| {
            for hit in process.replay.hits() {
                let (probe, future) = &glue[&hit.moment.pc];
                let memory = hit.record.memory(probe);
                let cx = Context::new(&program, Known::NONE, &memory);
                let point = reader.point(&cx, future.at(Address(hit.registers()[Gpr::Rdi])));
                found.extend(point.filter(|it| it.place.is_user).map(|it| Cancellation {
                    moment: hit.moment,
                    thread: hit.thread,
                    name: ThreadName::default(),
                    task: None,
                    place: it.place.clone(),
                    by: None,
                    cause: CancellationCause::Drop,
                }));
            }
            Ok((found.len() > limits::CANCELLATIONS).then_some(()).into())
        })?;
        if is_cut.is_some() {
            found.truncate(limits::CANCELLATIONS);
            let text = format!("only the first {} cancellations are listed", found.len());
            self.add_caveat(CaveatKind::Limit, text);
        }
        Ok(found)
    }

    fn add_cause(&mut self, cancellation: &mut Cancellation, history: &History) -> Result<()> {
        let Cancellation { moment, thread, .. } = *cancellation;
        self.seek(moment)?;
        let frames = self.frames(thread).unwrap_or_default();
        let users = |frames: &[Frame]| {
            Some(users_place(frames.iter().map(|it| &it.place))).filter(|it| it.is_user)
        };
        let poll = frames.iter().position(|it| history.is_polling(it));
        cancellation.task = history.task_at(thread, moment);
        cancellation.by = users(&frames[..poll.unwrap_or(frames.len())]);
        let record = cancellation.task.and_then(|it| history.get(it));
        let Some(record) = record.filter(|_| cancellation.by.is_none()) else {
            return Ok(());
        };
        let last = record.polls_until(moment).last();
        if last.is_none_or(|it| it.end.is_some_and(|end| end < moment)) {
            (cancellation.cause, cancellation.by) = (CancellationCause::Shutdown, users(&frames));
        } else if let Some(abort) = record.aborted.filter(|&it| it < moment) {
            self.seek(abort)?;
            cancellation.cause = CancellationCause::Abort;
            cancellation.by = self.places().pop().filter(|it| it.is_user);
        }
        Ok(())
    }
}

fn dropped_type(program: &Program, glue: Address) -> Option<OwnedType> {
    functions::type_in(program, glue, |it| it.name().as_deref() == Some("T"))
}

/// The functions that drop `async` code, each with a probe that copies the state, and the type.
fn drop_glue(program: &Program) -> FxHashMap<Address, (Probe, OwnedType)> {
    let of_closure = |path: &str| stdlib::is_drop_glue(path) && path.contains("{closure");
    let glue = program.symbols(of_closure).into_iter().filter_map(|entry| {
        let future = dropped_type(program, entry)?;
        let tag = match future.get().kind() {
            Kind::Enum(states) if is_future(future.get()) => states.tag?,
            _ => return None,
        };
        let probe = lines::copying(entry, Gpr::Rdi, tag.offset as i64, tag.size.into());
        Some((entry, (probe, future)))
    });
    glue.collect()
}
