//! Control flow and encodings that compilers rarely emit.

use crate::support::*;

programs![
    jump_table_in_code,
    data_between_instructions,
    overlapping_instructions,
    past_a_lock_prefix,
    prefixed_branches,
    counting_branches,
    short_address_counter,
    computed_entry,
    call_for_own_address,
    arguments_after_call,
    return_as_jump,
    return_pops_arguments,
    skipped_frames,
    swapped_return_address,
    retpoline,
    call_through_stack,
    call_through_thread_pointer,
    relative_operands,
    fall_into_next_function,
    long_straight_line,
    many_targets,
    deep_recursion,
    return_from_interrupt,
];

/// Runs instructions that take a random word in rdi, and must leave `$expected` of it in rax.
macro_rules! computes {
    ($expected:expr, $($line:literal),+) => {{
        // Twice and more, since a translator links code differently once it has seen it.
        for _ in 0..8 {
            let (word, result): (u64, u64);
            word = nonce() >> 8;
            asm!($($line,)+ in("rdi") word, lateout("rax") result, clobber_abi("C"));
            let expected: fn(u64) -> u64 = $expected;
            assert_eq!(result, expected(word));
            show!(result);
        }
    }};
}

unsafe fn jump_table_in_code() {
    computes!(
        |word| [10, 20, 30, 10][word as usize % 4],
        "and edi, 3",
        "lea rdx, [rip + 2f]",
        "movsxd rax, dword ptr [rdx + rdi * 4]",
        "add rax, rdx",
        "jmp rax",
        "2: .long 3f - 2b, 4f - 2b, 5f - 2b, 3f - 2b",
        "3: mov eax, 10",
        "jmp 6f",
        "4: mov eax, 20",
        "jmp 6f",
        "5: mov eax, 30",
        "6:"
    );
}

/// Decoded as code, the data holds `syscall`, nonsense, and an instruction that swallows the next.
unsafe fn data_between_instructions() {
    computes!(
        |word| word + 0xb848_ffff_0606_050f,
        "jmp 3f",
        "2: .quad 0xb848ffff0606050f",
        "3: mov rax, [rip + 2b]",
        "add rax, rdi"
    );
}

/// The immediate of the `mov` is `inc rax; ret`.
unsafe fn overlapping_instructions() {
    computes!(|word| word + 0xc3c0_ff49, "2: mov eax, 0xc3c0ff48", "call 2b + 1", "add rax, rdi");
}

/// Old glibc skips the prefix when there is one thread.
unsafe fn past_a_lock_prefix() {
    computes!(
        |word| word + 1,
        "push rdi",
        "test edi, 1",
        "jz 2f",
        ".byte 0xf0",
        "2: inc qword ptr [rsp]",
        "pop rax"
    );
}

/// `rep ret`, `bnd`, `notrack`, branch hints, and the padded call of a thread-local access.
unsafe fn prefixed_branches() {
    computes!(
        |word| word + 3,
        "mov rax, rdi",
        "jmp 3f",
        "2: endbr64",
        "inc rax",
        ".byte 0xf3",
        "ret",
        "3: .byte 0xf2",
        "call 2b",
        ".byte 0x66, 0x66, 0x48",
        "call 2b",
        ".byte 0x67",
        "call 2b",
        "lea rdx, [rip + 4f]",
        ".byte 0x3e",
        "jmp rdx",
        "ud2",
        "4: xor edx, edx",
        ".byte 0x2e",
        "jnz 4b",
        ".byte 0x3e",
        "jz 5f",
        "ud2",
        "5: .byte 0x66, 0x66, 0x66, 0x66, 0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0"
    );
}

/// These have only an 8-bit displacement, which a translation outgrows.
unsafe fn counting_branches() {
    computes!(
        |word| word + 26,
        "mov rax, rdi",
        "mov ecx, 20",
        "2: inc rax",
        "jrcxz 7f",
        ".rept 20",
        "call 6f",
        ".endr",
        "loop 2b",
        "mov ecx, 5",
        "3: inc rax",
        "loopne 3b",
        "mov ecx, 5",
        "4: inc rax",
        "loope 4b",
        "xor ecx, ecx",
        "jrcxz 5f",
        "6: ret",
        "7: ud2",
        "5:"
    );
}

/// With an address-size prefix, only ecx counts.
unsafe fn short_address_counter() {
    computes!(
        |word| word + 3,
        "mov rax, rdi",
        "mov rcx, 0x100000000",
        "jecxz 2f",
        "ud2",
        "2: add rcx, 3",
        "3: inc rax",
        ".byte 0x67",
        "loop 3b"
    );
}

/// A jump to any instruction of a straight run, none of which is a visible target.
unsafe fn computed_entry() {
    computes!(
        |word| 64 - word % 64,
        "xor eax, eax",
        "and edi, 63",
        "lea rdx, [rip + 2f]",
        "lea rdx, [rdx + rdi * 2]",
        "jmp rdx",
        "2:",
        ".rept 64",
        "inc eax",
        ".endr"
    );
}

unsafe fn call_for_own_address() {
    computes!(
        |word| word,
        "call 2f",
        "2: pop rax",
        "lea rdx, [rip + 2b]",
        "sub rax, rdx",
        "add rax, rdi"
    );
}

unsafe fn arguments_after_call() {
    computes!(
        |word| word + 0x0606_0606,
        "call 2f",
        ".long 0x06060606",
        "jmp 3f",
        "2: mov rdx, [rsp]",
        "mov eax, [rdx]",
        "add qword ptr [rsp], 4",
        "ret",
        "3: add rax, rdi"
    );
}

