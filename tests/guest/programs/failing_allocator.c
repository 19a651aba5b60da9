// Preloaded, it refuses the tracer's allocations, and only those, from number FAIL_FROM on. Without that variable it
// prints how many there were.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void* __libc_malloc(size_t bytes);

static atomic_long allocations;
static long fail_from = -1;
static int counting;

void* malloc(size_t bytes) {
    struct dl_find_object caller;
    if (counting && _dl_find_object(__builtin_return_address(0), &caller) == 0 &&
        strstr(caller.dlfo_link_map->l_name, "/liblockstep") && allocations++ >= fail_from && fail_from >= 0) {
        errno = ENOMEM;
        return NULL;
    }
    return __libc_malloc(bytes);
}

// The program calls this, once the libraries have what they need to start at all.
void start_counting(void) {
    const char* first = getenv("FAIL_FROM");
    if (first) fail_from = atol(first);
    counting = 1;
}

__attribute__((destructor)) static void print_count(void) {
    if (counting && fail_from < 0) fprintf(stderr, "allocations %ld\n", (long)allocations);
}
