//! Processes that compute at the same time, and what may happen to one of them meanwhile.

use std::hint::black_box;

use crate::support::*;

programs![
    children_compute,
    children_with_threads,
    children_share_memory,
    children_take_signals,
    child_faults,
    child_killed,
    mapped_file_changes,
    children_keep_their_cpus,
];

/// Takes a few timeslices, and makes no call.
fn compute(seed: u64) -> u64 {
    let rounds = if cfg!(debug_assertions) { 600_000 } else { 3_000_000 };
    (0..rounds).fold(seed, |state, round| black_box(state.rotate_left(5) ^ round).wrapping_mul(31))
}

/// Runs `body` beside a sibling that computes until it has ended.
unsafe fn beside_spinner(body: impl FnOnce()) {
    let spinner = forked(|| _ = spin_until(&AtomicU64::new(0), 1));
    reap(forked(body));
    ok(kill(spinner, SIGKILL));
    assert_eq!(status_of(spinner, 0), SIGKILL);
}

unsafe fn children_compute() {
    let (seed, [from, to]) = (nonce(), new_pipe());
    let children = [(); 3].map(|()| forked(|| put_word(to, compute(seed))));
    children.into_iter().for_each(|child| reap(child));
    assert_eq!([(); 3].map(|()| get_word(from)), [compute(seed); 3]);
    show!(seed);
}

/// The order of a process's own threads must still replay.
unsafe fn children_with_threads() {
    beside_spinner(|| {
        let last = AtomicU64::new(nonce());
        in_parallel(3, |index| last.store(compute(last.load(SeqCst) + index), SeqCst));
        show!(last);
    });
}

/// These must take turns, or the replay could not tell what each has read.
unsafe fn children_share_memory() {
    let word = word_at(map(PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1));
    let update = || (0..2).for_each(|_| word.store(compute(word.load(SeqCst)), SeqCst));
    [(); 2].map(|()| forked(update)).into_iter().for_each(|child| reap(child));
    show!(word, nonce());
}

unsafe fn children_take_signals() {
    beside_spinner(|| {
        let alarms = count(SIGALRM, 0);
        repeat_timer(ITIMER_REAL, 8_000);
        show!(spin_until(alarms, 5));
    });
}

/// Trap: the fault comes in the middle of a string instruction.
unsafe fn child_faults() {
    unsafe extern "C" fn allow(_: c_int, info: &siginfo_t, _: &mut ucontext_t) {
        ok(mprotect(info.si_addr(), PAGE, READ_WRITE));
    }
    beside_spinner(|| {
        let pages = new_pages(2);
        ok(mprotect(pages.byte_add(PAGE), PAGE, PROT_READ));
        handle(SIGSEGV, 0, allow);
        let byte = compute(nonce()) as u8;
        std::arch::asm!("rep stosb", inout("rdi") pages => _, inout("rcx") 2 * PAGE => _, in("al") byte);
        assert_eq!(bytes_at(pages, 2 * PAGE), [byte; 2 * PAGE]);
        show!(byte);
    });
}

/// The kernel kills it while it runs.
unsafe fn child_killed() {
    beside_spinner(|| {
        let doomed = forked(|| {
            let mut event: sigevent = zeroed();
            (event.sigev_notify, event.sigev_signo) = (SIGEV_SIGNAL, SIGKILL);
            let timer = filled(|timer| timer_create(CLOCK_MONOTONIC, &mut event, timer));
            let it_value = timespec_of(Duration::from_millis(40));
            ok(timer_settime(timer, 0, &itimerspec { it_value, ..zeroed() }, null_mut()));
            spin_until(&AtomicU64::new(0), 1);
        });
        assert_eq!(status_of(doomed, 0), SIGKILL);
        show!(doomed);
    });
}

/// A private mapping shows a write to its file, in the middle of a computation.
unsafe fn mapped_file_changes() {
    let file = new_file(c"file", &[0; PAGE]);
    let word = word_at(map(PAGE, PROT_READ, MAP_PRIVATE, file));
    let watcher = forked(|| show!(spin_until(word, 1)));
    reap(forked(|| assert_eq!(pwrite(file, [compute(nonce()) | 1].as_ptr().cast(), 1, 0), 1)));
    reap(watcher);
}

/// Trap: a process runs on another CPU meanwhile, and a child of its own would stay there.
unsafe fn children_keep_their_cpus() {
    let allowed = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find(|it| it.starts_with("Cpus_allowed:"));
        (line.unwrap().to_owned(), thread::available_parallelism().unwrap())
    };
    let before = allowed();
    beside_spinner(|| {
        show!(compute(nonce()));
        assert_eq!(allowed(), before);
    });
}
