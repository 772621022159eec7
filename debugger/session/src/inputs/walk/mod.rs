//! Replays each stream, stopping wherever it may reach outside.

mod bulk;

use std::collections::BTreeMap;
use std::rc::Rc;

use reprise_abi::syscall::classes::changes_descriptors;
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Moment, StreamId, ThreadId};
use reprise_replayer::{Replay, Run, Stop};
use reprise_runtimes::{glibc, libtest};
use reprise_symbols::{Frame, Program};
use reprise_trace::{Effect, Event, Kind, Origin, StreamInfo};

use self::bulk::Bulk;
use super::context::Context;
use super::environment::Environment;
use super::{Access, Asker, Input, InputKind, Tally, calls};
use crate::epochs::ModuleEpochs;
use crate::routes::Route;
use crate::stack::{Paged, name};
use crate::{Binaries, Result};

pub fn all_streams(binaries: &Binaries, tally: &mut Tally) -> Result<()> {
    let trace = binaries.trace();
    let births = trace
        .streams()
        .iter()
        .filter_map(|child| match child.origin {
            Origin::Command => None,
            Origin::Fork(at) | Origin::Exec(at) => Some((at, child)),
        });
    let mut handover = Handover {
        unborn: births.collect(),
        inheritances: BTreeMap::new(),
    };
    // A parent comes before its children.
    for stream in trace.streams() {
        let inherited = handover.inheritances.remove(&stream.id);
        let context = inherited.unwrap_or_else(|| Context::new((&trace.header().folder).into()));
        let walk = Walk {
            replay: Replay::open(trace.clone(), stream.id)?,
            environment: Environment::of(&binaries.program(stream.id)?),
            epochs: binaries.epochs(stream.id)?,
            stream,
            context,
            guests: BTreeMap::new(),
            bulk: Bulk::default(),
            handover: &mut handover,
            tally,
        };
        walk.run()?;
    }
    Ok(())
}

/// The state that child processes take over from their parents, kept between walks.
struct Handover<'t> {
    /// The streams that have yet to be started, by the moment of their `fork` or `exec`.
    unborn: BTreeMap<Moment, &'t StreamInfo>,
    inheritances: BTreeMap<StreamId, Context>,
}

struct Walk<'a, 't> {
    replay: Replay,
    epochs: Rc<ModuleEpochs>,
    environment: Environment,
    stream: &'t StreamInfo,
    context: Context,
    /// Children of `vfork` share the stream, but have a folder and descriptors of their own.
    guests: BTreeMap<ThreadId, Context>,
    bulk: Bulk,
    handover: &'a mut Handover<'t>,
    tally: &'a mut Tally,
}

impl Walk<'_, '_> {
    fn run(mut self) -> Result<()> {
        let trace = self.replay.trace().clone();
        self.replay.set_probes(self.environment.probes());
        let (mut events, mut has_waited) = (trace.events(self.stream.id)?, false);
        while let Some(event) = events.peek() {
            let moment = event.moment(self.stream.id);
            let child = self.handover.unborn.remove(&moment);
            let is_landmark = child.is_some() || moment == self.replay.last_moment();
            if is_landmark || matters(event) && (has_waited || !self.bulk.defer(event, moment)) {
                self.catch_up()?;
                self.go_to(moment, event.serial)?;
                self.visit(event);
            }
            if let Some(child) = child {
                self.bequeath(child, event.serial);
            }
            // A call that returns straight after a switch is a stop anyway, and has no probe there.
            has_waited = matches!(event.kind, Kind::Switch { .. });
            events.advance(&trace)?;
        }
        Ok(())
    }

    fn go_to(&mut self, moment: Moment, serial: u64) -> Result<()> {
        let run = Run {
            until: Some(moment),
            ..Run::default()
        };
        while self.replay.run(run)? == Stop::Probe {
            self.visit_probe(serial);
        }
        Ok(())
    }

    fn visit_probe(&mut self, serial: u64) {
        let (registers, memory) = (self.replay.registers(), self.replay.memory());
        if let Some(access) = self.environment.access(registers, memory) {
            self.note(access, serial);
        }
    }

