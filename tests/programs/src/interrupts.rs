//! Signals that come while a system call waits.

use crate::support::*;

programs![
    read_interrupted,
    read_restarted,
    sleep_interrupted,
    sleep_resumed,
    poll_interrupted,
    futex_interrupted,
    wait_interrupted,
    suspend,
    masks_swapped_while_waiting,
    pause_until_signal,
    wait_for_signal,
    ignored_signals_keep_timeouts,
    ignored_signals_keep_counts,
    handler_set_during_call,
];

/// Trap: an interrupted call shows a tracer -512, which must become EINTR.
unsafe fn read_interrupted() {
    let (calls, [reader, _]) = (count(SIGALRM, 0), new_pipe());
    with_alarms(|| fails(try_read(reader), EINTR));
    show!(calls, Instant::now());
}

/// Trap: with `SA_RESTART`, that same -512 must run the call again after the handler.
unsafe fn read_restarted() {
    static WRITER: AtomicI32 = AtomicI32::new(0);
    static CALLS: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn feed(_: c_int, _: &siginfo_t, _: &mut ucontext_t) {
        if CALLS.fetch_add(1, SeqCst) == 3 {
            put_word(WRITER.load(SeqCst), nonce());
        }
    }
    let [reader, writer] = new_pipe();
    WRITER.store(writer, SeqCst);
    handle(SIGALRM, SA_RESTART, feed);
    show!(with_alarms(|| get_word(reader)));
}

/// Trap: a sleep shows -516, fails in spite of `SA_RESTART`, and writes the time left.
unsafe fn sleep_interrupted() {
    count(SIGALRM, SA_RESTART);
    let mut left = zeroed();
    with_alarms(|| fails(nanosleep(&timespec_of(Duration::from_secs(1000)), &mut left), EINTR));
    assert!((1..=1000).contains(&left.tv_sec));
    show!(left);
}

/// Trap: where no handler runs, a traced sleep goes on as `restart_syscall`.
unsafe fn sleep_resumed() {
    signal(SIGALRM, SIG_IGN);
    let (start, parent) = (Instant::now(), getpid());
    let child = forked(|| {
        for _ in 0..5 {
            ok(kill(parent, SIGALRM));
            thread::sleep(MOMENT);
        }
    });
    ok(nanosleep(&timespec_of(3 * MOMENT), null_mut()));
    assert_eq!(poll(&mut readable(new_pipe()[0]), 1, 15), 0);
    assert!(start.elapsed() >= 6 * MOMENT);
    reap(child);
    show!(start.elapsed());
}

/// Trap: `select` shows -514 and `poll` -516; like `epoll_wait`, neither restarts after a handler.
unsafe fn poll_interrupted() {
    let (calls, [reader, _]) = (count(SIGALRM, SA_RESTART), new_pipe());
    let (epoll, mut left) = (epoll_on(reader, EPOLLIN, 0), timeval { tv_sec: 1000, tv_usec: 0 });
    with_alarms(|| {
        fails(poll(&mut readable(reader), 1, -1), EINTR);
        fails(select(0, null_mut(), null_mut(), null_mut(), &mut left), EINTR);
        fails(epoll_wait(epoll, &mut zeroed(), 1, -1), EINTR);
    });
    show!(calls, left);
}

/// The only thread waits on a futex, but a timer runs, so this is no deadlock.
unsafe fn futex_interrupted() {
    let (calls, semaphore) = (count(SIGALRM, 0), new_pages(1).cast());
    ok(sem_init(semaphore, 0, 0));
    with_alarms(|| fails(sem_wait(semaphore), EINTR));
    show!(calls, Instant::now());
}

unsafe fn wait_interrupted() {
    let [reader, writer] = new_pipe();
    let child = forked(|| show!(get_word(reader)));
    count(SIGALRM, 0);
    with_alarms(|| fails(waitpid(child, null_mut(), 0), EINTR));
    put_word(writer, nonce());
    reap(child);
}

unsafe fn suspend() {
    let calls = count(SIGUSR1, 0);
    mask(SIG_BLOCK, &[SIGUSR1]);
    let sender = soon(|| ok(kill(getpid(), SIGUSR1)));
    fails(sigsuspend(&set_of(&[])), EINTR);
    assert!(calls.load(SeqCst) == 1 && is_blocked(SIGUSR1));
    sender.join().unwrap();
    show!(Instant::now());
}

/// The handler runs under the call's mask, and the old mask comes back afterwards.
unsafe fn masks_swapped_while_waiting() {
    let (calls, open, epoll) = (count(SIGUSR1, 0), set_of(&[]), ok(epoll_create1(0)));
    mask(SIG_BLOCK, &[SIGUSR1]);
    let waits: [&dyn Fn() -> c_int; 3] = [
        &|| ppoll(null_mut(), 0, null(), &open),
        &|| pselect(0, null_mut(), null_mut(), null_mut(), null(), &open),
        &|| epoll_pwait(epoll, &mut zeroed(), 1, -1, &open),
    ];
    for wait in waits {
        ok(raise(SIGUSR1));
        fails(wait(), EINTR);
        assert!(calls.swap(0, SeqCst) == 1 && is_blocked(SIGUSR1));
    }
    show!(getpid());
}

