//! seccomp's user notification: system calls wait until a listener has answered them.
//! See seccomp_unotify(2).

use std::io;
use std::mem::{offset_of, zeroed};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W};
use libc::{seccomp_data, sock_filter};

use crate::calls::{self, Form};

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
/// The numbers from here on are those of the x32 ABI.
const X32: u32 = 0x4000_0000;

/// A system call that waits for its answer.
pub struct Notification {
    id: u64,
    pub tid: u32,
    pub number: i64,
    pub args: [u64; 6],
}

/// What becomes of a call.
pub enum Answer {
    /// The kernel carries it out.
    Continue,
    /// It returns this at once.
    Return(io::Result<()>),
}

/// The descriptor on which calls are reported.
pub struct Listener(OwnedFd);

impl Listener {
    /// Puts the filter on this thread, for good, and so on each process that it starts.
    pub fn install() -> io::Result<Self> {
        let mut filter = filter();
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        let install = |flags: libc::c_ulong| {
            // SAFETY: `program` and its instructions outlive the call, and the descriptor is new.
            unsafe {
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
                let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
                let mode = libc::SECCOMP_SET_MODE_FILTER;
                match libc::syscall(libc::SYS_seccomp, mode, flags, &program) {
                    -1 => Err(io::Error::last_os_error()),
                    fd => Ok(Self(OwnedFd::from_raw_fd(fd as i32))),
                }
            }
        };
        // With this flag of Linux 5.19, a signal does not interrupt a call that is being handled.
        install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))
    }

    /// The next call. There is none if its thread has been interrupted meanwhile.
    pub fn receive(&self) -> Option<Notification> {
        // SAFETY: the kernel wants the structure zeroed, and writes no more than it.
        let found = unsafe {
            let mut found: libc::seccomp_notif = zeroed();
            let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
            (libc::ioctl(self.0.as_raw_fd(), request, &mut found) == 0).then_some(found)?
        };
        Some(Notification {
            id: found.id,
            tid: found.pid,
            number: found.data.nr.into(),
            args: found.data.args,
        })
    }

    /// Whether the thread still waits, so that what was read from its memory was its arguments.
    pub fn is_waiting(&self, call: &Notification) -> bool {
        let request = libc::SECCOMP_IOCTL_NOTIF_ID_VALID;
        // SAFETY: the request reads one `u64`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), request, &call.id) == 0 }
    }

    /// Lets the thread go on, if it is still there.
    pub fn answer(&self, call: &Notification, answer: Answer) {
        let (errno, flags) = match answer {
            Answer::Continue => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Return(Ok(())) => (0, 0),
            Answer::Return(Err(error)) => (error.raw_os_error().unwrap_or(libc::EIO), 0),
        };
        let response = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error: -errno,
            flags,
        };
        let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
        // SAFETY: the request reads one such structure.
        unsafe { libc::ioctl(self.0.as_raw_fd(), request, &response) };
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Reports the calls that change files. io_uring and the 32-bit ABIs would get round that, so they
/// fail as they do in a recording.
fn filter() -> Vec<sock_filter> {
    let instruction = |code: u32, k, jt, jf| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let skip_unless = |test, k, count| instruction(BPF_JMP | test | BPF_K, k, 0, count);
    let [allow, notify, refuse] = [
        libc::SECCOMP_RET_ALLOW,
        libc::SECCOMP_RET_USER_NOTIF,
        libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
    ]
    .map(|action| instruction(BPF_RET | BPF_K, action, 0, 0));

    let mut filter = vec![
        load(offset_of!(seccomp_data, arch)),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
        refuse,
        load(offset_of!(seccomp_data, nr)),
        skip_unless(BPF_JGE, X32, 1),
        refuse,
        skip_unless(BPF_JEQ, libc::SYS_io_uring_setup as u32, 1),
        refuse,
    ];
    for &(number, form) in calls::TABLE {
        let action = match form {
            Form::Open { flags, .. } => vec![
                load(offset_of!(seccomp_data, args) + 8 * flags),
                skip_unless(BPF_JSET, calls::WRITE_FLAGS as u32, 1),
                notify,
                allow,
            ],
            _ => vec![notify],
        };
        filter.push(skip_unless(BPF_JEQ, number as u32, action.len() as u8));
        filter.extend(action);
    }
    filter.push(allow);
    filter
}
