//! Futexes, and what the kernel does to them when a thread ends.

use crate::support::*;

programs![
    id_cleared_at_exit,
    robust_mutex,
    priority_mutex,
    futex_errors,
    futex_requeue,
    futex_bitsets,
    futex_wake_op,
    wake_counts,
    private_wait_in_shared_memory,
    wake_then_spin,
    wait_on_several,
    newer_calls,
    locks_in_file,
    owner_killed_with_group,
    owner_in_file_exits,
];

unsafe fn futex(
    word: &AtomicU32,
    operation: c_int,
    value: u32,
    extra: usize,
    other: *mut u32,
    bits: u32,
) -> i64 {
    syscall(SYS_futex, word, operation | FUTEX_PRIVATE_FLAG, value, extra, other, bits)
}

/// A mutex that lives for ever, with one attribute set.
unsafe fn special_mutex(set: impl FnOnce(*mut pthread_mutexattr_t) -> c_int) -> usize {
    let (mut attributes, lock) =
        (filled(|attributes| pthread_mutexattr_init(attributes)), new_pages(1));
    assert_eq!(set(&mut attributes), 0);
    assert_eq!(pthread_mutex_init(lock.cast(), &attributes), 0);
    lock as usize
}

/// Trap: the kernel clears the `CLONE_CHILD_CLEARTID` word after the thread's last stop.
unsafe fn id_cleared_at_exit() {
    static SEEN: AtomicI32 = AtomicI32::new(0);
    static ID: AtomicI32 = AtomicI32::new(0);
    extern "C" fn child(_: *mut c_void) -> c_int {
        SEEN.store(ID.load(SeqCst), SeqCst);
        0
    }
    let shared = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
    let flags = shared | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
    let id = ok(clone(
        child,
        new_pages(16).add(16 * PAGE),
        flags,
        null_mut(),
        ID.as_ptr(),
        0_usize,
        ID.as_ptr(),
    ));
    let mut rounds = 0_u64;
    while ID.load(SeqCst) != 0 {
        rounds += 1;
    }
    assert_eq!(SEEN.load(SeqCst), id);
    show!(id, rounds);
}

/// Trap: the kernel edits the robust futexes of a dead thread, and wakes their waiters.
unsafe fn robust_mutex() {
    static HELD: AtomicU64 = AtomicU64::new(0);
    let lock =
        special_mutex(|attributes| pthread_mutexattr_setrobust(attributes, PTHREAD_MUTEX_ROBUST));
    let owner = thread::spawn(move || {
        assert_eq!(pthread_mutex_lock(lock as _), 0);
        HELD.store(1, SeqCst);
        thread::sleep(MOMENT);
        gettid()
    });
    spin_until(&HELD, 1);
    assert_eq!(pthread_mutex_lock(lock as _), EOWNERDEAD);
    assert_eq!(pthread_mutex_consistent(lock as _), 0);
    show!(owner.join().unwrap(), peek(lock as _));
}

/// With priority inheritance, it is the kernel that writes the owner's id.
unsafe fn priority_mutex() {
    let lock =
        special_mutex(|attributes| pthread_mutexattr_setprotocol(attributes, PTHREAD_PRIO_INHERIT));
    let owners = in_parallel(3, |_| {
        assert_eq!(pthread_mutex_lock(lock as _), 0);
        thread::sleep(MOMENT);
        let word = peek(lock as _);
        assert_eq!(word as pid_t & 0x3fff_ffff, gettid());
        assert_eq!(pthread_mutex_unlock(lock as _), 0);
        word
    });
    show!(owners);
}

unsafe fn futex_errors() {
    let (word, start, timeout) = (AtomicU32::new(1), Instant::now(), timespec_of(MOMENT));
    fails(futex(&word, FUTEX_WAIT, 0, 0, null_mut(), 0), EAGAIN);
    while futex(&word, FUTEX_WAIT, 1, &raw const timeout as usize, null_mut(), 0) == 0 {}
    assert_eq!(errno(), ETIMEDOUT);
    assert!(start.elapsed() >= MOMENT);
    assert_eq!(futex(&word, FUTEX_WAKE, 1, 0, null_mut(), 0), 0);
    fails(futex(&word, FUTEX_WAIT_BITSET, 1, 0, null_mut(), 0), EINVAL);
    fails(syscall(SYS_futex, word.as_ptr().byte_add(1), FUTEX_WAKE, 1), EINVAL);
    fails(syscall(SYS_futex, 8_usize, FUTEX_WAIT, 0, 0_usize), EFAULT);
    show!(start.elapsed());
}

/// musl's condition variables move their waiters onto the mutex.
unsafe fn futex_requeue() {
    let (from, to) = (AtomicU32::new(0), AtomicU32::new(0));
    let mut tries = 0;
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while to.load(SeqCst) == 0 {
                    futex(&from, FUTEX_WAIT, 0, 0, null_mut(), 0);
                }
            });
        }
        fails(futex(&from, FUTEX_CMP_REQUEUE, 0, 3, to.as_ptr(), 1), EAGAIN);
        let mut moved = 0;
        while moved < 3 {
            moved += ok(futex(&from, FUTEX_CMP_REQUEUE, 0, 3, to.as_ptr(), 0));
            tries += 1;
            thread::yield_now();
        }
        to.store(1, SeqCst);
        assert_eq!(futex(&to, FUTEX_WAKE, 9, 0, null_mut(), 0), 3);
    });
    show!(tries, Instant::now());
}

