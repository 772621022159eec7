//! What woke the future in a `block_on`. It has no task around it, and each executor has a waker of
//! its own for it. So that waker is read from the `Context` that the future is being polled with.

use reprise_abi::{Address, Gpr, Moment};
use reprise_runtimes::executors;
use reprise_symbols::{Frame, Program};

use super::history::History;
use super::parts::{behind, number, target};
use super::snapshot::with_variable;
use crate::error::refuse;
use crate::process::{Filter, Scan};
use crate::stack::name;
use crate::{Direction, Result, Session};

/// A `block_on` that is polling the user's code, by indices into the selected thread's frames.
#[derive(Clone, Copy)]
pub struct Root {
    /// The user's outermost frame inside it.
    polled: usize,
    /// The library's outermost frame of it.
    host: usize,
}

/// The pointer in a waker, and the functions that wake with it.
struct Waker {
    data: u64,
    functions: Vec<Address>,
}

impl Session {
    /// The innermost one around the user's code, unless that is in a task of `history` first.
    pub(super) fn present_root(&self, history: Option<&History>) -> Option<Root> {
        let frames = self.frames();
        let is_host =
            |it: &Frame| !it.place.is_user && executors::root_variables(name(it)).is_some();
        let is_in_task = |it: &Frame| history.is_some_and(|history| history.is_polling(it));
        let first = frames.iter().position(|it| it.place.is_user)?;
        let edge = first
            + frames[first..]
                .iter()
                .position(|it| is_host(it) || is_in_task(it))?;
        (!is_in_task(&frames[edge])).then_some(())?;
        let run = (edge..frames.len()).take_while(|&it| !frames[it].place.is_user);
        Some(Root {
            polled: frames[..edge].iter().rposition(|it| it.place.is_user)?,
            host: run.filter(|&it| is_host(&frames[it])).last()?,
        })
    }

    /// The first wake since its last poll began, or else the call of `block_on`.
    pub(super) fn wake_of_root(&mut self, root: Root) -> Result<(Moment, &'static str)> {
        const UNKNOWN: &str = "what woke the future of this `block_on` is not known in this build";
        let (now, thread) = (self.position().moment, self.thread());
        self.process.jump(now)?;
        let frames = &self.frames()[root.polled..=root.host];
        let waker = frames.iter().find_map(|it| self.waker_in(it));
        let (Some(waker), Some(cfa), false) = (waker, frames[0].cfa, frames[0].is_inlined) else {
            refuse!("{UNKNOWN}");
        };
        let entry = frames[0].scope.function();
        let Some(start) = self.end_of_frame(thread, root.host, Direction::Backward)? else {
            refuse!("{UNKNOWN}");
        };

        // Each poll with its first two arguments, since one function may poll several futures.
        let (mut polls, mut wakes) = (Vec::new(), Vec::new());
        let filter = Filter::at(waker.functions.iter().copied().chain([entry]));
        self.process
            .scan_hits(Scan::until(now).from(start), &filter, |hit| {
                let registers = hit.registers();
                if hit.moment.pc != entry {
                    wakes.extend((registers[Gpr::Rdi] == waker.data).then_some(hit.moment));
                } else if hit.thread == thread && registers.sp() + 8 == cfa {
                    polls.push((hit.moment, [Gpr::Rdi, Gpr::Rsi].map(|it| registers[it])));
                }
            })?;
        let Some((present, arguments)) = polls.pop() else {
            refuse!("{UNKNOWN}");
        };
        let Some(&(before, _)) = polls.iter().rfind(|it| it.1 == arguments) else {
            return Ok((start, "started"));
        };
        match wakes.into_iter().find(|it| (before..present).contains(it)) {
            Some(wake) => Ok((wake, "woken")),
            None => refuse!("nothing woke this future: it was polled again without a wake"),
        }
    }

    fn waker_in(&self, frame: &Frame) -> Option<Waker> {
        let program = self.program();
        executors::CONTEXT_VARIABLES.into_iter().find_map(|name| {
            with_variable(program, self.memory(), frame, name, |cx, variable| {
                let context = match variable.ty.name.starts_with("core::task::wake::Context") {
                    true => variable,
                    false => target(cx, variable)?,
                };
                let waker = behind(cx, context, "waker")?;
                let vtable = behind(cx, waker, "vtable")?;
                let [by_value, by_reference] =
                    executors::WAKE_FIELDS.map(|it| number(cx, vtable, it));
                Some(Waker {
                    data: number(cx, waker, "data")?,
                    functions: with_copies(program, [by_value?, by_reference?].map(Address)),
                })
            })
        })
    }
}

/// A clone of a waker may have the copy of its functions that another crate has made.
fn with_copies(program: &Program, functions: [Address; 2]) -> Vec<Address> {
    let symbol = |&function: &Address| {
        let image = program.image_at(function)?;
        image.module.symbol_at(image.linked(function))
    };
    let symbols = Vec::from_iter(functions.iter().filter_map(symbol));
    let copies = program.symbols(|it| symbols.iter().any(|symbol| symbol == it));
    copies.into_iter().chain(functions).collect()
}
