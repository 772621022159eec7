//! Threads that hand over to each other all the time. Each must still be itself.

use std::cell::Cell;
use std::sync::{Condvar, Mutex};

use crate::support::*;

programs![
    each_keeps_its_identity,
    each_keeps_its_registers,
    more_than_run_at_once,
    woken_in_order,
    signal_comes_before_wake,
    fault_beside_blocker,
    cpu_time_is_its_own,
    wait_on_missing_word,
    waits_with_timeouts,
];

const ROUNDS: u64 = 300;

/// Has `threads` threads take turns through a condition variable. `turn` gets the thread and the round.
fn in_turns(threads: u64, rounds: u64, turn: impl Fn(u64, u64) + Sync) {
    let (count, changed) = (Mutex::new(0), Condvar::new());
    in_parallel(threads, |index| {
        for round in 0..rounds {
            let mut count =
                changed.wait_while(count.lock().unwrap(), |it| *it % threads != index).unwrap();
            turn(index, round);
            *count += 1;
            changed.notify_all();
        }
    });
    assert_eq!(*count.lock().unwrap(), threads * rounds);
}

unsafe fn each_keeps_its_identity() {
    thread_local!(static OWN: Cell<(u64, pid_t)> = const { Cell::new((0, 0)) });
    in_turns(3, ROUNDS, |index, round| match round % 50 {
        _ if round == 0 => OWN.set((index, gettid())),
        10 => assert_eq!(OWN.get().1, gettid()),
        20 => {
            let link = fs::read_link("/proc/thread-self").unwrap();
            assert!(link.ends_with(OWN.get().1.to_string()));
        }
        30 => show!(index, Instant::now()),
        _ => assert_eq!(OWN.get().0, index),
    });
}

/// Vector registers, the rounding mode, the direction flag and the base of `gs` outlast a yield.
unsafe fn each_keeps_its_registers() {
    const SET_GS: c_int = 0x1001;
    let words = in_parallel(3, |index| {
        let (before, mut after) = ([(); 4].map(|()| nonce()), [0_u64; 4]);
        let (mode, mut flags, in_gs): (u32, u64, u64);
        (mode, flags) = (0x1f80 | (index as u32) << 13, 0x202 | (index & 1) << 10);
        let mut in_mxcsr = mode;
        ok(syscall(SYS_arch_prctl, SET_GS, &before));
        asm!(
            "vmovdqu ymm9, [{before}]", "ldmxcsr [{mode}]", "push {flags}", "popfq",
            "2: mov eax, {YIELD}", "syscall", "dec r8d", "jnz 2b",
            "pushfq", "pop {flags}", "cld", "vmovdqu [{after}], ymm9", "mov rax, gs:[0]",
            "stmxcsr [{mode}]", "push 0x1f80", "ldmxcsr [rsp]", "add rsp, 8",
            before = in(reg) &before, after = in(reg) &raw mut after, mode = in(reg) &raw mut in_mxcsr,
            flags = inout(reg) flags, YIELD = const SYS_sched_yield, inout("r8d") 2000 => _,
            out("rax") in_gs, out("rcx") _, out("r11") _, out("xmm9") _,
        );
        assert_eq!((after, in_gs, in_mxcsr, flags >> 10 & 1), (before, before[0], mode, index & 1));
        after
    });
    show!(words);
}

unsafe fn more_than_run_at_once() {
    let order = Mutex::new(Vec::new());
    in_turns(140, 2, |index, _| order.lock().unwrap().push(index));
    assert!(order.into_inner().unwrap().into_iter().eq((0..140).chain(0..140)));
    show!(nonce());
}

/// Each wake ends exactly as many waits as it says.
unsafe fn woken_in_order() {
    let (word, woken, left) = (AtomicU32::new(0), AtomicU64::new(0), AtomicU64::new(4));
    let call = |operation: c_int, value: u32| {
        syscall(SYS_futex, &word, operation | FUTEX_PRIVATE_FLAG, value, 0_usize)
    };
    let counts = in_parallel(5, |index| {
        if index > 0 {
            for _ in 0..ROUNDS {
                fails(call(FUTEX_WAIT, 1), EAGAIN);
                assert_eq!(call(FUTEX_WAIT, 0), 0);
                woken.fetch_add(1, SeqCst);
            }
            return left.fetch_sub(1, SeqCst);
        }
        let mut counted = 0;
        while left.load(SeqCst) > 0 {
            counted += ok(call(FUTEX_WAKE, 1 + counted as u32 % 3)) as u64;
            assert!(woken.load(SeqCst) <= counted);
            thread::yield_now();
        }
        counted
    });
    assert_eq!(counts[0], 4 * ROUNDS);
    show!(counts, nonce());
}

