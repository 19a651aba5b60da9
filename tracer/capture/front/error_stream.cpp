#include "capture/front/error_stream.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <iterator>

#include "capture/front/kept_errno.hpp"

namespace lockstep::capture {

ErrorStream::ErrorStream() { fstat(STDERR_FILENO, &first_); }

bool ErrorStream::is_safe() const noexcept {
    struct stat now {};
    return fstat(STDERR_FILENO, &now) == 0 && now.st_dev == first_.st_dev && now.st_ino == first_.st_ino;
}

void print_line(std::string_view text) noexcept {
    const KeptErrno kept;
    const auto part = [](std::string_view words) { return iovec{const_cast<char*>(words.data()), words.size()}; };
    const iovec parts[] = {part("lockstep: "), part(text), part("\n")};
    sigset_t raised;
    sigset_t before;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &before);
    if (writev(STDERR_FILENO, parts, std::size(parts)) < 0 && (errno == EPIPE || errno == EFBIG)) {
        sigdelset(&raised, errno == EPIPE ? SIGXFSZ : SIGPIPE);
        const timespec at_once{};
        sigtimedwait(&raised, nullptr, &at_once);
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace lockstep::capture
