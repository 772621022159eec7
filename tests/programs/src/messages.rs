//! Less common ways for processes to reach each other.

use crate::support::*;

programs![
    shared_mutex,
    shared_robust_mutex,
    system_v_semaphore,
    system_v_messages,
    write_into_child,
    shared_descriptor_table,
    descriptor_from_clone,
    pages_into_pipe,
    stdout_reopened,
    timer_starts_thread,
    signal_on_input,
    clock_of_other_thread,
];

/// A mutex for several processes, and after it a counter.
unsafe fn shared_lock(robustness: c_int) -> (*mut pthread_mutex_t, &'static AtomicU64) {
    let page = map(PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    let mut attributes = filled(|attributes| pthread_mutexattr_init(attributes));
    assert_eq!(pthread_mutexattr_setpshared(&mut attributes, PTHREAD_PROCESS_SHARED), 0);
    assert_eq!(pthread_mutexattr_setrobust(&mut attributes, robustness), 0);
    assert_eq!(pthread_mutex_init(page.cast(), &attributes), 0);
    (page.cast(), word_at(page.add(64)))
}

unsafe fn shared_mutex() {
    let (lock, total) = shared_lock(PTHREAD_MUTEX_STALLED);
    let add = || {
        for _ in 0..20 {
            assert_eq!(pthread_mutex_lock(lock), 0);
            let seen = total.load(Relaxed);
            thread::yield_now();
            total.store(seen + 1, Relaxed);
            assert_eq!(pthread_mutex_unlock(lock), 0);
        }
        show!(total, getpid());
    };
    [forked(add), forked(add)].into_iter().for_each(|child| reap(child));
    assert_eq!(total.load(SeqCst), 40);
}

/// The owner is killed while another process waits for the lock.
unsafe fn shared_robust_mutex() {
    let (lock, held) = shared_lock(PTHREAD_MUTEX_ROBUST);
    let owner = forked(|| {
        assert_eq!(pthread_mutex_lock(lock), 0);
        held.store(1, SeqCst);
        thread::sleep(MOMENT);
        raise(SIGKILL);
    });
    show!(spin_until(held, 1), owner);
    assert_eq!(pthread_mutex_lock(lock), EOWNERDEAD);
    assert_eq!(status_of(owner, 0), SIGKILL);
}

unsafe fn system_v_semaphore() {
    let set = ok(semget(IPC_PRIVATE, 1, 0o600));
    let change =
        |amount| _ = ok(semop(set, &mut sembuf { sem_num: 0, sem_op: amount, sem_flg: 0 }, 1));
    let giver = forked(|| change(3));
    change(-1);
    let left = semctl(set, 0, GETVAL);
    reap(giver);
    ok(semctl(set, 0, IPC_RMID));
    assert_eq!(left, 2);
    show!(set, giver);
}

unsafe fn system_v_messages() {
    let (queue, message) = (ok(msgget(IPC_PRIVATE, 0o600)), [1, nonce()]);
    let sender = soon(move || ok(msgsnd(queue, message.as_ptr().cast(), 8, 0)));
    let back = filled(|back: *mut [u64; 2]| msgrcv(queue, back.cast(), 8, 0, 0));
    sender.join().unwrap();
    ok(msgctl(queue, IPC_RMID, null_mut()));
    assert_eq!(back, message);
    show!(back);
}

/// The child's memory changes without a call of its own.
unsafe fn write_into_child() {
    let (page, [reader, writer]) = (new_pages(1), new_pipe());
    let child = forked(|| {
        assert_eq!(get_word(reader), peek(page));
        show!(peek(page));
    });
    let mut word = nonce().to_ne_bytes();
    let there = iovec { iov_base: page, iov_len: 8 };
    assert_eq!(process_vm_writev(child, &io_vector(&mut word), 1, &there, 1, 0), 8);
    put(writer, &word);
    reap(child);
}

/// Another process turns a descriptor from a file into stdout.
unsafe fn shared_descriptor_table() {
    let fd = new_file(c"file", b"hidden\n");
    match ok(syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0_usize, 0_usize, 0_usize, 0_usize)) {
        0 => _exit((dup2(1, fd) != fd).into()),
        child => reap(child as pid_t),
    }
    put(fd, format!("{}\n", nonce()).as_bytes());
}

unsafe fn descriptor_from_clone() {
    let mut fd = -1;
    let child = ok(syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, 0_usize, &mut fd, 0_usize, 0_usize));
    if child == 0 {
        _exit(0);
    }
    assert_eq!(filled(|info| waitid(P_PIDFD, fd as id_t, info, WEXITED)).si_pid(), child as pid_t);
    show!(child, fd);
}

/// `vmsplice` reads or writes memory, depending on the end of the pipe.
unsafe fn pages_into_pipe() {
    let ([reader, writer], mut data, mut back) = (new_pipe(), noise(100), [0; 100]);
    assert_eq!(vmsplice(writer, &io_vector(&mut data), 1, 0), 100);
    assert_eq!(vmsplice(reader, &io_vector(&mut back), 1, 0), 100);
    assert_eq!(back[..], data);
    show!(digest(&back));
}

/// A new open file, which is still the program's output.
unsafe fn stdout_reopened() {
    fs::write("/dev/stdout", format!("{}\n", nonce())).unwrap();
}

/// glibc's helper thread waits for a signal that is aimed at it alone.
unsafe fn timer_starts_thread() {
    static CALLER: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn notify(_: sigval) {
        CALLER.store(gettid() as u64, SeqCst);
    }
    let mut event = zeroed::<sigevent>();
    event.sigev_notify = SIGEV_THREAD;
    // The function's place is in a union with the thread id.
    (&raw mut event).byte_add(16).cast::<unsafe extern "C" fn(sigval)>().write(notify);
    let timer = filled(|id| timer_create(CLOCK_MONOTONIC, &mut event, id));
    ok(timer_settime(
        timer,
        0,
        &itimerspec { it_value: timespec_of(MOMENT), ..zeroed() },
        null_mut(),
    ));
    show!(spin_until(&CALLER, 1), CALLER);
}

unsafe fn signal_on_input() {
    let (calls, [reader, writer]) = (count(SIGIO, SA_RESTART), new_pipe());
    ok(fcntl(reader, F_SETOWN, getpid()));
    ok(fcntl(reader, F_SETFL, O_ASYNC));
    put_word(writer, nonce());
    assert_eq!(calls.load(SeqCst), 1);
    show!(get_word(reader));
}

unsafe fn clock_of_other_thread() {
    let clock = filled(|clock| pthread_getcpuclockid(pthread_self(), clock));
    let before = now(CLOCK_THREAD_CPUTIME_ID);
    let seen = thread::spawn(move || now(clock)).join().unwrap();
    assert!(before <= seen && seen <= now(CLOCK_THREAD_CPUTIME_ID));
    show!(seen);
}
