//! Signal handlers and masks.

use super::*;

pub type Handler = unsafe extern "C" fn(c_int, &siginfo_t, &mut ucontext_t);

pub unsafe fn handle(signal: c_int, flags: c_int, handler: Handler) {
    let action =
        sigaction { sa_sigaction: handler as usize, sa_flags: flags | SA_SIGINFO, ..zeroed() };
    ok(sigaction(signal, &action, null_mut()));
}

/// Installs a handler that only counts, and returns the count.
pub unsafe fn count(signal: c_int, flags: c_int) -> &'static AtomicU64 {
    static COUNTS: [AtomicU64; 65] = [const { AtomicU64::new(0) }; 65];
    extern "C" fn handler(signal: c_int, _: &siginfo_t, _: &mut ucontext_t) {
        COUNTS[signal as usize].fetch_add(1, SeqCst);
    }
    handle(signal, flags, handler);
    &COUNTS[signal as usize]
}

pub unsafe fn set_of(signals: &[c_int]) -> sigset_t {
    let mut set = zeroed();
    for &signal in signals {
        ok(sigaddset(&mut set, signal));
    }
    set
}

pub unsafe fn mask(how: c_int, signals: &[c_int]) {
    ok(sigprocmask(how, &set_of(signals), null_mut()));
}

pub unsafe fn is_blocked(signal: c_int) -> bool {
    sigismember(&filled(|old| sigprocmask(SIG_BLOCK, null(), old)), signal) == 1
}

/// The handler of `signal`, or `SIG_DFL` or `SIG_IGN`.
pub unsafe fn disposition(signal: c_int) -> usize {
    filled(|old| sigaction(signal, null(), old)).sa_sigaction
}

/// Gives this thread an alternate signal stack, and returns its addresses.
pub unsafe fn alternate_stack(flags: c_int) -> std::ops::Range<usize> {
    let stack = stack_t { ss_sp: new_pages(32), ss_flags: flags, ss_size: 32 * PAGE };
    ok(sigaltstack(&stack, null_mut()));
    stack.ss_sp as usize..stack.ss_sp as usize + stack.ss_size
}

/// One of the interrupted registers, by its `REG_` number.
pub fn register(context: &mut ucontext_t, number: c_int) -> &mut i64 {
    &mut context.uc_mcontext.gregs[number as usize]
}

/// Spins, without a system call, until `counter` reaches `target`. Returns the number of rounds.
pub fn spin_until(counter: &AtomicU64, target: u64) -> u64 {
    let mut rounds = 0;
    while counter.load(SeqCst) < target {
        rounds += 1;
    }
    rounds
}
