# Futexes, yields and switches of threads without a stop. These go on from `calls.s`.
#
# A switch only swaps registers, so the next thread borrows the kernel thread of the first. Nothing
# here reaches the kernel: the tracer keeps the true queues, and follows from the journal.

.Ltry_futex:
    test edi, 3
    jnz .Lleave_to_tracer
    # The word's row goes to r8, as in `WaiterCount::of`, and the number of its waiters to r10.
    mov r8, rdi
    imul r8, [rip + .Lmultiplier]
    shr r8, {WAITER_SHIFT}
    shl r8d, 5
    mov r10, [{WAITER_COUNT} + r8]
    add r10, [{WAITER_JOINED} + r8]
    sub r10, [{WAITER_WOKEN} + r8]
    cmp esi, {PRIVATE_WAKE}
    jne .Ltry_wait

    xor eax, eax
    test r10, r10
    jz .Lcalled
    mov rsi, [{WAITER_WORD} + r8]
    test rsi, rsi
    jz .Lleave_to_tracer
    cmp rsi, rdi
    jne .Lcalled
    cmp byte ptr [rbp + {RULE_CHECK}], {CHECK_FUTEX}
    jne .Lleave_to_tracer
    test edx, edx
    jle .Lleave_to_tracer
    mov eax, r10d
    cmp edx, eax
    cmovb eax, edx
    add [{WAITER_WOKEN} + r8], rax
    # Now there is somebody to yield to, though perhaps in no slot.
    mov qword ptr [{YIELDS_TO_NOBODY}], 0
    jmp .Lcalled

# The tracer starts the timer, if the thread still waits when the run is over.
.Ltry_wait:
    cmp esi, {PRIVATE_WAIT}
    je 2f
    and esi, ~{FUTEX_CLOCK_REALTIME}
    cmp esi, {PRIVATE_WAIT_BITSET}
    jne .Lleave_to_tracer
    cmp r9d, -1
    jne .Lleave_to_tracer
2:  call .Lfind_next_thread
    je .Lleave_to_tracer
    load rsi, 10, {REGISTERS}
    test rsi, rsi
    jz 2f
    mov rdi, [{RUNNING_SLOT}]
    add rdi, {SLOT_TIMEOUT}
    mov ecx, 16
    call .Lpeek
    cmp qword ptr [rdi - 16], 0
    jl .Lleave_to_tracer
    cmp qword ptr [rdi - 8], 1000000000
    jae .Lleave_to_tracer
2:  load rsi, 7, {REGISTERS}
    lea rdi, [rbx + {ENTRY_BYTES}]
    mov ecx, 4
    call .Lpeek
    mov rax, -{EAGAIN}
    cmp edx, [rbx + {ENTRY_BYTES}]
    jne .Lcalled
    load rdi, 7, {REGISTERS}
    test r10, r10
    jz 2f
    cmp rdi, [{WAITER_WORD} + r8]
    jne .Lleave_to_tracer
2:  mov [{WAITER_WORD} + r8], rdi
    inc qword ptr [{WAITER_JOINED} + r8]
    add r10, [{WAITER_WOKEN} + r8]
    add r8, {WAITER_WOKEN}
    mov rdi, [{RUNNING_SLOT}]
    mov [rdi + {SLOT_WOKEN}], r8
    mov [rdi + {SLOT_TICKET}], r10
    mov ecx, {SWITCH_IN_CALL}
    jmp .Lrecord_switch

.Ltry_yield:
    call .Lfind_next_thread
    jne 2f
    dec qword ptr [{YIELDS_TO_NOBODY}]
    js .Lleave_to_tracer
    xor eax, eax
    xor r12d, r12d
    jmp .Lcalled
2:  dec qword ptr [{YIELDS_TO_OTHERS}]
    js .Lleave_to_tracer
    load rcx, 0, {REGISTERS}
    xor eax, eax
    call .Lfill_entry
    call .Lreturn_from_call
    call .Lidentify
    mov ecx, {SWITCH}

# Switches to the slot in r12, by an entry with the number in ecx. A thread that waited has been woken.
.Lrecord_switch:
    lea eax, [r12 - {SLOTS}]
    xor edx, edx
    mov esi, {SLOT_LEN}
    div esi
    call .Lfill_entry
    mov qword ptr [r12 + {SLOT_TICKET}], -1
    call .Lswitch
    jz .Lgo_on
    call .Lidentify
    xor eax, eax
    xor r12d, r12d
    jmp .Lcalled

# Leaves in r12 the next slot whose thread can run. Sets the zero flag if there is none.
.Lfind_next_thread:
    mov r12, [{RUNNING_SLOT}]
    cmp byte ptr [{IS_TIMING_THREADS}], 1
    je 4f
2:  add r12, {SLOT_LEN}
    cmp r12, [{SLOTS_END}]
    jb 3f
    mov r12d, {SLOTS}
3:  cmp r12, [{RUNNING_SLOT}]
    je 4f
    mov rax, [r12 + {SLOT_WOKEN}]
    mov rax, [rax]
    cmp rax, [r12 + {SLOT_TICKET}]
    jle 2b
4:  ret

# A switch, and the return of the next thread's call, take a tick each. With less budget than that,
# the tracer may want to stop in between.
.Lreplay_switch:
    call .Lidentify
    call .Lmatch_entry
    jne .Lstop_between
    cmp qword ptr [{BUDGET}], 2
    jl .Lstop_between
    jmp 2f
.Lreplay_switch_in_call:
    cmp qword ptr [{BUDGET}], 2
    jl .Lleave_to_tracer
2:  imul r12, [rbx + {ENTRY_RESULT}], {SLOT_LEN}
    add r12, {SLOTS}
    call .Lswitch
    jz .Lgo_on
    call .Lidentify
    jae .Lleave_to_tracer
    jmp .Lreplay_entry

# Carries out the switch at rbx: the saved thread goes to its slot, and that of the slot in r12 takes
# its place. Sets the zero flag unless that one is in a call.
.Lswitch:
    mov rax, [{RECORD_CURSOR}]
    mov [rbx + {ENTRY_ADDRESS}], rax
    call .Lpass_entry
    save_to_slot
    xor eax, eax
    cmp dword ptr [rbx + {ENTRY_NUMBER}], {SWITCH_IN_CALL}
    sete al
    mov [rdi + {SLOT_IN_CALL}], rax
.irp pair, 0, 1, 2, 3, 4, 5, 6, 7
    movups xmm0, [{REGISTERS} + 16 * \pair]
    movups [rdi + {SLOT_REGISTERS} + 16 * \pair], xmm0
    movups xmm0, [r12 + {SLOT_REGISTERS} + 16 * \pair]
    movups [{REGISTERS} + 16 * \pair], xmm0
.endr
    mov rax, [{FLAGS}]
    mov [rdi + {SLOT_FLAGS}], rax
    mov [rdi + {SLOT_PC}], r13
    mov rax, [r12 + {SLOT_FLAGS}]
    mov [{FLAGS}], rax
    mov rax, [r12 + {SLOT_PC}]
    mov [{PC}], rax
    mov [{RUNNING_SLOT}], r12
    load_from_slot
    lea rax, [rip + .Lenter_at_pc]
    mov [{RESUME_AT}], rax
    cmp byte ptr [r12 + {SLOT_IN_CALL}], 0
    ret

# Goes to r13 as an indirect jump would, so that no slot holds a translated address.
.Lenter_at_pc:
    lea r10, [rip + 2f]
    jmp .Ljump_miss
2:  lea r13, [r13 + {JUMP_ENTRY_OFFSET}]
    jmp r13
