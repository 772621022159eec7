//! Calls that wait: for descriptors, for time and for futexes.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use libc::{EINTR, POLLIN, POLLOUT};
use reprise_abi::syscall::Call;
use reprise_abi::syscall::Sysno::*;

use crate::bench::*;

fn entry(fd: u64, events: i16, revents: i16) -> u64 {
    fd | (events as u64) << 32 | (revents as u64) << 48
}

/// Signals this thread again and again while `work` runs.
fn interrupting(work: impl FnOnce()) {
    extern "C" fn handler(_: i32) {}
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGUSR1, handler as *const () as usize) };
    let target = [raw(getpid, []), raw(gettid, []), libc::SIGUSR1.into()].map(|n| n as u64);
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                raw(tgkill, target);
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        let _stop = Stop(&done);
        work();
    });
}

#[test]
fn ready_descriptors() {
    let (reader, writer) = io::pipe().unwrap();
    each_way_alike(|b| {
        let entries = [
            entry(fd(&reader), POLLIN, 9),
            entry(fd(&writer), POLLOUT, 9),
        ];
        let entries = b.words(&entries);
        assert_eq!((b.call(poll, [entries, 2, 1000]), b.reported), (1, 4));

        let mut set = [0; 16];
        for fd in [fd(&reader), fd(&writer)] {
            set[fd as usize / 64] |= 1 << (fd % 64);
        }
        for call in [select, pselect6] {
            let (reading, writing) = (b.words(&set), b.words(&set));
            assert_eq!(b.fills(call, [1024, reading, writing]), 1);
            assert_eq!(load(reading, 128), [0; 128]);
        }
    });
}

#[test]
fn events_that_do_not_fit_wait_for_the_next_call() {
    let epoll = own(raw(epoll_create1, [0]));
    let counters = [(); 3].map(|()| own(raw(eventfd2, [1, 0])));
    for counter in &counters {
        let event = [libc::EPOLLIN as u32, 7, 7];
        raw(
            epoll_ctl,
            [fd(&epoll), 1, fd(counter), event.as_ptr() as u64],
        );
    }
    each_way_alike(|b| {
        for call in [epoll_wait, epoll_pwait, epoll_pwait2] {
            assert_eq!((b.query(call, [fd(&epoll), OUT, 8]), b.reported), (3, 36));
        }
    });
    let mut b = Bench::new();
    b.scratch_limit = 40;
    assert_eq!(b.query(epoll_wait, [fd(&epoll), OUT, 8]), 2);
}

#[test]
fn interrupted_calls_leave_the_time_that_remains() {
    let (reader, _writer) = io::pipe().unwrap();
    interrupting(|| {
        each_way(|b| {
            let entries = b.words(&[entry(fd(&reader), POLLIN, 9)]);
            let timeouts = [(); 4].map(|()| b.words(&[1000, 0]));
            let results = [
                b.call(nanosleep, [timeouts[0], timeouts[0]]),
                b.call(clock_nanosleep, [1, 0, timeouts[1], timeouts[1]]),
                b.call(select, [0, 0, 0, 0, timeouts[2]]),
                b.call(ppoll, [entries, 1, timeouts[3], 0, 8]),
            ];
            assert_eq!(results, [error(EINTR); 4]);
            assert_eq!(word(entries), entry(fd(&reader), POLLIN, 0));
            for timeout in timeouts {
                assert_ne!([word(timeout), word(timeout + 8)], [1000, 0]);
            }
        });
    });
}

#[test]
fn a_restarted_poll_writes_revents_again_and_nothing_else() {
    let (reader, mut writer) = io::pipe().unwrap();
    let mut b = Bench::new();
    let entries = b.words(&[entry(fd(&reader), POLLIN, POLLIN)]);
    let plan = b.plan(Call::new(poll, [entries, 1, 60_000]));
    interrupting(|| assert_eq!(make(plan.call()), error(EINTR)));
    // What a tracer sees in place of `EINTR`.
    b.finish(&plan, -516);
    assert_eq!(word(entries), entry(fd(&reader), POLLIN, 0));

    b.store(entries, &entry(99, POLLOUT, 0).to_le_bytes());
    writer.write_all(b"x").unwrap();
    b.finish(&plan, make(plan.call()));
    assert_eq!(word(entries), entry(99, POLLOUT, POLLIN));
}

#[test]
fn an_overstated_select_leaves_its_neighbours_alone() {
    let mut b = Bench::new();
    let (set, timeout) = (b.words(&[0; 16]), b.words(&[0, 0]));
    let neighbour = b.words(&[0]);
    let plan = b.plan(Call::new(select, [1 << 20, set, 0, 0, timeout]));
    b.store(neighbour, &[1]);
    assert_eq!(make(plan.call()), 0);
    b.finish(&plan, 0);
    assert_eq!(word(neighbour), 1);
}

#[test]
fn futex_words_are_written_in_place() {
    each_way_alike(|b| {
        b.in_place = true;
        let (first, second) = (b.words(&[0]), b.words(&[0]));
        let set_to_five = 5 << 12;
        let operation = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG) as u64;
        b.fills(futex, [first, operation, 1, 1, second, set_to_five]);
        assert_eq!(int(second), 5);
        b.fills(futex, [first, libc::FUTEX_LOCK_PI as u64]);
        assert_eq!(i64::from(int(first)), raw(gettid, []));
        b.fills(futex, [first, libc::FUTEX_UNLOCK_PI as u64]);
    });
}
