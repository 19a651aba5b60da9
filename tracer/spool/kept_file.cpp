#include "spool/kept_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "model/hash.hpp"
#include "spool/file.hpp"

namespace lockstep::spool {
namespace {

// Near the limit, but not so high that the kernel's table, which every fork copies, grows large.
int high_number() {
    constexpr rlim_t highest = 4096;
    constexpr rlim_t room = 8;
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<int>(std::clamp(limit.rlim_cur, 2 * room, highest) - room);
}

}  // namespace

KeptFile::~KeptFile() {
    if (lock_keeper_ != nullptr) munmap(lock_keeper_, 1);
    if (const int ours = descriptor(); ours >= 0) close(ours);
}

bool KeptFile::create(const std::string& temporary_path, const std::string& path) {
    path_ = path;
    const File file{temporary_path, O_RDWR | O_CREAT | O_EXCL};
    struct stat status {};
    if (!file || fstat(file.descriptor(), &status) != 0) return false;
    inode_ = status.st_ino;
    // Odd, and within what every file system can seek to.
    mark_ = static_cast<off_t>(hash_text(path) >> 34 | 1 << 30 | 1);
    descriptor_ = keep(file.descriptor());
    if (descriptor_ < 0) return false;
    if (!file.hold()) return true;
    // A mapping keeps the open file alive, and the lock with it.
    void* const mapping = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file.descriptor(), 0);
    holds_lock_ = mapping != MAP_FAILED;
    if (holds_lock_) lock_keeper_ = mapping;
    return true;
}

int KeptFile::keep(int opened) const noexcept {
    if (lseek(opened, mark_, SEEK_SET) != mark_) return -1;
    const int high = fcntl(opened, F_DUPFD_CLOEXEC, high_number());
    return high >= 0 ? high : fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

bool KeptFile::is_ours(int descriptor) const noexcept {
    return descriptor >= 0 && lseek(descriptor, 0, SEEK_CUR) == mark_;
}

int KeptFile::descriptor() const noexcept {
    const int known = descriptor_;
    return is_ours(known) ? known : -1;
}

int KeptFile::restore() noexcept {
    int known = descriptor_;
    if (is_ours(known)) return known;
    errno = EBADF;
    if (known < 0) return -1;
    const File file{path_, O_RDWR};
    struct stat status {};
    if (!file || fstat(file.descriptor(), &status) != 0) return -1;
    errno = ENOENT;
    const int kept = status.st_ino == inode_ ? keep(file.descriptor()) : -1;
    if (kept < 0 || descriptor_.compare_exchange_strong(known, kept)) return kept;
    close(kept);
    return known;
}

void KeptFile::disown() noexcept {
    if (lock_keeper_ != nullptr) munmap(std::exchange(lock_keeper_, nullptr), 1);
    if (const int known = descriptor_.exchange(-1); is_ours(known)) close(known);
}

}  // namespace lockstep::spool
