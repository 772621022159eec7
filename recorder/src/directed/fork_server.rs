//! The fork server: a process that is held after loading, and forked for each execution.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::SystemTime;

use nix::sys::signal::SigSet;
use reprise_abi::{Address, AddressRange, Memory, SignalSet, ThreadId, Ticks};
use reprise_cpu::Cpu;
use reprise_cpu::frame::{Action, AltStack};
use reprise_machine::{AddressSpace, Context, Doing, Isolated, Launch, Machine, Pin, Tracee};
use reprise_trace::{Effect, Header, Writer};

use super::capture::Capture;
use super::start_up::Stage;
use super::{Command, Execution, OutputSink, RunMode};
use crate::interrupts::Interrupts;
use crate::model::descriptors::Channels;
use crate::model::file_times::FileTimes;
use crate::model::files::Files;
use crate::model::spares::Spares;
use crate::model::stream::{Inherited, Stream};
use crate::model::tree::FIRST_STREAM;
use crate::recorder::{CallObserver, Recorder};
use crate::{Result, Schedule};

const MAIN: ThreadId = ThreadId(1);

/// The recorder's state where the command is held.
struct LoadedState {
    trace: Writer,
    files: Files,
    events: u64,
    space: AddressSpace,
    inherited: Inherited,
    ticks: Ticks,
    effects: Vec<Effect>,
    actions: [Action; 65],
    context: Context,
    mask: SignalSet,
    alt_stack: AltStack,
    clear_tid: Address,
    robust_list: Address,
}

/// A held process, and the machine that its copies run on.
struct Template {
    tracee: Tracee,
    /// `None` while an execution has it.
    machine: Option<Machine>,
}

impl Drop for Template {
    fn drop(&mut self) {
        self.tracee.kill();
    }
}

/// A command, ready to be run again and again. ptrace ties it to the thread that made it.
pub struct ForkServer {
    loaded: LoadedState,
    /// The second logs accesses, so that neither cache is emptied from one execution to the next.
    templates: [Template; 2],
    /// The switch points besides locked instructions.
    points: Vec<Address>,
    capture: Capture,
    spares: Spares,
}

fn recorder<'a>(trace: &'a mut Writer, outputs: &[File; 2]) -> Result<Recorder<'a>> {
    let channels = Channels::new(outputs.each_ref().map(File::as_raw_fd));
    let interrupts = Interrupts::new(None, false)?;
    Ok(Recorder::new(trace, Schedule::Fair, channels, interrupts))
}

impl ForkServer {
    /// Starts the command, and runs it for as long as every run would be the same.
    pub fn new(command: &Command) -> Result<Self> {
        Self::start(command, Stage::Harness)
    }

    fn start(command: &Command, last: Stage) -> Result<Self> {
        let capture = Capture::new().doing("make a file in memory for the output")?;
        let outputs = &capture.files;
        let nothing = File::open("/dev/null").doing("open /dev/null")?;
        let folder = File::open(&command.folder).doing("open the folder to run in")?;
        let mut trace = Writer::draft(Header {
            command: command.arguments.clone(),
            environment: match command.keeps_environment {
                true => command.environment.clone(),
                false => Vec::new(),
            },
            folder: command.folder.clone().into(),
            started: SystemTime::now(),
            cpu: Cpu::host().model(),
            recorder: env!("CARGO_PKG_VERSION").into(),
            seed: None,
        });
        if let Some(disk_cache) = &command.disk_cache {
            trace.use_disk_cache(disk_cache.clone());
        }
        let mut first = recorder(&mut trace, outputs)?;
        (first.kernel.clock.is_steered, first.kernel.is_template) = (true, true);
        let launch = Launch {
            program: &command.program,
            arguments: &command.arguments,
            blocked: SigSet::empty(),
            single_threaded: true,
        };
        first.take_command(launch.start_isolated(Isolated {
            environment: &command.environment,
            folder: folder.as_fd(),
            streams: [&nothing, &outputs[0], &outputs[1]].map(File::as_fd),
        })?)?;
        if let Some(earlier) = first.start_up(MAIN, last)? {
            drop(first);
            return Self::start(command, earlier);
        }

        let (files, events) = (first.kernel.files.clone(), first.log.events);
        let thread = first.tree.threads.remove(&MAIN);
        let process = first.tree.processes.remove(&first.tree.root);
        let stream = first.tree.streams.remove(&FIRST_STREAM);
        drop(first);
        let (Some(thread), Some(process), Some(stream)) = (thread, process, stream) else {
            let error = io::Error::other("it dies while it is loaded");
            return Err(reprise_machine::Error::Exec(error).into());
        };
        let loaded = LoadedState {
            trace,
            files,
            events,
            space: stream.machine.space().clone(),
            inherited: stream.inherited,
            ticks: stream.ticks,
            effects: stream.effects,
            actions: process.actions,
            context: thread.context(),
            mask: thread.mask,
            alt_stack: thread.alt_stack,
            clear_tid: thread.clear_tid,
            robust_list: thread.robust_list,
        };
        let mut plain = Template {
            tracee: thread.tracee,
            machine: None,
        };
        let mut logging = Template {
            tracee: plain.tracee.duplicate()?,
            machine: None,
        };
        let machine = logging
            .machine
            .insert(stream.machine.after_fork(&mut logging.tracee, None)?);
        if let Some(disk_cache) = &command.disk_cache {
            let program = &loaded.files.binaries[&loaded.inherited.program].path;
            machine.cache.open_persisted(disk_cache, program, true);
        }
        plain.machine = Some(stream.machine);
        Ok(Self {
            loaded,
            templates: [plain, logging],
            points: Vec::new(),
            capture,
            spares: Spares::repeated(),
        })
    }