/// No call comes before these return addresses.
unsafe fn return_as_jump() {
    computes!(
        |word| word * 2 + 1,
        "lea rax, [rip + 4f]",
        "push rax",
        "lea rax, [rip + 2f]",
        "push rax",
        "lea rax, [rip + 3f]",
        "push rax",
        "mov rax, rdi",
        "ret",
        "2: inc rax",
        "ret",
        "3: add rax, rax",
        "ret",
        "4:"
    );
}

unsafe fn return_pops_arguments() {
    computes!(
        |word| word,
        "mov rdx, rsp",
        "push rdi",
        "push 0",
        "call 2f",
        "jmp 3f",
        "2: mov rax, [rsp + 16]",
        "ret 16",
        "3: sub rdx, rsp",
        "add rax, rdx"
    );
}

unsafe fn skipped_frames() {
    computes!(
        |word| word,
        "call 2f",
        "jmp 5f",
        "2: call 3f",
        "ud2",
        "3: call 4f",
        "ud2",
        "4: add rsp, 16",
        "mov rax, rdi",
        "ret",
        "5:"
    );
}

/// Two routines take turns, each returning to where the other called from.
unsafe fn swapped_return_address() {
    computes!(
        |word| word + 100 * 3,
        "mov rax, rdi",
        "mov ecx, 100",
        "lea rdx, [rip + 3f]",
        "2: inc rax",
        "call 4f",
        "loop 2b",
        "jmp 5f",
        "3: add rax, 2",
        "call 4f",
        "jmp 3b",
        "4: xchg rdx, [rsp]",
        "ret",
        "5:"
    );
}

unsafe fn retpoline() {
    computes!(
        |word| word,
        "lea r11, [rip + 4f]",
        "call 3f",
        "2: pause",
        "lfence",
        "jmp 2b",
        "3: mov [rsp], r11",
        "ret",
        "4: mov rax, rdi"
    );
}

/// The operand is read before the push, even where the push then overwrites it.
unsafe fn call_through_stack() {
    computes!(
        |word| word + 3,
        "lea rdx, [rip + 2f]",
        "mov rax, rdi",
        "push rdx",
        "call [rsp]",
        "pop rdx",
        "call [rsp - 8]",
        "push rdx",
        "mov r11, rsp",
        "call [r11]",
        "pop rdx",
        "lea rdx, [rip + 3f]",
        "mov [rsp - 8], rdx",
        "jmp [rsp - 8]",
        "2: inc rax",
        "ret",
        "3:"
    );
}

unsafe fn call_through_thread_pointer() {
    computes!(
        |word| word,
        "lea rdx, [rip + 2f]",
        "push rdx",
        "mov rdx, rsp",
        "sub rdx, fs:[0]",
        "call fs:[rdx]",
        "pop rdx",
        "jmp 3f",
        "2: mov rax, rdi",
        "ret",
        "3:"
    );
}

/// An immediate after the displacement shifts what the displacement is relative to.
unsafe fn relative_operands() {
    computes!(
        |word| (word + 0x1234) * 3,
        ".pushsection .data",
        ".balign 16",
        "2: .quad 0, 0",
        ".popsection",
        "mov [rip + 2b], rdi",
        "lock add qword ptr [rip + 2b], 0x1234",
        "imul rax, [rip + 2b], 3",
        "mov [rip + 2b + 8], rax",
        "pshufd xmm0, [rip + 2b], 0x0e",
        "movq [rip + 2b], xmm0",
        "push [rip + 2b]",
        "pop [rip + 2b + 8]",
        "mov rax, [rip + 2b + 8]",
        "lea edx, [eip + 2b]",
        "lea rcx, [rip + 2b]",
        "sub ecx, edx",
        "add rax, rcx"
    );
}

std::arch::global_asm!(
    ".globl add_three",
    "add_three: .cfi_startproc",
    "inc rdi",
    "jmp 3f",
    "2: inc rdi",
    ".cfi_endproc",
    ".cfi_startproc",
    "lea rax, [rdi + 1]",
    "ret",
    "3: jmp 2b",
    ".cfi_endproc"
);

/// The unwind tables say that each function ends where control runs on.
unsafe fn fall_into_next_function() {
    unsafe extern "C" {
        fn add_three(word: u64) -> u64;
    }
    let word = nonce() >> 1;
    assert_eq!(add_three(word), word + 3);
    show!(word);
}

unsafe fn long_straight_line() {
    computes!(|word| word + 30_000, "mov rax, rdi", ".rept 30000", "inc rax", ".endr");
}

/// Thousands of return addresses in one function.
unsafe fn many_targets() {
    computes!(
        |word| word + 3000,
        "mov rax, rdi",
        "lea rdx, [rip + 2f]",
        ".rept 3000",
        "call rdx",
        ".endr",
        "jmp 3f",
        "2: inc rax",
        "ret",
        "3:"
    );
}

/// A long run of returns, with no other branch between them.
unsafe fn deep_recursion() {
    computes!(
        |word| word + 100_000,
        "mov rax, rdi",
        "mov ecx, 100000",
        "call 2f",
        "jmp 4f",
        "2: dec ecx",
        "jz 3f",
        "call 2b",
        "3: inc rax",
        "ret",
        "4:"
    );
}

/// JITs use `iretq` to serialise, and runtimes to restore a whole context.
unsafe fn return_from_interrupt() {
    computes!(
        |word| word,
        "mov rdx, rsp",
        "mov eax, ss",
        "push rax",
        "push rdx",
        "pushfq",
        "mov eax, cs",
        "push rax",
        "lea rax, [rip + 2f]",
        "push rax",
        "iretq",
        "ud2",
        "2: mov rax, rdi"
    );
}
