//! How a run fails, in terms that hold from one run to another.

use std::cell::Cell;

use reprise_abi::{Address, Gpr, ThreadId};
use reprise_replayer::{Probes, Replay};
use reprise_runtimes::stdlib;
use reprise_symbols::{Place, Program};

use crate::stack::places_up_to_user;
use crate::{Failure, Session, lines, panics};

/// A failure, and where it happened.
#[derive(Clone, Debug)]
pub struct Symptom {
    /// What happened.
    pub failure: Failure,
    /// The innermost frame outside of the standard library, and the user's innermost.
    pub places: [Option<Place>; 2],
}

/// Probes on std's panic functions, which tell when an experiment panics. Finding them is slow.
pub struct PanicProbes {
    pub(super) probes: Probes,
    /// These run the panic hook, which may be more than a what-if can get through.
    hooks: Vec<Address>,
    /// What the last hook was given. With LTO and `panic=abort`, that is not passed on.
    payload: Cell<Option<(ThreadId, [Address; 2])>>,
}

impl Symptom {
    /// That of a failure whose thread has these calls, innermost first.
    pub fn new<'a>(failure: Failure, stack: impl Iterator<Item = &'a Place> + Clone) -> Self {
        let places = || stack.clone();
        let is_rust = |place: &&Place| {
            (place.file.as_ref()).is_some_and(|it| {
                !stdlib::is_source(it) && it.extension().is_some_and(|it| it == "rs")
            })
        };
        Self {
            failure,
            places: [places().find(is_rust), places().find(|it| it.is_user)]
                .map(Option::<&Place>::cloned),
        }
    }

    pub(super) fn here(failure: Failure, program: &Program, replay: &Replay) -> Self {
        /// A stack that has overflowed is not worth reading to its end.
        const MOST_FRAMES: usize = 256;
        let frames = program.frames(replay.registers(), None, replay.memory());
        let places = places_up_to_user(&mut frames.take(MOST_FRAMES));
        Self::new(failure, places.iter())
    }
}

impl PanicProbes {
    /// The panic that a replay at one of the probes is in, and whether its message is there yet.
    pub(super) fn panic(&self, program: &Program, replay: &Replay) -> (Symptom, bool) {
        let registers = replay.registers();
        let is_raised = !self.hooks.contains(&registers.pc);
        let payload = [Gpr::Rdi, Gpr::Rsi].map(|gpr| Address(registers[gpr]));
        let given = self
            .payload
            .replace((!is_raised).then_some((replay.thread(), payload)));
        let payload = (given.filter(|it| it.0 == replay.thread())).map_or(payload, |it| it.1);
        let message = is_raised.then(|| panics::message(replay.memory(), payload));
        let failure = Failure::Panic(message.flatten());
        (Symptom::here(failure, program, replay), is_raised)
    }
}

impl Session {
    /// Finds where the present process would panic.
    pub fn panic_probes(&self) -> PanicProbes {
        let program = self.program();
        let all = program
            .symbols(|name| name.ends_with(stdlib::PANIC_HOOK) || (stdlib::PANIC.matches)(name));
        let is_hook = |&entry: &Address| {
            let function = program.describe(entry).pop().and_then(|it| it.function);
            function.is_some_and(|name| name.contains(stdlib::PANIC_HOOK))
        };
        PanicProbes {
            probes: lines::fixed(all.iter().map(|&entry| lines::probe(entry, None))),
            hooks: all.into_iter().filter(is_hook).collect(),
            payload: None.into(),
        }
    }
}
