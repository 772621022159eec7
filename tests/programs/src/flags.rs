//! State that a translator might think dead at a branch: flags, scratch registers, the red zone.

use crate::support::*;

programs![
    across_backward_jump,
    across_backward_branch,
    across_call_and_return,
    across_indirect_jump,
    across_system_call,
    across_processor_inputs,
    carry_chain,
    two_carry_chains,
    shifts_by_zero,
    partial_writers,
    long_way_to_reader,
    under_signals,
    set_by_random_number,
    registers_across_branches,
    red_zone,
    red_zone_under_signals,
    below_the_red_zone,
    system_call_registers,
];

/// Carry, parity, adjust, zero, sign, direction and overflow.
const FLAGS: u64 = 0xcd5;

/// Runs instructions that leave the flags alone, under every setting of the flags.
macro_rules! keeps_flags {
    ($($line:literal),+) => {{
        for before in (0..=FLAGS).filter(|bits| bits & !FLAGS == 0) {
            let after: u64;
            asm!(
                "push r12", "popfq", $($line,)+ "pushfq", "pop r12", "cld",
                inout("r12") before => after, clobber_abi("C"),
            );
            assert_eq!(after & FLAGS, before);
        }
        show!(nonce());
    }};
}

unsafe fn across_backward_jump() {
    keeps_flags!("jmp 3f", "2: jmp 4f", "3: jmp 2b", "4:");
}

unsafe fn across_backward_branch() {
    keeps_flags!("jmp 3f", "2: jmp 4f", "3: jo 2b", "jno 2b", "4: mov ecx, 5", "5: loop 5b");
}

unsafe fn across_call_and_return() {
    keeps_flags!("jmp 3f", "2: ret", "3: call 2b", "lea rax, [rip + 2b]", "call rax");
}

unsafe fn across_indirect_jump() {
    keeps_flags!("lea rax, [rip + 2f]", "jmp rax", "ud2", "2:");
}

/// `getpid`, `sched_yield`, and a `clock_gettime` that a recorder may make inside the process.
unsafe fn across_system_call() {
    keeps_flags!(
        "mov eax, 39",
        "syscall",
        "mov eax, 24",
        "syscall",
        "mov eax, 228",
        "mov edi, 1",
        "lea rsi, [rsp - 16]",
        "syscall"
    );
}

unsafe fn across_processor_inputs() {
    keeps_flags!("rdtsc", "rdtscp", "mov rsi, rbx", "mov eax, 0", "cpuid", "mov rbx, rsi");
}

/// `dec` leaves the carry alone, so it lives around the loop, and across time slices.
unsafe fn carry_chain() {
    let mut limbs = vec![u64::MAX; 300_000];
    limbs.push(nonce() >> 1);
    let top = limbs[300_000];
    asm!(
        "stc", "2: adc qword ptr [rsi], 0", "lea rsi, [rsi + 8]", "dec rcx", "jnz 2b",
        inout("rsi") limbs.as_mut_ptr() => _, inout("rcx") limbs.len() => _,
    );
    assert_eq!((limbs[299_999], limbs[300_000]), (0, top + 1));
    show!(top);
}

/// Big-number code keeps one sum's carry in CF and another's in OF.
unsafe fn two_carry_chains() {
    let (mut first, mut second) = (nonce(), nonce());
    if is_x86_feature_detected!("adx") {
        let expected = (first, second);
        // Adding all ones and a carry changes nothing, and carries again.
        asm!(
            "push 0x801", "popfq", "2: adcx {0}, {ones}", "adox {1}, {ones}", "loop 2b",
            inout(reg) first, inout(reg) second, ones = in(reg) u64::MAX, inout("rcx") 1000_u64 => _,
        );
        assert_eq!((first, second), expected);
    }
    show!(first, second);
}

/// These write the flags, except when their count is zero.
unsafe fn shifts_by_zero() {
    keeps_flags!(
        "mov ecx, 0",
        "jmp 3f",
        "2: shl rax, cl",
        "sar edx, cl",
        "shld rax, rdx, cl",
        "repe cmpsb",
        ".byte 0xc1, 0xe0, 0x20",
        "jmp 4f",
        "3: jmp 2b",
        "4:"
    );
}

/// Each of these writes some flags, and leaves the zero flag alone.
unsafe fn partial_writers() {
    let zero: u8;
    asm!(
        "xor eax, eax", "jmp 3f", "2: rol rdx, 1", "bt rdx, 3", "stc", "cmc", "setz al", "jmp 4f", "3: jmp 2b", "4:",
        out("al") zero, out("rdx") _,
    );
    assert_eq!(zero, 1);
    show!(nonce());
}

unsafe fn long_way_to_reader() {
    keeps_flags!(
        "jmp 3f",
        "2:",
        ".rept 300",
        "lea rax, [rax + 1]",
        ".endr",
        "jmp 4f",
        "3: jmp 2b",
        "4:"
    );
}