/// Trap: a thread that goes on without the kernel does not hear of the signal that waits for it.
unsafe fn signal_comes_before_wake() {
    let (handled, other) = (count(SIGUSR1, SA_RESTART), AtomicI32::new(0));
    let (word, sent) = (AtomicU32::new(0), AtomicU64::new(0));
    in_turns(2, ROUNDS, |index, round| match index {
        1 if round == 0 => other.store(gettid(), SeqCst),
        0 if round % 20 == 19 => {
            ok(syscall(SYS_tkill, other.load(SeqCst), SIGUSR1));
            sent.fetch_add(1, SeqCst);
        }
        1 => {
            // Natively it may not have been in the kernel since the signal was sent.
            syscall(SYS_futex, &word, FUTEX_WAKE | FUTEX_PRIVATE_FLAG, 1);
            assert_eq!(handled.load(SeqCst), sent.load(SeqCst));
        }
        _ => {}
    });
    show!(handled, nonce());
}

/// One thread takes faults, while another has their signal blocked.
unsafe fn fault_beside_blocker() {
    unsafe extern "C" fn skip(_: c_int, _: &siginfo_t, context: &mut ucontext_t) {
        *register(context, REG_RIP) += 2;
        *register(context, REG_RAX) = gettid().into();
    }
    handle(SIGILL, 0, skip);
    in_turns(3, ROUNDS, |index, round| match index {
        0 if round == 0 => mask(SIG_BLOCK, &[SIGILL]),
        1 if round % 20 == 19 => {
            let handler: i64;
            asm!("ud2", out("rax") handler);
            assert_eq!(handler, gettid().into());
        }
        _ => {}
    });
    show!(nonce());
}

/// A thread that only hands over is not charged for the work of the other.
unsafe fn cpu_time_is_its_own() {
    let times = [(); 2].map(|()| Mutex::new(Duration::ZERO));
    in_turns(2, 100, |index, round| {
        if round % 99 == 0 {
            let mut time = times[index as usize].lock().unwrap();
            *time = now(CLOCK_THREAD_CPUTIME_ID) - *time;
        }
        let mut word = round;
        for _ in 0..index * 40_000 {
            asm!(".rept 10", "imul {0}, {0}", ".endr", inout(reg) word);
        }
        black_box(word);
    });
    let [idle, busy] = times.map(|it| it.into_inner().unwrap());
    assert!(idle < busy / 2, "{idle:?} {busy:?}");
    show!(idle, busy);
}

unsafe fn wait_on_missing_word() {
    in_turns(2, ROUNDS, |_, round| {
        if round % 50 == 49 {
            fails(
                syscall(SYS_futex, 4096_usize, FUTEX_WAIT | FUTEX_PRIVATE_FLAG, 0, 0_usize),
                EFAULT,
            );
        }
    });
    show!(nonce());
}

/// A wait runs out no sooner than it should, and does run out, while other threads stay busy.
unsafe fn waits_with_timeouts() {
    const SPAN: Duration = Duration::from_micros(300);
    let (word, left) = (AtomicU32::new(0), AtomicU64::new(3));
    let wait = |operation: c_int, time: timespec| {
        syscall(SYS_futex, &word, operation | FUTEX_PRIVATE_FLAG, 0, &time, 0_usize, -1)
    };
    in_parallel(5, |index| {
        let (operation, clock) = match index {
            0 => (FUTEX_WAIT, None),
            1 => (FUTEX_WAIT_BITSET, Some(CLOCK_MONOTONIC)),
            2 => (FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, Some(CLOCK_REALTIME)),
            _ => {
                while left.load(SeqCst) > 0 {
                    thread::yield_now();
                }
                return;
            }
        };
        for _ in 0..10 {
            let began = Instant::now();
            let end = clock.map_or(Duration::ZERO, |clock| now(clock)) + SPAN;
            fails(wait(operation, timespec_of(end)), ETIMEDOUT);
            assert!(began.elapsed() >= SPAN);
            fails(wait(operation, timespec { tv_sec: 0, tv_nsec: 1_000_000_000 }), EINVAL);
        }
        left.fetch_sub(1, SeqCst);
    });
    show!(nonce());
}
