// A user's own profiler plugin, of interface v5. It prints what it is told: the event, its parent's type and the
// thread.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

enum { COLL = 2, KERNEL_CHANNEL = 64, KERNEL_LAUNCH = 2048 };

struct Descriptor {
    uint64_t type;
    void* parent;
};

static int own_rank;

// A handle is its event's type.
static int tell(const char* what, void* event, void* parent) {
    char thread[16] = "main";
    if (gettid() != getpid()) pthread_getname_np(pthread_self(), thread, sizeof thread);
    dprintf(STDOUT_FILENO, "profiler,%d,%s,%ld,%ld,%s\n", own_rank, what, (long)event, (long)parent, thread);
    return 0;
}

static int init(void** context, uint64_t hash, int* mask, const char* name, int nodes, int size, int rank) {
    (void)hash, (void)name, (void)nodes, (void)size;
    own_rank = rank;
    *context = &own_rank;
    *mask = COLL | KERNEL_CHANNEL | KERNEL_LAUNCH;
    return tell("init", NULL, NULL);
}

static int start(void* context, void** event, struct Descriptor* descriptor) {
    (void)context;
    *event = (void*)descriptor->type;
    return tell("start", *event, descriptor->parent);
}

static int stop(void* event) { return tell("stop", event, NULL); }

static int record(void* event) { return tell("state", event, NULL); }

static int finalize(void) { return tell("finalize", NULL, NULL); }

typedef void (*Function)(void);

__attribute__((visibility("default"))) const struct {
    const char* name;
    Function functions[5];
} ncclProfiler_v5 = {"user", {(Function)init, (Function)start, (Function)stop, (Function)record, (Function)finalize}};
