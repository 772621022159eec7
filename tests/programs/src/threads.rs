//! Threads: their start and end, races and locks.

use std::cell::Cell;
use std::sync::{Barrier, Condvar, Mutex, OnceLock, RwLock, mpsc};

use crate::support::*;

programs![
    spin_and_race, spin_lock, compare_and_swap, yield_until_done, mutex_order, condition_variable, condition_times_out, readers_and_writers, barrier_rounds, rendezvous, park_and_unpark, initialise_once, interleaved_output, thread_locals, names_and_ids, many_short, many_at_once, nested, exit_under_running_threads, exit_from_thread => Ending::Exit(7), leader_exits_first, memory_barrier, float_state_per_thread, vectors_of_threads_that_are_signalled, sleepers_beside_spinner,
];

/// Threads spin on an atomic, then race on a counter and lose updates.
unsafe fn spin_and_race() {
    let (arrived, counter) = (AtomicU64::new(0), AtomicU64::new(0));
    let spins = in_parallel(3, |_| {
        arrived.fetch_add(1, SeqCst);
        let spins = spin_until(&arrived, 3);
        for _ in 0..200_000 {
            counter.store(black_box(counter.load(Relaxed)) + 1, Relaxed);
        }
        (spins, Instant::now())
    });
    assert!((2..=600_000).contains(&counter.load(SeqCst)));
    show!(counter, spins);
}

unsafe fn spin_lock() {
    let (locked, total) = (AtomicBool::new(false), AtomicU64::new(0));
    let last_seen = in_parallel(3, |_| {
        for _ in 0..20_000 {
            while locked.swap(true, SeqCst) {
                spin_loop();
            }
            total.store(total.load(Relaxed) + 1, Relaxed);
            locked.store(false, SeqCst);
        }
        (total.load(Relaxed), gettid())
    });
    assert_eq!(total.load(SeqCst), 60_000);
    show!(last_seen);
}

unsafe fn compare_and_swap() {
    let total = AtomicU64::new(0);
    let add = |_| total.fetch_update(SeqCst, SeqCst, |n| Some(n + 1)).unwrap();
    let sums = in_parallel(4, |_| ((0..20_000).map(add).sum::<u64>(), gettid()));
    assert_eq!(sums.iter().map(|(sum, _)| sum).sum::<u64>(), 79_999 * 40_000);
    show!(sums);
}

unsafe fn yield_until_done() {
    let turn = AtomicU64::new(0);
    let yields = in_parallel(3, |index| {
        let mut yields = 0;
        for mine in (index..30).step_by(3) {
            while turn.load(SeqCst) != mine {
                thread::yield_now();
                yields += 1;
            }
            turn.store(mine + 1, SeqCst);
        }
        (yields, gettid())
    });
    assert_eq!(turn.load(SeqCst), 30);
    show!(yields);
}

unsafe fn mutex_order() {
    let order = Mutex::new(Vec::new());
    in_parallel(4, |_| (0..3000).for_each(|_| order.lock().unwrap().push(gettid() as u8)));
    let order = order.into_inner().unwrap();
    assert_eq!(order.len(), 12_000);
    show!(digest(&order));
}

unsafe fn condition_variable() {
    let (turn, changed) = (Mutex::new(0), Condvar::new());
    let finished = in_parallel(3, |index| {
        for mine in (index..60).step_by(3) {
            *changed.wait_while(turn.lock().unwrap(), |turn| *turn != mine).unwrap() += 1;
            changed.notify_all();
        }
        Instant::now()
    });
    assert_eq!(*turn.lock().unwrap(), 60);
    show!(finished);
}

unsafe fn condition_times_out() {
    let (lock, never, start) = (Mutex::new(()), Condvar::new(), Instant::now());
    assert!(
        never.wait_timeout_while(lock.lock().unwrap(), MOMENT, |()| true).unwrap().1.timed_out()
    );
    let (mut lock, mut never) = (PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER);
    let deadline = now(CLOCK_REALTIME) + MOMENT;
    pthread_mutex_lock(&mut lock);
    while pthread_cond_timedwait(&mut never, &mut lock, &timespec_of(deadline)) != ETIMEDOUT {}
    assert!(now(CLOCK_REALTIME) >= deadline);
    show!(start.elapsed());
}