    /// Names the switch points besides locked instructions. Those of earlier executions may stay.
    pub fn set_points(&mut self, points: impl IntoIterator<Item = Address>) {
        self.points = points.into_iter().collect();
    }

    /// Whether it can still be copied. It cannot once it is killed, or an execution has failed.
    pub fn is_alive(&self) -> bool {
        let is_whole =
            |template: &Template| template.machine.is_some() && template.tracee.bases().is_ok();
        self.templates.iter().all(is_whole)
    }

    /// Runs the command once, as `direct` says, and gives what that returns with the run's trace.
    /// No process of the run outlives the call.
    pub fn execute<T>(
        &mut self,
        mode: RunMode,
        output: &mut OutputSink<'_>,
        call_observer: &mut CallObserver<'_>,
        direct: impl FnOnce(&mut Execution<'_>) -> Result<T>,
    ) -> Result<(T, Writer)> {
        let template = &mut self.templates[usize::from(mode.logs_accesses)];
        let loaded = &mut self.loaded;
        self.capture.clear().doing("empty the file of output")?;
        let lost_control = |what: &str| reprise_machine::Error::LostControl(what.into());
        let machine = template.machine.take();
        let mut machine = machine.ok_or_else(|| lost_control("an earlier run has failed"))?;
        machine.cache.log_accesses(mode.logs_accesses);
        machine.clear_skips();
        machine.disown_mappings(AddressRange::ALL);
        machine.log_no_points();
        machine.cache.add_points(&self.points);
        machine.enable_points(false);

        Pin::here().bring(template.tracee.tid());
        let mut copy = template.tracee.duplicate()?;
        let moved = machine.move_to(&copy, loaded.space.clone());
        let trace = loaded.trace.copy_for(copy.tid());
        let trace = trace.ok_or_else(|| lost_control("its loader has read too much"));
        let mut trace = moved.and(trace).inspect_err(|_| copy.kill())?;
        let mut recorder =
            recorder(&mut trace, &self.capture.files).inspect_err(|_| copy.kill())?;
        recorder.kernel.clock.is_steered = mode.is_directed;
        if mode.virtual_halts > 0 {
            recorder.kernel.clock.make_virtual(mode.clock_phase);
        }
        let is_true = mode.virtual_halts == 0 && !mode.skips_time;
        recorder.kernel.clock.file_times = (!is_true).then(FileTimes::new);
        std::mem::swap(&mut recorder.spares, &mut self.spares);
        recorder.call_observer = Some(call_observer);
        recorder.resume(loaded, copy, machine);
        let mut execution =
            Execution::new(recorder, mode, &mut self.points, &mut self.capture, output)?;
        let result = direct(&mut execution);
        loaded.files.remember(&execution.recorder.kernel.files);
        self.spares = execution.end()?;
        template.machine = self.spares.first.take();
        Ok((result?, trace))
    }
}

impl Recorder<'_> {
    /// Goes on from the loaded state, in a copy of the process that was held there.
    fn resume(&mut self, loaded: &LoadedState, mut tracee: Tracee, machine: Machine) {
        tracee.expect_threads();
        self.pin.bring(tracee.tid());
        (self.kernel.files, self.log.events) = (loaded.files.clone(), loaded.events);
        let id = self.add_root(tracee, loaded.actions, loaded.mask);
        let thread = &mut self.tree.threads[id];
        thread.set_context(loaded.context.clone());
        thread.alt_stack = loaded.alt_stack;
        (thread.clear_tid, thread.robust_list) = (loaded.clear_tid, loaded.robust_list);
        let mut stream = Stream::new(machine, loaded.inherited.clone(), loaded.ticks, id);
        stream.effects.clone_from(&loaded.effects);
        // glibc keeps the thread's number in this word, and its own `fork` renews it likewise.
        if stream.machine.read_u32(loaded.clear_tid).is_ok() {
            let _ = stream.store(loaded.clear_tid, self.tree.root.0.to_le_bytes());
        }
        let stream = self.open_stream(stream);
        self.configure_buffer(stream);
        self.make_ready(id);
    }
}
