//! New threads, processes and programs.

use libc::{
    CLONE_CHILD_CLEARTID, CLONE_CHILD_SETTID, CLONE_PARENT_SETTID, CLONE_PIDFD, CLONE_SETTLS,
    CLONE_THREAD, CLONE_UNTRACED, CLONE_VFORK, CLONE_VM, SIGCHLD,
};
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, Gpr, Pid, ThreadId};
use reprise_cpu::frame::{Action, AltStack};
use reprise_machine::{Progress, Tracee};
use reprise_trace::{Effect, Ending, Kind, Origin};

use crate::access::with_access;
use crate::model::descriptors::Descriptors;
use crate::model::pending::PendingSyscall;
use crate::model::stream::Stream;
use crate::model::task::{Process, State, Thread};
use crate::model::untraced;
use crate::recorder::Recorder;
use crate::{Result, procfs};

const NO_MORE_THREADS: &str = "the program could start no more threads or processes, and reprise's \
    own count toward that limit; raise `ulimit -u`, or the container's limit on processes";

/// The arguments of `clone`.
#[derive(Clone, Copy)]
struct Request {
    flags: u64,
    stack: u64,
    parent_tid: Address,
    child_tid: Address,
    tls: Address,
}

impl Request {
    fn of(call: Call) -> Self {
        let [flags, stack, parent_tid, child_tid, tls, _] = match call.sysno() {
            Some(Sysno::fork) => [SIGCHLD as u64, 0, 0, 0, 0, 0],
            Some(Sysno::vfork) => [(CLONE_VM | CLONE_VFORK | SIGCHLD) as u64, 0, 0, 0, 0, 0],
            _ => call.args,
        };
        let [parent_tid, child_tid, tls] = [parent_tid, child_tid, tls].map(Address);
        Self {
            flags,
            stack,
            parent_tid,
            child_tid,
            tls,
        }
    }

    fn has(self, flags: i32) -> bool {
        self.flags & flags as u64 != 0
    }

    /// The kernel would clear the word at a time that we cannot record, so we do that.
    fn for_kernel(self) -> Call {
        let flags = self.flags & !((CLONE_CHILD_CLEARTID | CLONE_UNTRACED) as u64);
        let [parent, child, tls] = [self.parent_tid, self.child_tid, self.tls].map(|it| it.0);
        Call::new(Sysno::clone, [flags, self.stack, parent, child, tls])
    }
}

