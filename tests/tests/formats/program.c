/* The program in the traces that are kept of each format. It uses no library. */
#include <asm/unistd.h>

static long call(long number, long a, long b, long c, long d) {
    register long r10 __asm__("r10") = d;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10) : "rcx", "r11", "memory");
    return number;
}

#define SAY(text) call(__NR_write, 1, (long)text "\n", sizeof text, 0)

static volatile int count, is_done;

static void count_up(void) {
    for (int i = 0; i < 3000000; i++) count = count + 1;
}

__attribute__((used)) static void second_thread(void) {
    count_up();
    is_done = 1;
    call(__NR_futex, (long)&is_done, 1, 1, 0);
    call(__NR_exit, 0, 0, 0, 0);
}

/* Two threads lose each other's updates, as only the recorded switches make them. */
static void threads(void) {
    static char stack[16384] __attribute__((aligned(16)));
    long result = __NR_clone, as_a_thread = 0x10f00;
    __asm__ volatile("syscall; test %%eax, %%eax; jnz 1f; call second_thread; 1:"
                     : "+a"(result) : "D"(as_a_thread), "S"(stack + sizeof stack) : "rcx", "r11", "memory");
    count_up();
    while (!is_done) call(__NR_futex, (long)&is_done, 0, 0, 0);
    SAY("joined");
}

static void handler(int signal) { is_done = signal; }

void restorer(void);
__asm__("restorer: mov $15, %eax; syscall");

/* A timer's signal lands in the middle of a loop that reads the clock now and then. */
static void signal(void) {
    long action[4] = {(long)handler, 0x04000000, (long)restorer, 0}, timer[4] = {0, 0, 0, 5000}, time[2];
    call(__NR_rt_sigaction, 14, (long)action, 0, 8);
    call(__NR_setitimer, 0, (long)timer, 0, 0);
    while (!is_done)
        if (++count % 10000 == 0) call(__NR_clock_gettime, 2, (long)time, 0, 0);
    SAY("rang");
}

/* Calls that need no stop are stored packed. */
static void clock(void) {
    long time[2];
    for (int i = 0; i < 100; i++) call(__NR_clock_gettime, 1 + i % 2, (long)time, 0, 0);
    SAY("timed");
}

static void fork(void) {
    if (call(__NR_fork, 0, 0, 0, 0) == 0) {
        SAY("child");
        return;
    }
    call(__NR_wait4, -1, 0, 0, 0);
    SAY("parent");
}

static char *map(long len, long flags, long file) {
    register long r8 __asm__("r8") = file, r9 __asm__("r9") = 0, r10 __asm__("r10") = flags;
    long result = __NR_mmap;
    __asm__ volatile("syscall" : "+a"(result) : "D"(0), "S"(len), "d"(3), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return (char *)result;
}

/* A large mapped file is stored in parts, and a large read apart from its event. */
static void large(void) {
    long len = 16 << 20, at = 5 << 20, file = call(__NR_memfd_create, (long)"", 0, 0, 0);
    call(__NR_ftruncate, file, len, 0, 0);
    call(__NR_pwrite64, file, (long)"shared private read\n", 20, at);
    for (int flags = 1; flags <= 2; flags++) {
        char *view = map(len, flags, file);
        call(__NR_write, 1, (long)view + at + 7 * (flags - 1), 6 + flags, 0);
        call(__NR_munmap, (long)view, len, 0, 0);
    }
    char *copy = map(len, 0x22, -1);
    call(__NR_pread64, file, (long)copy, at + 20, 0);
    call(__NR_write, 1, (long)copy + at + 15, 5, 0);
}

__attribute__((used)) static void run(char **stack) {
    char which = stack[2][0];
    which == 't' ? threads() : which == 's' ? signal() : which == 'c' ? clock() : which == 'l' ? large() : fork();
    call(__NR_exit_group, 0, 0, 0, 0);
}

__asm__(".globl _start; _start: mov %rsp, %rdi; call run");
