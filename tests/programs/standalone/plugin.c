// A shared library, built once for each VERSION.

#include <stdio.h>
#include <unistd.h>

static __thread int calls;

int version(void) { return VERSION; }

int count_call(void) { return ++calls; }

__attribute__((constructor)) static void loaded(void) { dprintf(1, "%d loaded by %d\n", VERSION, getpid()); }

__attribute__((destructor)) static void unloaded(void) { dprintf(1, "%d unloaded\n", VERSION); }
