//! Runs that go wrong: panics, fatal signals, stack overflow and deadlocks.

use std::backtrace::Backtrace;
use std::panic::{catch_unwind, set_hook};
use std::sync::{Barrier, Condvar, Mutex, mpsc};

use crate::support::*;

programs![
    caught_panic, panic_in_thread, panic_in_main => Ending::Exit(101), aborts => Ending::Signal(SIGABRT),
    null_pointer => Ending::Signal(SIGSEGV), fault_in_thread => Ending::Signal(SIGSEGV),
    fault_while_blocked => Ending::Signal(SIGSEGV), fault_in_child, illegal_instruction => Ending::Signal(SIGILL),
    terminated => Ending::Signal(SIGTERM), kills_itself => Ending::Signal(SIGKILL),
    alarm_ends_loop => Ending::Signal(SIGALRM), pipe_breaks => Ending::Signal(SIGPIPE),
    overflow_on_main_thread => Ending::Signal(SIGABRT), overflow_on_thread => Ending::Signal(SIGABRT),
    overflow_address, overflow_without_alternate_stack => Ending::Signal(SIGSEGV),
    locks_in_opposite_order => Ending::Deadlock, lock_taken_twice => Ending::Deadlock,
    lost_notification => Ending::Deadlock, deadlock_after_timeout => Ending::Deadlock,
];

/// A caught panic, with a backtrace through the program's own frames.
unsafe fn caught_panic() {
    #[inline(never)]
    fn doomed(word: u64) {
        let _dropped_while_unwinding = black_box(vec![word]);
        panic!("unlucky {word}");
    }
    set_hook(Box::new(|info| {
        let trace = Backtrace::force_capture().to_string();
        assert!(trace.contains("doomed") && trace.contains("endings.rs"), "{trace}");
        println!("{info}\n{trace}");
    }));
    let word = nonce();
    assert_eq!(
        catch_unwind(|| doomed(word)).unwrap_err().downcast_ref(),
        Some(&format!("unlucky {word}"))
    );
}

unsafe fn panic_in_thread() {
    static LOCK: Mutex<u64> = Mutex::new(0);
    let victim = thread::spawn(|| {
        let mut guard = LOCK.lock().unwrap();
        *guard = nonce();
        panic!("while holding the lock");
    });
    assert!(victim.join().is_err());
    show!(LOCK.lock().unwrap_err().into_inner());
}

unsafe fn panic_in_main() {
    show!(nonce());
    panic!("on purpose");
}

unsafe fn aborts() {
    show!(nonce());
    std::process::abort();
}

unsafe fn load_from_null() {
    asm!("mov {0}, [{0}]", inout(reg) 0_usize => _);
}

/// std's handler steps aside, and the instruction faults a second time.
unsafe fn null_pointer() {
    show!(nonce());
    load_from_null();
}

unsafe fn fault_in_thread() {
    show!(nonce());
    soon(|| load_from_null());
    spin_until(&AtomicU64::new(0), 1);
}

/// Trap: a fault whose signal is blocked resets the handler.
unsafe fn fault_while_blocked() {
    unsafe extern "C" fn never(_: c_int, _: &siginfo_t, _: &mut ucontext_t) {
        _exit(1);
    }
    show!(nonce());
    handle(SIGSEGV, 0, never);
    mask(SIG_BLOCK, &[SIGSEGV]);
    load_from_null();
}

unsafe fn fault_in_child() {
    set_limit(RLIMIT_CORE, 0);
    let child = forked(|| null_pointer());
    assert_eq!(WTERMSIG(status_of(child, 0)), SIGSEGV);
}

unsafe fn illegal_instruction() {
    show!(nonce());
    asm!("ud2");
}

unsafe fn terminated() {
    show!(nonce());
    thread::spawn(|| spin_until(&AtomicU64::new(0), 1));
    ok(kill(getpid(), SIGTERM));
    thread::sleep(Duration::MAX);
}

unsafe fn kills_itself() {
    show!(nonce());
    ok(raise(SIGKILL));
}

unsafe fn alarm_ends_loop() {
    show!(nonce());
    with_alarms(|| asm!("2: jmp 2b"));
}

unsafe fn pipe_breaks() {
    show!(nonce());
    let [reader, writer] = new_pipe();
    signal(SIGPIPE, SIG_DFL);
    ok(close(reader));
    put_word(writer, 0);
}

/// std reports an overflow only if the address lies in the guard page that it worked out.
unsafe fn overflow_on_main_thread() {
    show!(nonce());
    overflow_stack(&AtomicU64::new(0));
}

unsafe fn overflow_on_thread() {
    thread::Builder::new()
        .stack_size(1 << 17)
        .spawn(|| overflow_on_main_thread())
        .unwrap()
        .join()
        .unwrap();
}

/// Trap: the main thread's stack must run out at the same address on replay, under the new limit.
unsafe fn overflow_address() {
    static DEPTH: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn report(_: c_int, info: &siginfo_t, context: &mut ucontext_t) {
        assert!((500..2048).contains(&DEPTH.load(SeqCst)), "{DEPTH:?}");
        show!(DEPTH, info.si_addr(), register(context, REG_RSP), getpid());
        _exit(0);
    }
    set_limit(RLIMIT_STACK, 1 << 20);
    alternate_stack(0);
    handle(SIGSEGV, SA_ONSTACK, report);
    overflow_stack(&DEPTH);
}

/// There is no room for the handler's frame.
unsafe fn overflow_without_alternate_stack() {
    count(SIGSEGV, 0);
    overflow_on_main_thread();
}

unsafe fn locks_in_opposite_order() {
    let (locks, both_hold_one) = ([Mutex::new(()), Mutex::new(())], Barrier::new(2));
    let take = |first: usize| {
        let _first = locks[first].lock();
        show!(gettid());
        both_hold_one.wait();
        let _second = locks[1 - first].lock();
    };
    thread::scope(|scope| {
        scope.spawn(|| take(0));
        take(1);
    });
}

unsafe fn lock_taken_twice() {
    let lock = Mutex::new(nonce());
    let first = lock.lock().unwrap();
    show!(first);
    show!(lock.lock().is_ok());
}

/// The last thread that could run exits.
unsafe fn lost_notification() {
    let (lock, never) = (Mutex::new(()), Condvar::new());
    show!(nonce());
    soon(|| ());
    drop(never.wait_while(lock.lock().unwrap(), |()| true));
}

/// While a timeout is pending, it is not a deadlock yet.
unsafe fn deadlock_after_timeout() {
    let (_sender, receiver) = mpsc::channel::<()>();
    show!(receiver.recv_timeout(4 * MOMENT), nonce());
    receiver.recv().unwrap();
}
