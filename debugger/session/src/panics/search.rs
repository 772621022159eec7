//! Collects a process's panics while it runs, with what must be noted before each.

use reprise_abi::{Address, Gpr, Moment, ThreadId};
use reprise_expr::Inspector;
use reprise_runtimes::{libtest_mimic, proptest, stdlib};
use reprise_symbols::Program;
use rustc_hash::FxHashMap;

use super::{Catcher, Panic, message};
use crate::process::Process;

/// A function that is probed besides `rust_panic`.
#[derive(Clone, Copy)]
pub(super) enum Landmark {
    Hook,
    Trial,
    PropertyFailure,
}

impl Landmark {
    fn of(symbol: &str) -> Option<Self> {
        match symbol {
            libtest_mimic::RUN_TRIAL => Some(Self::Trial),
            _ if symbol.ends_with(stdlib::PANIC_HOOK) => Some(Self::Hook),
            _ => proptest::is_failure(symbol).then_some(Self::PropertyFailure),
        }
    }
}

#[derive(Default)]
pub(super) struct Search {
    pub others: FxHashMap<Address, Landmark>,
    pub all: Vec<Panic>,
    /// When each of libtest-mimic's trials began.
    pub trials: FxHashMap<String, Moment>,
    threads: FxHashMap<ThreadId, Pending>,
}

/// What is under way on one thread.
#[derive(Default)]
struct Pending {
    /// The payload that the hook was given. With LTO and `panic=abort`, it is not passed on.
    payload: Option<[Address; 2]>,
    trial: Option<String>,
    /// The last `prop_assert!` that failed, unless a panic came after it.
    property_failure: Option<Panic>,
}

impl Search {
    pub fn new(program: &Program) -> Self {
        let mut search = Self::default();
        for entry in program.symbols(|symbol| Landmark::of(symbol).is_some()) {
            let symbol = (program.image_at(entry))
                .and_then(|image| image.module.symbol_at(image.linked(entry)));
            let landmark = symbol.as_deref().and_then(Landmark::of);
            search.others.extend(landmark.map(|it| (entry, it)));
        }
        search
    }

    /// Looks at a process that stands at the entry of `rust_panic`, or of one of the others.
    pub fn visit(&mut self, process: &Process) {
        let (replay, moment) = (&process.replay, process.replay.moment());
        let pending = self.threads.entry(replay.thread()).or_default();
        let arguments = [Gpr::Rdi, Gpr::Rsi].map(|gpr| Address(replay.registers()[gpr]));
        match self.others.get(&moment.pc) {
            Some(Landmark::Hook) => pending.payload = Some(arguments),
            Some(Landmark::Trial) => {
                pending.trial = trial_name(process);
                (self.trials).extend(pending.trial.clone().map(|name| (name, moment)));
            }
            Some(Landmark::PropertyFailure) => {
                pending.property_failure = Some(Panic::here(process, None, None));
            }
            None => {
                let text = message(replay.memory(), pending.payload.take().unwrap_or(arguments));
                // A `prop_assert!` returns an error, but stands for a panic that proptest caught.
                if let Some(failure) = pending.property_failure.take()
                    && text
                        .as_ref()
                        .is_some_and(|it| it.contains(proptest::REPORT))
                {
                    let at = self.all.partition_point(|it| it.moment < failure.moment);
                    let message = text.clone();
                    self.all.insert(at, Panic { message, ..failure });
                }
                (self.all).push(Panic::here(process, text, pending.trial.as_ref()));
            }
        }
    }

    /// Where no variable had a trial's name, the harness's report of its message may tell.
    pub fn name_trials(&mut self, failed: &[String], output: &str) {
        for panic in &mut self.all {
            if let (Catcher::Harness(names), Some(message)) = (&mut panic.catcher, &panic.message)
                && names.is_empty()
            {
                let has_it =
                    |it: &&String| output.contains(&libtest_mimic::panic_report(it, message));
                if let [only] = failed.iter().filter(has_it).collect::<Vec<_>>()[..] {
                    names.push(only.clone());
                }
            }
        }
    }
}

/// The name of the trial that is about to run.
fn trial_name(process: &Process) -> Option<String> {
    let frames = process.frames(process.replay.thread())?;
    let inspector = Inspector::new(process.program(), frames.get(1)?, process.replay.memory());
    libtest_mimic::TRIAL_NAMES.iter().find_map(|name| {
        let text = |format: String| inspector.format(&format.parse().ok()?).ok();
        // Only a whole string has a length.
        let (len, name) = (
            text(format!("{{{name}.len()}}"))?,
            text(format!("{{{name}}}"))?,
        );
        (len.parse() == Ok(name.len())).then_some(name)
    })
}
