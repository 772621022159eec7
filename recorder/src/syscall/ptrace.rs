//! As much of `ptrace` as it takes to stop the threads of one's own address space, and to read their
//! registers. LeakSanitizer does that before it looks for pointers. A thread has only one real
//! tracer, so we carry it out.

use libc::{EINVAL, ENOSYS, EPERM, ESRCH, user_regs_struct};
use reprise_abi::syscall::Call;
use reprise_abi::{Address, Gpr, Memory, Pid, Registers, ThreadId};

use super::{Answer, Reply, fail};
use crate::model::kernel::Attachment;
use crate::procfs;
use crate::recorder::Recorder;

const NT_X86_XSTATE: i32 = 0x202;
/// The size of the x87 and SSE registers, and of the header that follows them in an `xsave` image.
const FXSAVE_LEN: usize = 512;
const XSAVE_HEADER_LEN: usize = 64;

/// A `user_regs_struct`, of a thread that is in no system call.
fn general_registers(registers: &Registers) -> Vec<u8> {
    use Gpr::*;
    const CODE_SEGMENT: u64 = 0x33;
    const STACK_SEGMENT: u64 = 0x2b;
    let first = [
        R15, R14, R13, R12, Rbp, Rbx, R11, R10, R9, R8, Rax, Rcx, Rdx, Rsi, Rdi,
    ];
    let rest = [
        u64::MAX,
        registers.pc.0,
        CODE_SEGMENT,
        registers.flags,
        registers[Rsp],
        STACK_SEGMENT,
        registers.fs_base.0,
        registers.gs_base.0,
    ];
    let words = first.map(|register| registers[register]).into_iter();
    let mut bytes: Vec<_> = words.chain(rest).flat_map(u64::to_le_bytes).collect();
    bytes.resize(size_of::<user_regs_struct>(), 0);
    bytes
}

impl Recorder<'_> {
    pub(super) fn ptrace(&mut self, id: ThreadId, call: Call) -> Answer {
        let [request, tid, address, data, ..] = call.args;
        let (request, data) = (request as u32, Address(data));
        let target = self.tree.by_tid.get(&Pid(tid as i32)).copied();
        let attached = |it: &Attachment| (it.tracer, Some(it.tracee)) == (id, target);
        let Some(index) = self.kernel.attachments.iter().position(attached) else {
            return self.attach(id, call, target);
        };
        let target = self.kernel.attachments[index].tracee;
        let bytes = match request {
            libc::PTRACE_DETACH => {
                self.kernel.attachments.remove(index);
                if !data.is_null() {
                    self.tree.threads[target].tracee.send(data.0 as i32);
                }
                self.make_ready(target);
                return Ok(0);
            }
            libc::PTRACE_PEEKTEXT | libc::PTRACE_PEEKDATA => {
                let word = self.tree.machine(id).read_vec(Address(address), 8);
                word.or(fail(libc::EIO))?
            }
            libc::PTRACE_GETREGS => self.register_set(target, libc::NT_PRSTATUS)?,
            libc::PTRACE_GETFPREGS => self.register_set(target, libc::NT_PRFPREG)?,
            libc::PTRACE_GETREGSET => {
                let mut set = self.register_set(target, address as i32)?;
                let stream = self.tree.stream_of(id);
                let buffer = Address(stream.machine.read_u64(data)?);
                set.truncate(stream.machine.read_u64(data + 8)? as usize);
                stream.store(data + 8, (set.len() as u64).to_le_bytes())?;
                stream.store(buffer, set)?;
                return Ok(0);
            }
            _ => {
                self.log.warn_refused(format!("ptrace request {request}"));
                return fail(libc::EIO);
            }
        };
        self.tree.stream_of(id).store(data, bytes)?;
        Ok(0)
    }

    /// Answers a request about a thread that the caller has not stopped.
    fn attach(&mut self, id: ThreadId, call: Call, target: Option<ThreadId>) -> Answer {
        let is_attach = call.args[0] as u32 == libc::PTRACE_ATTACH;
        let thread = &self.tree.threads[id];
        let is_near = |&target: &ThreadId| self.tree.threads[target].stream == thread.stream;
        match target.filter(is_near) {
            Some(target) if is_attach => {
                if self.tree.threads[target].pid == thread.pid || self.kernel.is_attached(target) {
                    return fail(EPERM);
                }
                self.kernel.attachments.push(Attachment {
                    tracer: id,
                    tracee: target,
                    is_reported: false,
                });
                self.dequeue(target);
                Ok(0)
            }
            // A thread may have ended since the caller listed it.
            None if is_attach && target.is_none() && !self.is_alive_outside(call) => fail(ESRCH),
            _ => {
                self.log.warn_refused("ptrace");
                fail(ENOSYS)
            }
        }
    }

    fn is_alive_outside(&self, call: Call) -> bool {
        let tid = Pid(call.args[1] as i32);
        !self.tree.processes.contains_key(&tid) && procfs::path(tid, "").exists()
    }

    fn register_set(&mut self, id: ThreadId, kind: i32) -> Answer<Vec<u8>> {
        let thread = &self.tree.threads[id];
        if kind == libc::NT_PRSTATUS {
            return Ok(general_registers(&thread.registers));
        }
        let mut image = thread.vectors.0.clone();
        let len = match kind {
            libc::NT_PRFPREG => FXSAVE_LEN,
            NT_X86_XSTATE => image.len().max(FXSAVE_LEN + XSAVE_HEADER_LEN),
            _ => return fail(EINVAL),
        };
        image.resize(len.next_multiple_of(64), 0);
        Ok(image)
    }

    /// Reports the stop of a thread that the caller has attached to, or else is the kernel's call.
    pub(super) fn wait4(&mut self, id: ThreadId, call: Call) -> Reply {
        let (wanted, status) = (Pid(call.args[0] as i32), Address(call.args[1]));
        let stopped = self.kernel.attachments.iter_mut().find(|it| {
            let is_wanted = wanted == Pid(-1) || wanted == self.tree.threads[it.tracee].tid();
            it.tracer == id && !it.is_reported && is_wanted
        });
        let Some(attachment) = stopped else {
            return self.pass_on(id, call);
        };
        attachment.is_reported = true;
        let tid = self.tree.threads[attachment.tracee].tid();
        if !status.is_null() {
            let stop = libc::W_STOPCODE(libc::SIGSTOP);
            self.tree.stream_of(id).store(status, stop.to_le_bytes())?;
        }
        Ok(Some(tid.0.into()))
    }

    /// Lets go of a thread that has ended, and of all that it had stopped.
    pub(super) fn detach_all(&mut self, id: ThreadId) {
        let is_over = |it: &mut Attachment| it.tracer == id || it.tracee == id;
        for over in Vec::from_iter(self.kernel.attachments.extract_if(.., is_over)) {
            self.make_ready(over.tracee);
        }
    }
}
