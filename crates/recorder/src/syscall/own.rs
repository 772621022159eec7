//! Small calls about the thread itself, which we answer from our own books.

use fastrand::Rng;
use libc::{EINVAL, EPERM, ESRCH};
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, Memory, Pid, ThreadId};
use reprise_cpu::frame::{Action, AltStack, SignalSet};

use super::{Answer, Failure, fail};
use crate::recorder::Recorder;

const ROBUST_HEAD_LEN: u64 = 24;

/// An argument that points at something, unless it is null.
fn pointer(call: Call, argument: usize) -> Option<Address> {
    Some(Address(call.args[argument])).filter(|address| !address.is_null())
}

impl Recorder<'_> {
    pub(super) fn sigprocmask(&mut self, id: ThreadId, call: Call) -> Answer {
        let (thread, stream) = self.both(id);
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
        let memory = &self.stream_of(id).machine;
        let new = pointer(call, 1)
            .map(|address| Action::read(memory, address))
            .transpose()?;
        self.attempt(id, call)?;
        if let Some(new) = new {
            self.processes[self.threads[id].pid].actions[call.args[0] as i32 as usize] = new;
        }
        if let Some(old) = pointer(call, 2) {
            self.stream_of(id).capture(old, Action::SIZE as u64);
        }
        Ok(0)
    }

    pub(super) fn sigaltstack(&mut self, id: ThreadId, call: Call) -> Answer {
        let (thread, stream) = self.both(id);
        let new = pointer(call, 0)
            .map(|address| AltStack::read(&stream.machine, address))
            .transpose()?;
        let old = thread
            .alt_stack
            .change(new, thread.registers.sp())
            .map_err(Failure::Errno)?;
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
        let (thread, stream) = self.both(id);
        let (mut registers, address) = (thread.current_registers()?, Address(call.args[1]));
        match call.args[0] as i32 {
            SET_FS | SET_GS if address.0 >= (1 << 47) - 4096 => return fail(EPERM),
            SET_FS => registers.fs_base = address,
            SET_GS => registers.gs_base = address,
            GET_FS => stream.store(address, registers.fs_base.0.to_le_bytes())?,
            GET_GS => stream.store(address, registers.gs_base.0.to_le_bytes())?,
            // The rest is about features that the program is not shown.
            _ => return fail(EINVAL),
        }
        thread
            .tracee
            .set_bases((registers.fs_base, registers.gs_base))?;
        Ok(self.reply_with(id, 0, registers.after_syscall(0))?)
    }

    pub(super) fn set_tid_address(&mut self, id: ThreadId, call: Call) -> Answer {
        self.threads[id].clear_tid = Address(call.args[0]);
        self.attempt(id, Call::new(Sysno::gettid, []))
    }

    pub(super) fn set_robust_list(&mut self, id: ThreadId, call: Call) -> Answer {
        if call.args[1] != ROBUST_HEAD_LEN {
            return fail(EINVAL);
        }
        self.threads[id].robust_list = Address(call.args[0]);
        Ok(0)
    }

    pub(super) fn get_robust_list(&mut self, id: ThreadId, call: Call) -> Answer {
        let subject = self.subject(id, call).ok_or(Failure::Errno(ESRCH))?;
        let head = self.threads[subject].robust_list;
        let stream = self.stream_of(id);
        stream.store(Address(call.args[2]), ROBUST_HEAD_LEN.to_le_bytes())?;
        stream.store(Address(call.args[1]), head.0.to_le_bytes())?;
        Ok(0)
    }

    /// Each thread draws from a sequence of its own, so its bytes do not depend on the schedule.
    pub(super) fn seeded_random(&mut self, id: ThreadId, call: Call) -> Answer {
        /// The kernel gives no more at once either.
        const MOST: u64 = (32 << 20) - 1;
        let (seed, thread) = (self.entropy.unwrap_or(0), &mut self.threads[id]);
        let first = || Rng::with_seed(seed ^ u64::from(id.0) << 32);
        let mut bytes = vec![0; call.args[1].min(MOST) as usize];
        thread.random.get_or_insert_with(first).fill(&mut bytes);
        let len = bytes.len() as i64;
        self.stream_of(id).store(Address(call.args[0]), bytes)?;
        Ok(len)
    }

    /// The traced thread that a call's first argument names.
    fn subject(&self, id: ThreadId, call: Call) -> Option<ThreadId> {
        match call.args[0] as i32 {
            0 => Some(id),
            tid => self.by_tid.0.get(&Pid(tid)).copied(),
        }
    }

    /// All the threads really share one CPU. Told so, thread pools would shrink and races vanish.
    pub(super) fn affinity(&mut self, id: ThreadId, call: Call) -> Answer {
        let (subject, address) = (self.subject(id, call), Address(call.args[2]));
        if call.sysno() == Some(Sysno::sched_getaffinity) {
            let len = self.attempt(id, call)?;
            let Some(subject) = subject else {
                self.stream_of(id).capture(address, len as u64);
                return Ok(len);
            };
            let mut mask = self.threads[subject].affinity.to_vec();
            mask.resize(len as usize, 0);
            self.stream_of(id).store(address, mask)?;
            return Ok(len);
        }
        let Some(subject) = subject else {
            return self.attempt(id, call);
        };
        let allowed = self.pin.allowed();
        let len = u64::from(call.args[1] as u32).min(allowed.len() as u64);
        let wanted = self.stream_of(id).machine.read_vec(address, len)?;
        let mask: Vec<_> = wanted
            .iter()
            .zip(allowed)
            .map(|(wanted, allowed)| wanted & allowed)
            .collect();
        if mask.iter().all(|&cpus| cpus == 0) {
            return fail(EINVAL);
        }
        self.threads[subject].affinity = mask.into();
        Ok(0)
    }
}
