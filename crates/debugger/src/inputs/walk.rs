//! Replays each stream, stopping wherever it may reach outside.

use std::collections::BTreeMap;
use std::rc::Rc;

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Moment, StreamId, ThreadId};
use reprise_replayer::{Replay, Run, Stop};
use reprise_trace::{Effect, Event, Kind, Origin, StreamInfo};

use super::context::Context;
use super::environment::Environment;
use super::{Access, Asker, Input, InputKind, Tally, calls};
use crate::eras::Eras;
use crate::{Binaries, Result};

/// Like the dynamic loader, these reach outside in nearly every process.
const SETTING_UP: [&str; 4] = ["setlocale", "pthread_getattr_np", "malloc", "calloc"];
/// Its caller is the `main` that the compiler writes for tests, and puts in the user's file.
const TEST_HARNESS: &str = "test::test_main_static";

pub fn all_streams(binaries: &Binaries, tally: &mut Tally) -> Result<()> {
    let trace = binaries.trace();
    let births = trace
        .streams()
        .iter()
        .filter_map(|child| match child.origin {
            Origin::Command => None,
            Origin::Fork(at) | Origin::Exec(at) => Some((at, child)),
        });
    let mut family = Family {
        unborn: births.collect(),
        inheritances: BTreeMap::new(),
    };
    // A parent comes before its children.
    for stream in trace.streams() {
        let inherited = family.inheritances.remove(&stream.id);
        let context = inherited.unwrap_or_else(|| Context::new((&trace.header().folder).into()));
        let walk = Walk {
            replay: Replay::open(trace.clone(), stream.id)?,
            environment: Environment::of(&binaries.program(stream.id)?),
            eras: binaries.eras(stream.id)?,
            stream,
            context,
            guests: BTreeMap::new(),
            family: &mut family,
            tally,
        };
        walk.run()?;
    }
    Ok(())
}

/// What passes from the walk of one stream to that of another.
struct Family<'t> {
    /// The streams that have yet to be started, by the moment of their `fork` or `exec`.
    unborn: BTreeMap<Moment, &'t StreamInfo>,
    inheritances: BTreeMap<StreamId, Context>,
}

struct Walk<'a, 't> {
    replay: Replay,
    eras: Rc<Eras>,
    environment: Environment,
    stream: &'t StreamInfo,
    context: Context,
    /// Children of `vfork` share the stream, but have a folder and descriptors of their own.
    guests: BTreeMap<ThreadId, Context>,
    family: &'a mut Family<'t>,
    tally: &'a mut Tally,
}

impl Walk<'_, '_> {
    fn run(mut self) -> Result<()> {
        let trace = self.replay.trace().clone();
        self.replay.set_probes(self.environment.probes());
        let mut events = trace.events(self.stream.id)?;
        while let Some(event) = events.peek() {
            let moment = event.moment(self.stream.id);
            let child = self.family.unborn.remove(&moment);
            if child.is_some() || matters(event) || moment == self.replay.last_moment() {
                self.go_to(moment, event.serial)?;
                self.visit(event);
            }
            if let Some(child) = child {
                self.bequeath(child, event.serial);
            }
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
            let (registers, memory) = (self.replay.registers(), self.replay.memory());
            if let Some(access) = self.environment.access(registers, memory) {
                self.note(access, serial);
            }
        }
        Ok(())
    }

    fn visit(&mut self, event: &Event) {
        let call = Call::from_registers(self.replay.registers());
        if let Some(thread) = spawned(event)
            && (call.sysno() == Some(Sysno::vfork) || call.args[0] & libc::CLONE_FS as u64 == 0)
        {
            self.guests.insert(thread, self.legacy());
        }
        let memory = self.replay.memory();
        let access = match event.kind {
            Kind::Instruction => calls::of_instruction(event.pc, memory),
            Kind::Syscall { result, .. } => {
                let guest = self.guests.get_mut(&self.replay.thread());
                let context = guest.unwrap_or(&mut self.context);
                let paths = calls::paths(&call, context, memory);
                let access = calls::of_call(&call, &paths, context, memory);
                if result >= 0 {
                    context.follow(&call, result as i32, paths.into_iter().next());
                }
                access.and_then(|access| access.with_result(result))
            }
            _ => None,
        };
        if let Some(access) = access {
            self.note(access, event.serial);
        }
    }

    fn bequeath(&mut self, child: &StreamInfo, serial: u64) {
        self.family.inheritances.insert(child.id, self.legacy());
        let words = child.arguments.iter().map(|word| word.to_string_lossy());
        let action = match child.origin {
            Origin::Fork(_) => "fork",
            _ => "run",
        };
        let command = words.collect::<Vec<_>>().join(" ");
        self.note(Access::new(InputKind::Process, action, command), serial);
    }

    /// The running thread's context.
    fn context(&self) -> &Context {
        let guest = self.guests.get(&self.replay.thread());
        guest.unwrap_or(&self.context)
    }

    /// The context of a child that starts here.
    fn legacy(&self) -> Context {
        let mut context = self.context().clone();
        context.spawner = self.asker();
        context
    }

    fn asker(&self) -> Asker {
        let (registers, memory) = (self.replay.registers(), self.replay.memory());
        let mut asker = self.context().spawner.clone();
        let program = self.eras.program(self.eras.at(self.replay.moment()));
        for frame in program.frames(registers, None, memory) {
            if frame.place.is_user {
                return Asker::User(frame.place);
            }
            let module = program.module_at(frame.lookup_pc);
            let file = module.and_then(|module| module.path().file_name()?.to_str());
            let function = frame.place.function.as_deref().unwrap_or_default();
            if function == TEST_HARNESS {
                return Asker::Runtime;
            }
            if file.is_some_and(|file| file.starts_with("ld-")) || SETTING_UP.contains(&function) {
                asker = Asker::Runtime;
            }
        }
        asker
    }

    fn note(&mut self, access: Access, serial: u64) {
        let input = Input {
            access,
            asker: self.asker(),
            count: 1,
            moment: self.replay.moment(),
            thread: self.replay.thread(),
            pid: self.stream.pid,
        };
        self.tally.add(serial, input);
    }
}

fn matters(event: &Event) -> bool {
    let is_telling = |sysno| calls::reach(sysno).is_some() || Context::is_changed_by(sysno);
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
