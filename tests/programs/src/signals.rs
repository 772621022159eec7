//! Signals that are sent: handlers, masks, queues and alternate stacks.

use std::os::unix::thread::JoinHandleExt;

use crate::support::*;

programs![
    timer_samples_loop,
    timer_in_allocator,
    profiling_timer,
    posix_timer,
    raise_is_synchronous,
    sender_details,
    blocked_until_unmasked,
    ignored,
    real_time_queue,
    handler_mask,
    nested_handlers,
    one_shot_handler,
    action_from_read_only_memory,
    on_alternate_stack,
    alternate_stack_disarms,
    frame_contents,
    handler_edits_registers,
    handler_edits_mask,
    handler_clobbers_floats,
    aimed_at_thread,
    taken_by_unmasked_thread,
    wakes_parked_thread,
    calls_inside_handler,
    broken_pipe,
    id_change_broadcast,
];

/// A timer's handler samples the counter of a loop that makes no system call.
unsafe fn timer_samples_loop() {
    static COUNTER: AtomicU64 = AtomicU64::new(0);
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    static SAMPLES: [AtomicU64; 8] = [const { AtomicU64::new(0) }; 8];
    extern "C" fn sample(_: c_int, _: &siginfo_t, _: &mut ucontext_t) {
        if let Some(slot) = SAMPLES.get(TAKEN.fetch_add(1, SeqCst)) {
            slot.store(COUNTER.load(Relaxed), SeqCst);
        }
    }
    handle(SIGALRM, 0, sample);
    with_alarms(|| {
        while TAKEN.load(Relaxed) < SAMPLES.len() {
            COUNTER.store(COUNTER.load(Relaxed) + 1, Relaxed);
        }
    });
    assert!(SAMPLES.iter().map(|sample| sample.load(SeqCst)).is_sorted());
    show!(SAMPLES);
}

/// Signals land all over ordinary code, and the handler notes where.
unsafe fn timer_in_allocator() {
    static PLACES: AtomicU64 = AtomicU64::new(0);
    static TAKEN: AtomicU64 = AtomicU64::new(0);
    extern "C" fn note(_: c_int, _: &siginfo_t, context: &mut ucontext_t) {
        PLACES.fetch_add(*register(context, REG_RIP) as u64, SeqCst);
        TAKEN.fetch_add(1, SeqCst);
    }
    handle(SIGALRM, 0, note);
    let mut rounds = 0_u64;
    with_alarms(|| {
        while TAKEN.load(SeqCst) < 10 {
            assert_eq!(format!("{rounds:>50}").trim().parse(), Ok(rounds));
            rounds += 1;
        }
    });
    show!(rounds, PLACES);
}

unsafe fn profiling_timer() {
    let ticks = count(SIGPROF, 0);
    repeat_timer(ITIMER_PROF, 1000);
    let rounds = spin_until(ticks, 2);
    let timer = filled(|timer: *mut itimerval| syscall(SYS_getitimer, ITIMER_PROF, timer));
    repeat_timer(ITIMER_PROF, 0);
    assert_eq!(timer.it_interval.tv_usec, 1000);
    show!(rounds, timer);
}

unsafe fn posix_timer() {
    static VALUE: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn note(_: c_int, info: &siginfo_t, _: &mut ucontext_t) {
        assert_eq!(info.si_code, SI_TIMER);
        VALUE.store(info.si_value().sival_ptr as u64, SeqCst);
    }
    handle(SIGUSR1, 0, note);
    let (word, mut event) = (nonce() | 1, zeroed::<sigevent>());
    (event.sigev_notify, event.sigev_signo, event.sigev_value.sival_ptr) =
        (SIGEV_SIGNAL, SIGUSR1, word as _);
    let timer = filled(|id| timer_create(CLOCK_MONOTONIC, &mut event, id));
    ok(timer_settime(
        timer,
        0,
        &itimerspec { it_value: timespec_of(MOMENT), ..zeroed() },
        null_mut(),
    ));
    show!(
        filled(|left| timer_gettime(timer, left)),
        spin_until(&VALUE, 1),
        ok(timer_getoverrun(timer))
    );
    assert_eq!(VALUE.load(SeqCst), word);
    ok(timer_delete(timer));
}

/// The handler has run by the very next instruction.
unsafe fn raise_is_synchronous() {
    let (calls, seen): (_, u64);
    calls = count(SIGUSR1, 0);
    ok(raise(SIGUSR1));
    assert_eq!(calls.load(SeqCst), 1);
    asm!(
        "syscall", "mov rax, [rdx]",
        inout("rax") SYS_kill as u64 => seen, in("rdi") getpid(), in("rsi") SIGUSR1, in("rdx") calls,
        out("rcx") _, out("r11") _,
    );
    assert_eq!(seen, 2);
    show!(getpid());
}

