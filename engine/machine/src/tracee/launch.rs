//! Starting a program under ptrace.

use std::ffi::{CString, OsStr, OsString, c_char, c_void};
use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::signal::SigSet;
use reprise_abi::{Pid, SignalSet};

use super::{Death, Status, Tracee};
use crate::{Doing, Error, Result, limits, seccomp};

const OPTIONS: i32 = libc::PTRACE_O_EXITKILL
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC;

/// The child exits with the `errno` of a failed `exec`, or with this, which is no `errno`.
const NO_SECCOMP: i32 = 255;
const CHILD_STACK_LEN: usize = 64 << 10;

/// A program to start. It inherits the environment and the descriptors of this process.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// The file to run.
    pub program: &'a Path,
    /// Its arguments, from the zeroth.
    pub arguments: &'a [OsString],
    /// The signals that it starts with blocked.
    pub blocked: SigSet,
    /// Whether it will only ever have one thread.
    pub single_threaded: bool,
}

/// What a program gets in place of this process's environment, folder and terminal.
#[derive(Clone, Copy, Debug)]
pub struct Isolated<'a> {
    /// Its environment.
    pub environment: &'a [(OsString, OsString)],
    /// The folder that it starts in.
    pub folder: BorrowedFd<'a>,
    /// Its stdin, stdout and stderr.
    pub streams: [BorrowedFd<'a>; 3],
}

/// Strings as `exec` takes them.
struct Strings {
    /// These end with a null.
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl Strings {
    fn new(texts: impl Iterator<Item = impl AsRef<OsStr>>) -> Result<Self> {
        let strings = texts.map(c_string).collect::<Result<Vec<_>>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr());
        Ok(Self {
            pointers: pointers.chain([std::ptr::null()]).collect(),
            _strings: strings,
        })
    }
}

/// What a new process needs to become the program.
struct Child<'a> {
    /// The ends of the pipe on which it waits until it is traced.
    barrier: [RawFd; 2],
    program: CString,
    arguments: Strings,
    blocked: SigSet,
    apart: Option<(Isolated<'a>, &'a Strings)>,
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    CString::new(text.as_ref().as_bytes()).map_err(|error| Error::Exec(error.into()))
}

impl Launch<'_> {
    /// Starts the program, and stops it before its first instruction.
    pub fn start(self) -> Result<Tracee> {
        self.spawn(None)
    }

    /// Starts it in a session of its own and, where the system allows, at the same addresses
    /// every time.
    pub fn start_isolated(self, isolated: Isolated<'_>) -> Result<Tracee> {
        let variables = isolated.environment.iter();
        let variables = variables.map(|(name, value)| [&**name, value].join(OsStr::new("=")));
        self.spawn(Some((isolated, &Strings::new(variables)?)))
    }

    fn spawn(self, apart: Option<(Isolated<'_>, &Strings)>) -> Result<Tracee> {
        let (barrier, opener) = io::pipe().doing("make a pipe")?;
        let child = Child {
            barrier: [barrier.as_raw_fd(), opener.as_raw_fd()],
            program: c_string(self.program)?,
            arguments: Strings::new(self.arguments.iter())?,
            blocked: self.blocked,
            apart,
        };
        let mut stack = Box::<[u8]>::new_uninit_slice(CHILD_STACK_LEN);
        let top = stack.as_mut_ptr_range().end.cast();
        // As in `posix_spawn`, it borrows our memory: a fork would cost as much as we hold.
        let (flags, argument) = (
            libc::CLONE_VM | libc::SIGCHLD,
            (&raw const child).cast_mut(),
        );
        // SAFETY: it has left `child` and `stack` before they go, by its `exec` or by its death.
        let pid = unsafe { libc::clone(become_program, top, flags, argument.cast()) };
        let pid = Errno::result(pid).doing("start a process")?;
        let mut tracee = Tracee::new(Pid(pid), !self.single_threaded);
        (tracee.run_to_exec(opener, apart.is_some())).inspect_err(|_| tracee.kill())?;
        Ok(tracee)
    }
}

impl Tracee {
    /// Traces a new process, lets it past its barrier, and waits for its `exec`.
    fn run_to_exec(&mut self, mut opener: PipeWriter, is_isolated: bool) -> Result<()> {
        // SAFETY: it takes no pointer.
        let seized = unsafe { self.request(libc::PTRACE_SEIZE, 0, OPTIONS as usize) };
        seized.map_err(|error| match error {
            Error::System(_, cause) => Error::Forbidden(cause),
            other => other,
        })?;
        opener.write_all(&[0]).doing("start a process")?;
        loop {
            match self.wait()? {
                Status::Exec => return Ok(()),
                Status::Dead(Death::Exited(NO_SECCOMP)) => {
                    let why = io::Error::other("seccomp filters are refused");
                    return Err(Error::Forbidden(why));
                }
                Status::Dead(Death::Exited(errno)) => {
                    return Err(Error::Exec(io::Error::from_raw_os_error(errno)));
                }
                Status::Dead(death) => return Err(Error::Died(death)),
                // Until it has a session of its own, it gets the signals that are meant for our group.
                Status::Signal(_) if is_isolated => {}
                Status::Signal(_) => self.hold(self.signal_info()?)?,
                _ => {}
            }
            self.resume()?;
        }
    }

    /// Lets a thread that has just made an `exec` run on untraced, with these signals blocked.
    pub fn release(mut self, mask: SignalSet) -> Result<()> {
        self.set_mask(mask)?;
        self.held.iter().for_each(|info| self.send(info.signal()));
        self.restart(libc::PTRACE_DETACH, 0)
    }
}

/// Runs in our memory and with our thread-locals, so it may do nothing but make system calls.
extern "C" fn become_program(child: *mut c_void) -> i32 {
    // SAFETY: `spawn` passes this, and keeps it unchanged.
    let child = unsafe { &*child.cast::<Child<'_>>() };
    let [barrier, opener] = child.barrier;
    let mut filter = seccomp::report_traps();
    let filter = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    // SAFETY: every pointer is to a live local, and each list of strings ends with a null.
    unsafe {
        // If the tracer dies first, the program must not run untraced.
        libc::syscall(libc::SYS_close, opener);
        if libc::syscall(libc::SYS_read, barrier, [0_u8].as_mut_ptr(), 1_usize) != 1
            || libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
            || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) != 0
        {
            libc::_exit(NO_SECCOMP);
        }
        limits::restore_inherited();
        libc::sigprocmask(
            libc::SIG_SETMASK,
            child.blocked.as_ref(),
            std::ptr::null_mut(),
        );
        let (program, arguments) = (child.program.as_ptr(), child.arguments.pointers.as_ptr());
        if let Some((isolated, environment)) = child.apart {
            libc::setsid();
            let persona = libc::personality(u32::MAX.into());
            libc::personality((persona | libc::ADDR_NO_RANDOMIZE) as u64);
            let mut streams = (0..).zip(isolated.streams);
            if streams.all(|(number, file)| libc::dup2(file.as_raw_fd(), number) >= 0)
                && libc::fchdir(isolated.folder.as_raw_fd()) == 0
            {
                libc::execve(program, arguments, environment.pointers.as_ptr());
            }
        } else {
            libc::execv(program, arguments);
        }
        libc::_exit(*libc::__errno_location())
    }
}
