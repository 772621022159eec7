//! Clocks and timers.

use super::*;

/// Long enough for another thread to block, as a rule. No assertion depends on that.
pub const MOMENT: Duration = Duration::from_millis(5);

pub fn timespec_of(time: Duration) -> timespec {
    timespec { tv_sec: time.as_secs() as i64, tv_nsec: time.subsec_nanos().into() }
}

pub unsafe fn now(clock: clockid_t) -> Duration {
    let time = filled(|time| clock_gettime(clock, time));
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Starts an interval timer, or stops it if `micros` is 0.
pub unsafe fn repeat_timer(which: c_int, micros: i64) {
    let period = timeval { tv_sec: 0, tv_usec: micros };
    let timer = itimerval { it_interval: period, it_value: period };
    ok(syscall(SYS_setitimer, which, &timer, 0_usize));
}

/// Runs `body` while SIGALRM comes every 2 ms. Since it repeats, `body` cannot start too late.
pub unsafe fn with_alarms<T>(body: impl FnOnce() -> T) -> T {
    repeat_timer(ITIMER_REAL, 2000);
    let result = body();
    repeat_timer(ITIMER_REAL, 0);
    result
}

/// Runs `body` on a new thread, a [`MOMENT`] from now.
pub fn soon<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::spawn(|| {
        thread::sleep(MOMENT);
        body()
    })
}
