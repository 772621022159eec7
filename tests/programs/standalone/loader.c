// Loads libraries while it runs: `loader BEHAVIOUR FIRST.so SECOND.so`.

#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

static char **plugins;

static int call(void *library, const char *name) {
    assert(library);
    return ((int (*)(void))dlsym(library, name))();
}

static void side_by_side(void) {
    void *first = dlopen(plugins[0], RTLD_LAZY), *second = dlmopen(LM_ID_NEWLM, plugins[1], RTLD_LAZY);
    assert(call(first, "version") == 1 && call(second, "version") == 2);
}

// Each library takes the addresses of the one before.
static void in_turn(void) {
    for (int turn = 0; turn < 4; turn++) {
        void *library = dlopen(plugins[turn % 2], RTLD_NOW);
        assert(call(library, "version") == turn % 2 + 1);
        assert(dlclose(library) == 0);
    }
}

// Both libraries have one path and one inode, which is gone in the end.
static void rewritten(void) {
    for (int turn = 0; turn < 2; turn++) {
        int copy = creat("plugin.so", 0700);
        assert(sendfile(copy, open(plugins[turn], O_RDONLY), NULL, 1 << 24) > 0 && close(copy) == 0);
        void *library = dlopen("./plugin.so", RTLD_NOW);
        assert(call(library, "version") == turn + 1);
        assert(dlclose(library) == 0);
    }
    assert(unlink("plugin.so") == 0);
}

static void *count_calls(void *path) {
    void *library = dlopen(path, RTLD_LAZY);
    for (int calls = 1; calls < 1000; calls++) assert(call(library, "count_call") == calls);
    assert(dlclose(library) == 0);
    return NULL;
}

static void from_threads(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, count_calls, plugins[i % 2]);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

int main(int count, char **arguments) {
    assert(count == 4);
    plugins = arguments + 2;
    if (!strcmp(arguments[1], "side_by_side")) side_by_side();
    if (!strcmp(arguments[1], "in_turn")) in_turn();
    if (!strcmp(arguments[1], "rewritten")) rewritten();
    if (!strcmp(arguments[1], "from_threads")) from_threads();
}
