//! Process trees: their births, deaths and waits.

use std::process::{Command, Stdio};

use crate::support::*;

programs![
    exit_status => Ending::Exit(42), exit_handlers, fork_and_wait, raw_fork, fork_tree, many_children,
    fork_from_thread, fork_in_handler, fork_keeps_signal_state, pipeline, orphan_adopted, child_outlives_parent,
    wait_without_hanging, wait_with_details, child_signal, children_not_kept, process_descriptor, kill_spinning_child,
    kill_blocked_child, kill_newborn_children, kill_threaded_child, parent_death_signal, vfork_shares_memory,
    clone_shares_memory, spawn_beside_threads, spawn_missing_program, captured_output,
];

unsafe fn exit_status() {
    show!(getpid());
    std::process::exit(42);
}

unsafe fn exit_handlers() {
    extern "C" fn farewell() {
        println!("{:?}", Instant::now());
    }
    assert_eq!(atexit(farewell), 0);
}

unsafe fn fork_and_wait() {
    let (parent, status) = (getpid(), nonce() as u8);
    let child = forked(|| {
        assert_eq!(getppid(), parent);
        show!(getpid(), nonce());
        _exit(status.into());
    });
    assert_eq!(WEXITSTATUS(status_of(child, 0)), status.into());
    fails(wait(null_mut()), ECHILD);
    show!(child, status);
}

/// glibc uses `clone`; musl uses this.
unsafe fn raw_fork() {
    match ok(syscall(SYS_fork)) {
        0 => show!(nonce()),
        child => reap(child as pid_t),
    }
}

unsafe fn fork_tree() {
    unsafe fn grow(depth: u32) {
        show!(depth, getpid());
        let children: Vec<_> = (0..depth).map(|_| forked(|| grow(depth - 1))).collect();
        children.into_iter().for_each(|child| reap(child));
    }
    grow(2);
}

/// Trap: a child's first stop can come before its parent's event.
unsafe fn many_children() {
    let mut children: Vec<_> = (0..12).map(|_| forked(|| ())).collect();
    let mut order: Vec<_> = (0..12).map(|_| ok(wait(null_mut()))).collect();
    show!(order);
    order.sort_unstable();
    children.sort_unstable();
    assert_eq!(order, children);
}

/// The child has only the thread that forked, and can start others.
unsafe fn fork_from_thread() {
    let forker = soon(|| {
        reap(forked(|| {
            assert_eq!(fs::read_dir("/proc/self/task").unwrap().count(), 1);
            show!(thread::spawn(|| gettid()).join().unwrap());
        }));
    });
    forker.join().unwrap();
}

/// Both processes return through the same signal frame.
unsafe fn fork_in_handler() {
    static CHILD: AtomicI32 = AtomicI32::new(-1);
    unsafe extern "C" fn split(_: c_int, _: &siginfo_t, _: &mut ucontext_t) {
        CHILD.store(ok(fork()), SeqCst);
    }
    handle(SIGUSR1, 0, split);
    ok(raise(SIGUSR1));
    assert!(!is_blocked(SIGUSR1));
    match CHILD.load(SeqCst) {
        0 => show!(nonce()),
        child => reap(child),
    }
}

/// Handlers, the mask and the alternate stack pass to a child; pending signals do not.
unsafe fn fork_keeps_signal_state() {
    let (calls, stack) = (count(SIGUSR1, SA_ONSTACK), alternate_stack(0));
    mask(SIG_BLOCK, &[SIGUSR1]);
    ok(raise(SIGUSR1));
    reap(forked(|| {
        assert!(is_blocked(SIGUSR1));
        assert_eq!(filled(|old| sigaltstack(null(), old)).ss_sp as usize, stack.start);
        mask(SIG_UNBLOCK, &[SIGUSR1]);
        ok(raise(SIGUSR1));
        assert_eq!(calls.load(SeqCst), 1);
        show!(getpid());
    }));
}

unsafe fn pipeline() {
    let ([mut reader, writer], word) = (new_pipe(), nonce() >> 1);
    let mut stages = Vec::new();
    for _ in 0..3 {
        let [next, output] = new_pipe();
        stages.push(forked(|| (0..20).for_each(|_| put_word(output, get_word(reader) + 1))));
        reader = next;
    }
    for _ in 0..20 {
        put_word(writer, word);
        assert_eq!(get_word(reader), word + 3);
    }
    stages.into_iter().for_each(|stage| reap(stage));
    show!(word);
}

unsafe fn orphan_adopted() {
    ok(prctl(PR_SET_CHILD_SUBREAPER, 1_usize));
    let (root, [reader, writer]) = (getpid(), new_pipe());
    reap(forked(|| {
        forked(|| {
            show!(get_word(reader));
            assert_eq!(getppid(), root);
        });
    }));
    put_word(writer, nonce());
    reap(-1);
}

/// The recording goes on for a while after the program has ended.
unsafe fn child_outlives_parent() {
    let [reader, writer] = new_pipe();
    forked(|| {
        ok(close(writer));
        assert_eq!(try_read(reader), 0);
        show!(nonce());
    });
}

unsafe fn wait_without_hanging() {
    let [reader, writer] = new_pipe();
    let child = forked(|| show!(get_word(reader)));
    assert_eq!(waitpid(child, null_mut(), WNOHANG), 0);
    put_word(writer, nonce());
    let mut tries = 0;
    while ok(waitpid(child, null_mut(), WNOHANG)) == 0 {
        tries += 1;
    }
    show!(tries);
}

unsafe fn wait_with_details() {
    let child = forked(|| _exit(3));
    let info = filled(|info| waitid(P_PID, child as id_t, info, WEXITED | WNOWAIT));
    assert_eq!((info.si_pid(), info.si_code, info.si_status()), (child, CLD_EXITED, 3));
    show!(child, filled(|usage| wait4(child, null_mut(), 0, usage)));
}