unsafe fn sender_details() {
    static SENDER: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn note(signal: c_int, info: &siginfo_t, _: &mut ucontext_t) {
        assert_eq!((signal, info.si_signo, info.si_code), (SIGTERM, SIGTERM, SI_USER));
        SENDER.store(info.si_pid() as u64, SeqCst);
    }
    handle(SIGTERM, SA_RESTART, note);
    let child = forked(|| assert_eq!(kill(getppid(), SIGTERM), 0));
    let rounds = spin_until(&SENDER, 1);
    assert_eq!(SENDER.load(SeqCst), child as u64);
    reap(child);
    show!(child, rounds);
}

/// Ordinary signals do not queue.
unsafe fn blocked_until_unmasked() {
    let calls = count(SIGUSR1, 0);
    mask(SIG_BLOCK, &[SIGUSR1]);
    ok(raise(SIGUSR1));
    ok(raise(SIGUSR1));
    assert_eq!(filled(|set| sigpending(set)), set_of(&[SIGUSR1]));
    assert_eq!(calls.load(SeqCst), 0);
    mask(SIG_UNBLOCK, &[SIGUSR1]);
    assert_eq!(calls.load(SeqCst), 1);
    show!(getpid());
}

/// Ignoring a signal also discards a pending one.
unsafe fn ignored() {
    mask(SIG_BLOCK, &[SIGTERM]);
    ok(raise(SIGTERM));
    assert_eq!(signal(SIGTERM, SIG_IGN), SIG_DFL);
    assert_eq!(signal(SIGTERM, SIG_DFL), SIG_IGN);
    mask(SIG_UNBLOCK, &[SIGTERM]);
    for number in [SIGTRAP, SIGSYS, SIGSEGV] {
        signal(number, SIG_IGN);
        ok(raise(number));
    }
    ok(raise(SIGWINCH));
    fails(signal(SIGKILL, SIG_IGN) as isize, EINVAL);
    show!(getpid());
}

unsafe fn real_time_queue() {
    static ORDER: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn note(_: c_int, info: &siginfo_t, _: &mut ucontext_t) {
        ORDER.store(ORDER.load(SeqCst) << 8 | info.si_value().sival_ptr as u64, SeqCst);
    }
    let (number, word) = (SIGRTMIN() + 3, nonce());
    handle(number, 0, note);
    mask(SIG_BLOCK, &[number]);
    for byte in word.to_be_bytes() {
        ok(sigqueue(getpid(), number, sigval { sival_ptr: byte as usize as _ }));
    }
    mask(SIG_UNBLOCK, &[number]);
    assert_eq!(ORDER.load(SeqCst), word);
    show!(ORDER);
}

unsafe fn handler_mask() {
    unsafe extern "C" fn first(_: c_int) {
        assert!(is_blocked(SIGUSR1) && is_blocked(SIGUSR2));
        ok(raise(SIGUSR2));
        assert_eq!(count(SIGUSR2, 0).load(SeqCst), 0);
    }
    let second = count(SIGUSR2, 0);
    let action = sigaction {
        sa_sigaction: first as *const () as usize,
        sa_mask: set_of(&[SIGUSR2]),
        ..zeroed()
    };
    ok(sigaction(SIGUSR1, &action, null_mut()));
    ok(raise(SIGUSR1));
    assert!(second.load(SeqCst) == 1 && !is_blocked(SIGUSR1));
    show!(getpid());
}

unsafe fn nested_handlers() {
    static DEPTH: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn nest(signal: c_int, _: &siginfo_t, context: &mut ucontext_t) {
        if DEPTH.fetch_add(1, SeqCst) < 9 {
            ok(raise(signal));
        }
        assert_eq!(DEPTH.load(SeqCst), 10);
        show!(&raw const *context, gettid());
    }
    handle(SIGUSR1, SA_NODEFER, nest);
    ok(raise(SIGUSR1));
}

unsafe fn one_shot_handler() {
    let calls = count(SIGURG, SA_RESETHAND);
    ok(raise(SIGURG));
    ok(raise(SIGURG));
    assert_eq!((calls.load(SeqCst), disposition(SIGURG)), (1, SIG_DFL));
    show!(getpid());
}

