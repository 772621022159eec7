//! What a process asks about itself, its children, its timers and its queues.

use std::process::Command;

use reprise_abi::syscall::Sysno::*;

use crate::bench::*;

#[test]
fn answers_that_do_not_change() {
    each_way_alike(|b| {
        b.query(uname, [OUT]);
        b.query(getresuid, [OUT, OUT, OUT]);
        b.query(getresgid, [OUT, OUT, OUT]);
        b.query(getrlimit, [7, OUT]);
        b.query(prlimit64, [0, 7, 0, OUT]);
        b.query(sched_getaffinity, [0, 512, OUT]);
        b.query(sched_getparam, [0, OUT]);
        let attributes = b.room(512);
        b.fills(sched_getattr, [0, attributes, 512, 0]);
        assert_eq!(b.call(sched_setattr, [0, attributes, 0]), 0);
        let too_small = b.words(&[1]);
        assert_eq!(b.call(sched_setattr, [0, too_small]), error(libc::E2BIG));
        b.query(get_robust_list, [0, OUT, OUT]);
        b.query(clock_getres, [1, OUT]);
        b.query(getitimer, [0, OUT]);
        b.query(rt_sigaction, [libc::SIGSEGV as u64, 0, OUT, 8]);
        b.query(rt_sigprocmask, [0, 0, OUT, 8]);
        b.query(rt_sigpending, [OUT, 8]);
        b.query(prctl, [libc::PR_GET_NAME as u64, OUT]);
        b.query(prctl, [libc::PR_GET_PDEATHSIG as u64, OUT]);
        let version = b.words(&[0x2008_0522]);
        b.query(capget, [version, OUT]);
        let unknown = b.words(&[0]);
        b.fills(capget, [unknown, 0]);

        // These depend on the kernel's age and configuration, and on the user.
        let out = [(); 4].map(|()| b.room(2048));
        b.call(prctl, [0x4155_5856, out[0], 2048]);
        b.call(get_mempolicy, [out[1], out[2], 1025]);
        b.call(getgroups, [512, out[3]]);
    });
}

#[test]
fn answers_that_do() {
    each_way(|b| {
        b.query(time, [OUT]);
        b.query(gettimeofday, [OUT, OUT]);
        b.query(clock_gettime, [1, OUT]);
        b.query(times, [OUT]);
        b.query(getrusage, [0, OUT]);
        b.query(sysinfo, [OUT]);
        b.query(getcpu, [OUT, OUT]);
        b.query(sched_rr_get_interval, [0, OUT]);
        b.query(getrandom, [OUT, 33, 0]);
        b.query(mincore, [b.hole() - 3 * 4096, 2 * 4096 + 1, OUT]);
        let ends = [b.room(8), b.room(8)];
        b.fills(pipe2, [ends[0], 0]);
        b.fills(socketpair, [1, 1, 0, ends[1]]);
        for end in [ends[0], ends[0] + 4, ends[1], ends[1] + 4] {
            drop(own(int(end).into()));
        }
    });
}

#[test]
fn timers() {
    each_way(|b| {
        let (setting, id) = (b.words(&[0, 0, 1000, 0]), b.room(4));
        b.fills(timer_create, [1, 0, id]);
        let id = int(id).into();
        b.query(timer_settime, [id, 0, setting, OUT]);
        b.query(timer_gettime, [id, OUT]);
        assert_eq!(b.call(timer_delete, [id]), 0);
        let timer = own(b.call(timerfd_create, [1, 0]));
        b.query(timerfd_settime, [fd(&timer), 0, setting, OUT]);
        b.query(timerfd_gettime, [fd(&timer), OUT]);
    });
}

#[test]
fn a_signal_is_taken() {
    each_way_alike(|b| {
        let signal = libc::SIGUSR2 as u64;
        let set = b.words(&[1 << (signal - 1)]);
        b.call(rt_sigprocmask, [libc::SIG_BLOCK as u64, set, 0, 8]);
        b.call(tkill, [raw(gettid, []) as u64, signal]);
        assert_eq!(b.query(rt_sigtimedwait, [set, OUT, 0, 8]), signal as i64);
    });
}

#[test]
fn children() {
    each_way(|b| {
        #[expect(clippy::zombie_processes, reason = "the calls under test reap it")]
        let child = Command::new("sh").args(["-c", "exit 3"]).spawn().unwrap();
        let (pid, info, status) = (child.id().into(), b.room(128), b.room(4));
        let options = (libc::WEXITED | libc::WNOWAIT) as u64;
        b.query(waitid, [libc::P_PID.into(), pid, info, options, OUT]);
        b.query(wait4, [pid, status, 0, OUT]);
        assert_eq!((int(info + 24), int(status)), (3, 3 << 8));
        // Even a failing `waitid` clears its output.
        let failed = b.call(waitid, [libc::P_PID.into(), pid, info, options]);
        assert_eq!((failed, int(info + 24)), (error(libc::ECHILD), 0));
    });
}

#[test]
fn semaphores_and_message_queues() {
    let (remove, status) = (libc::IPC_RMID as u64, libc::IPC_STAT as u64);
    each_way(|b| {
        let set = b.call(semget, [0, 3, 0o600]) as u64;
        let values = b.bytes(&[1, 0, 2, 0, 3, 0]);
        b.call(semctl, [set, 0, libc::SETALL as u64, values]);
        let copy = b.room(6);
        b.fills(semctl, [set, 0, libc::GETALL as u64, copy]);
        b.query(semctl, [set, 0, status, OUT]);
        b.query(semctl, [set, 0, libc::IPC_INFO as u64, OUT]);
        b.call(semctl, [set, 0, remove]);
        assert_eq!((load(copy, 6), b.reported), (load(values, 6), 0));

        let queue = b.call(msgget, [0, 0o600]) as u64;
        let message = b.words(&[7, 0x61_6263]);
        b.call(msgsnd, [queue, message, 3, 0]);
        b.query(msgctl, [queue, status, OUT]);
        b.query(msgctl, [queue, libc::IPC_INFO as u64, OUT]);
        let received = (b.query(msgrcv, [queue, OUT, 100, 0, 0]), b.reported);
        b.call(msgctl, [queue, remove]);
        assert_eq!(received, (3, 11));
    });
}
