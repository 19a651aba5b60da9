// MPICH spins while it waits, so with more ranks than cores every message costs a whole time slice. Preloading this
// makes an idle rank give up its core, as Open MPI does by itself. Benchmarks do not use it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

__attribute__((visibility("default"))) unsigned ucp_worker_progress(void* worker) {
    static unsigned (*progress)(void*);
    if (!progress) *(void**)&progress = dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), "ucp_worker_progress");
    const unsigned events = progress(worker);
    if (events == 0) sched_yield();
    return events;
}
