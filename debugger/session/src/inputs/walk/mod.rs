//! Replays each stream, stopping wherever it may reach outside.
//!
//! This is no `Process::scan`: it stops at the trace's events, which have no probes, and goes back
//! for those that a batch could not describe.

mod bulk;

use std::collections::BTreeMap;
use std::rc::Rc;

use reprise_abi::syscall::classes::changes_descriptors;
use reprise_abi::syscall::{Call, Contact, PathEffect, Sysno};
use reprise_abi::{Moment, StreamId, ThreadId};
use reprise_replayer::{Replay, Run, Stop};
use reprise_runtimes::{glibc, libtest};
use reprise_symbols::{Frame, Program};
use reprise_trace::{Effect, Event, Kind, Origin, StreamInfo};

use self::bulk::Bulk;
use super::context::Context;
use super::environment::Environment;
use super::{Access, Caller, Input, InputKind, InputSet, calls};
use crate::epochs::ModuleEpochs;
use crate::routes::Route;
use crate::stack::{Paged, name};
use crate::{Binaries, Result};

pub fn all_streams(binaries: &Binaries, found: &mut InputSet) -> Result<()> {
    let trace = binaries.trace();
    let starts = trace
        .streams()
        .iter()
        .filter_map(|child| match child.origin {
            Origin::Command => None,
            Origin::Fork(at) | Origin::Exec(at) => Some((at, child)),
        });
    let mut children = Children {
        by_start: starts.collect(),
        contexts: BTreeMap::new(),
    };
    // A parent comes before its children.
    for stream in trace.streams() {
        let inherited = children.contexts.remove(&stream.id);
        let context = inherited.unwrap_or_else(|| Context::new((&trace.header().folder).into()));
        let walk = Walk {
            replay: Replay::open(trace.clone(), stream.id)?,
            environment: Environment::of(&binaries.program(stream.id)?),
            epochs: binaries.epochs(stream.id)?,
            stream,
            context,
            vfork_contexts: BTreeMap::new(),
            bulk: Bulk::default(),
            children: &mut children,
            found,
        };
        walk.run()?;
    }
    Ok(())
}

/// The state that child processes take over from their parents, kept between walks.
struct Children<'t> {
    /// The streams that have yet to be started, by the moment of their `fork` or `exec`.
    by_start: BTreeMap<Moment, &'t StreamInfo>,
    contexts: BTreeMap<StreamId, Context>,
}

struct Walk<'a, 't> {
    replay: Replay,
    epochs: Rc<ModuleEpochs>,
    environment: Environment,
    stream: &'t StreamInfo,
    context: Context,
    /// Children of `vfork` share the stream, but have a folder and descriptors of their own.
    vfork_contexts: BTreeMap<ThreadId, Context>,
    bulk: Bulk,
    children: &'a mut Children<'t>,
    found: &'a mut InputSet,
}

impl Walk<'_, '_> {
    fn run(mut self) -> Result<()> {
        let trace = self.replay.trace().clone();
        self.replay.set_probes(self.environment.probes());
        let (mut events, mut has_waited) = (trace.events(self.stream.id)?, false);
        while let Some(event) = events.peek() {
            let moment = event.moment(self.stream.id);
            let child = self.children.by_start.remove(&moment);
            let must_stop = child.is_some() || moment == self.replay.last_moment();
            if must_stop || matters(event) && (has_waited || !self.bulk.defer(event, moment)) {
                self.catch_up()?;
                self.go_to(moment, event.serial)?;
                self.visit(event);
            }
            if let Some(child) = child {
                self.start_child(child, event.serial);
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
            self.vfork_contexts.insert(thread, self.child_context());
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
        let call = Call::from_registers(self.replay.registers());
        let memory = self.replay.memory();
        let own = self.vfork_contexts.get_mut(&self.replay.thread());
        let context = own.unwrap_or(&mut self.context);
        let paths = calls::paths(&call, context, memory);
        let access = calls::of_call(&call, &paths, context, memory);
        if result >= 0 {
            context.follow(&call, result as i32, paths.into_iter().next());
        }
        if let Some(access) = access.and_then(|access| access.with_result(result)) {
            self.note(access, serial);
        }
    }

    fn start_child(&mut self, child: &StreamInfo, serial: u64) {
        self.children
            .contexts
            .insert(child.id, self.child_context());
        let words = child.arguments.iter().map(|word| word.to_string_lossy());
        let action = match child.origin {
            Origin::Fork(_) => "fork",
            _ => "run",
        };
        let command = words.collect::<Vec<_>>().join(" ");
        self.note(Access::new(InputKind::Process, action, command), serial);
    }

    fn context_of(&self, thread: ThreadId) -> &Context {
        self.vfork_contexts.get(&thread).unwrap_or(&self.context)
    }

    /// The context of a child that starts here.
    fn child_context(&self) -> Context {
        let mut context = self.context_of(self.replay.thread()).clone();
        context.spawner = self.route().finding.unwrap_or(context.spawner);
        context
    }

    fn route(&self) -> Route<Option<Caller>> {
        let program = self.epochs.program(self.epochs.at(self.replay.moment()));
        let stack = Paged::new(self.replay.memory());
        Route::follow(program, self.replay.registers(), &stack, |frames| {
            caller(program, frames)
        })
    }

    fn input(
        &self,
        access: Access,
        caller: Option<Caller>,
        moment: Moment,
        thread: ThreadId,
    ) -> Input {
        Input {
            access,
            caller: caller.unwrap_or_else(|| self.context_of(thread).spawner.clone()),
            count: 1,
            moment,
            thread,
            pid: self.stream.pid,
        }
    }

    fn note(&mut self, access: Access, serial: u64) {
        let (moment, thread) = (self.replay.moment(), self.replay.thread());
        let input = self.input(access, self.route().finding, moment, thread);
        self.found.add(serial, input);
    }
}

/// `None` if no frame explains it.
fn caller(program: &Program, frames: impl Iterator<Item = Frame>) -> Option<Caller> {
    let mut caller = None;
    for frame in frames {
        if frame.place.is_user {
            return Some(Caller::User(frame.place));
        }
        // Its caller is the `main` that the compiler writes for tests, and puts in the user's file.
        if libtest::is_entry(name(&frame)) {
            return Some(Caller::Runtime);
        }
        let module = program.module_at(frame.lookup_pc);
        let file = module.and_then(|module| module.path().file_name()?.to_str());
        if file.is_some_and(|file| file.starts_with("ld-")) || glibc::SETUP.contains(&name(&frame))
        {
            caller = Some(Caller::Runtime);
        }
    }
    caller
}

fn matters(event: &Event) -> bool {
    let is_access =
        |it| PathEffect::of(it).is_some() || Contact::of(it).is_some() || changes_descriptors(it);
    spawned(event).is_some()
        || match event.kind {
            Kind::Syscall { number, .. } => Sysno::new(number as usize).is_some_and(is_access),
            _ => event.kind == Kind::Instruction,
        }
}

fn spawned(event: &Event) -> Option<ThreadId> {
    event.effects.iter().find_map(|effect| match *effect {
        Effect::Spawn(thread, ..) => Some(thread),
        _ => None,
    })
}
