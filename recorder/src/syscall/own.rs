//! Small calls about the thread itself, which the recorder answers from its own state.

use std::fs;

use libc::{EINVAL, EPERM, ESRCH};
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, Memory, Pid, SignalSet, ThreadId};
use reprise_cpu::frame::{Action, AltStack};
use reprise_machine::Pin;

use super::robust::ROBUST_HEAD_LEN;
use super::{Answer, Failure, Reply, fail};
use crate::recorder::Recorder;

/// An argument that points at something, unless it is null.
fn pointer(call: Call, argument: usize) -> Option<Address> {
    Some(Address(call.args[argument])).filter(|address| !address.is_null())
}

/// The NUMA node of a CPU.
fn node_of(cpu: u32) -> Option<u32> {
    let entries = fs::read_dir(format!("/sys/devices/system/cpu/cpu{cpu}")).ok()?;
    let mut names = entries.flatten().map(|entry| entry.file_name());
    names.find_map(|name| name.to_str()?.strip_prefix("node")?.parse().ok())
}

impl Recorder<'_> {
    pub(super) fn sigprocmask(&mut self, id: ThreadId, call: Call) -> Answer {
        let (thread, stream) = self.tree.both(id);
        let old = thread.mask;
        if call.args[3] != 8 {
            return fail(EINVAL);
        }
        if let Some(address) = pointer(call, 1) {
            let set = SignalSet(stream.machine.read_u64(address)?).blockable();
            thread.mask = match call.args[0] as i32 {
                libc::SIG_BLOCK => old.union(set),
                libc::SIG_UNBLOCK => old.without(set),
                libc::SIG_SETMASK => set,
                _ => return fail(EINVAL),
            };
        }
        if let Some(address) = pointer(call, 2) {
            stream.store(address, old.0.to_le_bytes())?;
        }
        Ok(0)
    }

    /// The kernel gets the action too, since it ignores signals and reaps children by it.
    pub(super) fn sigaction(&mut self, id: ThreadId, call: Call) -> Answer {
        let memory = self.tree.machine(id);
        let new = pointer(call, 1).map(|it| Action::read(memory, it));
        let new = new.transpose()?;
        self.attempt(id, call)?;
        if let Some(new) = new {
            self.tree.process_of(id).actions[call.int(0) as usize] = new;
        }
        if let Some(old) = pointer(call, 2) {
            self.tree.stream_of(id).capture(old, Action::SIZE as u64);
        }
        Ok(0)
    }

    pub(super) fn sigaltstack(&mut self, id: ThreadId, call: Call) -> Answer {
        let (thread, stream) = self.tree.both(id);
        let new = pointer(call, 0).map(|it| AltStack::read(&stream.machine, it));
        let old = (thread.alt_stack).change(new.transpose()?, thread.registers.sp());
        let old = old.map_err(Failure::Errno)?;
        if let Some(address) = pointer(call, 1) {
            stream.store(address, old.to_bytes())?;
        }
        Ok(0)
    }

    pub(super) fn arch_prctl(&mut self, id: ThreadId, call: Call) -> Answer<()> {
        const SET_GS: i32 = 0x1001;
        const SET_FS: i32 = 0x1002;
        const GET_FS: i32 = 0x1003;
        const GET_GS: i32 = 0x1004;
        const CET_STATUS: i32 = 0x3001;
        const SHADOW_STACK_FIRST: i32 = 0x5001;
        const SHADOW_STACK_LAST: i32 = 0x5005;
        let (thread, stream) = self.tree.both(id);
        let (mut registers, address) = (thread.registers, Address(call.args[1]));
        match call.args[0] as i32 {
            SET_FS | SET_GS if address.0 >= (1 << 47) - 4096 => return fail(EPERM),
            SET_FS => registers.fs_base = address,
            SET_GS => registers.gs_base = address,
            GET_FS => stream.store(address, registers.fs_base.0.to_le_bytes())?,
            GET_GS => stream.store(address, registers.gs_base.0.to_le_bytes())?,
            // The C library asks every kernel about shadow stacks.
            CET_STATUS | SHADOW_STACK_FIRST..=SHADOW_STACK_LAST => return fail(EINVAL),
            // The rest is about features that the program is not shown.
            request => {
                self.log.warn_refused(format!("arch_prctl {request:#x}"));
                return fail(EINVAL);
            }
        }
        Ok(self.reply_with(id, 0, registers.after_syscall(0))?)
    }

    /// The requests about what recording has to set otherwise than the program would have it.
    pub(super) fn prctl(&mut self, id: ThreadId, call: Call) -> Reply {
        // SAFETY: the two requests that this is used for take no pointer.
        let ours = |request| i64::from(unsafe { libc::prctl(request, 0_u64, 0_u64, 0_u64, 0_u64) });
        let thread = &mut self.tree.threads[id];
        let process = &mut self.tree.processes[thread.pid];
        let result = match (call.args[0] as i32, call.args[1]) {
            (libc::PR_SET_DUMPABLE, 0) => {
                process.is_undumpable = true;
                0
            }
            (libc::PR_SET_DUMPABLE, 1) => {
                process.is_undumpable = false;
                self.attempt(id, call)?
            }
            (libc::PR_GET_DUMPABLE, _) if process.is_undumpable => 0,
            (libc::PR_SET_NO_NEW_PRIVS, _) => {
                self.attempt(id, call)?;
                self.tree.threads[id].has_no_new_privs = true;
                0
            }
            (libc::PR_GET_NO_NEW_PRIVS, _) if !thread.has_no_new_privs => {
                self.attempt(id, call)?;
                ours(libc::PR_GET_NO_NEW_PRIVS)
            }
            (libc::PR_GET_SECCOMP, _) => ours(libc::PR_GET_SECCOMP),
            (libc::PR_GET_TID_ADDRESS, address) => {
                let word = thread.clear_tid.0.to_le_bytes();
                self.tree.stream_of(id).store(Address(address), word)?;
                0
            }
            _ => return self.pass_on(id, call),
        };
        Ok(Some(result))
    }

    pub(super) fn set_tid_address(&mut self, id: ThreadId, call: Call) -> Answer {
        self.tree.threads[id].clear_tid = Address(call.args[0]);
        self.attempt(id, Call::new(Sysno::gettid, []))
    }

    pub(super) fn set_robust_list(&mut self, id: ThreadId, call: Call) -> Answer {
        if call.args[1] != ROBUST_HEAD_LEN {
            return fail(EINVAL);
        }
        let thread = &mut self.tree.threads[id];
        (thread.robust_list, thread.has_new_robust_list) = (Address(call.args[0]), true);
        Ok(0)
    }

    pub(super) fn get_robust_list(&mut self, id: ThreadId, call: Call) -> Answer {
        let subject = self.subject(id, call).ok_or(Failure::Errno(ESRCH))?;
        let head = self.tree.threads[subject].robust_list;
        let stream = self.tree.stream_of(id);
        stream.store(Address(call.args[2]), ROBUST_HEAD_LEN.to_le_bytes())?;
        stream.store(Address(call.args[1]), head.0.to_le_bytes())?;
        Ok(0)
    }

    /// The traced thread that a call's first argument names.
    fn subject(&self, id: ThreadId, call: Call) -> Option<ThreadId> {
        match call.args[0] as i32 {
            0 => Some(id),
            tid => self.tree.by_tid.get(&Pid(tid)).copied(),
        }
    }

    /// All the threads really share one CPU. Told so, thread pools would shrink and races vanish.
    pub(super) fn affinity(&mut self, id: ThreadId, call: Call) -> Answer {
        let (subject, address) = (self.subject(id, call), Address(call.args[2]));
        if call.sysno() == Some(Sysno::sched_getaffinity) {
            let len = self.attempt(id, call)?;
            let Some(subject) = subject else {
                self.tree.stream_of(id).capture(address, len as u64);
                return Ok(len);
            };
            let mut mask = self.tree.threads[subject].affinity.to_vec();
            mask.resize(len as usize, 0);
            self.tree.stream_of(id).store(address, mask)?;
            return Ok(len);
        }
        self.attempt(id, call)?;
        if let Some(subject) = subject {
            let thread = &mut self.tree.threads[subject];
            thread.affinity = self.pin.bring_back(thread.tid()).into();
        }
        Ok(0)
    }

    pub(super) fn getcpu(&mut self, id: ThreadId, call: Call) -> Answer {
        let (thread, stream) = self.tree.both(id);
        let cpu = Pin::apparent_cpu(&thread.affinity);
        if let Some(address) = pointer(call, 0) {
            stream.store(address, cpu.to_le_bytes())?;
        }
        if let Some(address) = pointer(call, 1) {
            stream.store(address, node_of(cpu).unwrap_or(0).to_le_bytes())?;
        }
        Ok(0)
    }
}
