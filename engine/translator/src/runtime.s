# The routines that translated code calls on. All are entered between units: r11 holds the budget,
# r10 and r13 are ours, and the program's values of the three lie in REGISTERS.

.pushsection .rodata.reprise_runtime, "a", @progbits
.balign 8
.globl reprise_runtime
.hidden reprise_runtime
reprise_runtime:

# The header: offsets of the routines, in the order of `Routine`.
.irp label, resume, trapped, syscall, exit, return_miss, jump_miss, breakpoint, watch, probe, copy, copy_failed, peek, leave_to_tracer, copy_stack, no_row, wrote, stop_at_call, record_call, replay_call, point, no_point, end
    .short .L\label - reprise_runtime
.endr

.macro own_stack
    mov [{SAVED_SP}], rsp
    mov esp, {STACK_TOP}
.endm

# lahf and seto keep the arithmetic flags at a fraction of the cost of pushf and popf.
.macro save_flags
    push rax
    lahf
    seto al
    push rax
.endm

.macro restore_flags
    pop rax
    add al, 0x7f
    sahf
    pop rax
.endm

# Applies `op` to each register that is neither borrowed nor the stack pointer.
.macro each_plain op, base
    \op rax, 0, \base
    \op rcx, 1, \base
    \op rdx, 2, \base
    \op rbx, 3, \base
    \op rbp, 5, \base
    \op rsi, 6, \base
    \op rdi, 7, \base
    \op r8, 8, \base
    \op r9, 9, \base
    \op r12, 12, \base
    \op r14, 14, \base
    \op r15, 15, \base
.endm

.macro store register, number, base
    mov [\base + 8 * \number], \register
.endm

.macro load register, number, base
    mov \register, [\base + 8 * \number]
.endm

.macro save_register register, number, base
    mov [\base + {RECORD_REGISTERS} + 8 * \number], \register
.endm

# Looks r13 up and caches what it finds. Leaves the translation in rdx, or zero, and the index in
# the cache in rcx.
.macro refill keys, values, pairs, mask
    movabs rax, {MULTIPLIER}
    imul rax, r13
    shr rax, 32
2:  and rax, [\mask]
    lea rcx, [rax + rax]
    mov rdx, [\pairs + 8 + rcx * 8]
    mov rcx, [\pairs + rcx * 8]
    test rcx, rcx
    jz 3f
    inc rax
    cmp rcx, r13
    jne 2b
    test rdx, rdx
    jz 3f
    movzx ecx, r13w
    mov rax, r13
    neg rax
    mov [\keys + rcx * 8], rax
    mov [\values + rcx * 8], rdx
3:
.endm

# Puts all of the program's state where the tracer reads it. r13 is its next instruction.
.macro save_program
    mov [{PC}], r13
    mov [{BUDGET}], r11
    each_plain store, {REGISTERS}
    store rsp, 4, {REGISTERS}
    mov esp, {STACK_TOP}
    pushfq
    pop qword ptr [{FLAGS}]
.endm

# The rest of the running thread's state goes to its slot, and comes from there. Both leave the slot
# in rdi, and change rax and rdx.
.macro save_to_slot
    mov rdi, [{RUNNING_SLOT}]
    mov eax, {VECTOR_PARTS}
    xor edx, edx
    xsave64 [rdi + {SLOT_VECTORS}]
    cmp byte ptr [{CAN_SET_BASES}], 0
    je 9f
    rdfsbase rax
    rdgsbase rdx
    mov [rdi + {SLOT_BASES}], rax
    mov [rdi + {SLOT_BASES} + 8], rdx
9:
.endm

.macro load_from_slot
    mov rdi, [{RUNNING_SLOT}]
    mov eax, {VECTOR_PARTS}
    xor edx, edx
    xrstor64 [rdi + {SLOT_VECTORS}]
    cmp byte ptr [{CAN_SET_BASES}], 0
    je 9f
    mov rax, [rdi + {SLOT_BASES}]
    mov rdx, [rdi + {SLOT_BASES} + 8]
    wrfsbase rax
    wrgsbase rdx
9:
.endm

# A row that has been written at the cursor of the log of passed points is not yet in that log.
.macro keep_row
    mov rax, [{PASSED_ROW_END}]
    mov [{PASSED_CURSOR}], rax
