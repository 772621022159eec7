//! Waiting for descriptors, and the descriptors that stand for events.

use crate::support::*;

programs![
    poll_some_ready,
    poll_times_out,
    select_sets,
    select_remaining_time,
    epoll_many,
    epoll_edges,
    epoll_one_shot,
    epoll_woken_by_thread,
    epoll_times_out,
    epoll_outlasts_ignored_signal,
    event_counter,
    event_semaphore,
    timer_descriptor,
    timer_descriptor_deadline,
    signal_descriptor,
    file_notifications,
    nonblocking_pipe,
    flags_changed_by_child,
    blocked_read_lands_late,
];

unsafe fn poll_some_ready() {
    let ([idle, _], [ready, writer], [ended, closed]) = (new_pipe(), new_pipe(), new_pipe());
    put_word(writer, nonce());
    ok(close(closed));
    let mut set = [idle, ready, ended, -1, 900].map(readable);
    assert_eq!(poll(set.as_mut_ptr(), 5, -1), 3);
    assert_eq!(set.map(|entry| entry.revents), [0, POLLIN, POLLHUP, 0, POLLNVAL]);
    show!(get_word(ready));
}

unsafe fn poll_times_out() {
    let (start, mut idle) = (Instant::now(), readable(new_pipe()[0]));
    assert_eq!(poll(&mut idle, 1, 5), 0);
    let mut left = timespec_of(MOMENT);
    assert_eq!(syscall(SYS_ppoll, &mut idle, 1_usize, &mut left, 0_usize, 8_usize), 0);
    assert_eq!(left, timespec_of(Duration::ZERO));
    assert!(start.elapsed() >= 2 * MOMENT);
    show!(start.elapsed());
}

unsafe fn select_sets() {
    let ([idle, _], [ready, writer]) = (new_pipe(), new_pipe());
    put_word(writer, nonce());
    let [mut reads, mut writes]: [fd_set; 2] = zeroed();
    ok(dup2(idle, 130));
    for fd in [idle, ready, 130] {
        FD_SET(fd, &mut reads);
    }
    FD_SET(writer, &mut writes);
    assert_eq!(select(131, &mut reads, &mut writes, null_mut(), null_mut()), 2);
    assert_eq!([idle, ready, 130].map(|fd| FD_ISSET(fd, &reads)), [false, true, false]);
    assert!(FD_ISSET(writer, &writes));
    show!(get_word(ready));
}

unsafe fn select_remaining_time() {
    let [reader, writer] = new_pipe();
    let (mut reads, mut left) = (zeroed(), timeval { tv_sec: 1000, tv_usec: 0 });
    FD_SET(reader, &mut reads);
    let waker = soon(move || put_word(writer, 1));
    assert_eq!(syscall(SYS_select, reader + 1, &mut reads, 0_usize, 0_usize, &mut left), 1);
    waker.join().unwrap();
    show!(left);
}

unsafe fn epoll_many() {
    let (epoll, base) = (ok(epoll_create(1)), nonce() >> 1);
    for index in 0..40 {
        let mut event = epoll_event { events: EPOLLIN as u32, u64: base + index };
        ok(epoll_ctl(epoll, EPOLL_CTL_ADD, ok(eventfd(index as u32 % 2, 0)), &mut event));
    }
    let mut events: [epoll_event; 64] = zeroed();
    assert_eq!(epoll_wait(epoll, events.as_mut_ptr(), 64, -1), 20);
    let tokens: Vec<_> = events[..20].iter().map(|event| event.u64 - base).collect();
    assert!(tokens.iter().all(|token| token % 2 == 1));
    show!(base, tokens);
}

unsafe fn epoll_edges() {
    let [reader, writer] = new_pipe();
    let (epoll, mut event) = (epoll_on(reader, EPOLLIN | EPOLLET, nonce()), zeroed());
    for _ in 0..3 {
        put_word(writer, 1);
        assert_eq!(epoll_wait(epoll, &mut event, 1, 0), 1);
        assert_eq!(epoll_wait(epoll, &mut event, 1, 0), 0);
    }
    show!(event);
}

