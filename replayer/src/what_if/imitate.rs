//! Answering a what-if's system calls and inputs without the kernel.

use std::time::Duration;

use reprise_abi::syscall::{Call, Plan, Sysno, classes, sent};
use reprise_abi::{Address, AddressRange, Gpr, Memory, Pid, Protection, ThreadId, timespec};
use reprise_cpu::frame::{AltStack, Frame};
use reprise_cpu::{Cpu, Outcome};
use reprise_trace::{Channel, Effect, Event, Kind, Output};

use super::state::{EventGenerator, Fate};
use crate::{Replay, Result};

/// What becomes of the instruction that a thread has begun.
pub enum Reply {
    Event(Kind, Vec<Effect>),
    /// Another thread must run first.
    Wait,
    /// The thread is gone.
    Exit(Vec<Effect>),
    End(Fate),
}

/// What a call returns and does.
pub type Answer = (i64, Vec<Effect>);

pub fn failure(errno: i32) -> Answer {
    (-i64::from(errno), Vec::new())
}

fn answer_of(event: &Event) -> Option<Answer> {
    let Kind::Syscall { result, .. } = event.kind else {
        return None;
    };
    Some((result, event.effects.clone()))
}

impl Replay {
    fn pending_call(&self) -> Call {
        Call::from_registers(self.registers())
    }

    pub(super) fn is_exiting(&self) -> bool {
        self.pending_call().sysno() == Some(Sysno::exit)
    }

    fn recorded(
        &self,
        generator: &mut EventGenerator,
        number: Option<u64>,
        insist: bool,
    ) -> Result<Option<Event>> {
        let Some(script) = &mut generator.script else {
            return Ok(None);
        };
        let request = (self.registers().pc, number);
        script.answer(&self.trace, self.thread(), request, insist)
    }

    pub(super) fn imitate(&mut self, generator: &mut EventGenerator) -> Result<Reply> {
        let Ok(instruction) = self.machine.decode(self.registers().pc) else {
            return Ok(Reply::End(Fate::Killed(libc::SIGSEGV)));
        };
        if instruction.code() != iced_x86::Code::Syscall {
            return self.imitate_instruction(generator, &instruction);
        }
        let call = self.pending_call();
        let is_write = matches!(call.sysno(), Some(Sysno::write | Sysno::writev));
        let is_output = is_write && matches!(call.args[0], 1 | 2);
        let insist = !is_output && !call.sysno().is_some_and(classes::is_process_private);
        // A wait that goes on must leave its answer in the script.
        let mut tried = generator.clone();
        let recorded = self.recorded(&mut tried, Some(call.number), insist)?;
        let reply = self.imitate_call(call, recorded.as_ref(), generator);
        if !matches!(reply, Reply::Wait) {
            generator.script = tried.script;
        }
        Ok(reply)
    }

    fn imitate_instruction(
        &mut self,
        generator: &mut EventGenerator,
        instruction: &iced_x86::Instruction,
    ) -> Result<Reply> {
        let mut registers = *self.registers();
        if let Some(event) = self.recorded(generator, None, false)?
            && event.digest == registers.digest()
            && let [Effect::Registers(_)] = event.effects[..]
        {
            return Ok(Reply::Event(event.kind, event.effects));
        }
        let mut vectors = || self.vectors(self.thread()).unwrap_or_default();
        let (kind, writes) =
            match Cpu::host().execute(instruction, &mut registers, &mut vectors, &self.machine) {
                Outcome::Done { writes } => (Kind::Instruction, writes),
                Outcome::Returned => (Kind::FarReturn, Vec::new()),
                Outcome::Fault(fault) => return Ok(Reply::End(Fate::Killed(fault.signal))),
            };
        let writes = (writes.into_iter()).map(|(address, bytes)| self.stored(address, bytes));
        let last = Some(Effect::Registers(registers.into()));
        Ok(match writes.chain([last]).collect() {
            Some(effects) => Reply::Event(kind, effects),
            None => Reply::End(Fate::Killed(libc::SIGSEGV)),
        })
    }

