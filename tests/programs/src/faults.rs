//! Faults that a handler repairs. It must see the original instruction and registers, and the
//! instruction must not have happened in part.

use crate::support::*;

programs![
    page_repaired,
    registers_at_fault,
    division_by_zero,
    float_exception,
    breakpoint,
    undefined_instructions,
    privileged_instruction,
    beyond_end_of_file,
    wild_call,
    wild_return,
    non_canonical_jump,
    jump_into_data,
    call_through_guarded_pointer,
    call_onto_guarded_stack,
    return_from_guarded_stack,
    copy_across_guard,
    flags_survive_fault,
    write_to_code,
    write_barrier_in_threads,
    misaligned_vector,
    trap_flag,
];

/// What the last fault looked like.
#[derive(Clone, Copy, Debug)]
struct Fault {
    signal: c_int,
    code: c_int,
    address: usize,
    registers: [i64; 23],
}

static mut LAST: Option<Fault> = None;

impl Fault {
    unsafe fn note(info: &siginfo_t, context: &ucontext_t) {
        let (address, registers) = (info.si_addr() as usize, context.uc_mcontext.gregs);
        LAST = Some(Self { signal: info.si_signo, code: info.si_code, address, registers });
    }

    /// Takes the last fault, and prints it.
    unsafe fn take() -> Self {
        let fault = (&raw mut LAST).replace(None).expect("there was a fault");
        show!(fault, getpid());
        fault
    }

    fn register(&self, number: c_int) -> usize {
        self.registers[number as usize] as usize
    }
}

const SEGV_MAPERR: c_int = 1;
const SEGV_ACCERR: c_int = 2;

/// Has faults open the page that they touched, and try again.
unsafe fn repair_pages() {
    unsafe extern "C" fn repair(_: c_int, info: &siginfo_t, context: &mut ucontext_t) {
        Fault::note(info, context);
        ok(mprotect(info.si_addr().map_addr(|address| address & !(PAGE - 1)), PAGE, READ_WRITE));
    }
    alternate_stack(0);
    handle(SIGSEGV, SA_ONSTACK, repair);
}

unsafe fn guard(page: *mut c_void) {
    ok(mprotect(page, PAGE, PROT_NONE));
}

/// Has faults go on at the address in r13, with the stack pointer in r14.
unsafe fn skip_faults() {
    unsafe extern "C" fn skip(_: c_int, info: &siginfo_t, context: &mut ucontext_t) {
        Fault::note(info, context);
        *register(context, REG_RIP) = *register(context, REG_R13);
        *register(context, REG_RSP) = *register(context, REG_R14);
    }
    for signal in [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP] {
        handle(signal, 0, skip);
    }
}

/// Runs instructions that fault, with `$operand` in rsi and their own address in r12.
macro_rules! provoke {
    ($operand:expr, $($line:literal),+) => {{
        skip_faults();
        asm!(
            "lea r12, [rip + 2f]", "lea r13, [rip + 3f]", "mov r14, rsp", "2:", $($line,)+ "3:",
            in("rsi") $operand, out("r12") _, out("r13") _, out("r14") _, clobber_abi("C"),
        );
        Fault::take()
    }};
}

unsafe fn page_repaired() {
    let page = new_pages(1);
    repair_pages();
    guard(page);
    assert_eq!(scribble(page.add(24)), peek(page.add(24)));
    let fault = Fault::take();
    assert_eq!((fault.code, fault.address), (SEGV_ACCERR, page as usize + 24));
    assert_eq!((fault.register(REG_TRAPNO), fault.register(REG_ERR) & 2), (14, 2));
}

/// These are the registers that a translator likes to borrow.
unsafe fn registers_at_fault() {
    let fault = provoke!(8_usize, "mov eax, 1", "mov ecx, 2", "mov r11d, 3", "jmp [rsi]");
    assert_eq!([REG_RAX, REG_RCX, REG_R11].map(|number| fault.register(number)), [1, 2, 3]);
    assert_eq!((fault.code, fault.address), (SEGV_MAPERR, 8));
    assert_eq!(fault.register(REG_RIP), fault.register(REG_R12) + 16);
}