.endm

.macro drop_row
    mov rax, [{PASSED_CURSOR}]
    mov [{PASSED_ROW_END}], rax
.endm

# Stops the program at r13, for the reason in r10b.
.Lexit:
    mov [{EXIT}], r10b
    save_program
.Lstop:
    # In a hunt the stack is about to be unwound, and a copy here costs less than a read from outside.
    drop_row
    call .Lwrite_row
    save_to_slot
.Ltrap:
    # seccomp reports this call by its address. It is one that no outer filter forbids.
    mov eax, {GETPID}
    syscall
.Ltrapped:
.Lresume:
    drop_row
    load_from_slot
    mov esp, {STACK_TOP}
    push qword ptr [{FLAGS}]
    popfq
    each_plain load, {HOST_REGISTERS}
    load r10, 10, {HOST_REGISTERS}
    load r11, 11, {HOST_REGISTERS}
    load r13, 13, {HOST_REGISTERS}
    load rsp, 4, {HOST_REGISTERS}
    jmp qword ptr [{RESUME_AT}]

# Makes the system call that the tracer has set up, and stops with the result in rdi.
.Lsyscall:
    syscall
    mov rdi, rax
    jmp .Ltrap

# Finishes a return that missed the cache. Its tick is already counted.
.Lreturn_miss:
    mov r13, [rsp]
    own_stack
    save_flags
    push rcx
    push rdx
    refill {RETURN_KEYS}, {RETURN_VALUES}, {RETURN_PAIRS}, {RETURN_MASK}
    lea r10, [{RETURN_VALUES} + rcx * 8]
    test rdx, rdx
    pop rdx
    pop rcx
    jz 4f
    restore_flags
    mov rsp, r10
    mov r10, [{SAVED_SP}]
    ret
4:  restore_flags
    mov rsp, [{SAVED_SP}]
    lea rsp, [rsp + 8]
    mov r10b, {MISSING_RETURN}
    jmp .Lexit

# Replaces the target in r13 with an entry that leads to it, and goes back to r10.
.Ljump_miss:
    own_stack
    save_flags
    push rcx
    push rdx
    refill {JUMP_KEYS}, {JUMP_VALUES}, {JUMP_PAIRS}, {JUMP_MASK}
    mov [{PC}], r13
    lea r13, [rip + .Lmissing_entry]
    test rdx, rdx
    cmovnz r13, rdx
    pop rdx
    pop rcx
.Lback:
    restore_flags
    mov rsp, [{SAVED_SP}]
    jmp r10

.Lmissing_entry:
    mov [rsp], r10
    mov r13, [{PC}]
    mov r10b, {MISSING_JUMP}
    jmp .Lexit

# A breakpoint at r13 where the flags are live. Goes back to r10 while there is budget left.
.Lbreakpoint:
    own_stack
    save_flags
    test r11, r11
    jg .Lback
    mov r10b, {BREAKPOINT}
.Lleave:
    restore_flags
    mov rsp, [{SAVED_SP}]
    jmp .Lexit

.Lmultiplier:
    .quad {MULTIPLIER}

# The instruction at r13 will write at STORE. r10 points at the length and the traits of that store,
# then the description of a probe, then the code to go back to.
.Lwatch:
    own_stack
    save_flags
    push rcx
    push rdx
    push rsi
    mov edx, [r10]
    mov rsi, [{STORE}]
    test byte ptr [r10 + 4], {IS_IN_FS}
    jz 5f
    rdfsbase rax
    add rsi, rax
5:  test byte ptr [r10 + 4], {IS_IN_GS}
    jz 5f
    rdgsbase rax
    add rsi, rax
5:  test byte ptr [r10 + 4], {IS_REPEATED}
    jz 5f
    imul rdx, rcx
    pushfq
    pop rax
    test ah, 4
    jz 5f
    # The direction flag is set, so the first element is the highest.
    mov eax, [r10]
    add rsi, rax
    sub rsi, rdx
5:  mov [{STORE}], rsi
    mov eax, {WATCHES} - 16
    lea rcx, [rsi + rdx]
