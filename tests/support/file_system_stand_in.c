// Preloaded, it makes every file system lock as a cluster's does. STAND_IN_FILE_SYSTEM says which:
//   nfs          flock is an fcntl lock on the whole file, so the two kinds conflict
//   noflock      Lustre without locks: they fail on ordinary files, and succeed on folders
//   localflock   Lustre with locks that bind one host only
//   nolock       NFS with locks that bind one host only
// Hosts are told apart by name. STAND_IN_HOST gives a process another name without the need for a namespace.
// STAND_IN_STOP_AT_SYNC_OF names a file: the process stops itself when it first syncs that one.
// With STAND_IN_STOP_AT_PAUSE, it does so when it first calls usleep.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

// Each host locks a stretch of the file's offsets that is its own. The byte behind it stands for flock.
static const off_t host_bytes = (off_t)1 << 40;

static bool imitates(const char* kind) {
    const char* wanted = getenv("STAND_IN_FILE_SYSTEM");
    return wanted != NULL && strcmp(wanted, kind) == 0;
}

static bool binds_one_host(void) { return imitates("localflock") || imitates("nolock"); }

static bool refuses_locks(int descriptor) {
    struct stat status;
    if (!imitates("noflock") || fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return false;
    errno = ENOSYS;
    return true;
}

int gethostname(char* name, size_t size) {
    struct utsname system;
    if (uname(&system) != 0) return -1;
    const char* given = getenv("STAND_IN_HOST");
    snprintf(name, size, "%s", given != NULL ? given : system.nodename);
    return 0;
}

static off_t start_of_host(void) {
    char name[256] = "";
    gethostname(name, sizeof name);
    uint32_t hash = 0;
    for (const char* letter = name; *letter != '\0'; ++letter) hash = hash * 31 + (unsigned char)*letter;
    return (off_t)(hash % 1000003 + 1) * 2 * host_bytes;
}

static int lock_on_this_host(int descriptor, int command, struct flock* wanted) {
    struct flock moved = *wanted;
    if (moved.l_len == 0) moved.l_len = host_bytes - moved.l_start;
    moved.l_start += start_of_host();
    const int result = (int)syscall(SYS_fcntl, descriptor, command, &moved);
    if (result == 0 && (command == F_GETLK || command == F_OFD_GETLK)) {
        wanted->l_type = moved.l_type;
        wanted->l_pid = moved.l_pid;
    }
    return result;
}

int fcntl(int descriptor, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    void* argument = va_arg(arguments, void*);
    va_end(arguments);
    const bool is_lock = command == F_GETLK || command == F_SETLK || command == F_SETLKW || command == F_OFD_GETLK ||
                         command == F_OFD_SETLK || command == F_OFD_SETLKW;
    if (is_lock && refuses_locks(descriptor)) return -1;
    if (is_lock && binds_one_host()) return lock_on_this_host(descriptor, command, argument);
    return (int)syscall(SYS_fcntl, descriptor, command, argument);
}
int fcntl64(int descriptor, int command, ...) __attribute__((alias("fcntl")));

int flock(int descriptor, int operation) {
    if (refuses_locks(descriptor)) return -1;
    if (!imitates("nfs") && !binds_one_host()) return (int)syscall(SYS_flock, descriptor, operation);
    struct flock lock = {.l_type = F_UNLCK, .l_whence = SEEK_SET};
    if ((operation & LOCK_SH) != 0) lock.l_type = F_RDLCK;
    if ((operation & LOCK_EX) != 0) lock.l_type = F_WRLCK;
    if (binds_one_host()) {
        lock.l_start = start_of_host() + host_bytes;
        lock.l_len = 1;
    }
    const int result =
        (int)syscall(SYS_fcntl, descriptor, (operation & LOCK_NB) != 0 ? F_OFD_SETLK : F_OFD_SETLKW, &lock);
    // Only NFS minds what the file was opened for. Elsewhere such a lock is granted here, and binds nobody.
    return result != 0 && errno == EBADF && binds_one_host() && fcntl(descriptor, F_GETFD) >= 0 ? 0 : result;
}

int fdatasync(int descriptor) {
    static bool has_stopped = false;
    const char* path = getenv("STAND_IN_STOP_AT_SYNC_OF");
    struct stat named, synced;
    if (path != NULL && !has_stopped && stat(path, &named) == 0 && fstat(descriptor, &synced) == 0 &&
        named.st_ino == synced.st_ino) {
        has_stopped = true;
        raise(SIGSTOP);
    }
    return (int)syscall(SYS_fdatasync, descriptor);
}

int usleep(useconds_t microseconds) {
    static bool has_stopped = false;
    if (getenv("STAND_IN_STOP_AT_PAUSE") != NULL && !has_stopped) {
        has_stopped = true;
        raise(SIGSTOP);
    }
    return nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000L}, NULL);
}

// Only ordinary disks change their kind: MPI keeps its shared memory, and /proc stays what it is.
int statfs(const char* path, struct statfs* system) {
    enum { nfs = 0x6969, lustre = 0x0bd00bd0 };
    const int result = (int)syscall(SYS_statfs, path, system);
    if (result != 0 || system->f_blocks == 0 || strncmp(path, "/dev/", strlen("/dev/")) == 0) return result;
    if (imitates("nfs") || imitates("nolock")) system->f_type = nfs;
    if (imitates("noflock") || imitates("localflock")) system->f_type = lustre;
    return 0;
}
