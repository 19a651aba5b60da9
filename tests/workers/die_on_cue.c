// Kills a process just before it has opened DIE_AT_SPOOL spool files, or has synchronised files DIE_AT_SYNC times.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void count(int* times, const char* variable) {
    const char* const cue = getenv(variable);
    if (cue != NULL && ++*times == atoi(cue)) raise(SIGKILL);
}

int open(const char* path, int flags, ...) {
    static int times;
    va_list rest;
    va_start(rest, flags);
    const int mode = va_arg(rest, int);
    va_end(rest);
    if (strstr(path, ".calls") != NULL) count(&times, "DIE_AT_SPOOL");
    int (*real)(const char*, int, ...) = NULL;
    *(void**)&real = dlsym(RTLD_NEXT, "open");
    return real(path, flags, mode);
}

int fdatasync(int descriptor) {
    static int times;
    count(&times, "DIE_AT_SYNC");
    return (int)syscall(SYS_fdatasync, descriptor);
}