unsafe fn epoll_one_shot() {
    let fd = ok(eventfd(1, 0));
    let (epoll, mut event) = (epoll_on(fd, EPOLLIN | EPOLLONESHOT, nonce()), zeroed());
    assert_eq!(epoll_wait(epoll, &mut event, 1, -1), 1);
    assert_eq!(epoll_wait(epoll, &mut event, 1, 0), 0);
    ok(epoll_ctl(epoll, EPOLL_CTL_MOD, fd, &mut event));
    assert_eq!(epoll_pwait(epoll, &mut event, 1, -1, null()), 1);
    ok(epoll_ctl(epoll, EPOLL_CTL_DEL, fd, null_mut()));
    assert_eq!(epoll_wait(epoll, &mut event, 1, 0), 0);
    show!(event);
}

/// The waker then spins, so the recorder must notice the wake-up without a system call to help.
unsafe fn epoll_woken_by_thread() {
    static WOKEN: AtomicU64 = AtomicU64::new(0);
    let (fd, token) = (ok(eventfd(0, 0)), nonce());
    let epoll = epoll_on(fd, EPOLLIN, token);
    let waker = soon(move || {
        put_word(fd, 1);
        spin_until(&WOKEN, 1)
    });
    assert_eq!({ filled(|event| epoll_wait(epoll, event, 1, -1)).u64 }, token);
    WOKEN.store(1, SeqCst);
    show!(token, waker.join().unwrap());
}

unsafe fn epoll_times_out() {
    let (start, epoll) = (Instant::now(), epoll_on(new_pipe()[0], EPOLLIN, 0));
    let mut event = zeroed();
    assert_eq!(epoll_wait(epoll, &mut event, 1, 5), 0);
    assert!(start.elapsed() >= MOMENT);
    assert_eq!(
        syscall(SYS_epoll_pwait2, epoll, &mut event, 1, &timespec_of(MOMENT), 0_usize, 8_usize),
        0
    );
    assert!(start.elapsed() >= 2 * MOMENT);
    show!(start.elapsed());
}

/// Trap: under ptrace, an ignored SIGCHLD makes `epoll_wait` fail with EINTR.
unsafe fn epoll_outlasts_ignored_signal() {
    let ([reader, writer], [gone, alive]) = (new_pipe(), new_pipe());
    let epoll = epoll_on(reader, EPOLLIN, nonce());
    let first = forked(|| thread::sleep(MOMENT));
    ok(close(alive));
    let second = forked(|| {
        assert_eq!(try_read(gone), 0);
        thread::sleep(2 * MOMENT);
        put_word(writer, 1);
    });
    show!(filled(|event| epoll_wait(epoll, event, 1, -1)));
    reap(first);
    reap(second);
}

unsafe fn event_counter() {
    let (fd, amount) = (ok(eventfd(3, EFD_NONBLOCK)), nonce() >> 8);
    put_word(fd, amount);
    assert_eq!(get_word(fd), amount + 3);
    fails(try_read(fd), EAGAIN);
    show!(amount);
}

unsafe fn event_semaphore() {
    let fd = ok(eventfd(0, EFD_SEMAPHORE));
    let take = move || (get_word(fd), Instant::now());
    let takers: Vec<_> = (0..3).map(|_| thread::spawn(take)).collect();
    put_word(fd, 3);
    for taker in takers {
        let (taken, when) = taker.join().unwrap();
        assert_eq!(taken, 1);
        show!(when);
    }
}

unsafe fn timer_descriptor() {
    let (fd, period) =
        (ok(timerfd_create(CLOCK_MONOTONIC, 0)), timespec_of(Duration::from_millis(1)));
    ok(timerfd_settime(fd, 0, &itimerspec { it_interval: period, it_value: period }, null_mut()));
    thread::sleep(MOMENT);
    let expirations = get_word(fd);
    assert!(expirations >= 1);
    let running = filled(|timer| timerfd_gettime(fd, timer));
    let stopped = filled(|old| timerfd_settime(fd, 0, &zeroed(), old));
    assert_eq!((running.it_interval, stopped.it_interval), (period, period));
    show!(expirations, running, stopped);
}

