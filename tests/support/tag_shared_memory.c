// MPICH 5 leaves megabytes in /dev/shm whenever a job is killed. Preloading this adds TEST_SHM_TAG to the names of
// those files, so that a test can remove its own.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

static const char* tagged(const char* name, char* room) {
    const char* const tag = strstr(name, "mpich_shm_") ? getenv("TEST_SHM_TAG") : NULL;
    if (!tag) return name;
    snprintf(room, NAME_MAX, "%s.%s", name, tag);
    return room;
}

__attribute__((visibility("default"))) int shm_open(const char* name, int flags, mode_t mode) {
    int (*next)(const char*, int, mode_t);
    *(void**)&next = dlsym(RTLD_NEXT, "shm_open");
    char room[NAME_MAX];
    return next(tagged(name, room), flags, mode);
}

__attribute__((visibility("default"))) int shm_unlink(const char* name) {
    int (*next)(const char*);
    *(void**)&next = dlsym(RTLD_NEXT, "shm_unlink");
    char room[NAME_MAX];
    return next(tagged(name, room));
}
