# System calls without a stop. Each routine is entered at the `syscall` instruction in r13, with r10
# pointing at the code after it. It either finishes the call or leaves it, untouched, to the tracer.

# Saves the program's state as a stop would, and does as `.Lidentify`.
.macro begin_call
    mov [{RESUME_AT}], r10
    save_program
    cld
    call .Lidentify
    jae .Lleave_to_tracer
.endm

# A clock read is the one call that programs make by the million, so it has a path that saves little
# and takes no digest. Leaves the journal's next entry in rcx and the ticks in rdx.
.macro begin_clock_read otherwise
    own_stack
    save_flags
    push rcx
    push rdx
    mov rcx, [{JOURNAL_CURSOR}]
    mov rdx, [{SPENT_AT}]
    sub rdx, r11
    cmp qword ptr [rsp + 24], {CLOCK_GETTIME}
    jne \otherwise
    cmp rcx, [{JOURNAL_LIMIT}]
    jae \otherwise
.endm

.macro abandon_clock_read
    pop rdx
    pop rcx
    restore_flags
    mov rsp, [{SAVED_SP}]
.endm

# Jumps if the clock in edi may be one of a thread's CPU time.
.macro if_thread_clock then
    test edi, edi
    js \then
    cmp edi, {THREAD_CLOCK}
    je \then
.endm

.macro copy_time from, to
    mov rax, [\from]
    mov [\to], rax
    mov rax, [\from + 8]
    mov [\to + 8], rax
.endm

.macro call_as_asked
    load rax, 0, {REGISTERS}
    load rdi, 7, {REGISTERS}
    load rsi, 6, {REGISTERS}
    load rdx, 2, {REGISTERS}
    load r10, 10, {REGISTERS}
    syscall
.endm

# Leaves in eax those of the descriptor in edi.
.macro get_status_flags
    mov esi, {F_GETFL}
    mov eax, {FCNTL}
    syscall
.endm

# Makes the `read` or `write` of a pipe as this vectored call, which fails if it would have to wait.
.macro try_pipe number
    push qword ptr [{REGISTERS} + 8 * 2]
    push qword ptr [{REGISTERS} + 8 * 6]
    load rdi, 7, {REGISTERS}
    mov rsi, rsp
    mov edx, 1
    mov r10, -1
    xor r8d, r8d
    mov r9d, {RWF_NOWAIT}
    mov eax, \number
    syscall
    # A broken pipe has raised its signal, so that call cannot be made again.
    cmp rax, -{EPIPE}
    je .Lcalled
    test rax, rax
    js .Lleave_to_tracer
.endm

.Lstop_at_call:
    mov r10b, {SYSCALL}
    jmp .Lexit

.Lleave_to_tracer:
    mov byte ptr [{EXIT}], {SYSCALL}
    jmp .Lstop

# Leaves the journal's next entry in rbx, and the saved thread's instruction in r13, its digest in r14
# and the ticks in r15. Sets the carry if the journal has room for that entry.
.Lidentify:
    mov r13, [{PC}]
    # As in `Registers::digest`.
    xor r14d, r14d
.irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    rol r14, 23
    add r14, [{REGISTERS} + 8 * \number]
.endr
    imul r14, [rip + .Lmultiplier]
    shr r14, 32
    mov r15, [{SPENT_AT}]
    sub r15, [{BUDGET}]
    mov rbx, [{JOURNAL_CURSOR}]
    cmp rbx, [{JOURNAL_LIMIT}]
    ret

# Puts those in the entry, with the number in ecx and the result in rax.
.Lfill_entry:
    mov [rbx + {ENTRY_TICKS}], r15
    mov [rbx + {ENTRY_PC}], r13
    mov [rbx + {ENTRY_DIGEST}], r14d
    mov [rbx + {ENTRY_NUMBER}], ecx
    mov [rbx + {ENTRY_RESULT}], rax
    mov qword ptr [rbx + {ENTRY_LEN}], 0
    ret

# Sets the zero flag if the entry has those.
.Lmatch_entry:
    cmp r15, [rbx + {ENTRY_TICKS}]
    jne 2f
    cmp r13, [rbx + {ENTRY_PC}]
    jne 2f
    cmp r14d, [rbx + {ENTRY_DIGEST}]
2:  ret

# Copies rcx bytes of the program's memory, from rsi to rdi.
.Lpeek:
    rep movsb
    ret