unsafe fn futex_bitsets() {
    static WORD: AtomicU32 = AtomicU32::new(0);
    let waiter = thread::spawn(|| futex(&WORD, FUTEX_WAIT_BITSET, 0, 0, null_mut(), 0b01));
    let mut tries = 0;
    while !waiter.is_finished() {
        assert_eq!(futex(&WORD, FUTEX_WAKE_BITSET, 1, 0, null_mut(), 0b10), 0);
        ok(futex(&WORD, FUTEX_WAKE_BITSET, 1, 0, null_mut(), 0b11));
        tries += 1;
        thread::yield_now();
    }
    assert_eq!(waiter.join().unwrap(), 0);
    show!(tries, Instant::now());
}

/// A futex call that changes memory.
unsafe fn futex_wake_op() {
    let start = nonce() as u32 >> 1;
    let (word, other) = (AtomicU32::new(0), AtomicU32::new(start));
    let add_five = FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_EQ, 0) as u32;
    assert_eq!(futex(&word, FUTEX_WAKE_OP, 1, 1, other.as_ptr(), add_five), 0);
    assert_eq!(other.load(SeqCst), start + 5);
    show!(other);
}

/// Trap: a recorder that counts waiters in a table meets words that share a row.
unsafe fn wake_counts() {
    static WORDS: [AtomicU32; 1 << 16] = [const { AtomicU32::new(0) }; _];
    const EACH: i64 = 3;
    let words = Vec::from_iter((0..48).map(|index| &WORDS[index << 10 | nonce() as usize % 1000]));
    let wake = |word, most| futex(word, FUTEX_WAKE, most, 0, null_mut(), 0);
    let mut tries = 0;
    thread::scope(|scope| {
        for word in words.iter().flat_map(|&word| [word; EACH as usize]) {
            scope.spawn(move || assert_eq!(futex(word, FUTEX_WAIT, 0, 0, null_mut(), 0), 0));
        }
        thread::sleep(MOMENT);
        assert!(WORDS.iter().skip(1023).step_by(1024).all(|word| wake(word, 9) == 0));
        for (word, most) in words.iter().zip([0, 1, 2, 9].into_iter().cycle()) {
            let mut left = EACH;
            while left > 0 {
                let woken = wake(word, most);
                assert!((0..=left.min(most.max(1).into())).contains(&woken));
                (left, tries) = (left - woken, tries + 1);
            }
            assert_eq!(wake(word, 9), 0);
        }
    });
    show!(tries, Instant::now());
}

/// The kernel keeps apart those who wait privately and those who do not.
unsafe fn private_wait_in_shared_memory() {
    let page = map(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    let word = AtomicU32::from_ptr(page.cast());
    let waiter = thread::spawn(|| futex(word, FUTEX_WAIT, 0, 0, null_mut(), 0));
    thread::sleep(MOMENT);
    assert_eq!(syscall(SYS_futex, page, FUTEX_WAKE, 1), 0);
    while futex(word, FUTEX_WAKE, 1, 0, null_mut(), 0) == 0 {}
    assert_eq!(waiter.join().unwrap(), 0);
    show!(Instant::now());
}

/// A thread that has been alone for long wakes another, and waits for it with nothing but yields.
unsafe fn wake_then_spin() {
    static WORD: AtomicU32 = AtomicU32::new(0);
    let waiter = thread::spawn(|| futex(&WORD, FUTEX_WAIT, 0, 0, null_mut(), 0));
    (0..50_000).for_each(|_| thread::yield_now());
    while futex(&WORD, FUTEX_WAKE, 1, 0, null_mut(), 0) == 0 {}
    let mut yields = 0;
    while !waiter.is_finished() {
        yields += 1;
        thread::yield_now();
    }
    assert_eq!(waiter.join().unwrap(), 0);
    show!(yields, Instant::now());
}

/// A private 32-bit word, in the flags of the newer calls.
const PRIVATE_WORD: u64 = 2 | FUTEX_PRIVATE_FLAG as u64;

/// `futex_waitv` says which of its words was woken.
unsafe fn wait_on_several() {
    static WORDS: [AtomicU32; 3] = [const { AtomicU32::new(0) }; 3];
    let wait = |value: u64, until: *const timespec| {
        let list = WORDS.each_ref().map(|word| [value, word.as_ptr() as u64, PRIVATE_WORD]);
        syscall(SYS_futex_waitv, &list, 3, 0, until, CLOCK_MONOTONIC)
    };
    if is_kernel_before(5, 16) {
        return show!(getpid());
    }
    fails(wait(1, null()), EAGAIN);
    fails(wait(0, &timespec_of(now(CLOCK_MONOTONIC) + MOMENT)), ETIMEDOUT);
    let waker = soon(|| while futex(&WORDS[2], FUTEX_WAKE, 1, 0, null_mut(), 0) == 0 {});
    assert_eq!(wait(0, null()), 2);
    waker.join().unwrap();
    assert_eq!(futex(&WORDS[0], FUTEX_WAKE, 1, 0, null_mut(), 0), 0);
    show!(Instant::now());
}

fn is_kernel_before(major: u32, minor: u32) -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let numbers = release.split(['.', '-']).map_while(|part| part.parse::<u32>().ok());
    numbers.lt([major, minor])
}