unsafe fn readers_and_writers() {
    let pair = RwLock::new((0, 0));
    let seen = in_parallel(4, |index| {
        let mut seen = 0_u64;
        for _ in 0..2000 {
            if index < 2 {
                let mut pair = pair.write().unwrap();
                pair.0 += 1;
                pair.1 = black_box(pair.0);
            } else {
                let pair = pair.read().unwrap();
                assert_eq!(pair.0, pair.1);
                seen += pair.0;
            }
        }
        (seen, gettid())
    });
    show!(seen);
}

unsafe fn barrier_rounds() {
    let barrier = Barrier::new(4);
    let leads =
        in_parallel(4, |_| ((0..30).filter(|_| barrier.wait().is_leader()).count(), gettid()));
    assert_eq!(leads.iter().map(|(leads, _)| leads).sum::<usize>(), 30);
    show!(leads);
}

unsafe fn rendezvous() {
    let (sender, receiver) = mpsc::sync_channel(0);
    for _ in 0..3 {
        let sender = sender.clone();
        thread::spawn(move || (0..50).for_each(|_| sender.send(gettid() as u8).unwrap()));
    }
    drop(sender);
    let order: Vec<_> = receiver.iter().collect();
    assert_eq!(order.len(), 150);
    show!(digest(&order));
}

unsafe fn park_and_unpark() {
    static GIFT: AtomicU64 = AtomicU64::new(0);
    let main = thread::current();
    let giver = soon(move || {
        GIFT.store(nonce() | 1, SeqCst);
        main.unpark();
        GIFT.load(SeqCst)
    });
    while GIFT.load(SeqCst) == 0 {
        thread::park();
    }
    assert_eq!(giver.join().unwrap(), GIFT.load(SeqCst));
    show!(GIFT);
}

unsafe fn initialise_once() {
    let winner = OnceLock::new();
    let slowly = || {
        thread::sleep(MOMENT);
        gettid()
    };
    let seen = in_parallel(4, |_| *winner.get_or_init(slowly));
    assert_eq!(seen, [seen[0]; 4]);
    show!(winner);
}

/// No lock orders these writes.
unsafe fn interleaved_output() {
    in_parallel(4, |_| {
        (0..50).for_each(|line| put(1, format!("{} {line}\n", gettid()).as_bytes()))
    });
}

unsafe fn thread_locals() {
    static DROPPED: AtomicU64 = AtomicU64::new(0);
    struct Local(Cell<u64>);
    impl Drop for Local {
        fn drop(&mut self) {
            DROPPED.fetch_xor(self.0.get(), SeqCst);
        }
    }
    thread_local!(static LOCAL: Local = const { Local(Cell::new(0)) });
    let words = in_parallel(4, |_| {
        LOCAL.with(|local| local.0.set(nonce()));
        thread::yield_now();
        LOCAL.with(|local| local.0.get())
    });
    assert_eq!(words.iter().fold(0, |all, word| all ^ word), DROPPED.load(SeqCst));
    show!(words);
}

unsafe fn names_and_ids() {
    let worker = thread::Builder::new().name("worker".into()).stack_size(1 << 16).spawn(|| {
        assert_eq!(fs::read_to_string("/proc/thread-self/comm").unwrap(), "worker\n");
        assert_eq!(fs::read_dir("/proc/self/task").unwrap().count(), 2);
        gettid()
    });
    let id = worker.unwrap().join().unwrap();
    assert_ne!(id, gettid());
    show!(id);
}

/// Trap: glibc blocks every signal around the start of a thread; the handlers must survive it.
unsafe fn many_short() {
    let guard = disposition(SIGSEGV);
    let ids: i64 = (0..100).map(|_| i64::from(thread::spawn(|| gettid()).join().unwrap())).sum();
    assert!(guard != SIG_DFL && disposition(SIGSEGV) == guard);
    show!(ids);
}

/// Trap: a child's first stop can come before its parent's clone event.
unsafe fn many_at_once() {
    let (barrier, order) = (Barrier::new(100), Mutex::new(Vec::new()));
    in_parallel(100, |_| {
        barrier.wait();
        order.lock().unwrap().push(gettid() as u8);
    });
    assert_eq!(order.lock().unwrap().len(), 100);
    show!(digest(&order.lock().unwrap()));
}

unsafe fn nested() {
    unsafe fn tree(depth: u32) -> Vec<pid_t> {
        if depth == 0 { vec![gettid()] } else { in_parallel(2, |_| tree(depth - 1)).concat() }
    }
    let leaves = tree(3);
    assert_eq!(leaves.len(), 8);
    show!(leaves);
}