# Makes the call, if the table says how and it cannot wait, and writes it in the journal.
.Lrecord_call:
    begin_clock_read .Lnot_quick_record
    # The first entry of a journal gets a digest. The vDSO faults on a bad pointer, so it is given
    # only one into the caller's frame.
    cmp rcx, {JOURNAL}
    je .Lnot_quick_record
    cmp byte ptr [{TABLE} + 8 * {CLOCK_GETTIME} + {RULE_CHECK}], {CHECK_CLOCK}
    jne .Lnot_quick_record
    cmp qword ptr [{VDSO_CLOCK}], 0
    je .Lnot_quick_record
    if_thread_clock .Lnot_quick_record
    mov rax, rsi
    sub rax, [{SAVED_SP}]
    cmp rax, 1024
    jae .Lnot_quick_record
    mov [rcx + {ENTRY_TICKS}], rdx
    mov [rcx + {ENTRY_PC}], r13
    mov dword ptr [rcx + {ENTRY_DIGEST}], {UNCHECKED}
    mov dword ptr [rcx + {ENTRY_NUMBER}], {CLOCK_GETTIME}
    mov [rcx + {ENTRY_ADDRESS}], rsi
    mov qword ptr [rcx + {ENTRY_LEN}], 16
.irp register, rsi, rdi, r8, r9, r10, r11
    push \register
.endr
    call qword ptr [{VDSO_CLOCK}]
.irp register, r11, r10, r9, r8, rdi, rsi
    pop \register
.endr
    test eax, eax
    jnz .Lnot_quick_record
    mov rcx, [{JOURNAL_CURSOR}]
    mov qword ptr [rcx + {ENTRY_RESULT}], 0
    copy_time rsi, rcx+{ENTRY_BYTES}

.Lend_clock_read:
    mov [rcx + {ENTRY_ARGUMENT}], rdi
    add rcx, {ENTRY_BYTES} + 16
    mov [{JOURNAL_CURSOR}], rcx
    mov qword ptr [{REGISTERS} + 8 * 11], 0x246
    dec r11
    pop rdx
    pop rcx
    lea rcx, [r13 + 2]
    restore_flags
    mov eax, 0
    mov rsp, [{SAVED_SP}]
    jmp r10

.Lnot_quick_record:
    abandon_clock_read
    begin_call
    cmp rax, {TABLE_LEN}
    jae .Lleave_to_tracer
    lea rbp, [{TABLE} + 8 * rax]
    cmp rbx, {JOURNAL}
    jne 2f
    cmp qword ptr [{FIRST_RULE}], 0
    je 2f
    mov ebp, {FIRST_RULE}
2:  cmp byte ptr [rbp + {RULE_REACH}], 0
    jne .Lpass_call
.Lcheck_call:
    # The most that it can write is the rule's length, times the argument that gives the room.
    movzx eax, byte ptr [rbp + {RULE_ROOM}]
    movzx r12d, word ptr [rbp + {RULE_LEN}]
    test eax, eax
    jz 2f
    imul r12, [{REGISTERS} + 8 * rax]
    jo .Lleave_to_tracer
2:  cmp r12, {MAX_OUTPUT}
    ja .Lleave_to_tracer
    movzx eax, byte ptr [rbp + {RULE_CHECK}]
    cmp eax, {CHECK_FUTEX}
    je .Ltry_futex
    cmp eax, {CHECK_WAKE_NOBODY}
    je .Ltry_futex
    cmp eax, {CHECK_YIELD}
    je .Ltry_yield
    cmp eax, {CHECK_MAPPING}
    je .Ltry_mapping
    call .Lis_hidden
    jc .Lleave_to_tracer
    cmp eax, {CHECK_VIRTUAL_CLOCK}
    je .Lread_virtual_clock
    cmp eax, {CHECK_CLOCK}
    jne 3f
    if_thread_clock 2f
    jmp .Lmake_call
2:  mov byte ptr [{IS_TIMING_THREADS}], 1
    # Any other call may depend on who makes it, and only the first slot's thread is the kernel's.
3:  cmp qword ptr [{RUNNING_SLOT}], {SLOTS}
    jne .Lleave_to_tracer
    cmp eax, {CHECK_CLOCK}
    je .Lmake_call
    cmp eax, {CHECK_NOTHING}
    je .Lforget_closed_output
    cmp eax, {CHECK_DESCRIPTOR}
    je .Lcheck_descriptor
    cmp eax, {CHECK_WRITE}
    je .Ltry_output
    cmp eax, {CHECK_PATH}
    je .Lcheck_path
    cmp eax, {CHECK_POLL}
    je .Ltry_poll
    cmp eax, {CHECK_FLAGS}
    je .Lcheck_flags
    cmp eax, {CHECK_ACTION}
    je .Lcheck_action
    cmp eax, {CHECK_SOCKET}
    jne .Lleave_to_tracer
    # The peer's address would be a second output, and with MSG_TRUNC there may be none.
    test r8, r8
    jnz .Lleave_to_tracer
    test dword ptr [{REGISTERS} + 8 * 10], {MSG_TRUNC}
    jnz .Lleave_to_tracer