/// For this signal, the address in the details is the instruction's.
unsafe fn division_by_zero() {
    let fault = provoke!(0_usize, "div rsi");
    assert_eq!((fault.signal, fault.address), (SIGFPE, fault.register(REG_R12)));
    assert_eq!(fault.register(REG_RIP), fault.address);
}

unsafe fn float_exception() {
    let modes = [0x1d80_u32, 0x1f80];
    let fault = provoke!(
        &modes,
        "ldmxcsr [rsi]",
        "cvtsi2sd xmm0, rsi",
        "xorpd xmm1, xmm1",
        "divsd xmm0, xmm1"
    );
    asm!("ldmxcsr [{}]", in(reg) &modes[1]);
    assert_eq!((fault.signal, fault.address), (SIGFPE, fault.register(REG_RIP)));
}

/// A trap reports the instruction after it.
unsafe fn breakpoint() {
    for fault in [provoke!(0, "int3"), provoke!(0, ".byte 0xcd, 3")] {
        assert_eq!((fault.signal, fault.register(REG_RIP)), (SIGTRAP, fault.register(REG_R13)));
    }
}

/// The second is `push es`, which does not decode in 64-bit code.
unsafe fn undefined_instructions() {
    for fault in [provoke!(0, "ud2"), provoke!(0, ".byte 0x06"), provoke!(0, ".byte 0xf0, 0x90")] {
        assert_eq!((fault.signal, fault.address), (SIGILL, fault.register(REG_R12)));
    }
}

unsafe fn privileged_instruction() {
    for fault in [provoke!(0, "hlt"), provoke!(0, "cli"), provoke!(0, "int 0x21")] {
        assert_eq!((fault.signal, fault.code), (SIGSEGV, SI_KERNEL));
        assert_eq!(fault.register(REG_RIP), fault.register(REG_R12));
    }
}

unsafe fn beyond_end_of_file() {
    let pages = map(2 * PAGE, PROT_READ, MAP_PRIVATE, new_file(c"file", &noise(8)));
    let fault = provoke!(pages.add(PAGE), "mov rax, [rsi]");
    assert_eq!((fault.signal, fault.address), (SIGBUS, pages as usize + PAGE));
}

/// The target shares its low 32 bits with code that has run. The call itself completes.
unsafe fn wild_call() {
    let target = black_box(skip_faults as *const () as usize) ^ 1 << 40;
    for target in [target, 0] {
        let fault = provoke!(target, "call rsi");
        assert_eq!(
            (fault.code, fault.address, fault.register(REG_RIP)),
            (SEGV_MAPERR, target, target)
        );
        assert_eq!(fault.register(REG_RSP), fault.register(REG_R14) - 8);
    }
}

unsafe fn wild_return() {
    let fault = provoke!(0x1234_usize, "push rsi", "ret");
    assert_eq!((fault.address, fault.register(REG_RIP)), (0x1234, 0x1234));
    assert_eq!(fault.register(REG_RSP), fault.register(REG_R14));
}

/// This fault names no address. Natively its frame shows the jump, and when recorded the target.
unsafe fn non_canonical_jump() {
    let fault = provoke!(0xdead_beef_dead_beef_usize, "jmp rsi");
    assert_eq!((fault.signal, fault.code), (SIGSEGV, SI_KERNEL));
}

unsafe fn jump_into_data() {
    let page = new_pages(1);
    page.cast::<u8>().write(0xc3);
    let fault = provoke!(page, "call rsi");
    assert_eq!(
        (fault.code, fault.address, fault.register(REG_RIP)),
        (SEGV_ACCERR, page as usize, page as usize)
    );
}

/// The second try pushes one return address, not another on top of the first.
unsafe fn call_through_guarded_pointer() {
    extern "C" fn answer() -> u64 {
        42
    }
    let (page, result, drift): (_, u64, u64);
    page = new_pages(1);
    page.cast::<extern "C" fn() -> u64>().write(answer);
    repair_pages();
    guard(page);
    asm!("mov r12, rsp", "call [rsi]", "sub r12, rsp", in("rsi") page, out("rax") result, out("r12") drift,
        clobber_abi("C"));
    let fault = Fault::take();
    assert_eq!((result, drift, fault.register(REG_RSP)), (42, 0, fault.register(REG_R12)));
}

