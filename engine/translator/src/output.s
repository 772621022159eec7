# Writes to the recorded stdout and stderr without a stop. These go on from `calls.s`.

# Makes a short `write` to descriptor 1 or 2, if the tracer has said what that is.
.Ltry_output:
    cmp qword ptr [{REGISTERS}], {WRITE}
    jne .Lcheck_descriptor
    lea eax, [rdi - 1]
    cmp eax, 1
    ja .Lcheck_descriptor
    movzx r8d, byte ptr [{OUTPUT_KINDS} + rax]
    test r8d, r8d
    jz .Lcheck_descriptor
    cmp rdx, {MAX_PRINTED}
    ja .Lleave_to_tracer
    lea rdi, [rbx + {ENTRY_BYTES}]
    mov rcx, rdx
    call .Lpeek
    cmp r8d, {OUTPUT_PIPE}
    je 2f
    call_as_asked
.Lwrote:
    cmp r8d, {OUTPUT_FILE}
    je 3f
    # The tracer cuts a long wait short, and then makes what is left of the call.
    cmp rax, -{EINTR}
    je .Lleave_to_tracer
    cmp rax, {ERESTARTSYS}
    jle .Lleave_to_tracer
    cmp rax, rdx
    jae 3f
    mov [{PARTLY_WRITTEN}], rax
    jmp .Lleave_to_tracer

2:  try_pipe {PWRITEV2}
3:  test rax, rax
    jle .Lcalled
    mov ecx, {OUTPUT}
    call .Lfill_entry
    load rsi, 6, {REGISTERS}
    mov [rbx + {ENTRY_ADDRESS}], rsi
    mov [rbx + {ENTRY_LEN}], rax
    jmp .Lrecorded_call

# Makes a call that needs no check. After a `close`, the number may go to another file.
.Lforget_closed_output:
    cmp qword ptr [{REGISTERS}], {CLOSE}
    jne .Lmake_call
    cmp edi, 2
    ja .Lmake_call
    mov qword ptr [{OUTPUT_KINDS}], 0
    jmp .Lmake_call

# Copies what the program writes into the entry. Other bytes than were recorded are the tracer's
# to report.
.Lreplay_output:
    mov rsi, [rbx + {ENTRY_ADDRESS}]
    lea rdi, [rbx + {ENTRY_BYTES}]
    mov rcx, [rbx + {ENTRY_RESULT}]
    call .Lpeek
    lea rsi, [rbx + {ENTRY_BYTES}]
    lea r8, [rip + .Lcrc_table]
    mov eax, -1
2:  movzx edx, al
    xor dl, [rsi]
    shr eax, 8
    xor eax, [r8 + 4 * rdx]
    inc rsi
    cmp rsi, rdi
    jb 2b
    not eax
    cmp eax, [rdi]
    jne .Lleave_to_tracer
    jmp .Lreplayed_call

# The CRC-32 of each byte.
.Lcrc_table:
.set .Lbyte, 0
.rept 256
    .set .Lcrc, .Lbyte
    .rept 8
        .set .Lcrc, (.Lcrc >> 1) ^ (0xedb88320 * (.Lcrc & 1))
    .endr
    .long .Lcrc
    .set .Lbyte, .Lbyte + 1
.endr