/// The loop ends only by the signals' count, and every round checks the flags.
unsafe fn under_signals() {
    let (calls, mut rounds, mut changed) = (count(SIGALRM, 0), 0_u64, 0_u64);
    with_alarms(|| {
        asm!(
            "2: push 0x8d5", "popfq", "mov ecx, 50", "3: loop 3b", "pushfq", "pop rax",
            "not rax", "and rax, 0x8d5", "or {changed}, rax", "inc {rounds}", "cmp qword ptr [{calls}], 8", "jb 2b",
            calls = in(reg) calls, rounds = inout(reg) rounds, changed = inout(reg) changed,
            out("rax") _, out("rcx") _,
        );
    });
    assert_eq!(changed, 0);
    show!(rounds, getpid());
}

/// `rdrand` sets the carry, and clears the other flags.
unsafe fn set_by_random_number() {
    let (word, flags): (u64, u64);
    asm!("2: push 0x8d4", "popfq", "rdrand {}", "jnc 2b", "pushfq", "pop {}", out(reg) word, out(reg) flags);
    assert_eq!(flags & FLAGS, 1);
    show!(word);
}

/// No calling convention holds in hand-written code.
unsafe fn registers_across_branches() {
    let before = [(); 9].map(|()| nonce());
    let mut after = before;
    asm!(
        "jmp 3f", "2: ret", "3: call 2b", "lea r12, [rip + 2b]", "call r12", "lea r12, [rip + 4f]", "jmp r12",
        "4: dec r13", "jnz 3b",
        inout("rax") after[0], inout("rcx") after[1], inout("rdx") after[2], inout("rsi") after[3],
        inout("rdi") after[4], inout("r8") after[5], inout("r9") after[6], inout("r10") after[7],
        inout("r11") after[8], out("r12") _, inout("r13") 200_000_u64 => _,
    );
    assert_eq!(after, before);
    show!(after);
}

/// Copies `$bytes` to just below the stack pointer, runs the instructions, and copies them back.
macro_rules! keeps_below_stack {
    ($bytes:expr, $operand:expr, $($line:literal),+) => {{
        let before = noise($bytes);
        let mut after = before.clone();
        asm!(
            "lea rdi, [rsp - {size}]", "mov rsi, r12", "mov ecx, {size}", "rep movsb",
            $($line,)+
            "lea rsi, [rsp - {size}]", "mov rdi, r12", "mov ecx, {size}", "rep movsb",
            size = const $bytes, in("r12") after.as_mut_ptr(), in("r13") $operand, clobber_abi("C"),
        );
        assert_eq!(after, before);
        show!(digest(&after));
    }};
}

unsafe fn red_zone() {
    keeps_below_stack!(
        128,
        &mut [0_u64; 2],
        "mov ecx, 100000",
        "2: loop 2b",
        "lea rax, [rip + 3f]",
        "jmp rax",
        "3: rdtsc",
        "mov eax, 228",
        "mov edi, 1",
        "mov rsi, r13",
        "syscall",
        "mov eax, 24",
        "syscall"
    );
}

unsafe fn red_zone_under_signals() {
    let calls = count(SIGALRM, 0);
    with_alarms(|| {
        keeps_below_stack!(
            128,
            calls,
            "mov qword ptr [r13], 0",
            "2: cmp qword ptr [r13], 3",
            "jb 2b"
        )
    });
}

/// Without signals, even these bytes stay, and a program that reads stale ones must replay.
unsafe fn below_the_red_zone() {
    keeps_below_stack!(
        2048,
        &mut [0_u64; 2],
        "lea rax, [rip + 3f]",
        "jmp rax",
        "3: rdtsc",
        "mov eax, 228",
        "mov edi, 1",
        "mov rsi, r13",
        "syscall",
        "mov eax, 110",
        "syscall"
    );
}

/// `syscall` leaves its own return address in rcx, and its arguments as they were.
unsafe fn system_call_registers() {
    let (mut time, fd) = ([0_u64; 32], new_file(c"file", &noise(8)) as u64);
    for (number, first) in
        [(SYS_getppid, 0), (SYS_clock_gettime, 1), (SYS_read, fd), (SYS_fstat, fd)]
    {
        let before = [first, time.as_mut_ptr() as u64, 8, nonce(), nonce(), nonce()];
        let (mut after, returned, expected): (_, u64, u64);
        after = before;
        asm!(
            "syscall", "2: lea r12, [rip + 2b]",
            inout("rax") number => _, inout("rdi") after[0], inout("rsi") after[1], inout("rdx") after[2],
            inout("r10") after[3], inout("r8") after[4], inout("r9") after[5],
            out("rcx") returned, out("r11") _, out("r12") expected,
        );
        assert_eq!((after, returned), (before, expected));
    }
    show!(digest(&bytes_at(time.as_ptr().cast(), 256)));
}