/// One thread spins, one waits on a futex, one sleeps and one is blocked in the kernel.
unsafe fn exit_under_running_threads() {
    static NEVER: AtomicU64 = AtomicU64::new(0);
    let spinner = thread::spawn(|| spin_until(&NEVER, 1));
    thread::spawn(thread::park);
    thread::spawn(|| thread::sleep(Duration::MAX));
    thread::spawn(|| try_read(new_pipe()[0]));
    thread::sleep(MOMENT);
    assert!(!spinner.is_finished());
    show!(Instant::now());
}

unsafe fn exit_from_thread() {
    let quitter = soon(|| {
        show!(gettid());
        std::process::exit(7)
    });
    quitter.join().unwrap();
}

unsafe fn leader_exits_first() {
    let leader = pthread_self();
    thread::spawn(move || {
        assert_eq!(pthread_join(leader, null_mut()), 0);
        show!(gettid(), peek(map(PAGE, PROT_READ, MAP_PRIVATE, new_file(c"file", &noise(8)))));
        std::process::exit(0);
    });
    syscall(SYS_exit, 0);
}

unsafe fn memory_barrier() {
    let supported = ok(syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0));
    ok(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0));
    in_parallel(2, |_| ok(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0)));
    show!(supported, getpid());
}

/// Vector registers, the x87 stack and the rounding mode stay with their thread across switches.
unsafe fn float_state_per_thread() {
    let arrived = AtomicU64::new(0);
    let words = in_parallel(3, |index| {
        let (word, mode) = (nonce() >> 1, 0x1f80 | (index as u32) << 13);
        let (mut in_x87, mut in_mxcsr, in_xmm): (u64, u32, u64);
        (in_x87, in_mxcsr) = (word, mode);
        asm!(
            "ldmxcsr [{mode}]", "fild qword ptr [{x87}]", "movq xmm9, rax",
            "lock inc qword ptr [{arrived}]",
            "2: cmp qword ptr [{arrived}], 3", "jb 2b",
            "stmxcsr [{mode}]", "fistp qword ptr [{x87}]", "movq rax, xmm9",
            "push 0x1f80", "ldmxcsr [rsp]", "add rsp, 8",
            mode = in(reg) &raw mut in_mxcsr, x87 = in(reg) &raw mut in_x87, arrived = in(reg) &arrived,
            inout("rax") word => in_xmm, clobber_abi("C"),
        );
        assert_eq!((in_x87, in_xmm, in_mxcsr), (word, word, mode));
        word
    });
    show!(words);
}

/// Trap: a signal that waits for a thread comes between its switch and its first instruction.
unsafe fn vectors_of_threads_that_are_signalled() {
    let handled = count(SIGUSR1, 0);
    let ids = [(); 3].map(|()| AtomicI32::new(0));
    let left = AtomicU64::new(3);
    let words = in_parallel(3, |index| {
        let (before, mut after) = ([(); 4].map(|()| nonce()), [0_u64; 4]);
        ids[index as usize].store(gettid(), SeqCst);
        while ids.iter().any(|id| id.load(SeqCst) == 0) {}
        let next = ids[(index as usize + 1) % 3].load(SeqCst);
        asm!(
            "vmovdqu ymm9, [{before}]",
            "2: mov eax, {TKILL}", "syscall", "mov eax, {YIELD}", "syscall", "dec r8d", "jnz 2b",
            "vmovdqu [{after}], ymm9",
            before = in(reg) &before, after = in(reg) &raw mut after,
            TKILL = const SYS_tkill, YIELD = const SYS_sched_yield,
            in("edi") next, in("esi") SIGUSR1, inout("r8d") 20 => _,
            out("rax") _, out("rcx") _, out("r11") _, out("xmm9") _,
        );
        left.fetch_sub(1, SeqCst);
        while left.load(SeqCst) > 0 {}
        assert_eq!(after, before);
        after
    });
    show!(words, handled);
}

/// Timeouts must fire although a thread is always ready to run.
unsafe fn sleepers_beside_spinner() {
    let awake = AtomicU64::new(0);
    let results = in_parallel(3, |index| {
        let start = Instant::now();
        match index {
            0 => return spin_until(&awake, 2),
            1 => thread::sleep(MOMENT),
            _ => thread::park_timeout(MOMENT),
        }
        awake.fetch_add(1, SeqCst);
        start.elapsed().as_nanos() as u64
    });
    assert!(results[1] >= MOMENT.as_nanos() as u64);
    show!(results);
}