/// The recorder copies a new action from where it lies. A replay must not write it back there.
unsafe fn action_from_read_only_memory() {
    static IGNORE: [usize; 4] = [SIG_IGN, 0, 0, 0];
    let change = |signal: c_int, new: *const [usize; 4], old: *mut [usize; 4]| {
        syscall(SYS_rt_sigaction, signal, new, old, 8)
    };
    ok(change(SIGUSR1, &IGNORE, null_mut()));
    ok(raise(SIGUSR1));
    assert_eq!(filled(|old| change(SIGUSR1, null(), old)), IGNORE);
    assert_eq!(filled(|old| change(SIGUSR1, &[0; 4], old)), IGNORE);
    assert_eq!(disposition(SIGUSR1), SIG_DFL);
    ok(change(SIGUSR1, null(), null_mut()));
    fails(change(SIGKILL, &IGNORE, null_mut()), EINVAL);
    fails(change(SIGUSR1, std::ptr::dangling(), null_mut()), EFAULT);
    show!(getpid());
}

unsafe fn on_alternate_stack() {
    static FRAME: AtomicUsize = AtomicUsize::new(0);
    unsafe extern "C" fn note(_: c_int, _: &siginfo_t, context: &mut ucontext_t) {
        let stack = filled(|old| sigaltstack(null(), old));
        assert_eq!(stack.ss_flags, SS_ONSTACK);
        fails(sigaltstack(&stack_t { ss_flags: 0, ..stack }, null_mut()), EPERM);
        FRAME.store(&raw const *context as usize, SeqCst);
    }
    let stack = alternate_stack(0);
    handle(SIGUSR1, SA_ONSTACK, note);
    ok(raise(SIGUSR1));
    assert!(stack.contains(&FRAME.load(SeqCst)));
    show!(FRAME, digest(&bytes_at(stack.start as _, stack.len())));
}

unsafe fn alternate_stack_disarms() {
    const SS_AUTODISARM: c_int = 1 << 31;
    unsafe extern "C" fn check(_: c_int, _: &siginfo_t, context: &mut ucontext_t) {
        assert_eq!(filled(|old| sigaltstack(null(), old)).ss_flags, SS_DISABLE);
        show!(context.uc_stack, getpid());
    }
    let stack = alternate_stack(SS_AUTODISARM);
    handle(SIGUSR1, SA_ONSTACK, check);
    ok(raise(SIGUSR1));
    assert_eq!(filled(|old| sigaltstack(null(), old)).ss_sp as usize, stack.start);
}

/// Trap: a frame's size depends on the CPU, and its trapno, err and cr2 can leak a tracer's traps.
unsafe fn frame_contents() {
    unsafe extern "C" fn dump(_: c_int, info: &siginfo_t, context: &mut ucontext_t) {
        assert_eq!([REG_TRAPNO, REG_ERR, REG_CR2].map(|number| *register(context, number)), [0; 3]);
        assert_eq!((*context.uc_mcontext.fpregs).mxcsr & !0x3f, 0x1f80);
        let start = &raw const *context as usize;
        let size = *register(context, REG_RSP) as usize - start;
        show!(info, context.uc_mcontext.gregs, size, digest(&bytes_at(start as _, size)));
    }
    handle(SIGUSR1, 0, dump);
    ok(raise(SIGUSR1));
}

/// The handler ends an endless loop by moving its program counter, as a preempting runtime does.
unsafe fn handler_edits_registers() {
    const ARMED: i64 = 0x5afe_5afe_5afe;
    extern "C" fn release(_: c_int, _: &siginfo_t, context: &mut ucontext_t) {
        if *register(context, REG_R12) == ARMED {
            *register(context, REG_R12) = 7;
            *register(context, REG_RIP) = *register(context, REG_R13);
        }
    }
    handle(SIGALRM, 0, release);
    let (mut rounds, mut edited) = (0_u64, 0_u64);
    with_alarms(|| {
        asm!(
            "lea r13, [rip + 3f]", "mov r12, {armed}", "2: inc {rounds}", "jmp 2b", "3:",
            armed = const ARMED, rounds = inout(reg) rounds, out("r12") edited, out("r13") _,
        );
    });
    assert_eq!(edited, 7);
    show!(rounds);
}

unsafe fn handler_edits_mask() {
    unsafe extern "C" fn edit(_: c_int, _: &siginfo_t, context: &mut ucontext_t) {
        sigaddset(&mut context.uc_sigmask, SIGUSR2);
    }
    handle(SIGUSR1, 0, edit);
    ok(raise(SIGUSR1));
    assert!(is_blocked(SIGUSR2));
    show!(getpid());
}

