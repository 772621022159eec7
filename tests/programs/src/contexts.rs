//! Stack switching, and the processor state that goes with a context.

use std::arch::x86_64::__cpuid_count;

use crate::support::*;

programs![
    coroutines,
    coroutine_moves_between_threads,
    user_contexts,
    preempted_by_timer,
    leave_handler_by_jump,
    stack_pointer_as_data,
    forged_signal_return,
    own_thread_pointer,
    legacy_state_saved,
    extended_state_saved,
    float_environment,
    approximations,
    string_instructions,
    segment_registers,
];

/// Saves this context's stack pointer in `from`, and resumes the context in `to`.
#[unsafe(naked)]
unsafe extern "C" fn switch(from: &AtomicUsize, to: &AtomicUsize) {
    naked_asm!(
        "push rbx",
        "push rbp",
        "push r12",
        "push r13",
        "push r14",
        "push r15",
        "mov [rdi], rsp",
        "mov rsp, [rsi]",
        "pop r15",
        "pop r14",
        "pop r13",
        "pop r12",
        "pop rbp",
        "pop rbx",
        "ret",
    );
}

static CALLER: AtomicUsize = AtomicUsize::new(0);
static COROUTINE: AtomicUsize = AtomicUsize::new(0);
static YIELDED: AtomicU64 = AtomicU64::new(0);

/// Makes [`COROUTINE`] one that counts up from the word in [`YIELDED`], and returns that word.
unsafe fn start_counting() -> u64 {
    unsafe extern "C" fn body() {
        for number in YIELDED.load(SeqCst).. {
            YIELDED.store(number + 1, SeqCst);
            switch(&COROUTINE, &CALLER);
        }
    }
    let top = new_pages(16).add(16 * PAGE).cast::<usize>();
    top.sub(2).write(body as *const () as usize);
    COROUTINE.store(top.sub(8) as usize, SeqCst);
    YIELDED.store(nonce() >> 1, SeqCst);
    YIELDED.load(SeqCst)
}

unsafe fn coroutines() {
    let start = start_counting();
    for step in 1..50_000 {
        switch(&CALLER, &COROUTINE);
        assert_eq!(YIELDED.load(SeqCst), start + step);
    }
    show!(YIELDED);
}

/// One thread returns from a call that another made.
unsafe fn coroutine_moves_between_threads() {
    let start = start_counting();
    for _ in 0..4 {
        thread::spawn(|| switch(&CALLER, &COROUTINE)).join().unwrap();
    }
    assert_eq!(YIELDED.load(SeqCst), start + 4);
    show!(YIELDED);
}

/// The context of `entry` on a new stack. It holds pointers into itself, so it never moves.
unsafe fn new_context(entry: extern "C" fn(), successor: *mut ucontext_t) -> *mut ucontext_t {
    let context = new_pages(1).cast::<ucontext_t>();
    ok(getcontext(context));
    (*context).uc_stack = stack_t { ss_sp: new_pages(32), ss_flags: 0, ss_size: 32 * PAGE };
    (*context).uc_link = successor;
    makecontext(context, entry, 0);
    context
}

unsafe fn user_contexts() {
    extern "C" fn visit() {
        println!("{:?} {:?}", YIELDED.fetch_add(1, SeqCst), Instant::now());
    }
    let home = new_pages(1).cast();
    ok(swapcontext(home, new_context(visit, new_context(visit, home))));
    assert_eq!(YIELDED.load(SeqCst), 2);
}

/// Green threads: each handler returns only after other handlers have begun.
unsafe fn preempted_by_timer() {
    static SWITCHES: AtomicU64 = AtomicU64::new(0);
    static CONTEXTS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    unsafe extern "C" fn preempt(_: c_int, _: &siginfo_t, _: &mut ucontext_t) {
        let turn = SWITCHES.load(SeqCst) as usize;
        // It ends on an even turn, with the main context running.
        if turn < 6 || turn % 2 == 1 || YIELDED.load(SeqCst) == 0 {
            SWITCHES.fetch_add(1, SeqCst);
            let [from, to] =
                [turn, turn + 1].map(|turn| CONTEXTS[turn % 2].load(SeqCst) as *mut ucontext_t);
            ok(swapcontext(from, to));
        }
    }
    extern "C" fn start() {
        // SAFETY: the switch to this context is complete, so it may be preempted now.
        unsafe { mask(SIG_UNBLOCK, &[SIGALRM]) };
        loop {
            YIELDED.fetch_add(1, SeqCst);
        }
    }
    mask(SIG_BLOCK, &[SIGALRM]);
    CONTEXTS[0].store(new_pages(1) as usize, SeqCst);
    CONTEXTS[1].store(new_context(start, null_mut()) as usize, SeqCst);
    mask(SIG_UNBLOCK, &[SIGALRM]);
    handle(SIGALRM, 0, preempt);
    let rounds = with_alarms(|| spin_until(&SWITCHES, 6) + spin_until(&YIELDED, 1));
    show!(rounds, YIELDED);
}

