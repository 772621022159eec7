//! The end of threads, processes and streams.

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Pid, ThreadId};
use reprise_machine::Death;
use reprise_trace::{Effect, Ending, Kind};

use crate::Result;
use crate::model::task::{State, Thread};
use crate::model::tree::FIRST_STREAM;
use crate::recorder::Recorder;

impl Recorder<'_> {
    pub(super) fn exit(&mut self, id: ThreadId, call: Call) -> Result<()> {
        let pid = self.tree.threads[id].pid;
        if call.sysno() == Some(Sysno::exit_group) || self.tree.processes[pid].threads.len() == 1 {
            self.prepare_death(pid);
            self.tree.threads[id].tracee.begin(call)?;
            return self.handle_exit(pid, None);
        }
        self.retire(id);
        // If this fails the process has been killed, which ends the thread too.
        let _ = self.tree.threads[id].tracee.begin(call);
        let mut thread = self.forget(id);
        self.tree.processes[pid].threads.retain(|&it| it != id);
        match thread.tid() == pid {
            true => self.tree.processes[pid].dead_leader = Some(thread.tracee),
            false => drop(thread.tracee.reap()),
        }
        Ok(())
    }

    /// Releases a process's robust mutexes, while its memory is still there to find them in.
    pub fn prepare_death(&mut self, pid: Pid) {
        self.check_files();
        let threads = self.tree.processes[pid].threads.clone();
        if let Some(&first) = threads.first() {
            self.snapshot_others(self.tree.threads[first].stream);
            self.poll_environment(self.tree.threads[first].stream);
        }
        for id in threads {
            self.release_locks(id);
        }
    }

    /// Prepares for a call that sends `SIGKILL`, of which its target will hear nothing.
    pub(super) fn prepare_kill(&mut self, call: &Call) {
        let signal = match call.sysno() {
            Some(Sysno::kill | Sysno::tkill) => call.args[1],
            Some(Sysno::tgkill) => call.args[2],
            _ => return,
        };
        let target = self.tree.by_tid.get(&Pid(call.args[0] as i32));
        if let Some(&target) = target.filter(|_| signal as i32 == libc::SIGKILL) {
            self.prepare_death(self.tree.threads[target].pid);
        }
    }

    /// Takes a thread out of a stream that goes on without it.
    fn retire(&mut self, id: ThreadId) {
        self.release_locks(id);
        let (thread, stream) = self.tree.both(id);
        stream.thread_count -= 1;
        stream.effects.push(Effect::Retire(id));
        if stream.running == id {
            stream.exited_at = Some(thread.location());
        }
        if let State::InKernel(pending) | State::Returning(pending, _) = &thread.state
            && let Some(reserved) = pending.scratch
        {
            stream.scratch.release(reserved);
        }
        let word = thread.clear_tid;
        if !word.is_null() {
            self.store_and_wake(id, word, 0);
        }
    }

    /// Drops a thread from the queues and tables, though not from its process's list.
    pub(super) fn forget(&mut self, id: ThreadId) -> Thread {
        self.end_futex_wait(id, 0);
        self.dequeue(id);
        let thread = self.tree.threads.remove(&id).expect("it is forgotten once");
        self.tree.by_tid.remove(&thread.tid());
        self.detach_all(id);
        thread
    }

    /// Takes a process out of its stream, which ends unless another process shares it.
    pub(super) fn leave_stream(&mut self, pid: Pid, ending: Ending) -> Result<()> {
        let mut threads = self.tree.processes[pid].threads.clone();
        // One may have died before it had a stream.
        threads.retain(|&id| (self.tree.streams).contains_key(&self.tree.threads[id].stream));
        let Some(&first) = threads.first() else {
            return Ok(());
        };
        self.check_files();
        let home = self.tree.threads[first].stream;
        let stream = &mut self.tree.streams[home];
        if stream.thread_count > threads.len() {
            threads.into_iter().for_each(|id| self.retire(id));
            return Ok(());
        }
        self.close_environment(home)?;
        let stream = &mut self.tree.streams[home];
        // What others have done to its memory no longer matters, and cannot be read.
        stream.snapshots.clear();
        let last = stream.exited_at.map_or(stream.running, |_| first);
        if stream.running != last {
            self.enter(last)?;
        }
        self.tree.streams[home].effects.clear();
        self.log(last, Kind::End(ending))?;
        if let Some(mut stream) = self.tree.streams.remove(&home) {
            stream.machine.cache.save_persisted();
            let program = &self.kernel.files.binaries[&stream.inherited.program].path;
            match home {
                _ if !stream.machine.cache.keeps_code() => {}
                FIRST_STREAM => self.spares.first = Some(stream.machine),
                _ => self.spares.put(program, stream.machine),
            }
        }
        Ok(())
    }

    /// Reaps a dying process and logs its end. The trace gives `reason` as its end, or else how it
    /// died.
    pub fn handle_exit(&mut self, pid: Pid, reason: Option<Ending>) -> Result<()> {
        if !self.tree.processes.contains_key(&pid) {
            return Ok(());
        }
        let ending = match self.tree.reap(pid) {
            Death::Exited(status) => reason.unwrap_or(Ending::Exited(status)),
            Death::Killed(signal) => reason.unwrap_or(Ending::Killed(signal)),
        };
        if let Some(&first) = self.tree.processes[pid].threads.first()
            && ending == Ending::Killed(libc::SIGKILL)
        {
            self.follow_killed(self.tree.threads[first].stream);
        }
        self.leave_stream(pid, ending)?;
        for id in self.tree.processes[pid].threads.clone() {
            self.forget(id);
        }
        self.tree.processes.remove(&pid);
        if pid == self.tree.root {
            self.tree.ending.get_or_insert(ending);
        }
        Ok(())
    }

    /// Ends all that still runs.
    pub fn abandon(&mut self, reason: Ending) -> Result<()> {
        let mut pids = self.tree.processes.ids();
        pids.sort();
        if self.tree.ending.is_some() && !pids.is_empty() {
            let count = pids.len();
            self.log.warn(format!(
                "{count} of the command's processes outlived it, and had to be ended"
            ));
        }
        let reason = self.tree.ending.map_or(reason, |_| Ending::Outlived);
        for stream in self.tree.streams.ids() {
            self.poll_environment(stream);
        }
        pids.iter().for_each(|&pid| self.tree.kill(pid));
        (pids.into_iter()).try_for_each(|pid| self.handle_exit(pid, Some(reason)))
    }
}