/// `futex_wait`, `futex_requeue` and `futex_wake` share their queues with `futex`.
unsafe fn newer_calls() {
    const WAKE: c_long = 454;
    const WAIT: c_long = 455;
    const REQUEUE: c_long = 456;
    const ANY: u64 = u32::MAX as u64;
    static WORDS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
    if is_kernel_before(6, 7) {
        return show!(getpid());
    }
    let wait = |value: u64| syscall(WAIT, &WORDS[0], value, ANY, PRIVATE_WORD, 0_usize, 0);
    fails(wait(1), EAGAIN);
    let waiter = thread::spawn(move || wait(0));
    let pair = WORDS.each_ref().map(|word| [0, word.as_ptr() as u64, PRIVATE_WORD]);
    while ok(syscall(REQUEUE, &pair, 0, 0, 1)) == 0 {
        thread::yield_now();
    }
    assert_eq!(futex(&WORDS[0], FUTEX_WAKE, 1, 0, null_mut(), 0), 0);
    assert_eq!(syscall(WAKE, &WORDS[1], ANY, 1, PRIVATE_WORD), 1);
    assert_eq!(waiter.join().unwrap(), 0);
    show!(Instant::now());
}

/// A robust mutex for several processes, in a file or else in anonymous memory.
unsafe fn shared_mutex(is_in_file: bool, protocol: c_int) -> *mut pthread_mutex_t {
    let lock = match is_in_file {
        true => map(PAGE, READ_WRITE, MAP_SHARED, new_file(c"lock", &[0; PAGE])),
        false => map(PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1),
    };
    let mut attributes = filled(|attributes| pthread_mutexattr_init(attributes));
    assert_eq!(pthread_mutexattr_setpshared(&mut attributes, PTHREAD_PROCESS_SHARED), 0);
    assert_eq!(pthread_mutexattr_setrobust(&mut attributes, PTHREAD_MUTEX_ROBUST), 0);
    assert_eq!(pthread_mutexattr_setprotocol(&mut attributes, protocol), 0);
    assert_eq!(pthread_mutex_init(lock.cast(), &attributes), 0);
    lock.cast()
}

/// Threads and processes contend for a mutex in a file.
unsafe fn locks_in_file() {
    for protocol in [PTHREAD_PRIO_NONE, PTHREAD_PRIO_INHERIT] {
        let lock = shared_mutex(true, protocol) as usize;
        let counter = word_at((lock + 512) as _);
        let contend = || {
            in_parallel(2, |_| {
                for _ in 0..10 {
                    assert_eq!(pthread_mutex_lock(lock as _), 0);
                    let seen = counter.load(SeqCst);
                    thread::sleep(MOMENT / 10);
                    counter.store(seen + 1, SeqCst);
                    assert_eq!(pthread_mutex_unlock(lock as _), 0);
                }
            });
        };
        let child = forked(contend);
        contend();
        reap(child);
        assert_eq!(counter.load(SeqCst), 40);
        ok(unlink(c"lock".as_ptr()));
    }
    show!(Instant::now());
}

/// Forks a process that takes a mutex, and then does `rest`.
unsafe fn owner_of(lock: *mut pthread_mutex_t, rest: impl FnOnce()) -> pid_t {
    let [reader, writer] = new_pipe();
    let owner = forked(|| {
        ok(setpgid(0, 0));
        assert_eq!(pthread_mutex_lock(lock), 0);
        put_word(writer, 0);
        rest();
    });
    get_word(reader);
    owner
}

/// Trap: a process that dies of `SIGKILL` does not stop for its tracer first.
unsafe fn owner_killed_with_group() {
    for is_in_file in [false, true] {
        let lock = shared_mutex(is_in_file, PTHREAD_PRIO_NONE);
        let owner = owner_of(lock, || thread::sleep(Duration::MAX));
        ok(kill(-owner, SIGKILL));
        assert_eq!(status_of(owner, 0), SIGKILL);
        assert_eq!(pthread_mutex_trylock(lock), EOWNERDEAD);
        show!(owner);
    }
}

unsafe fn owner_in_file_exits() {
    let lock = shared_mutex(true, PTHREAD_PRIO_NONE);
    let owner = owner_of(lock, || thread::sleep(4 * MOMENT));
    assert_eq!(pthread_mutex_lock(lock), EOWNERDEAD);
    reap(owner);
    show!(owner);
}