/// As with `siglongjmp`, there is no `sigreturn`, and the alternate stack is free again.
unsafe fn leave_handler_by_jump() {
    unsafe extern "C" fn escape(_: c_int, _: &siginfo_t, _: &mut ucontext_t) {
        switch(&COROUTINE, &CALLER);
    }
    unsafe extern "C" fn victim() {
        ok(raise(SIGUSR1));
        unreachable!("the handler never returns");
    }
    alternate_stack(0);
    handle(SIGUSR1, SA_ONSTACK, escape);
    for _ in 0..3 {
        start_counting();
        (COROUTINE.load(SeqCst) as *mut usize).add(6).write(victim as *const () as usize);
        switch(&CALLER, &COROUTINE);
        assert!(is_blocked(SIGUSR1));
        assert_eq!(filled(|old| sigaltstack(null(), old)).ss_flags, 0);
        mask(SIG_UNBLOCK, &[SIGUSR1]);
        show!(COROUTINE, YIELDED);
    }
}

/// There is no stack at all while this loop runs and makes a system call.
unsafe fn stack_pointer_as_data() {
    let (word, result): (u64, u64);
    word = nonce() >> 1;
    asm!(
        "xchg rsp, rdx", "mov ecx, 500000", "2: inc rsp", "loop 2b", "lea rcx, [rip + 3f]", "jmp rcx",
        "3: syscall", "xchg rsp, rdx",
        inout("rdx") word => result, inout("rax") SYS_getppid => _, out("rcx") _, out("r11") _,
    );
    assert_eq!(result, word + 500_000);
    show!(result);
}

/// `sigreturn` from a frame that no signal made, and that has no floating-point state.
unsafe fn forged_signal_return() {
    unsafe extern "C" fn landing(word: u64) {
        assert!(word == YIELDED.load(SeqCst) && is_blocked(SIGUSR2));
        show!(word);
        _exit(0);
    }
    YIELDED.store(nonce(), SeqCst);
    let mut frame: ucontext_t = zeroed();
    frame.uc_sigmask = set_of(&[SIGUSR2]);
    frame.uc_stack.ss_flags = SS_DISABLE;
    *register(&mut frame, REG_RIP) = landing as *const () as i64;
    *register(&mut frame, REG_RSP) = new_pages(32).add(32 * PAGE - 8) as i64;
    *register(&mut frame, REG_RDI) = YIELDED.load(SeqCst) as i64;
    *register(&mut frame, REG_CSGSFS) = 0x33;
    asm!("mov rsp, rdi", "syscall", in("rdi") &frame, in("rax") SYS_rt_sigreturn, options(noreturn));
}

/// The thread pointer moves by `arch_prctl`, and by `wrfsbase` where the kernel allows it.
unsafe fn own_thread_pointer() {
    const ARCH_SET_FS: u64 = 0x1002;
    const ARCH_GET_FS: u64 = 0x1003;
    let (block, mut seen) = (nonce(), 0_u64);
    let original = filled(|base: *mut u64| syscall(SYS_arch_prctl, ARCH_GET_FS, base));
    asm!(
        "syscall", "mov r12, fs:[0]", "mov eax, {call}", "mov rsi, rdx", "syscall",
        call = const SYS_arch_prctl, inout("rax") SYS_arch_prctl => _, in("rdi") ARCH_SET_FS,
        inout("rsi") &block => _, in("rdx") original, inout("r12") seen, out("rcx") _, out("r11") _,
    );
    assert_eq!(seen, block);
    if getauxval(AT_HWCAP2) & 2 != 0 {
        asm!(
            "wrfsbase rsi", "syscall", "mov rax, fs:[0]", "wrfsbase rdx",
            inout("rax") SYS_sched_yield as u64 => seen, in("rsi") &block, in("rdx") original,
            out("rcx") _, out("r11") _,
        );
        assert_eq!(seen, block);
    }
    show!(original, seen);
}

