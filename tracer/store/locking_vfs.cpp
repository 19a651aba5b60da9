#include "store/locking_vfs.hpp"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>
#include <new>
#include <thread>

#include "store/lock_folder.hpp"

namespace lockstep::store {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Level = LockFolder::Level;

constexpr Clock::duration patience_with_other_programs = 2s;

struct Waited {
    Clock::duration in_all{};
    Clock::duration for_other_programs{};
};

sqlite3_vfs* plain_vfs() {
    static sqlite3_vfs* const vfs = sqlite3_vfs_find("unix");
    return vfs;
}

// What is added to an open database file. It lies behind the plain VFS's own part.
struct Locks {
    sqlite3_io_methods methods;
    const sqlite3_io_methods* plain;
    const char* path;
    bool kernel_has_locks;
    LockFolder folder;
    bool writing = false;
    Clock::duration patience{};
    Waited waited{};
};

Locks& locks_of(sqlite3_file* file) {
    return *reinterpret_cast<Locks*>(reinterpret_cast<char*>(file) + plain_vfs()->szOsFile);
}

// No exception may pass through SQLite.
int status_of(const auto& action) noexcept {
    try {
        return action();
    } catch (const std::bad_alloc&) {
        return SQLITE_NOMEM;
    }
}

int unlock(sqlite3_file* file, int level) {
    Locks& locks = locks_of(file);
    locks.writing = false;
    if (level == SQLITE_LOCK_NONE) {
        locks.folder.release_all();
    } else {
        locks.folder.release_all_but_shared();
    }
    return locks.kernel_has_locks ? locks.plain->xUnlock(file, level) : SQLITE_OK;
}

int lock_in_folder(LockFolder& folder, int level) {
    const Level beyond_shared = level == SQLITE_LOCK_RESERVED ? Level::reserved : Level::exclusive;
    const LockFolder::Answer answer = folder.take(level == SQLITE_LOCK_SHARED ? Level::shared : beyond_shared);
    if (answer == LockFolder::Answer::granted) return folder.renew() ? SQLITE_OK : SQLITE_IOERR_LOCK;
    if (answer == LockFolder::Answer::busy) return SQLITE_BUSY;
    if (errno == ENOSPC) return SQLITE_FULL;
    return errno == EACCES || errno == EROFS || errno == ENOENT ? SQLITE_READONLY : SQLITE_CANTOPEN;
}

int lock(sqlite3_file* file, int level) {
    Locks& locks = locks_of(file);
    int status = locks.kernel_has_locks ? locks.plain->xLock(file, level) : SQLITE_OK;
    if (status != SQLITE_OK) return status;
    status = status_of([&] { return lock_in_folder(locks.folder, level); });
    // A writer that waits for readers keeps what it has.
    if (status != SQLITE_OK && level < SQLITE_LOCK_PENDING) {
        const int cause = errno;
        unlock(file, level - 1);
        errno = cause;
    }
    if (status == SQLITE_OK && level == SQLITE_LOCK_RESERVED) {
        locks.writing = true;
        locks.waited = {};
    }
    if (status == SQLITE_OK && level == SQLITE_LOCK_SHARED) {
        // NFS drops what it has cached of a changed file when it takes a lock at the server, or when asked like this.
        struct statx ignored {};
        statx(AT_FDCWD, locks.path, AT_STATX_FORCE_SYNC, STATX_SIZE | STATX_MTIME, &ignored);
    }
    return status;
}

// SQLite's busy handler: whether to try again. A large transaction asks anew at each statement, so those waits add up.
int wait_for_lock(void* file, int tries) {
    Locks& locks = locks_of(static_cast<sqlite3_file*>(file));
    if (tries == 0 && !locks.writing) locks.waited = {};
    auto& [in_all, for_other_programs] = locks.waited;
    if (in_all >= locks.patience || for_other_programs >= patience_with_other_programs) return 0;
    const Clock::time_point start = Clock::now();
    const bool is_lockstep = status_of([&] { return locks.folder.held_by_another() ? SQLITE_BUSY : SQLITE_OK; }) != 0;
    const Clock::duration pause = std::min(tries + 1, 50) * 1ms;
    std::this_thread::sleep_for(pause);
    in_all += Clock::now() - start;
    // Only the pause counts: the lock may have been Lockstep's a moment ago, and this process held up since.
    if (!is_lockstep) for_other_programs += pause;
    return 1;
}

// SQLite takes a journal that nobody has reserved for a dead writer's, and rolls it back.
int check_reserved(sqlite3_file* file, int* reserved) {
    const Locks& locks = locks_of(file);
    *reserved = 0;
    const int status = locks.kernel_has_locks ? locks.plain->xCheckReservedLock(file, reserved) : SQLITE_OK;
    if (status != SQLITE_OK || *reserved != 0) return status;
    return status_of([&] {
        *reserved = locks.folder.reserved_by_another() ? 1 : 0;
        return SQLITE_OK;
    });
}

template <auto method, typename... Arguments>
int while_locked(sqlite3_file* file, Arguments... arguments) {
    Locks& locks = locks_of(file);
    if (!locks.folder.renew()) return SQLITE_IOERR_LOCK;
    const int status = (locks.plain->*method)(file, arguments...);
    return status != SQLITE_OK || locks.folder.renew() ? status : SQLITE_IOERR_LOCK;
}

int close_file(sqlite3_file* file) {
    file->pMethods = locks_of(file).plain;
    std::destroy_at(&locks_of(file));
    return file->pMethods->xClose(file);
}

int open_file(sqlite3_vfs* /*vfs*/, const char* path, sqlite3_file* file, int flags, int* opened_as) {
    const int status = plain_vfs()->xOpen(plain_vfs(), path, file, flags, opened_as);
    if (status != SQLITE_OK || path == nullptr || (flags & SQLITE_OPEN_MAIN_DB) == 0) return status;
    // The file itself is asked: on Lustre without locks, a folder still grants them.
    int reserved = 0;
    const bool kernel_has_locks = file->pMethods->xCheckReservedLock(file, &reserved) == SQLITE_OK;
    return status_of([&] {
        new (&locks_of(file)) Locks{*file->pMethods, file->pMethods, path, kernel_has_locks, LockFolder{path}};
        sqlite3_io_methods& methods = locks_of(file).methods;
        methods.xClose = close_file;
        methods.xLock = lock;
        methods.xUnlock = unlock;
        methods.xCheckReservedLock = check_reserved;
        methods.xRead = while_locked<&sqlite3_io_methods::xRead>;
        methods.xWrite = while_locked<&sqlite3_io_methods::xWrite>;
        methods.xTruncate = while_locked<&sqlite3_io_methods::xTruncate>;
        methods.xSync = while_locked<&sqlite3_io_methods::xSync>;
        file->pMethods = &methods;
        return SQLITE_OK;
    });
}

}  // namespace

const char* locking_vfs() {
    static const char* const name = [] {
        static sqlite3_vfs vfs = *plain_vfs();
        vfs.zName = "lockstep";
        vfs.szOsFile += sizeof(Locks);
        vfs.xOpen = open_file;
        sqlite3_vfs_register(&vfs, 0);
        return vfs.zName;
    }();
    return name;
}

void set_patience(sqlite3* connection, int milliseconds) {
    sqlite3_file* file = nullptr;
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
    // Nobody else sees a temporary database.
    if (file == nullptr || file->pMethods == nullptr || file->pMethods->xLock != lock) return;
    locks_of(file).patience = std::chrono::milliseconds{milliseconds};
    sqlite3_busy_handler(connection, wait_for_lock, file);
}

}  // namespace lockstep::store