# The descriptor must not be the recorded output, and must be of a file or else never wait.
.Lcheck_descriptor:
    lea rsi, [rbx + {ENTRY_BYTES}]
    mov eax, {FSTAT}
    syscall
    test eax, eax
    jnz .Lleave_to_tracer
    mov rax, [rsi + {STAT_INODE}]
    cmp rax, [{OUTPUT_INODES}]
    je .Lleave_to_tracer
    cmp rax, [{OUTPUT_INODES} + 8]
    je .Lleave_to_tracer
    cmp byte ptr [rbp + {RULE_CHECK}], {CHECK_WRITE}
    jne 2f
    call .Lis_mapped
    jc .Lleave_to_tracer
2:  call .Lis_ordinary
    jae .Lcall_on_file
    get_status_flags
    and eax, {O_NONBLOCK} | {O_DIRECT}
    cmp eax, {O_NONBLOCK}
    je .Lmake_call
    mov eax, [rbx + {ENTRY_BYTES} + {STAT_MODE}]
    and eax, {S_IFMT}
    cmp eax, {S_IFIFO}
    jne .Lleave_to_tracer
    cmp qword ptr [{REGISTERS}], {READ}
    jne 3f
    try_pipe {PREADV2}
    jmp .Lcalled
    # A longer write could end short, where the program's own would have waited.
3:  cmp qword ptr [{REGISTERS}], {WRITE}
    jne .Lleave_to_tracer
    cmp qword ptr [{REGISTERS} + 8 * 2], {MAX_PRINTED}
    ja .Lleave_to_tracer
    try_pipe {PWRITEV2}
    jmp .Lcalled

# With O_DIRECT, a read that ends short has written more than it counts. Such a read is taken back,
# for the tracer to make again.
.Lcall_on_file:
    call_as_asked
    test rax, rax
    jle .Lcalled
    cmp rax, r12
    jae .Lcalled
    test r12d, {SECTOR} - 1
    jnz .Lcalled
    mov rdx, rax
    get_status_flags
    test eax, {O_DIRECT}
    mov rax, rdx
    jz .Lcalled
    cmp qword ptr [{REGISTERS}], {READ}
    jne .Lleave_to_tracer
    mov rsi, rax
    neg rsi
    mov edx, {SEEK_CUR}
    mov eax, {LSEEK}
    syscall
    jmp .Lleave_to_tracer

# A poll that finds nothing has changed nothing, so the tracer can still make it wait.
.Ltry_poll:
    load rax, 0, {REGISTERS}
    xor r10d, r10d
    syscall
    test rax, rax
    jnz .Lcalled
    cmp dword ptr [{REGISTERS} + 8 * 10], 0
    je .Lcalled
    jmp .Lleave_to_tracer

.Lcheck_flags:
    cmp esi, {F_GETFD}
    je .Lmake_call
    cmp esi, {F_GETFL}
    je .Lmake_call
    jmp .Lleave_to_tracer

# An entry has room for one action: the new one, or else the old one.
.Lcheck_action:
    test rdx, rdx
    jnz 2f
    test rsi, rsi
    jnz .Lmake_call
    jmp .Lleave_to_tracer
2:  test rsi, rsi
    jnz .Lleave_to_tracer
    lea rbp, [rip + .Lrule_of_query]
    jmp .Lmake_call

# The path must not lead to a FIFO, a device or /proc.
.Lcheck_path:
    lea rdx, [rbx + {ENTRY_BYTES}]
    xor r10d, r10d
    mov eax, {FSTATAT}
    syscall
    test eax, eax
    jnz .Lmake_call
    mov rsi, rdx
    call .Lis_ordinary
    jb .Lleave_to_tracer
    test dword ptr [{REGISTERS} + 8 * 2], {OPEN_TO_WRITE}
    jz .Lmake_call
    call .Lis_mapped
    jc .Lleave_to_tracer

.Lmake_call:
    call_as_asked
.Lcalled:
    load rcx, 0, {REGISTERS}
    call .Lfill_entry
    # It has written nothing if it failed, and else as much as it says or as the rule does.
    xor ecx, ecx
    test rax, rax
    js 2f
    mov rcx, r12
    cmp byte ptr [rbp + {RULE_ROOM}], 0
    je 2f
    movzx edx, word ptr [rbp + {RULE_LEN}]
    imul rdx, rax
    cmp rdx, rcx
    cmovb rcx, rdx
2:  movzx esi, byte ptr [rbp + {RULE_OUTPUT}]
    mov rsi, [{REGISTERS} + 8 * rsi]
    xor eax, eax
    cmp [rbp + {RULE_IS_INPUT}], al
    cmove rax, rsi
    mov [rbx + {ENTRY_ADDRESS}], rax
    mov [rbx + {ENTRY_LEN}], rcx
    lea rdi, [rbx + {ENTRY_BYTES}]
    rep movsb
