// Open MPI 4.1's mpirun often crashes, and sometimes hangs, if it kills a job while some ranks wait in the PMIx fence
// of MPI_Finalize. It does so with no tool loaded. Here they wait just before the fence, in the same way as inside it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// Python loads these libraries out of the reach of RTLD_NEXT.
static void* loaded_function(const char* library, const char* name) {
    void* const handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    return handle ? dlsym(handle, name) : NULL;
}

// A rank keeps a mark in its job's folder from the fence of MPI_Init to that of MPI_Finalize.
static void mark_or_wait(void) {
    const char *session = getenv("PMIX_SERVER_TMPDIR"), *job = getenv("PMIX_NAMESPACE");
    int (*is_finalized)(int*), finalized = 0;
    void (*progress)(void);
    *(void**)&is_finalized = loaded_function("libmpi.so.40", "PMPI_Finalized");
    *(void**)&progress = loaded_function("libmpi.so.40", "opal_progress");
    if (!session || !job || !is_finalized || !progress) return;

    char folder[PATH_MAX], mark[PATH_MAX + 16];
    snprintf(folder, sizeof folder, "%s/running.%s", session, job);
    snprintf(mark, sizeof mark, "%s/%d", folder, getpid());
    is_finalized(&finalized);
    if (finalized) {
        for (rmdir(mark); rmdir(folder) != 0 && errno == ENOTEMPTY; usleep(100)) progress();
    } else {
        mkdir(folder, 0700);
        mkdir(mark, 0700);
    }
}

#define ARGUMENTS void *ranks, size_t rank_count, void *options, size_t option_count, void *done, void *data

__attribute__((visibility("default"))) int PMIx_Fence_nb(ARGUMENTS) {
    int (*fence)(ARGUMENTS);
    *(void**)&fence = loaded_function("libpmix.so.2", "PMIx_Fence_nb");
    if (!fence) *(void**)&fence = dlsym(RTLD_NEXT, "PMIx_Fence_nb");
    mark_or_wait();
    return fence(ranks, rank_count, options, option_count, done, data);
}
