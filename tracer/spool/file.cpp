#include "spool/file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace lockstep::spool {

File::File(const std::string& path, int flags) : File{::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0600)} {}

File::File(int descriptor) : descriptor_{descriptor} {
    // In a process started with a standard stream closed, the program's output must not land here.
    if (descriptor_ >= 0 && descriptor_ <= STDERR_FILENO) {
        ::close(std::exchange(descriptor_, fcntl(descriptor_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)));
    }
}

File::~File() {
    if (descriptor_ >= 0) ::close(descriptor_);
}

size_t File::read(uint64_t offset, void* bytes, size_t count) const noexcept {
    size_t done = 0;
    while (done < count) {
        const ssize_t got = pread(descriptor_, static_cast<char*>(bytes) + done, count - done, offset + done);
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0) break;
        done += got;
    }
    return done;
}

bool File::write(uint64_t offset, const void* bytes, size_t count) const noexcept {
    return write_at(descriptor_, offset, bytes, count);
}

bool write_at(int descriptor, uint64_t offset, const void* bytes, size_t count) noexcept {
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + count > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    return overwrite_at(descriptor, offset, bytes, count);
}

bool overwrite_at(int descriptor, uint64_t offset, const void* bytes, size_t count) noexcept {
    for (size_t done = 0; done < count;) {
        const ssize_t put = pwrite(descriptor, static_cast<const char*>(bytes) + done, count - done, offset + done);
        if (put < 0 && errno == EINTR) continue;
        if (put <= 0) return false;
        done += put;
    }
    return true;
}

bool File::hold(Holder holder) const noexcept {
    struct flock lock {
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(holder), .l_len = 1
    };
    return fcntl(descriptor_, F_OFD_SETLK, &lock) == 0;
}

std::optional<bool> File::held(std::optional<Holder> holder) const noexcept {
    struct flock lock {
        .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(holder.value_or(Holder::owner)),
        .l_len = holder ? 1 : 0
    };
    if (fcntl(descriptor_, F_OFD_GETLK, &lock) != 0) return std::nullopt;
    return lock.l_type != F_UNLCK;
}

std::string read_start(const std::string& path, size_t most) {
    std::string text(most, '\0');
    text.resize(File{path, O_RDONLY}.read(0, text.data(), most));
    return text;
}

std::string error_text(int error_number) { return std::generic_category().message(error_number); }

}  // namespace lockstep::spool
