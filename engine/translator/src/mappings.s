# Calls on anonymous memory without a stop. These go on from `calls.s`.
#
# The runtime changes only what it has mapped itself, and only between no rights and those to read and
# write. No translation depends on such memory, so the tracer can follow afterwards. A call that fails
# is left to the tracer, which makes it again.

# Leaves the call to the tracer unless it asks for those rights.
.macro check_rights
    test rdx, rdx
    jz 9f
    cmp rdx, {PROT_READ_WRITE}
    jne .Lleave_to_tracer
9:
.endm

.macro change_mapping
    call_as_asked
    test rax, rax
    js .Lleave_to_tracer
.endm

# Moves r12 to the next row of the list, unless it is at the last.
.macro next_mapping otherwise
    add r12d, 16
    cmp r12d, {OWN_MAPPINGS_END}
    jae \otherwise
.endm

.Ltry_mapping:
    mov r12d, {OWN_MAPPINGS} - 16
    load rax, 0, {REGISTERS}
    cmp eax, {MMAP}
    je .Ltry_mmap
    cmp eax, {BRK}
    jne 2f
    call_as_asked
    jmp .Lchanged_mapping

# The range, which ends at r8, must lie within one row.
2:  mov r8, rdi
    add r8, rsi
    jc .Lleave_to_tracer
2:  next_mapping .Lleave_to_tracer
    cmp rdi, [r12]
    jb 2b
    cmp r8, [r12 + 8]
    ja 2b
    cmp eax, {MADVISE}
    jne 2f
    cmp edx, {MADV_DONTNEED}
    jne .Lleave_to_tracer
    change_mapping
    jmp .Lchanged_mapping

# The copy of a stack may run on into its neighbour, so it must end before this range.
2:  cmp r8, [{PASSED_STACK}]
    jbe 2f
    cmp rdi, [{PASSED_STACK} + 8]
    jae 2f
    mov [{PASSED_STACK} + 8], rdi
2:  cmp eax, {MUNMAP}
    je 2f
    check_rights
    change_mapping
    jmp .Lchanged_mapping

# A row shrinks from either end. It may keep a hole, until the tracer puts something there.
2:  change_mapping
    cmp rdi, [r12]
    jne 2f
    mov [r12], r8
    jmp .Lchanged_mapping
2:  cmp r8, [r12 + 8]
    jne .Lchanged_mapping
    mov [r12 + 8], rdi
    jmp .Lchanged_mapping

# The new mapping takes the first empty row, if there is one.
.Ltry_mmap:
    check_rights
    load rax, 10, {REGISTERS}
    and rax, ~{MAP_HINTS}
    cmp rax, {MAP_PRIVATE_ANONYMOUS}
    jne .Lleave_to_tracer
    change_mapping
2:  next_mapping .Lchanged_mapping
    mov rcx, [r12]
    cmp rcx, [r12 + 8]
    jb 2b
    mov [r12], rax
    add rsi, rax
    mov [r12 + 8], rsi

# The entry has the second and the third argument as its input.
.Lchanged_mapping:
    load rcx, 0, {REGISTERS}
    call .Lfill_entry
    mov qword ptr [rbx + {ENTRY_ADDRESS}], 0
    mov qword ptr [rbx + {ENTRY_LEN}], 16
    load rsi, 6, {REGISTERS}
    mov [rbx + {ENTRY_BYTES}], rsi
    mov [rbx + {ENTRY_BYTES} + 8], rdx
    jmp .Lrecorded_call
