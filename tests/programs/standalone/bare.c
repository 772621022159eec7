// No libc, no loader and no unwind tables: the first instruction is the program's own.

static long call(long number, long first, long second, long third) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
}

// Large, and absent from the file.
static char line[1 << 26];

__attribute__((force_align_arg_pointer)) void _start(void) {
    enum { WRITE = 1, EXIT = 60, GETRANDOM = 318 };
    char *end = line + sizeof line - 17;
    long length = call(GETRANDOM, (long)end, 16, 0);
    for (int i = 0; i < 16; i++) end[i] = 'a' + (end[i] & 15);
    end[16] = '\n';
    call(WRITE, 1, (long)end, 17);
    call(EXIT, length != 16, 0, 0);
}
