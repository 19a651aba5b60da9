// Preloaded into a rank and its copier, it makes the host's own disk act as an NFS client's cache. The folder
// STAND_IN_SERVER stands for what other hosts see. A spool file gets there only when it is synced, a page at a time and
// in a random order.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "server_link.h"

enum { page_bytes = 4096, copiers_file = 4 };

static volatile struct ServerLink* copiers_link;

static int64_t nanoseconds(struct timespec time) { return time.tv_sec * 1000000000 + time.tv_nsec; }

static int64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return nanoseconds(time);
}

// "RANK-ID", whatever the file's suffix.
static const char* name_of(int descriptor, char* room, size_t size) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    const ssize_t length = readlink(link, room, size - 1);
    if (length <= 0) return NULL;
    room[length] = '\0';
    *strrchr(room, '.') = '\0';
    return strrchr(room, '/') + 1;
}

__attribute__((constructor)) static void greet_copier(void) {
    char path[4096];
    if (strcmp(program_invocation_short_name, "lockstep-copier") != 0) return;
    copiers_link = open_link(atol(name_of(copiers_file, path, sizeof path)));
    copiers_link->copier_pid = getpid();
}

long syscall(long number, ...) {
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int index = 0; index < 6; ++index) words[index] = va_arg(arguments, long);
    va_end(arguments);
    long (*real)(long, ...) = NULL;
    *(void**)&real = dlsym(RTLD_NEXT, "syscall");
    const int64_t start_ns = now_ns();
    const long result = real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    if (copiers_link != NULL && number == SYS_futex && (int)words[1] == FUTEX_WAIT) {
        const int64_t wanted_ns = nanoseconds(*(const struct timespec*)words[3]), taken_ns = now_ns() - start_ns;
        copiers_link->slept_ns += taken_ns < wanted_ns ? taken_ns : wanted_ns;
    }
    return result;
}

static void send_pages(int from, int to, bool only_some) {
    struct stat status;
    if (fstat(from, &status) != 0) return;
    const size_t pages = (size_t)(status.st_size + page_bytes - 1) / page_bytes;
    size_t* const order = malloc(pages * sizeof *order);
    unsigned seed = (unsigned)now_ns();
    for (size_t page = 0; page < pages; ++page) {
        const size_t other = (size_t)rand_r(&seed) % (page + 1);
        order[page] = other < page ? order[other] : page;
        order[other] = page;
    }
    for (size_t index = 0; index < pages; ++index) {
        char page[page_bytes];
        const off_t offset = (off_t)(order[index] * page_bytes);
        const ssize_t size = pread(from, page, sizeof page, offset);
        if (only_some && rand_r(&seed) % 2 == 0) continue;
        if (size > 0 && pwrite(to, page, (size_t)size, offset) != size) abort();
    }
    free(order);
}

int fdatasync(int descriptor) {
    char local[4096], remote[8192];
    const char* const name = name_of(descriptor, local, sizeof local);
    if (name == NULL) return errno = EBADF, -1;
    snprintf(remote, sizeof remote, "%s/%s.calls", getenv("STAND_IN_SERVER"), name);
    volatile struct ServerLink* const link = open_link(atol(name));
    const int server = open(remote, O_WRONLY | O_CREAT, 0600);
    flock(server, LOCK_EX);
    const bool breaks = link->cut_off_ns != 0 && link->slept_ns >= link->cut_off_ns;
    if (!link->broken) send_pages(descriptor, server, breaks);
    if (breaks) link->broken = 1;
    close(server);
    munmap((void*)link, sizeof *link);
    return 0;
}
