//! The calls by which a program learns of the machine's time, whatever clock a hunt gives it.

use std::time::Duration;

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, Memory};

/// After how long the kernel itself would end a wait or send a signal for this call. It is zero
/// where that is not known, and for a reading of the time that the processor has spent.
pub fn timer(call: &Call, memory: &dyn Memory) -> Option<Duration> {
    let read = |address: Address, nanos_each: u64| {
        let [seconds, part] = [address, address + 8].map(|it| memory.read_u64(it).ok());
        let part = Duration::from_nanos(part?.saturating_mul(nanos_each));
        Some(Duration::from_secs(seconds?).saturating_add(part)).filter(|it| !it.is_zero())
    };
    // `offset` is that of the first expiry in an `itimerspec` or an `itimerval`.
    let timespec = |index, offset| read(call.pointer(index) + offset, 1);
    let timeval = |index, offset| read(call.pointer(index) + offset, 1_000);
    let is_absolute = call.int(1) & libc::TIMER_ABSTIME != 0;
    match call.sysno()? {
        Sysno::timerfd_settime | Sysno::timer_settime if is_absolute => Some(Duration::ZERO),
        Sysno::timerfd_settime | Sysno::timer_settime => timespec(2, 16),
        Sysno::setitimer => timeval(1, 16),
        Sysno::alarm => (call.int(0) != 0).then(|| Duration::from_secs(call.args[0])),
        Sysno::select => timeval(4, 0),
        Sysno::pselect6 => timespec(4, 0),
        Sysno::ppoll | Sysno::rt_sigtimedwait => timespec(2, 0),
        Sysno::epoll_pwait2 | Sysno::semtimedop => timespec(3, 0),
        Sysno::setsockopt if call.int(1) == libc::SOL_SOCKET => {
            let is_timeout = [libc::SO_RCVTIMEO, libc::SO_SNDTIMEO].contains(&call.int(2));
            timeval(3, 0).filter(|_| is_timeout)
        }
        Sysno::clock_gettime => {
            let own = [
                libc::CLOCK_PROCESS_CPUTIME_ID,
                libc::CLOCK_THREAD_CPUTIME_ID,
            ];
            (call.int(0) < 0 || own.contains(&call.int(0))).then_some(Duration::ZERO)
        }
        Sysno::mq_timedreceive | Sysno::mq_timedsend | Sysno::getrusage | Sysno::times => {
            Some(Duration::ZERO)
        }
        _ => None,
    }
}
