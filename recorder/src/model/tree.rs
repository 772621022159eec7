//! The recorded threads, processes and streams.

use reprise_abi::{Moment, Pid, StreamId, ThreadId};
use reprise_machine::{Death, Machine};
use reprise_trace::Ending;

use crate::model::stream::Stream;
use crate::model::task::{Process, State, Table, Thread};

/// The stream of the recorded command itself.
pub const FIRST_STREAM: StreamId = StreamId(1);

#[derive(Default)]
pub struct ProcessTree {
    pub threads: Table<ThreadId, Thread>,
    pub by_tid: Table<Pid, ThreadId>,
    pub processes: Table<Pid, Process>,
    pub streams: Table<StreamId, Stream>,
    /// The process of the recorded command.
    pub root: Pid,
    /// How that ended, once it has.
    pub ending: Option<Ending>,
    pub threads_born: u32,
    pub streams_opened: u32,
    /// The ticks that all threads have run for.
    pub ticks: u64,
}

impl ProcessTree {
    /// A thread and the stream that it lives in.
    pub fn both(&mut self, id: ThreadId) -> (&mut Thread, &mut Stream) {
        let thread = &mut self.threads[id];
        let stream = &mut self.streams[thread.stream];
        (thread, stream)
    }

    pub fn stream_of(&mut self, id: ThreadId) -> &mut Stream {
        self.both(id).1
    }

    pub fn process_of(&mut self, id: ThreadId) -> &mut Process {
        &mut self.processes[self.threads[id].pid]
    }

    pub fn machine(&self, id: ThreadId) -> &Machine {
        &self.streams[self.threads[id].stream].machine
    }

    pub fn tid(&self, id: ThreadId) -> Pid {
        self.threads[id].tid()
    }

    pub fn moment_of(&self, id: ThreadId) -> Moment {
        let (stream, pc) = (self.threads[id].stream, self.threads[id].registers.pc);
        let ticks = self.streams[stream].ticks;
        Moment { stream, ticks, pc }
    }

    /// The threads that are in a real system call.
    pub fn in_kernel(&self) -> impl Iterator<Item = &Thread> {
        (self.threads.values()).filter(|it| matches!(it.state, State::InKernel(_)))
    }

    /// A process that is already dying keeps its status.
    pub fn kill(&self, pid: Pid) {
        for &id in self.processes.get(&pid).iter().flat_map(|it| &it.threads) {
            self.threads[id].tracee.send(libc::SIGKILL);
        }
    }

    /// Waits for every thread of a dying process. Its parent hears of the death only then.
    pub fn reap(&mut self, pid: Pid) -> Death {
        let process = &mut self.processes[pid];
        let mut death = Death::Killed(libc::SIGKILL);
        // The leader comes last, and tells how the process ended.
        for &id in process.threads.iter().rev() {
            death = self.threads[id].tracee.reap();
        }
        process.dead_leader.as_mut().map_or(death, |it| it.reap())
    }
}
