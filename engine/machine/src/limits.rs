//! This process's resource limits and signals: surviving them, and handing them on unchanged.

use std::ops::RangeInclusive;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use reprise_abi::Pid;
use reprise_translator::layout::REGION;

use crate::Allocator;

/// The size of a code cache. A full one is emptied, so this only guides speed.
pub const CACHE_LEN: u64 = 256 << 20;

/// The address space that the engine takes in each process, and again in the tracer.
pub const ENGINE_LEN: u64 = REGION.len() + CACHE_LEN;

const SIGNALS: RangeInclusive<i32> = 1..=64;

/// The limit on descriptors that we were given, once we have raised it.
static DESCRIPTORS: OnceLock<(u64, u64)> = OnceLock::new();
/// The signals that we were started with ignored, as a bit each from the first.
static IGNORED: AtomicU64 = AtomicU64::new(0);
/// What to print, and to exit with, when memory runs out.
static OUT_OF_MEMORY_EXIT: OnceLock<(&str, u8)> = OnceLock::new();

/// Rust's runtime ignores `SIGPIPE` before `main`, so what we inherit is noted earlier still.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITED: extern "C" fn() = {
    extern "C" fn note() {
        let ignored = SIGNALS.filter(|&signal| swap_action(signal, None) == libc::SIG_IGN);
        IGNORED.store(ignored.map(|signal| 1 << (signal - 1)).sum(), Relaxed);
    }
    note
};

fn is_ignored(signal: i32) -> bool {
    IGNORED.load(Relaxed) >> (signal - 1) & 1 != 0
}

/// Gives a signal's handler, and sets `SIG_IGN` or `SIG_DFL` if asked. The C library would refuse
/// the signals that it keeps for its threads.
fn swap_action(signal: i32, new: Option<libc::sighandler_t>) -> libc::sighandler_t {
    let (new, mut old) = (new.map(|handler| [handler, 0, 0, 0]), [0_usize; 4]);
    let new = new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the kernel's `sigaction` is four words, of which the first is the handler.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, &raw mut old, 8_usize) };
    old[0]
}

/// For a child that is about to `exec`. It makes only system calls.
pub(crate) fn restore_inherited() {
    if let Some(&(soft, hard)) = DESCRIPTORS.get() {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft, hard);
    }
    swap_action(libc::SIGPIPE, Some(libc::SIG_DFL));
    // We may have put handlers on these, and `exec` would make those the default.
    for signal in SIGNALS.filter(|&signal| is_ignored(signal)) {
        swap_action(signal, Some(libc::SIG_IGN));
    }
}

/// Raises our own limit on descriptors as far as it goes.
pub fn raise_descriptors() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        DESCRIPTORS.get_or_init(|| (soft, hard));
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}

/// Which limit to raise, if one can cause this error.
pub fn advice(errno: i32) -> Option<&'static str> {
    Some(match errno {
        libc::EFBIG => "raise `ulimit -f`, which counts files in memory too",
        libc::ENOMEM => "raise `ulimit -v`, or the container's limit on memory",
        libc::EMFILE => "raise `ulimit -n`",
        libc::EAGAIN => "raise `ulimit -u` and `ulimit -v`, or the container's limit on processes",
        _ => return None,
    })
}

/// The most bytes that a file may have, even one in memory.
pub fn file_size() -> u64 {
    getrlimit(Resource::RLIMIT_FSIZE).map_or(u64::MAX, |(soft, _)| soft)
}

/// Sets one limit of a process if `new` is given, and gives what it was.
pub(crate) fn swap(
    pid: Pid,
    resource: Resource,
    new: Option<libc::rlimit>,
) -> Option<libc::rlimit> {
    let mut old = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    let new = new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: each pointer is null or to a live local.
    (unsafe { libc::prlimit(pid.0, resource as _, new, &mut old) } == 0).then_some(old)
}

/// Whether a process has a limit on its address space.
pub fn has_address_limit(pid: Pid) -> bool {
    swap(pid, Resource::RLIMIT_AS, None).is_some_and(|limit| limit.rlim_cur != libc::RLIM_INFINITY)
}

/// Whether a process's address space may hold the engine's memory, and a small program beside it.
pub fn has_room_for_engine(pid: Pid) -> bool {
    const PROGRAM: u64 = 32 << 20;
    swap(pid, Resource::RLIMIT_AS, None).is_none_or(|limit| limit.rlim_cur >= ENGINE_LEN + PROGRAM)
}

/// Makes a write past `ulimit -f` fail and not kill. If the [`Allocator`] fails where no error can
/// be returned, the process prints `message` and exits with `status`, and does not abort.
pub fn guard(message: &'static str, status: u8) {
    extern "C" fn carry_on(_: i32) {}
    extern "C" fn on_abort(_: i32) {
        // SAFETY: these calls are safe in a handler, and the first reads only the message.
        unsafe {
            if let Some(&(message, status)) = OUT_OF_MEMORY_EXIT.get()
                && Allocator::has_failed()
            {
                libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
                libc::_exit(status.into());
            }
            libc::signal(libc::SIGABRT, libc::SIG_DFL);
            libc::raise(libc::SIGABRT);
        }
    }
    OUT_OF_MEMORY_EXIT.get_or_init(|| (message, status));
    let handlers: [(_, extern "C" fn(i32)); 2] =
        [(libc::SIGXFSZ, carry_on), (libc::SIGABRT, on_abort)];
    // An `exec` resets a handler, but keeps a signal ignored. So children start as they would have.
    for (signal, handler) in handlers.into_iter().filter(|&(it, _)| !is_ignored(it)) {
        // SAFETY: both handlers are safe to run at any point.
        unsafe { libc::signal(signal, handler as libc::sighandler_t) };
    }
}