.Lrecorded_call:
    keep_row
    add qword ptr [{VIRTUAL_CALL_TIME}], {CALL_NANOS}
    call .Lreturn_from_call
    jmp .Lgo_on

.Lrule_of_query:
    .quad {RULE_OF_QUERY}

# Leaves the carry clear if the `stat` at rsi is of a file or folder with blocks.
.Lis_ordinary:
    mov eax, [rsi + {STAT_MODE}]
    and eax, {S_IFMT}
    cmp eax, {S_IFDIR}
    je 2f
    cmp eax, {S_IFREG}
    stc
    jne 3f
2:  cmp qword ptr [rsi + {STAT_BLOCK}], 4096
3:  ret

# Sets the carry if the `stat` at rsi may be of a file that is mapped.
.Lis_mapped:
    mov eax, [rsi + {STAT_INODE}]
    and eax, 0x7fff
    bt dword ptr [{MAPPED_INODES}], eax
    ret

# Sets the carry if any argument that may be a pointer is in a hidden range. It changes only r11.
.Lis_hidden:
    mov r11d, {HIDDEN}
2:  cmp r11, [{HIDDEN_END}]
    jae 4f
.irp register, rdi, rsi, rdx, r8
    cmp \register, [r11]
    jb 3f
    cmp \register, [r11 + 8]
    jb 4f
3:
.endr
    add r11, 16
    jmp 2b
4:  ret

# Takes the call's outcome from the journal, if that has this very call next.
.Lreplay_call:
    begin_clock_read .Lnot_quick_replay
    cmp rdx, [rcx + {ENTRY_TICKS}]
    jne .Lnot_quick_replay
    cmp r13, [rcx + {ENTRY_PC}]
    jne .Lnot_quick_replay
    cmp rsi, [rcx + {ENTRY_ADDRESS}]
    jne .Lnot_quick_replay
    cmp qword ptr [rcx + {ENTRY_LEN}], 16
    jne .Lnot_quick_replay
    mov eax, [rcx + {ENTRY_DIGEST}]
    or rax, [rcx + {ENTRY_RESULT}]
    jnz .Lnot_quick_replay
    copy_time rcx+{ENTRY_BYTES}, rsi
    jmp .Lend_clock_read

.Lnot_quick_replay:
    abandon_clock_read
    begin_call
.Lreplay_entry:
    call .Lmatch_entry
    jne .Lleave_to_tracer
    cmp dword ptr [rbx + {ENTRY_NUMBER}], {OUTPUT}
    je .Lreplay_output
    ja .Lreplay_switch_in_call
    lea rsi, [rbx + {ENTRY_BYTES}]
    mov rdi, [rbx + {ENTRY_ADDRESS}]
    mov rcx, [rbx + {ENTRY_LEN}]
    rep movsb
.Lreplayed_call:
    call .Lreturn_from_call
    mov rbx, [{JOURNAL_CURSOR}]
    cmp rbx, [{JOURNAL_LIMIT}]
    jae .Lgo_on
    cmp dword ptr [rbx + {ENTRY_NUMBER}], {SWITCH}
    je .Lreplay_switch

# Goes on with the saved thread.
.Lgo_on:
    # The tracer closes the journal when it holds a signal, which the call may have raised.
    cmp qword ptr [{JOURNAL_LIMIT}], 0
    je .Lstop_between
.Lrestore_program:
    mov r11, [{BUDGET}]
    mov r13, [{PC}]
    push qword ptr [{FLAGS}]
    popfq
    each_plain load, {REGISTERS}
    load rsp, 4, {REGISTERS}
    jmp qword ptr [{RESUME_AT}]

.Lstop_between:
    mov byte ptr [{EXIT}], {BUDGET_SPENT}
    jmp .Lstop

# Moves past the entry, and gives the saved thread its result, as in `Registers::after_syscall`.
.Lreturn_from_call:
    mov rax, [rbx + {ENTRY_RESULT}]
    store rax, 0, {REGISTERS}
    add r13, 2
    mov [{PC}], r13
    store r13, 1, {REGISTERS}
    mov qword ptr [{REGISTERS} + 8 * 11], 0x246
.Lpass_entry:
    load rax, 7, {REGISTERS}
    mov [rbx + {ENTRY_ARGUMENT}], rax
    mov rax, [rbx + {ENTRY_LEN}]
    lea rax, [rbx + {ENTRY_BYTES} + rax + 7]
    and rax, -8
    mov [{JOURNAL_CURSOR}], rax
    dec qword ptr [{BUDGET}]
    ret
