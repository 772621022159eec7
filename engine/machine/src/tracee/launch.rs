//! Starting a program under ptrace.

use std::ffi::{CString, OsStr, OsString, c_char};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::sys::signal::SigSet;
use nix::unistd::{ForkResult, fork};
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
        let program = c_string(self.program)?;
        let arguments = Strings::new(self.arguments.iter())?;
        let (barrier, mut opener) = io::pipe().doing("make a pipe")?;

        // SAFETY: the child makes only calls that are safe after a fork, and never returns.
        let child = match unsafe { fork() }.doing("start a process")? {
            ForkResult::Parent { child } => child,
            ForkResult::Child => {
                drop(opener);
                let barrier = barrier.as_raw_fd();
                become_program(barrier, &program, &arguments, self.blocked, apart)
            }
        };
        let mut tracee = Tracee::new(Pid(child.as_raw()), !self.single_threaded);
        // SAFETY: it takes no pointer.
        if let Err(error) = unsafe { tracee.request(libc::PTRACE_SEIZE, 0, OPTIONS as usize) } {
            tracee.kill();
            return Err(match error {
                Error::System(_, cause) => Error::Forbidden(cause),
                other => other,
            });
        }
        opener.write_all(&[0]).doing("start a process")?;
        loop {
            match tracee.wait()? {
                Status::Exec => return Ok(tracee),
                Status::Dead(Death::Exited(NO_SECCOMP)) => {
                    let why = io::Error::other("seccomp filters are refused");
                    return Err(Error::Forbidden(why));
                }
                Status::Dead(Death::Exited(errno)) => {
                    return Err(Error::Exec(io::Error::from_raw_os_error(errno)));
                }
                Status::Dead(death) => return Err(Error::Died(death)),
                // Until it has a session of its own, it gets the signals that are meant for our group.
                Status::Signal(_) if apart.is_some() => {}
                Status::Signal(_) => tracee.hold(tracee.signal_info()?)?,
                _ => {}
            }
            tracee.resume()?;
        }
    }
}

impl Tracee {
    /// Lets a thread that has just made an `exec` run on untraced, with these signals blocked.
    pub fn release(mut self, mask: SignalSet) -> Result<()> {
        self.set_mask(mask)?;
        self.held.iter().for_each(|info| self.send(info.signal()));
        self.restart(libc::PTRACE_DETACH, 0)
    }
}

fn become_program(
    barrier: RawFd,
    program: &CString,
    arguments: &Strings,
    blocked: SigSet,
    apart: Option<(Isolated<'_>, &Strings)>,
) -> ! {
    let mut filter = seccomp::report_traps();
    let filter = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    // SAFETY: every pointer is to a live local, and each list of strings ends with a null.
    unsafe {
        // If the tracer dies first, the program must not run untraced.
        if libc::read(barrier, [0_u8].as_mut_ptr().cast(), 1) != 1
            || libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
            || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) != 0
        {
            libc::_exit(NO_SECCOMP);
        }
        limits::restore_inherited();
        libc::sigprocmask(libc::SIG_SETMASK, blocked.as_ref(), std::ptr::null_mut());
        let (program, arguments) = (program.as_ptr(), arguments.pointers.as_ptr());
        if let Some((isolated, environment)) = apart {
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
