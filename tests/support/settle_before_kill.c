// When one rank fails, its launcher kills the others, and on a loaded machine some have yet to reach the faulty call.
// Tests expect to see them there. So a rank is killed only once it has had the processor for a while, or sleeps.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// A rank that only waits uses little of each turn.
enum { enough_ns = 10000000, enough_turns = 30 };

typedef struct {
    long long ran_ns, turns;
    char state;
} Usage;

static bool read_usage(pid_t pid, Usage* usage) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/schedstat", pid);
    FILE* const times = fopen(path, "re");
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE* const status = fopen(path, "re");
    const bool known = times && status && fscanf(times, "%lld %*s %lld", &usage->ran_ns, &usage->turns) == 2 &&
                       fscanf(status, "%*d (%*[^)]) %c", &usage->state) == 1 && usage->turns > 0;
    if (times) fclose(times);
    if (status) fclose(status);
    return known;
}

static void let_settle(pid_t pid) {
    Usage first, now;
    if (!read_usage(pid, &first)) return;
    for (Usage before = first; usleep(5000), read_usage(pid, &now); before = now) {
        const bool sleeps = now.state != 'R' && now.state != 'D' && now.ran_ns == before.ran_ns;
        if (sleeps || now.ran_ns - first.ran_ns > enough_ns || now.turns - first.turns > enough_turns) return;
    }
}

static bool is_launcher(void) {
    const char* const name = program_invocation_short_name;
    return strncmp(name, "mpirun", strlen("mpirun")) == 0 || strcmp(name, "hydra_pmi_proxy") == 0;
}

__attribute__((visibility("default"))) int kill(pid_t pid, int signal) {
    // Each rank leads a process group.
    if ((signal == SIGTERM || signal == SIGKILL) && is_launcher()) let_settle(abs(pid));
    return (int)syscall(SYS_kill, pid, signal);
}

__attribute__((visibility("default"))) int killpg(pid_t group, int signal) { return kill(-group, signal); }
