//! Job control and terminals.

use crate::support::*;

programs![
    stop_and_continue,
    stop_halts_every_thread,
    stop_during_sleep,
    kill_stopped_child,
    signal_to_group,
    new_session,
    terminal_settings,
    terminal_lines,
    terminal_interrupt,
    background_read_stops,
];

#[track_caller]
unsafe fn await_stop(child: pid_t, signal: c_int) {
    assert_eq!(status_of(child, WUNTRACED), W_STOPCODE(signal));
}

/// The two sides of a new pseudo-terminal: the emulator's, and the program's.
unsafe fn new_terminal() -> [c_int; 2] {
    let [mut emulator, mut terminal] = [0; 2];
    ok(openpty(&mut emulator, &mut terminal, null_mut(), null(), null()));
    [emulator, terminal]
}

/// Forks the leader of a new session, which `terminal` controls.
unsafe fn session_on(terminal: c_int, body: impl FnOnce()) -> pid_t {
    forked(|| {
        ok(setsid());
        ok(ioctl(terminal, TIOCSCTTY, 0));
        body();
    })
}

/// Trap: a group stop needs `PTRACE_LISTEN`.
unsafe fn stop_and_continue() {
    let [reader, writer] = new_pipe();
    let child = forked(|| {
        let continued = count(SIGCONT, SA_RESTART);
        ok(raise(SIGSTOP));
        assert_eq!(continued.load(SeqCst), 1);
        show!(get_word(reader));
    });
    await_stop(child, SIGSTOP);
    ok(kill(child, SIGCONT));
    assert!(WIFCONTINUED(status_of(child, WCONTINUED)));
    put_word(writer, nonce());
    reap(child);
}

unsafe fn stop_halts_every_thread() {
    let shared = map(PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    let (counter, done) = (word_at(shared), word_at(shared.add(8)));
    let child = forked(|| {
        let worker = thread::spawn(|| {
            while done.load(SeqCst) == 0 {
                counter.fetch_add(1, SeqCst);
            }
        });
        worker.join().unwrap();
    });
    spin_until(counter, 1);
    ok(kill(child, SIGSTOP));
    await_stop(child, SIGSTOP);
    let frozen = counter.load(SeqCst);
    thread::sleep(MOMENT);
    assert_eq!(counter.load(SeqCst), frozen);
    ok(kill(child, SIGCONT));
    show!(frozen, spin_until(counter, frozen + 1), child);
    done.store(1, SeqCst);
    reap(child);
}

/// Trap: the sleep goes on as `restart_syscall`.
unsafe fn stop_during_sleep() {
    let [reader, writer] = new_pipe();
    let child = forked(|| {
        let start = Instant::now();
        ok(nanosleep(&timespec_of(6 * MOMENT), null_mut()));
        assert!(start.elapsed() >= 6 * MOMENT);
        show!(get_word(reader));
    });
    thread::sleep(2 * MOMENT);
    ok(kill(child, SIGSTOP));
    await_stop(child, SIGSTOP);
    ok(kill(child, SIGCONT));
    put_word(writer, nonce());
    reap(child);
}

unsafe fn kill_stopped_child() {
    let child = forked(|| _ = raise(SIGSTOP));
    await_stop(child, SIGSTOP);
    ok(kill(child, SIGKILL));
    assert_eq!(status_of(child, 0), SIGKILL);
    show!(child);
}

unsafe fn signal_to_group() {
    let members = [(); 3].map(|()| forked(|| _ = pause()));
    for member in members {
        ok(setpgid(member, members[0]));
    }
    assert_eq!(getpgid(members[2]), members[0]);
    ok(killpg(members[0], SIGTERM));
    assert_eq!(members.map(|_| status_of(-members[0], 0)), [SIGTERM; 3]);
    show!(members);
}

unsafe fn new_session() {
    reap(forked(|| {
        assert_eq!([ok(setsid()), getsid(0), getpgrp()], [getpid(); 3]);
        fails(open(c"/dev/tty".as_ptr(), O_RDWR), ENXIO);
        show!(getpid());
    }));
}

unsafe fn terminal_settings() {
    let [emulator, terminal] = new_terminal();
    assert_eq!((isatty(terminal), isatty(new_pipe()[0])), (1, 0));
    let size = winsize { ws_row: nonce() as u16, ws_col: nonce() as u16, ..zeroed() };
    ok(ioctl(emulator, TIOCSWINSZ, &size));
    assert_eq!(filled(|size: *mut winsize| ioctl(terminal, TIOCGWINSZ, size)), size);
    let mut settings = filled(|settings| tcgetattr(terminal, settings));
    cfmakeraw(&mut settings);
    ok(tcsetattr(terminal, TCSAFLUSH, &settings));
    assert_eq!(filled(|settings| tcgetattr(terminal, settings)).c_lflag & ICANON, 0);
    show!(size, settings.c_cc, CStr::from_ptr(ttyname(terminal)));
}

unsafe fn terminal_lines() {
    let ([emulator, terminal], line) = (new_terminal(), format!("{}\n", nonce()));
    put(emulator, format!("typo\x15{line}more").as_bytes());
    assert_eq!(get(terminal, 100), line.as_bytes());
    show!(get(emulator, 100), line);
}

/// Ctrl-C on a terminal of the program's own is not meant for the recorder.
unsafe fn terminal_interrupt() {
    let [emulator, terminal] = new_terminal();
    reap(session_on(terminal, || {
        assert_eq!(tcgetpgrp(terminal), getpid());
        let calls = count(SIGINT, SA_RESTART);
        put(emulator, b"\x03");
        show!(spin_until(calls, 1), getpid());
    }));
}

unsafe fn background_read_stops() {
    let [emulator, terminal] = new_terminal();
    reap(session_on(terminal, || {
        let job = forked(|| {
            signal(SIGTTIN, SIG_DFL);
            ok(setpgid(0, 0));
            show!(get(terminal, 100));
        });
        await_stop(job, SIGTTIN);
        ok(tcsetpgrp(terminal, job));
        put(emulator, format!("{}\n", nonce()).as_bytes());
        ok(kill(job, SIGCONT));
        reap(job);
    }));
}
