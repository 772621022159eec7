# Switch points, and the log of those that are passed without a stop. These go on from `calls.s`.

# A switch point while there is no thread to switch to.
.Lno_point:
    jmp r10

# A switch point at r13. Goes back to r10 if it is muted, or while there are passes to skip, as in
# `skip_counter`, or if it may be logged.
.Lpoint:
    own_stack
    save_flags
    mov eax, r13d
    and eax, 0xfff
    cmp r13, [{MUTED} + 8 * rax]
    je .Lback
    mov rax, [{SAVED_SP}]
    rol rax, 24
    xor rax, r13
    imul rax, [rip + .Lmultiplier]
    shr rax, 48
    dec dword ptr [{SKIPS} + 4 * rax]
    jns .Lback
    restore_flags
    mov rsp, [{SAVED_SP}]
    mov [{RESUME_AT}], r10
    save_program
    mov byte ptr [{EXIT}], {BREAKPOINT}
    call .Ltry_to_pass
    jc .Lstop
    keep_row
    jmp .Lrestore_program

# Goes on with a call that is a switch point, if the rule at rbp is of a kind that may be logged.
.Lpass_call:
    mov al, [rbp + {RULE_REACH}]
    cmp al, [{PASSED_REACH}]
    ja .Lleave_to_tracer
    sub qword ptr [{PASSED_UNTIL}], {CALL_TICKS}
    call .Ltry_to_pass
    jc .Lleave_to_tracer
    load rdi, 7, {REGISTERS}
    load rsi, 6, {REGISTERS}
    load rdx, 2, {REGISTERS}
    jmp .Lcheck_call

# Answers a `clock_gettime` of the time of day or of the monotonic clock, as `Clock::reading` would.
.Lread_virtual_clock:
    cmp edi, 1
    ja .Lleave_to_tracer
    dec qword ptr [{PASSED_READINGS}]
    js .Lleave_to_tracer
    mov edi, edi
    mov rax, [{VIRTUAL_ORIGINS} + 8 * rdi]
    add rax, [{VIRTUAL_CALL_TIME}]
    add rax, r15
    xor edx, edx
    mov ecx, 1000000000
    div rcx
    push rdx
    push rax
    mov rdi, rsi
    mov rsi, rsp
    mov ecx, 16
    call .Lpeek
    xor eax, eax
    jmp .Lcalled

# Writes the row of the saved thread, unless it comes too late or has a mark. Sets the carry if it
# must stop. It changes rax, rcx, rdx, rsi and rdi.
.Ltry_to_pass:
    dec qword ptr [{PASSED_LEFT}]
    js .Lno_row
    mov rax, [{SPENT_AT}]
    sub rax, [{BUDGET}]
    cmp rax, [{PASSED_UNTIL}]
    jg .Lno_row
    load rsi, 4, {REGISTERS}
    cmp rsi, [{PASSED_STACK}]
    jb .Lno_row
    mov ecx, {MARKS}
2:  cmp rcx, [{MARKS_END}]
    jae .Lwrite_row
    add ecx, 24
    cmp r13, [rcx - 24]
    jne 2b
    cmp qword ptr [rcx - 8], 0
    je .Lno_row
    mov rdx, [rcx - 16]
    lea rdx, [rsi + rdx + 8]
    cmp rdx, [{PASSED_STACK} + 8]
    ja 2b
    mov rdx, [rdx - 8]
    cmp rdx, [rcx - 8]
    jne 2b
.Lno_row:
    stc
    ret

# Writes that row at the cursor, and leaves the cursor there. Sets the carry if the thread is on
# another stack, or the log is full.
.Lwrite_row:
    load rdx, 4, {REGISTERS}
    mov rcx, [{PASSED_STACK} + 8]
    sub rcx, rdx
    jbe .Lno_row
    cmp rdx, [{PASSED_STACK}]
    jb .Lno_row
    mov rdi, [{PASSED_CURSOR}]
    cmp rdi, {PASSED_LIMIT}
    jae .Lno_row
    mov eax, {MOST_STACK}
    cmp rcx, rax
    cmovb rax, rcx
    mov [rdi + {ROW_STACK_LEN}], rax
    mov rcx, [{PC}]
    mov [rdi + {ROW_PC}], rcx
    mov rcx, [{SPENT_AT}]
    sub rcx, [{BUDGET}]
    mov [rdi + {ROW_TICKS}], rcx
    cld
    mov esi, {REGISTERS}
    mov ecx, 16
    rep movsq
    add rdi, {ROW_STACK} - 16 * 8
    mov rsi, rdx
    mov rcx, rax
.Lcopy_stack:
    rep movsb
    mov [{PASSED_ROW_END}], rdi
    clc
    ret