impl Recorder<'_> {
    pub(super) fn clone(&mut self, id: ThreadId, call: Call) -> Result<()> {
        let (request, thread) = (Request::of(call), &mut self.tree.threads[id]);
        thread.tracee.begin(request.for_kernel())?;
        let tid = loop {
            let status = thread.tracee.wait()?;
            match thread.tracee.advance(status)? {
                Progress::Spawned(tid) => break tid,
                Progress::Returned(error) => {
                    thread.state = State::Returning(PendingSyscall::unplanned(call), error);
                    if error == -i64::from(libc::EAGAIN) {
                        self.log.warn(NO_MORE_THREADS);
                    }
                    return Ok(());
                }
                Progress::Pending | Progress::Replaced => {}
            }
        };
        thread.state = match request.has(CLONE_VFORK) {
            true => State::InKernel(PendingSyscall::unplanned(call)),
            false => State::Returning(PendingSyscall::unplanned(call), thread.tracee.finish()?),
        };
        let child = self.add_child(id, tid, request);
        self.unless_killed(child, |this| this.assign_stream(id, child, request))?;
        self.make_ready(child);
        if !self.tree.threads.contains_key(&id) {
            return Ok(());
        }
        if request.has(CLONE_PARENT_SETTID | CLONE_PIDFD) {
            self.tree.stream_of(id).capture(request.parent_tid, 4);
        }
        match request.has(CLONE_VFORK) {
            // The child runs before the call returns.
            true => self.log(id, Kind::Outside),
            false => Ok(()),
        }
    }

    fn add_child(&mut self, parent: ThreadId, tid: Pid, request: Request) -> ThreadId {
        let parent = &self.tree.threads[parent];
        let is_thread = request.has(CLONE_THREAD);
        let pid = if is_thread { parent.pid } else { tid };
        let tracee = Tracee::new(tid, !is_thread);
        let mut child = Thread::new(tracee, pid, parent.mask, parent.affinity.clone());
        child.has_no_new_privs = parent.has_no_new_privs;
        child.registers = parent.registers.after_syscall(0);
        child.vectors = parent.vectors.clone();
        if request.stack != 0 {
            child.registers[Gpr::Rsp] = request.stack;
        }
        if request.has(CLONE_SETTLS) {
            child.registers.fs_base = request.tls;
        }
        if request.has(CLONE_CHILD_CLEARTID) {
            child.clear_tid = request.child_tid;
        }
        if !request.has(CLONE_VM) || request.has(CLONE_VFORK) {
            child.alt_stack = parent.alt_stack;
        }
        if !is_thread {
            let parent = &self.tree.processes[parent.pid];
            let mut process = Process::new(parent.actions);
            process.is_undumpable = parent.is_undumpable;
            self.tree.processes.insert(pid, process);
        }
        self.add_thread(child)
    }

    /// Gives a new thread a stream: its parent's, or a copy of that.
    fn assign_stream(&mut self, parent: ThreadId, child: ThreadId, request: Request) -> Result<()> {
        let at = self.tree.moment_of(parent);
        let home = at.stream;
        let thread = &mut self.tree.threads[child];
        thread.tracee.reach_trap()?;
        let stream = &mut self.tree.streams[home];
        if request.has(CLONE_VM) {
            thread.stream = home;
            stream.thread_count += 1;
            (stream.effects).push(Effect::Spawn(child, thread.tid(), thread.registers.into()));
            if request.has(CLONE_CHILD_SETTID) {
                stream.capture(request.child_tid, 4);
            }
            return Ok(());
        }
        let program = &self.kernel.files.binaries[&stream.inherited.program].path;
        let spare = self.spares.take(program, stream.machine.cache_range());
        let fork = |child: &mut Tracee| Ok(stream.machine.after_fork(child, spare)?);
        let mut machine = with_access(&mut thread.tracee, fork)?;
        machine.cache.keep_code();
        if let Some(disk_cache) = self.log.trace.disk_cache() {
            machine.cache.open_persisted(disk_cache, program, true);
        }
        let mut copy = Stream::new(machine, stream.inherited.clone(), stream.ticks + 1, child);
        if copy.inherited.has_fork_advice {
            with_access(&mut thread.tracee, |child| {
                log_fork_advice(&mut copy, child.tid())
            })?;
        }
        if request.has(CLONE_CHILD_SETTID) {
            copy.capture(request.child_tid, 4);
        }
        let forked = self.open_stream(copy);
        for &module in &self.tree.streams[forked].inherited.modules {
            self.log.trace.module(forked, module)?;
        }
        self.tree.streams[home].effects.push(Effect::Fork(forked));
        self.snapshot_others(home);
        self.log_start(child, Origin::Fork(at))
    }

    pub(super) fn exec(&mut self, id: ThreadId, call: Call) -> Result<()> {
        let name = self.name_in(id, &call).unwrap_or_default();
        let for_kernel = self.exec_with_copies(id, call)?;
        let (at, thread) = (self.tree.moment_of(id), &mut self.tree.threads[id]);
        let (pid, former_tid) = (thread.pid, thread.tid());
        if let Progress::Returned(error) = thread.tracee.exec(for_kernel, pid)? {
            thread.state = State::Returning(PendingSyscall::unplanned(call), error);
            return Ok(());
        }
        // The kernel has ended the other threads.
        self.leave_stream(pid, Ending::Replaced)?;
        for other in std::mem::replace(&mut self.tree.processes[pid].threads, vec![id]) {
            if other != id {
                self.forget(other);
            }
        }
        self.tree.by_tid.remove(&former_tid);
        self.tree.by_tid.insert(pid, id);

        let (thread, process) = (&mut self.tree.threads[id], &mut self.tree.processes[pid]);
        (thread.clear_tid, thread.robust_list) = (Address::NULL, Address::NULL);
        thread.alt_stack = AltStack::default();
        (process.dead_leader, process.descriptors) = (None, Descriptors::default());
        process.is_undumpable = false;
        for action in process.actions.iter_mut().filter(|it| !it.is_ignore()) {
            *action = Action::default();
        }
        if let Some(reason) = untraced::obstacle(pid).filter(|_| pid != self.tree.root) {
            let thread = self.forget(id);
            self.tree.processes.remove(&pid);
            self.log.warn(format!(
                "{} ran without being recorded, since {reason}; the trace has neither its \
                 output nor its children",
                name.display()
            ));
            return self.outsiders.untraced.add(thread);
        }
        self.begin_program(id, Origin::Exec(at))?;
        self.enter(id)
    }
}

/// Logs what `MADV_DONTFORK` and `MADV_WIPEONFORK` have kept from a forked process.
fn log_fork_advice(stream: &mut Stream, tid: Pid) -> Result<()> {
    let mut end = Address::NULL;
    for mapping in procfs::mappings(tid)? {
        // The room below the stack is mapped only in our model.
        let gap = AddressRange::new(end, mapping.range.start);
        if mapping.name.as_os_str() != "[stack]" {
            for region in Vec::from_iter(stream.machine.space().within(gap)) {
                stream.changed(Effect::Unmap(region.range));
            }
        }
        end = mapping.range.end;
    }
    for range in procfs::wiped_on_fork(tid)? {
        stream.changed(Effect::Discard(range));
    }
    Ok(())
}