    fn visit(&mut self, event: &Event) {
        let call = Call::from_registers(self.replay.registers());
        if let Some(thread) = spawned(event)
            && (call.sysno() == Some(Sysno::vfork) || call.args[0] & libc::CLONE_FS as u64 == 0)
        {
            self.guests.insert(thread, self.legacy());
        }
        match event.kind {
            Kind::Syscall { result, .. } => self.visit_call(result, event.serial),
            Kind::Instruction => {
                if let Some(access) = calls::of_instruction(event.pc, self.replay.memory()) {
                    self.note(access, event.serial);
                }
            }
            _ => {}
        }
    }

    fn visit_call(&mut self, result: i64, serial: u64) {
        let (call, memory) = (
            Call::from_registers(self.replay.registers()),
            self.replay.memory(),
        );
        let guest = self.guests.get_mut(&self.replay.thread());
        let context = guest.unwrap_or(&mut self.context);
        let paths = calls::paths(&call, context, memory);
        let access = calls::of_call(&call, &paths, context, memory);
        if result >= 0 {
            context.follow(&call, result as i32, paths.into_iter().next());
        }
        if let Some(access) = access.and_then(|access| access.with_result(result)) {
            self.note(access, serial);
        }
    }

    fn bequeath(&mut self, child: &StreamInfo, serial: u64) {
        self.handover.inheritances.insert(child.id, self.legacy());
        let words = child.arguments.iter().map(|word| word.to_string_lossy());
        let action = match child.origin {
            Origin::Fork(_) => "fork",
            _ => "run",
        };
        let command = words.collect::<Vec<_>>().join(" ");
        self.note(Access::new(InputKind::Process, action, command), serial);
    }

    fn context_of(&self, thread: ThreadId) -> &Context {
        self.guests.get(&thread).unwrap_or(&self.context)
    }

    /// The context of a child that starts here.
    fn legacy(&self) -> Context {
        let mut context = self.context_of(self.replay.thread()).clone();
        context.spawner = self.route().finding.unwrap_or(context.spawner);
        context
    }

    fn route(&self) -> Route<Option<Asker>> {
        let program = self.epochs.program(self.epochs.at(self.replay.moment()));
        let stack = Paged::new(self.replay.memory());
        Route::follow(program, self.replay.registers(), &stack, |frames| {
            asker(program, frames)
        })
    }

    fn input(
        &self,
        access: Access,
        asker: Option<Asker>,
        moment: Moment,
        thread: ThreadId,
    ) -> Input {
        Input {
            access,
            asker: asker.unwrap_or_else(|| self.context_of(thread).spawner.clone()),
            count: 1,
            moment,
            thread,
            pid: self.stream.pid,
        }
    }

    fn note(&mut self, access: Access, serial: u64) {
        let (moment, thread) = (self.replay.moment(), self.replay.thread());
        let input = self.input(access, self.route().finding, moment, thread);
        self.tally.add(serial, input);
    }
}

/// `None` if no frame explains it.
fn asker(program: &Program, frames: impl Iterator<Item = Frame>) -> Option<Asker> {
    let mut asker = None;
    for frame in frames {
        if frame.place.is_user {
            return Some(Asker::User(frame.place));
        }
        // Its caller is the `main` that the compiler writes for tests, and puts in the user's file.
        if libtest::is_entry(name(&frame)) {
            return Some(Asker::Runtime);
        }
        let module = program.module_at(frame.lookup_pc);
        let file = module.and_then(|module| module.path().file_name()?.to_str());
        if file.is_some_and(|file| file.starts_with("ld-")) || glibc::SETUP.contains(&name(&frame))
        {
            asker = Some(Asker::Runtime);
        }
    }
    asker
}

fn matters(event: &Event) -> bool {
    let is_telling = |sysno| calls::reach(sysno).is_some() || changes_descriptors(sysno);
    spawned(event).is_some()
        || match event.kind {
            Kind::Syscall { number, .. } => Sysno::new(number as usize).is_some_and(is_telling),
            _ => event.kind == Kind::Instruction,
        }
}

fn spawned(event: &Event) -> Option<ThreadId> {
    event.effects.iter().find_map(|effect| match *effect {
        Effect::Spawn(thread, ..) => Some(thread),
        _ => None,
    })
}