.Lnext_watch:
    add rax, 16
    cmp rax, [{WATCHES_END}]
    jae .Lunwatched
    cmp rsi, [rax + 8]
    jae .Lnext_watch
    cmp rcx, [rax]
    jbe .Lnext_watch
    mov [{STORE_LEN}], rdx
.Lunwatched:
    pop rsi
    pop rdx
    pop rcx
    add r10, 16
    test byte ptr [r10 - 12], {IS_PROBED}
    jnz .Lback
    cmp qword ptr [{STORE_LEN}], 0
    je .Lback
    sub r10, 8
    restore_flags
    mov rsp, [{SAVED_SP}]

# A probe at r13. r10 points at its description, which is followed by the code to go back to.
.Lprobe:
    own_stack
    push rdi
    mov rdi, [{RECORD_CURSOR}]
    each_plain save_register, rdi
    save_flags
    push rcx
    push rdx
    push rsi
    push r8
    mov rax, [rsp + 48]
    save_register rax, 7, rdi
    mov rax, [{SAVED_SP}]
    save_register rax, 4, rdi
.irp number, 10, 11, 13
    load rax, \number, {REGISTERS}
    save_register rax, \number, rdi
.endr
    mov [rdi + {RECORD_PC}], r13
    mov [rdi + {RECORD_BUDGET}], r11
    mov qword ptr [rdi + {RECORD_ZERO}], 0

    # The description opens with the frame's address, as a word of the record plus an offset.
    movzx ecx, word ptr [r10]
    movzx r8d, word ptr [r10 + 2]
    movsxd rax, dword ptr [r10 + 4]
    add rax, [rdi + rcx]
    mov [rdi + {RECORD_FRAME}], rax
    add r10, 8
    add r8, r10
    mov rcx, [{STORE}]
    mov [rdi + {RECORD_STORE}], rcx
    mov rcx, [{STORE_LEN}]
    mov [rdi + {RECORD_STORE_LEN}], rcx
    # Until the length is known, anything but zero there says that no range test may drop the record.
    mov [rdi + {RECORD_LEN}], rcx
    mov qword ptr [{STORE_LEN}], 0
    test rcx, rcx
    jnz 5f
    cmp rax, [{FRAME_FLOOR}]
    jb .Lignored
5:

    # Each capture is found the same way. It is recorded as its address, or zero, and its bytes.
    lea rdx, [rdi + {RECORD_HEADER}]
.Lcapture:
    cmp r10, r8
    je .Lrecorded
    mov ecx, [r10]
    mov rsi, [rdi + rcx]
    add rsi, [r10 + 8]
    cmp dword ptr [r10 + 4], 0
    je .Lrange_test
    mov [rdx], rsi
    # Null, dangling and non-canonical pointers are common, and a fault costs a stop.
    lea rax, [rsi - 0x10000]
    shr rax, 47
    jnz .Lcopy_failed
    xor ecx, ecx
.Lcopy:
    mov rax, [rsi + rcx]
    mov [rdx + 8 + rcx], rax
    add ecx, 8
    cmp ecx, [r10 + 4]
    jb .Lcopy
.Lcaptured:
    mov ecx, [r10 + 4]
    lea rdx, [rdx + 8 + rcx]
    add r10, 16
    jmp .Lcapture
.Lcopy_failed:
    mov qword ptr [rdx], 0
    mov byte ptr [rdi + {RECORD_LEN}], 1
    jmp .Lcaptured

.Lrange_test:
    mov ecx, [r10 + 16]
    add r10, 32
    shl rsi, cl
    cmp rsi, [r10 - 8]
    jbe .Lcapture
    cmp qword ptr [rdi + {RECORD_LEN}], 0
    jne .Lcapture
    # With no budget, the tracer may be relying on this record to stop the program.
    test r11, r11
    jle .Lcapture
    jmp .Lignored

.Lrecorded:
    mov [{RECORD_CURSOR}], rdx
    mov rax, rdx
    sub rax, rdi
    mov [rdi + {RECORD_LEN}], rax
    cmp rdx, [{RECORD_LIMIT}]
    jbe .Lignored
    xor r8d, r8d
.Lignored:
    mov r10, r8
    mov rdi, [rsp + 48]
    pop r8
    pop rsi
    pop rdx
    pop rcx
    test r10, r10
    jnz .Lback
    mov r10b, {PROBE}
    jmp .Lleave
