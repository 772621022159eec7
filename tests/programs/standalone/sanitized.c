// Built with a sanitizer. With the argument "leaks", it loses some memory.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_barrier_t has_allocated;

// Only this thread's stack or registers lead to the block, so the leak check must stop and read it.
static void *hold(void *unused) {
    char *volatile block = malloc(100);
    pthread_barrier_wait(&has_allocated);
    pause();
    free(block);
    return unused;
}

static void *lose(void *unused) {
    for (int i = 0; i < 10; i++) {
        char *volatile block = malloc(200);
        block[0] = 1;
    }
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    pthread_barrier_init(&has_allocated, NULL, 2);
    pthread_create(&thread, NULL, hold, NULL);
    pthread_barrier_wait(&has_allocated);
    if (argc > 1 && strcmp(argv[1], "leaks") == 0) {
        pthread_create(&thread, NULL, lose, NULL);
        pthread_join(thread, NULL);
    }
    printf("%d\n", getpid());
    return fflush(stdout);
}