    fn stored(&self, address: Address, bytes: impl Into<Vec<u8>>) -> Option<Effect> {
        let bytes = bytes.into();
        let range = AddressRange::sized(address, bytes.len() as u64);
        let is_writable = self.machine.space().allows(range, Protection::writable);
        is_writable.then_some(Effect::Write(address, bytes))
    }

    fn imitate_call(
        &self,
        call: Call,
        recorded: Option<&Event>,
        generator: &EventGenerator,
    ) -> Reply {
        use Sysno::*;
        let (first, running) = (call.args[0] as i32, &self.state.threads.running);
        let as_recorded = || self.relocated(call, recorded?);
        let answer = match call.sysno() {
            Some(exit) if self.state.threads.count() > 1 && generator.script.is_some() => {
                let cleared = self.stored(running.clear_tid, [0; 4]);
                let effects = cleared.into_iter().chain([Effect::Retire(running.id)]);
                return Reply::Exit(effects.collect());
            }
            Some(exit | exit_group) => return Reply::End(Fate::Exited(first & 0xff)),
            Some(tgkill) if call.args[2] == libc::SIGABRT as u64 => {
                return Reply::End(Fate::Killed(libc::SIGABRT));
            }
            Some(futex) => match self.imitate_futex(call, recorded, generator) {
                None => return Reply::Wait,
                answer => answer,
            },
            Some(mmap | munmap | mprotect | mremap | madvise | brk) => {
                self.imitate_mapping(call, recorded)
            }
            Some(clone) if first & libc::CLONE_THREAD != 0 => {
                Some(self.imitate_spawn(call, recorded))
            }
            Some(write | writev | sendto) => {
                self.imitate_write(call, recorded).or_else(as_recorded)
            }
            Some(clock_gettime) => self.imitate_clock(call, recorded).or_else(as_recorded),
            Some(rt_sigreturn) => self.imitate_sigreturn(),
            Some(gettid) => Some((running.tid.0.into(), Vec::new())),
            Some(getpid) => (self.trace.stream(self.moment().stream))
                .map(|info| (info.pid.0.into(), Vec::new())),
            Some(rseq | clone3) => Some(failure(libc::ENOSYS)),
            Some(getrandom) => as_recorded().or_else(|| {
                let mut bytes = vec![0; call.args[1].min(256) as usize];
                fastrand::Rng::with_seed(self.state.ticks.0).fill(&mut bytes);
                let len = bytes.len() as i64;
                Some((len, vec![self.stored(Address(call.args[0]), bytes)?]))
            }),
            Some(other) if classes::is_process_private(other) => {
                as_recorded().or(Some((0, Vec::new())))
            }
            _ => as_recorded(),
        };
        let number = call.number;
        match answer {
            Some((result, effects)) => Reply::Event(Kind::Syscall { number, result }, effects),
            None => Reply::End(Fate::Unresolved(format!("called {call}"))),
        }
    }

    /// The recorded answer, written to wherever the call's buffers are now.
    fn relocated(&self, call: Call, event: &Event) -> Option<Answer> {
        let (result, mut effects) = answer_of(event)?;
        effects.retain(|effect| !matches!(effect, Effect::Fork(_) | Effect::Output(..)));
        if event.digest == self.registers().digest() {
            let fits = |effect: &Effect| match effect {
                Effect::Write(address, bytes) => self.stored(*address, &**bytes).is_some(),
                _ => true,
            };
            return effects.iter().all(fits).then_some((result, effects));
        }
        let places = Plan::new(call, &self.machine).map(|plan| plan.written(result, &self.machine));
        let places = places.ok().filter(|places| places.len() == effects.len())?;
        let moved = std::iter::zip(effects, places).map(|(effect, (address, room))| match effect {
            Effect::Write(_, bytes) if bytes.len() == room.len() => self.stored(address, bytes),
            _ => None,
        });
        Some((result, moved.collect::<Option<_>>()?))
    }

