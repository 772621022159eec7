// What C libraries do and Rust cannot: `c_features BEHAVIOUR`.

#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static sigjmp_buf target;

static void escape(int number) { siglongjmp(target, number); }

static void long_jump(void) {
    static volatile int jumps;
    signal(SIGSEGV, escape);
    signal(SIGALRM, escape);
    sigsetjmp(target, 1);
    if (++jumps < 3) *(volatile char *)(long)jumps = 0;
    if (jumps == 3) {
        ualarm(2000, 0);
        for (;;) pause();
    }
    assert(jumps == 4);
}

static void note_cleanup(void *flag) { *(int *)flag = 1; }

static void *wait_for_ever(void *flag) {
    pthread_cleanup_push(note_cleanup, flag);
    for (;;) pause();
    pthread_cleanup_pop(0);
}

// The thread unwinds from inside a signal handler, through the signal's frame.
static void cancellation(void) {
    int cleaned = 0;
    void *result;
    pthread_t thread;
    pthread_create(&thread, NULL, wait_for_ever, &cleaned);
    usleep(5000);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    assert(cleaned && result == PTHREAD_CANCELED);
}

static void vfork_then_exec(void) {
    int status;
    if (vfork() == 0) {
        execl("/bin/sh", "sh", "-c", "echo $$; exit 3", NULL);
        _exit(1);
    }
    assert(wait(&status) > 0 && WEXITSTATUS(status) == 3);
}

// The trampolines of nested functions are code on the stack: mov eax, n; ret.
static void code_on_stack(void) {
    for (int n = 0; n < 4; n++) {
        volatile unsigned char code[] = {0xb8, n, 0, 0, 0, 0xc3};
        assert(((int (*)(void))code)() == n);
    }
}

int main(int count, char **arguments) {
    assert(count == 2);
    if (!strcmp(arguments[1], "long_jump")) long_jump();
    else if (!strcmp(arguments[1], "cancellation")) cancellation();
    else if (!strcmp(arguments[1], "vfork_then_exec")) vfork_then_exec();
    else if (!strcmp(arguments[1], "code_on_stack")) code_on_stack();
    else abort();
    printf("%d\n", getpid());
}
