// A program whose ticks can be counted by hand. It has no C library.
__asm__(".intel_syntax noprefix\n"
        "below: ret\n"
        ".globl _start\n"
        "_start:\n"
        "   mov ebx, 10\n"
        "1: dec ebx\n"
        "   jnz 1b\n"             // taken backward 9 times: 9
        "   jmp 2f\n"             // forward: none
        "2: call below\n"         // backward, and the return: 11
        "   call above\n"         // only the return: 12
        "   lea rax, [rip + 3f]\n"
        "   jmp rax\n"            // indirect, though forward: 13
        "3: lea rdi, [rsp - 99]\n"
        "   mov ecx, 50\n"
        "   rep stosb\n"          // none
        "   rdtsc\n"              // none
        "   mov eax, 39\n"
        "   syscall\n"            // getpid, made inside the process: 14
        "   mov eax, 110\n"
        "   syscall\n"            // getppid, made by the recorder: 15
        "   mov eax, 231\n"
        "   xor edi, edi\n"
        "   syscall\n"
        "above: ret\n"
        ".att_syntax\n");
