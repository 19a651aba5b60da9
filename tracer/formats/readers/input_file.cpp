#include "formats/readers/input_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <thread>

#include "formats/readers/limits.hpp"

namespace lockstep::formats {

// zlib cannot tell how much it has taken from a pipe, which the limit on unpacking needs. So a thread passes the
// pipe's bytes on and counts them.
class InputFile::Relay {
public:
    // Owns the descriptor.
    explicit Relay(int source) : source_{source} {
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends_.data()) != 0) {
            close(source_);
            throw Error{std::strerror(errno)};
        }
        thread_ = std::thread{&Relay::pass_on, this};
    }
    Relay(const Relay&) = delete;
    Relay& operator=(const Relay&) = delete;
    ~Relay() {
        shutdown(output(), SHUT_RDWR);
        thread_.join();
        for (const int descriptor : {source_, ends_[0], ends_[1]}) close(descriptor);
    }

    [[nodiscard]] int output() const { return ends_[0]; }
    [[nodiscard]] int failure() const { return failure_; }
    [[nodiscard]] int64_t bytes_taken() const {
        int waiting = 0;
        ioctl(output(), FIONREAD, &waiting);
        return passed_bytes_ - waiting;
    }

private:
    void pass_on() {
        std::array<char, 8192> bytes{};
        for (;;) {
            // The reader may lose interest while the source is silent.
            std::array<pollfd, 2> watched{{{source_, POLLIN, 0}, {ends_[1], POLLIN, 0}}};
            const ssize_t ready = poll(watched.data(), watched.size(), -1);
            if (watched[1].revents != 0) break;
            const ssize_t got = ready < 0 ? ready : ::read(source_, bytes.data(), bytes.size());
            if (got < 0 && (errno == EINTR || errno == EAGAIN)) continue;
            if (got < 0) failure_ = errno;
            if (got <= 0) break;
            passed_bytes_ += got;
            if (send(ends_[1], bytes.data(), got, MSG_NOSIGNAL) != got) {
                failure_ = errno;
                break;
            }
        }
        shutdown(ends_[1], SHUT_WR);
    }

    int source_;
    std::array<int, 2> ends_{};
    std::atomic<int64_t> passed_bytes_ = 0;
    std::atomic<int> failure_ = 0;
    std::thread thread_;
};

InputFile::InputFile(const std::string& path, std::function<void(size_t)> on_read) : on_read_{std::move(on_read)} {
    int descriptor = path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) throw Error{std::strerror(errno)};
    start_ = lseek(descriptor, 0, SEEK_CUR);
    if (start_ < 0) {
        relay_ = std::make_unique<Relay>(descriptor);
        descriptor = fcntl(relay_->output(), F_DUPFD_CLOEXEC, 0);
    }
    file_ = gzdopen(descriptor, "rb");
    if (file_ == nullptr) {
        close(descriptor);
        throw std::bad_alloc{};
    }
}

InputFile::~InputFile() { gzclose_r(file_); }

bool InputFile::read(std::string& text) {
    const size_t start = text.size();
    text.resize(start + chunk_bytes);
    const int got = gzread(file_, text.data() + start, chunk_bytes);
    const int cause = errno;
    text.resize(start + std::max(got, 0));
    int status = Z_OK;
    gzerror(file_, &status);
    if (status == Z_MEM_ERROR) throw std::bad_alloc{};
    if (status == Z_ERRNO) throw Error{std::strerror(cause)};
    if (relay_ && relay_->failure() != 0) throw Error{std::strerror(relay_->failure())};
    if (status != Z_OK && status != Z_BUF_ERROR) throw Error{"its gzip data is damaged"};
    cut_off_ |= status == Z_BUF_ERROR;
    count(text.size() - start);
    return got > 0;
}

void InputFile::count(size_t unpacked_bytes) {
    const int64_t before = packed_bytes_;
    packed_bytes_ = std::max<int64_t>(before, relay_ ? relay_->bytes_taken() : gzoffset(file_) - start_);
    unpacked_bytes_ += static_cast<int64_t>(unpacked_bytes);
    on_read_(packed_bytes_ - before);
    if (gzdirect(file_) != 0 || unpacked_bytes_ < gzip_ratio_applies_from ||
        unpacked_bytes_ / most_gzip_ratio < packed_bytes_) {
        return;
    }
    throw LimitExceeded{"it unpacks to over " + std::to_string(most_gzip_ratio) +
                        " times its size; if it really is a log, unpack it with gunzip first"};
}

}  // namespace lockstep::formats