unsafe fn legacy_state_saved() {
    let (area, word, back): (_, _, u64);
    (area, word) = (new_pages(1), nonce());
    asm!(
        "movq xmm3, rax", "fld1", "fxsave64 [rsi]", "fninit", "pxor xmm3, xmm3", "fxrstor64 [rsi]", "fstp st(0)",
        "movq rax, xmm3", inout("rax") word => back, in("rsi") area, clobber_abi("C"),
    );
    assert_eq!((back, peek(area.add(160 + 3 * 16))), (word, word));
    show!(digest(&bytes_at(area, 512)));
}

/// Asked for everything, `xsave` writes no more than `cpuid` says. ld.so relies on that.
unsafe fn extended_state_saved() {
    let (area, size) = (new_pages(4), __cpuid_count(0xd, 0).ebx as usize);
    let (before, mut after) = (noise(32), [0_u8; 32]);
    area.add(size).write_bytes(0xee, 4 * PAGE - size);
    asm!(
        "vmovdqu ymm5, [r12]", "xsave64 [rsi]", "vzeroall", "mov eax, 7", "xor edx, edx", "xrstor64 [rsi]",
        "vmovdqu [r13], ymm5",
        in("rsi") area, in("r12") before.as_ptr(), in("r13") &mut after, in("eax") -1, in("edx") -1, clobber_abi("C"),
    );
    assert_eq!(after[..], before);
    assert!(bytes_at(area.add(size), 4 * PAGE - size).iter().all(|&byte| byte == 0xee));
    show!(digest(&bytes_at(area, size)));
}

/// The environment holds the address of the last x87 instruction, which must replay alike.
unsafe fn float_environment() {
    let (mut environment, mut root) = ([0_u32; 7], (nonce() >> 40).pow(2));
    let square = root;
    asm!(
        "fild qword ptr [{0}]", "fsqrt", "fnstenv [{1}]", "fldenv [{1}]", "fistp qword ptr [{0}]",
        in(reg) &mut root, in(reg) &mut environment, clobber_abi("C"),
    );
    assert_eq!(root * root, square);
    show!(root, environment);
}

/// The exact results depend on the processor's maker.
unsafe fn approximations() {
    let number = (nonce() >> 44) as f32 + 1.0;
    let (inverse, inverse_root): (f32, f32);
    asm!("rcpss {1}, {0}", "rsqrtss {2}, {0}", in(xmm_reg) number, out(xmm_reg) inverse, out(xmm_reg) inverse_root);
    assert!((inverse * number - 1.0).abs() < 0.001);
    show!(inverse, inverse_root, number.sin(), f64::from(number).ln());
}

/// Trap: `rep` is one instruction, although signals interrupt it and single-stepping does not.
unsafe fn string_instructions() {
    const SIZE: usize = 1 << 20;
    let (calls, area, byte) = (count(SIGALRM, 0), new_pages(SIZE / PAGE), nonce() as u8 | 1);
    let mut rounds = 0;
    with_alarms(|| {
        while calls.load(SeqCst) < 4 {
            let left: usize;
            asm!("std", "rep stosb", "cld", inout("rdi") area.add(SIZE - 2) => _, inout("rcx") SIZE - 1 => _,
                in("al") byte);
            asm!("repne scasb", inout("rdi") area => _, inout("rcx") SIZE + 5 => left, in("al") 0_u8);
            assert_eq!(left, 5);
            rounds += 1;
        }
    });
    show!(rounds, byte, getpid());
}

/// `lsl` is how the vDSO finds the number of the core.
unsafe fn segment_registers() {
    let (code, stack, core): (u32, u32, u32);
    asm!("mov {:e}, cs", "mov {:e}, ss", "lsl {2:e}, {2:e}", out(reg) code, out(reg) stack, inout(reg) 0x7b => core);
    assert_eq!((code, stack), (0x33, 0x2b));
    show!(core, getpid());
}