    /// Takes all that is offered. It goes nowhere, unless it is output.
    fn imitate_write(&self, call: Call, recorded: Option<&Event>) -> Option<Answer> {
        let channel = match recorded.map(answer_of) {
            Some(Some((0.., effects))) => effects.iter().find_map(|effect| match effect {
                Effect::Output(channel, _) => Some(*channel),
                _ => None,
            }),
            None if call.args[0] == 1 => Some(Channel::Stdout),
            None if call.args[0] == 2 => Some(Channel::Stderr),
            _ => return None,
        };
        let most = match call.sysno() {
            Some(Sysno::writev) => i64::MAX,
            _ => call.args[2].try_into().ok()?,
        };
        let (_, ranges) = sent(&call, most, &self.machine)?;
        let bytes = self.machine.read_ranges(&ranges).ok()?;
        let len = bytes.len() as i64;
        let output = channel.map(|channel| Effect::Output(channel, Output::Bytes(bytes)));
        Some((len, output.into_iter().collect()))
    }

    /// The recorded reading, or else a little more than the last. A wait that has timed out is
    /// followed by such readings until they pass its deadline, so the steps grow with the run.
    fn imitate_clock(&self, call: Call, recorded: Option<&Event>) -> Option<Answer> {
        let last = *self.state.clocks.get(call.args[0] as usize)?;
        let mut now = last + Duration::from_micros(1 + self.state.generated as u64);
        if let Some([Effect::Write(_, bytes)]) = recorded.map(|event| &event.effects[..])
            && let Some(time) = timespec::decode(bytes)
        {
            now = last.max(time);
        }
        let bytes = timespec::encode(now);
        Some((0, vec![self.stored(Address(call.args[1]), bytes)?]))
    }

    /// No queues are kept: a waiter looks at its word whenever its timeslice comes.
    fn imitate_futex(
        &self,
        call: Call,
        recorded: Option<&Event>,
        generator: &EventGenerator,
    ) -> Option<Answer> {
        let command = call.int(1) & libc::FUTEX_CMD_MASK;
        let recorded = recorded.and_then(answer_of).map(|it| (it.0, Vec::new()));
        if !matches!(command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) {
            return recorded.or(Some((1, Vec::new())));
        }
        let timeout = timespec::read(&self.machine, Address(call.args[3]));
        let is_timed = timeout.is_ok_and(|it| it.is_some());
        let timed_out = failure(libc::ETIMEDOUT);
        // A wake-up may always be spurious, so a recorded one is as good as any.
        if let Some(answer) = recorded.filter(|answer| is_timed || *answer != timed_out) {
            return Some(answer);
        }
        if self.machine.read_u32(Address(call.args[0])) != Ok(call.args[2] as u32) {
            return Some((0, Vec::new()));
        }
        let threads = (generator.script.as_ref()).map_or(1, |_| self.state.threads.count());
        match generator.idle_timeslices + 1 >= threads {
            true if is_timed => Some(timed_out),
            _ => None,
        }
    }

    fn imitate_spawn(&self, call: Call, recorded: Option<&Event>) -> Answer {
        let [flags, stack, parent_tid, _, tls, _] = call.args;
        let mut effects = recorded.into_iter().flat_map(|event| &event.effects);
        let born = effects.find_map(|effect| match *effect {
            Effect::Spawn(id, tid, _) => Some((id, tid)),
            _ => None,
        });
        // Far above any number that the recording uses.
        let spare = (1 << 23) + self.state.generated as u32;
        let (id, tid) = born.unwrap_or((ThreadId(spare), Pid(spare as i32)));
        let mut registers = self.registers().after_syscall(0);
        registers[Gpr::Rsp] = stack;
        if flags & libc::CLONE_SETTLS as u64 != 0 {
            registers.fs_base = Address(tls);
        }
        let told = self.stored(Address(parent_tid), tid.0.to_le_bytes());
        let told = told.filter(|_| flags & libc::CLONE_PARENT_SETTID as u64 != 0);
        let spawn = Effect::Spawn(id, tid, registers.into());
        (tid.0.into(), told.into_iter().chain([spawn]).collect())
    }

    fn imitate_sigreturn(&self) -> Option<Answer> {
        let restored =
            Frame::restore(self.registers(), &mut AltStack::default(), &self.machine).ok()?;
        let effects = vec![
            Effect::Vectors(restored.vectors),
            Effect::Registers(restored.registers.into()),
        ];
        Some((restored.registers[Gpr::Rax] as i64, effects))
    }
}