unsafe fn child_signal() {
    static CHILD: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn note(_: c_int, info: &siginfo_t, _: &mut ucontext_t) {
        assert_eq!((info.si_code, info.si_status()), (CLD_EXITED, 5));
        CHILD.store(ok(wait(null_mut())) as u64, SeqCst);
    }
    handle(SIGCHLD, 0, note);
    let child = forked(|| _exit(5));
    show!(spin_until(&CHILD, 1), child);
    assert_eq!(CHILD.load(SeqCst), child as u64);
}

unsafe fn children_not_kept() {
    signal(SIGCHLD, SIG_IGN);
    let child = forked(|| thread::sleep(MOMENT));
    fails(wait(null_mut()), ECHILD);
    show!(child);
}

unsafe fn process_descriptor() {
    let child = forked(|| thread::sleep(Duration::MAX));
    let fd = ok(syscall(SYS_pidfd_open, child, 0)) as c_int;
    assert_eq!(poll(&mut readable(fd), 1, 0), 0);
    ok(syscall(SYS_pidfd_send_signal, fd, SIGTERM, 0_usize, 0));
    assert_eq!(poll(&mut readable(fd), 1, -1), 1);
    let info = filled(|info| waitid(P_PIDFD, fd as id_t, info, WEXITED));
    assert_eq!((info.si_code, info.si_status()), (CLD_KILLED, SIGTERM));
    show!(child);
}

/// Kills a child a moment after it has begun `body`.
unsafe fn kill_during(body: impl FnOnce()) {
    let [reader, writer] = new_pipe();
    let child = forked(|| {
        show!(getpid());
        put_word(writer, 0);
        body();
    });
    get_word(reader);
    thread::sleep(MOMENT);
    ok(kill(child, SIGKILL));
    assert_eq!(status_of(child, 0), SIGKILL);
}

/// Trap: SIGKILL ends a process anywhere, with no stop to say where.
unsafe fn kill_spinning_child() {
    kill_during(|| _ = spin_until(&AtomicU64::new(0), 1));
}

unsafe fn kill_blocked_child() {
    kill_during(|| _ = try_read(new_pipe()[0]));
}

/// Trap: ESRCH can answer any request, even while a child is being set up.
unsafe fn kill_newborn_children() {
    for delay in 0..12 {
        let child = forked(|| _ = pause());
        thread::sleep(Duration::from_micros(delay * delay * 10));
        ok(kill(child, SIGKILL));
        assert_eq!(status_of(child, 0), SIGKILL);
        show!(child);
    }
}

unsafe fn kill_threaded_child() {
    kill_during(|| {
        thread::spawn(thread::park);
        loop {
            thread::spawn(Instant::now).join().unwrap();
        }
    });
}

unsafe fn parent_death_signal() {
    let ([ready, announce], [result, report]) = (new_pipe(), new_pipe());
    reap(forked(|| {
        forked(|| {
            let calls = count(SIGUSR1, 0);
            ok(prctl(PR_SET_PDEATHSIG, SIGUSR1 as usize));
            put_word(announce, 0);
            put_word(report, spin_until(calls, 1));
        });
        get_word(ready);
    }));
    show!(get_word(result), getpid());
}

/// Trap: a vfork child runs in its parent's memory, and so in the translator's state.
unsafe fn vfork_shares_memory() {
    let (mut written, child): (u64, pid_t);
    written = 0;
    asm!(
        "syscall", "test eax, eax", "jnz 2f",
        "mov eax, {getpid}", "syscall", "mov [rsi], rax",
        "mov eax, {exit}", "xor edi, edi", "syscall", "2:",
        getpid = const SYS_getpid, exit = const SYS_exit,
        inout("eax") SYS_vfork as i32 => child, in("rsi") &raw mut written, out("rcx") _, out("r11") _,
    );
    assert_eq!(written, child as u64);
    reap(child);
    show!(child);
}

/// A process, not a thread, that shares its parent's memory and runs beside it.
unsafe fn clone_shares_memory() {
    static TURN: AtomicU64 = AtomicU64::new(0);
    extern "C" fn child(_: *mut c_void) -> c_int {
        TURN.store(1, SeqCst);
        spin_until(&TURN, 2);
        0
    }
    let id = ok(clone(child, new_pages(16).add(16 * PAGE), CLONE_VM | SIGCHLD, null_mut()));
    show!(spin_until(&TURN, 1), id);
    TURN.store(2, SeqCst);
    reap(id);
}

/// Trap: `posix_spawn` blocks every signal, and lends out the memory while other threads run.
unsafe fn spawn_beside_threads() {
    static DONE: AtomicU64 = AtomicU64::new(0);
    let guard = disposition(SIGSEGV);
    let spinner = thread::spawn(|| spin_until(&DONE, 1));
    let spawners = [(); 2].map(|()| thread::spawn(|| Command::new("true").status().unwrap()));
    assert!(spawners.into_iter().all(|spawner| spawner.join().unwrap().success()));
    DONE.store(1, SeqCst);
    assert_eq!(disposition(SIGSEGV), guard);
    show!(spinner.join().unwrap(), getpid());
}

/// The child reports the failure through the memory that it shares.
unsafe fn spawn_missing_program() {
    assert_eq!(Command::new("./missing").spawn().unwrap_err().raw_os_error(), Some(ENOENT));
    show!(getpid());
}

/// The child's stdout is not the recorded one.
unsafe fn captured_output() {
    let word = nonce().to_string();
    let output = Command::new("echo").arg(&word).stdin(Stdio::piped()).output().unwrap();
    assert_eq!(output.stdout.trim_ascii(), word.as_bytes());
    show!(output);
}