unsafe fn pause_until_signal() {
    let calls = count(SIGALRM, SA_RESTART);
    alarm(1000);
    assert!(alarm(0) > 0);
    with_alarms(|| fails(pause(), EINTR));
    show!(calls, Instant::now());
}

unsafe fn wait_for_signal() {
    let set = set_of(&[SIGUSR1]);
    mask(SIG_BLOCK, &[SIGUSR1]);
    fails(sigtimedwait(&set, null_mut(), &timespec_of(MOMENT)), EAGAIN);
    let sender = soon(|| ok(kill(getpid(), SIGUSR1)));
    let info = filled(|info| sigwaitinfo(&set, info));
    assert_eq!((info.si_signo, info.si_pid()), (SIGUSR1, getpid()));
    sender.join().unwrap();
    show!(info.si_pid());
}

/// Runs `body` while another process keeps sending signals that this one ignores.
unsafe fn amid_ignored_signals(body: impl FnOnce()) {
    signal(SIGUSR1, SIG_IGN);
    let parent = getpid();
    let sender = forked(|| {
        while [SIGCHLD, SIGWINCH, SIGUSR1].iter().all(|&signal| kill(parent, signal) == 0) {
            thread::sleep(MOMENT);
        }
    });
    body();
    ok(kill(sender, SIGKILL));
    status_of(sender, 0);
}

/// Trap: an ignored signal interrupts a traced call. If its timeout began anew, it would never end.
unsafe fn ignored_signals_keep_timeouts() {
    const LIMIT: Duration = Duration::from_millis(150);
    let (limit, millis) = (timespec_of(LIMIT), LIMIT.as_millis() as c_int);
    let (epoll, [socket, _]) = (ok(epoll_create1(0)), new_socket_pair(SOCK_STREAM));
    let patience = timeval { tv_sec: 0, tv_usec: LIMIT.as_micros() as i64 };
    ok(setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, (&raw const patience).cast(), 16));
    let (semaphore, event) = (ok(semget(IPC_PRIVATE, 1, 0o600)), new_pages(1));
    let take = sembuf { sem_num: 0, sem_op: -1, sem_flg: 0 };
    let waits: [&dyn Fn(); 6] = [
        &|| assert_eq!(epoll_wait(epoll, event.cast(), 1, millis), 0),
        &|| assert_eq!(epoll_pwait(epoll, event.cast(), 1, millis, &set_of(&[])), 0),
        &|| assert_eq!(syscall(SYS_epoll_pwait2, epoll, event, 1, &limit, 0_usize, 8_usize), 0),
        &|| fails(try_read(socket), EAGAIN),
        &|| fails(sigtimedwait(&set_of(&[SIGUSR2]), null_mut(), &limit), EAGAIN),
        &|| fails(syscall(SYS_semtimedop, semaphore, &take, 1_usize, &limit), EAGAIN),
    ];
    amid_ignored_signals(|| {
        for wait in waits {
            let start = Instant::now();
            wait();
            // The kernel counts some timeouts in its coarse ticks.
            assert!(start.elapsed() >= LIMIT - 4 * MOMENT);
            show!(start.elapsed());
        }
    });
    ok(semctl(semaphore, 0, IPC_RMID));
}

/// Trap: nor may it end a call that has done a part of its work.
unsafe fn ignored_signals_keep_counts() {
    let (bytes, [reader, writer], [near, far]) =
        (noise(64 * PAGE), new_pipe(), new_socket_pair(SOCK_STREAM));
    let peer = forked(|| {
        for _ in 0..16 {
            thread::sleep(MOMENT);
            let mut left = 4 * PAGE;
            while left > 0 {
                left -= get(reader, left).len();
            }
        }
        for _ in 0..8 {
            put(far, &noise(1));
            thread::sleep(MOMENT);
        }
    });
    amid_ignored_signals(|| {
        put(writer, &bytes);
        let word = received(8, |buffer| recv(near, buffer, 8, MSG_WAITALL));
        assert_eq!(word.len(), 8);
        show!(word);
    });
    reap(peer);
}

/// A signal that was ignored when a call began interrupts it once it has a handler.
unsafe fn handler_set_during_call() {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    let ([reader, _], waiter) = (new_socket_pair(SOCK_STREAM), pthread_self());
    let sender = soon(move || {
        let calls = count(SIGURG, 0);
        while !IS_OVER.load(SeqCst) {
            pthread_kill(waiter, SIGURG);
            thread::sleep(MOMENT);
        }
        calls
    });
    fails(try_read(reader), EINTR);
    IS_OVER.store(true, SeqCst);
    show!(sender.join().unwrap(), Instant::now());
}