/// The push of the return address is what faults, as in a stack overflow.
unsafe fn call_onto_guarded_stack() {
    let page = new_pages(2);
    repair_pages();
    guard(page);
    asm!(
        "lea r12, [rip + 2f]", "xchg rsp, rsi", "2: call 3f", "jmp 4f", "3: ret", "4: xchg rsp, rsi",
        in("rsi") page.add(PAGE), out("r12") _,
    );
    let fault = Fault::take();
    assert_eq!(
        (fault.address, fault.register(REG_RSP)),
        (page as usize + PAGE - 8, page as usize + PAGE)
    );
    assert_eq!(fault.register(REG_RIP), fault.register(REG_R12));
}

unsafe fn return_from_guarded_stack() {
    let page = new_pages(1);
    repair_pages();
    asm!(
        "lea r12, [rip + 3f]", "mov [rdi], r12", "syscall",
        "mov r11d, 7", "xchg rsp, rdi", "ret", "3: mov rsp, rdi",
        inout("rax") SYS_mprotect => _, inout("rdi") page => _, in("rsi") PAGE, in("rdx") PROT_NONE,
        out("rcx") _, out("r11") _, out("r12") _,
    );
    let fault = Fault::take();
    assert_eq!(
        (fault.register(REG_RIP) + 1, fault.register(REG_R11)),
        (fault.register(REG_R12), 7)
    );
    assert_eq!(fault.register(REG_RSP), page as usize);
}

/// `rep movsb` faults half way, and goes on from there.
unsafe fn copy_across_guard() {
    let (pages, data) = (new_pages(2), noise(2 * PAGE));
    repair_pages();
    guard(pages.add(PAGE));
    asm!("rep movsb", inout("rdi") pages => _, inout("rsi") data.as_ptr() => _, inout("rcx") data.len() => _);
    assert!(bytes_at(pages, data.len()) == data);
    let fault = Fault::take();
    assert_eq!(fault.register(REG_RDI) + fault.register(REG_RCX), pages as usize + data.len());
}

unsafe fn flags_survive_fault() {
    let (page, carry): (_, u8);
    page = new_pages(1);
    repair_pages();
    guard(page);
    asm!("stc", "jmp 3f", "2: mov [rsi], rsi", "setc al", "jmp 4f", "3: jmp 2b", "4:", in("rsi") page, out("al") carry);
    assert_eq!((carry, Fault::take().register(REG_EFL) & 1), (1, 1));
}

unsafe fn write_to_code() {
    let fault = provoke!(0, "mov byte ptr [rip + 3f], 0xcc");
    assert_eq!((fault.code, fault.address), (SEGV_ACCERR, fault.register(REG_R13)));
}

/// A garbage collector finds dirty pages this way.
unsafe fn write_barrier_in_threads() {
    static FAULTS: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn open_page(_: c_int, info: &siginfo_t, _: &mut ucontext_t) {
        FAULTS.fetch_add(1, SeqCst);
        ok(mprotect(info.si_addr(), PAGE, READ_WRITE));
    }
    handle(SIGSEGV, 0, open_page);
    let heap = map(60 * PAGE, PROT_READ, PRIVATE_MEMORY, -1) as usize;
    in_parallel(3, |index| {
        (index as usize..60).step_by(3).for_each(|page| _ = scribble((heap + page * PAGE) as _))
    });
    assert_eq!(FAULTS.load(SeqCst), 60);
    show!(digest(&bytes_at(heap as _, 60 * PAGE)));
}

unsafe fn misaligned_vector() {
    let fault = provoke!(new_pages(1).add(1), "movaps xmm0, [rsi]");
    assert_eq!(
        (fault.signal, fault.code, fault.register(REG_RIP)),
        (SIGSEGV, SI_KERNEL, fault.register(REG_R12))
    );
}

/// Trap: a tracer that single-steps leaks its trap flag through `pushf`, and into r11.
unsafe fn trap_flag() {
    let (pushed, saved): (u64, u64);
    asm!("pushfq", "pop rdx", "syscall", inout("rax") SYS_getpid => _, out("rdx") pushed, out("r11") saved,
        out("rcx") _);
    assert_eq!((pushed | saved) & 0x100, 0);
    show!(pushed, getpid());
}