/// A handler starts with a clean rounding mode and direction flag, and its vector registers are its own.
unsafe fn handler_clobbers_floats() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn clobber(_: c_int, _: &siginfo_t, _: &mut ucontext_t) {
        let (mode, flags): (u32, u64);
        asm!("vzeroall", "push 0", "stmxcsr [rsp]", "pop rax", "pushfq", "pop rdx",
            out("eax") mode, out("rdx") flags, clobber_abi("C"));
        assert_eq!((mode & !0x3f, flags & 0x400), (0x1f80, 0));
        CALLS.fetch_add(1, SeqCst);
    }
    handle(SIGALRM, 0, clobber);
    let (before, mut after, mut mode) = (noise(32), [0_u8; 32], 0x7f80_u32);
    with_alarms(|| {
        asm!(
            "vmovdqu ymm7, [{before}]", "ldmxcsr [{mode}]", "std", "mov qword ptr [{calls}], 0",
            "2: cmp qword ptr [{calls}], 2", "jb 2b",
            "cld", "vmovdqu [{after}], ymm7", "stmxcsr [{mode}]", "push 0x1f80", "ldmxcsr [rsp]", "add rsp, 8",
            before = in(reg) before.as_ptr(), after = in(reg) &mut after, mode = in(reg) &mut mode,
            calls = in(reg) &CALLS, clobber_abi("C"),
        );
    });
    assert_eq!((&after[..], mode), (&before[..], 0x7f80));
    show!(after);
}

static HANDLED_BY: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" fn note_thread(_: c_int, _: &siginfo_t, _: &mut ucontext_t) {
    HANDLED_BY.store(gettid() as u64, SeqCst);
}

unsafe fn aimed_at_thread() {
    handle(SIGUSR1, 0, note_thread);
    let target = thread::spawn(|| (spin_until(&HANDLED_BY, 1), gettid()));
    assert_eq!(pthread_kill(target.as_pthread_t(), SIGUSR1), 0);
    let (rounds, id) = target.join().unwrap();
    assert_eq!(HANDLED_BY.load(SeqCst), id as u64);
    show!(rounds, id);
}

unsafe fn taken_by_unmasked_thread() {
    handle(SIGUSR1, 0, note_thread);
    let taker = thread::spawn(|| (spin_until(&HANDLED_BY, 1), gettid()));
    mask(SIG_BLOCK, &[SIGUSR1]);
    ok(kill(getpid(), SIGUSR1));
    let (rounds, id) = taker.join().unwrap();
    assert_eq!(HANDLED_BY.load(SeqCst), id as u64);
    show!(rounds, id);
}

/// A thread that waits on a futex runs its handler, while the sender spins.
unsafe fn wakes_parked_thread() {
    handle(SIGUSR1, SA_RESTART, note_thread);
    let sleeper = thread::spawn(|| {
        while HANDLED_BY.load(SeqCst) == 0 {
            thread::park();
        }
        gettid()
    });
    thread::sleep(MOMENT);
    assert_eq!(pthread_kill(sleeper.as_pthread_t(), SIGUSR1), 0);
    let rounds = spin_until(&HANDLED_BY, 1);
    sleeper.thread().unpark();
    assert_eq!(sleeper.join().unwrap() as u64, HANDLED_BY.load(SeqCst));
    show!(rounds, HANDLED_BY);
}

/// The handler makes the same quick calls that it interrupts.
unsafe fn calls_inside_handler() {
    static TAKEN: AtomicU64 = AtomicU64::new(0);
    static MIX: AtomicU64 = AtomicU64::new(0);
    unsafe fn stir() {
        MIX.fetch_add(nonce() ^ now(CLOCK_MONOTONIC).as_nanos() as u64, SeqCst);
    }
    unsafe extern "C" fn handler(_: c_int, _: &siginfo_t, _: &mut ucontext_t) {
        stir();
        TAKEN.fetch_add(1, SeqCst);
    }
    handle(SIGALRM, SA_RESTART, handler);
    with_alarms(|| {
        while TAKEN.load(SeqCst) < 8 {
            stir();
        }
    });
    show!(MIX);
}

/// One call both fails and raises a signal.
unsafe fn broken_pipe() {
    let (calls, [reader, writer]) = (count(SIGPIPE, 0), new_socket_pair(SOCK_STREAM));
    ok(close(reader));
    fails(send(writer, c"x".as_ptr().cast(), 1, MSG_NOSIGNAL), EPIPE);
    fails(send(writer, c"x".as_ptr().cast(), 1, MSG_DONTWAIT), EPIPE);
    fails(write(writer, c"x".as_ptr().cast(), 1), EPIPE);
    assert_eq!(calls.load(SeqCst), 2);
    show!(getpid());
}

/// glibc has every thread repeat `setgid`, by a signal of its own.
unsafe fn id_change_broadcast() {
    static DONE: AtomicU64 = AtomicU64::new(0);
    let [reader, writer] = new_pipe();
    let threads = [thread::spawn(|| spin_until(&DONE, 1)), thread::spawn(move || get_word(reader))];
    ok(setgid(getgid()));
    DONE.store(1, SeqCst);
    put_word(writer, nonce());
    show!(threads.map(|thread| thread.join().unwrap()));
}