/// A deadline is on the same clock that the program reads.
unsafe fn timer_descriptor_deadline() {
    let (fd, deadline) = (ok(timerfd_create(CLOCK_MONOTONIC, 0)), now(CLOCK_MONOTONIC) + MOMENT);
    let timer = itimerspec { it_value: timespec_of(deadline), ..zeroed() };
    ok(timerfd_settime(fd, TFD_TIMER_ABSTIME, &timer, null_mut()));
    assert_eq!(get_word(fd), 1);
    show!(now(CLOCK_MONOTONIC).checked_sub(deadline).expect("the deadline has passed"));
}

unsafe fn signal_descriptor() {
    mask(SIG_BLOCK, &[SIGUSR1, SIGUSR2]);
    let fd = ok(signalfd(-1, &set_of(&[SIGUSR1, SIGUSR2]), 0));
    let next = || {
        filled(|info: *mut signalfd_siginfo| read(fd, info.cast(), size_of::<signalfd_siginfo>()))
    };
    ok(raise(SIGUSR1));
    assert_eq!(next().ssi_signo, SIGUSR1 as u32);
    let sender = soon(|| ok(kill(getpid(), SIGUSR2)));
    let info = next();
    assert_eq!((info.ssi_signo, info.ssi_pid), (SIGUSR2 as u32, getpid() as u32));
    sender.join().unwrap();
    show!(info);
}

unsafe fn file_notifications() {
    let (fd, name) = (ok(inotify_init1(IN_CLOEXEC)), format!("{:016x}", nonce()));
    let watch = ok(inotify_add_watch(fd, c".".as_ptr(), IN_CREATE));
    let path = name.clone();
    let creator = soon(|| fs::write(path, "").unwrap());
    let event = get(fd, 256);
    assert!(event[size_of::<inotify_event>()..].starts_with(name.as_bytes()));
    ok(inotify_rm_watch(fd, watch));
    creator.join().unwrap();
    show!(event);
}

unsafe fn nonblocking_pipe() {
    let [reader, writer] = filled(|ends: *mut [c_int; 2]| pipe2(ends.cast(), O_NONBLOCK));
    fails(try_read(reader), EAGAIN);
    let data = noise(200_000);
    let taken = ok(write(writer, data.as_ptr().cast(), data.len()));
    fails(write(writer, data.as_ptr().cast(), PAGE), EAGAIN);
    assert_eq!(filled(|count: *mut c_int| ioctl(reader, FIONREAD, count)), taken as c_int);
    assert!(get(reader, data.len()) == data[..taken as usize]);
    show!(taken, digest(&data));
}

/// A descriptor that was opened non-blocking blocks, once another process has changed it.
unsafe fn flags_changed_by_child() {
    let [reader, writer] = new_socket_pair(SOCK_STREAM | SOCK_NONBLOCK);
    fails(try_read(reader), EAGAIN);
    reap(forked(|| assert_eq!(ioctl(reader, FIONBIO, &0), 0)));
    let sender = soon(move || put_word(writer, nonce()));
    show!(get_word(reader));
    sender.join().unwrap();
}

/// Trap: a blocked call writes its output while another thread runs, and here watches the buffer.
unsafe fn blocked_read_lands_late() {
    static BUFFER: AtomicU64 = AtomicU64::new(0);
    let [reader, writer] = new_pipe();
    let blocked = thread::spawn(move || read(reader, BUFFER.as_ptr().cast(), 8));
    thread::sleep(MOMENT);
    let word = nonce() | 1;
    put_word(writer, word);
    let rounds = spin_until(&BUFFER, 1);
    assert_eq!((blocked.join().unwrap(), BUFFER.load(SeqCst)), (8, word));
    show!(rounds, word);
}
