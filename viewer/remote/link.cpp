#include "viewer/remote/link.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "model/error.hpp"

namespace lockstep::viewer {
namespace {

using namespace std::chrono_literals;

// The line goes on with the protocol's number and Lockstep's version. No release may change its form.
constexpr std::string_view greeting = "lockstep-viewer-link ";
constexpr size_t longest_preamble = 4096;

bool may_work_later() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Link::Link(End end, int input, int output, std::chrono::seconds patience, std::function<void(bool)> on_news)
    : input_{input},
      output_{output},
      doorbell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)},
      on_news_{std::move(on_news)},
      patience_{patience} {
    for (const int file : {input, output}) fcntl(file, F_SETFL, fcntl(file, F_GETFL) | O_NONBLOCK);
    if (end == End::far) {
        unsent_ = fmt::format("{}{} {}\n", greeting, link_protocol, LOCKSTEP_VERSION);
        status_ = {.state = State::open, .greeted = true};
    }
    thread_ = std::thread{[this] { move_bytes(); }};
}

Link::~Link() {
    {
        const std::scoped_lock lock{mutex_};
        status_.state = State::closed;
    }
    eventfd_write(doorbell_, 1);
    thread_.join();
    for (const int file : {input_, output_, doorbell_}) close(file);
}

void Link::send(LinkMessage message) {
    const std::scoped_lock lock{mutex_};
    if (status_.ended()) return;
    unsent_ += packer_.pack(encode(std::move(message)));
    eventfd_write(doorbell_, 1);
}

std::optional<LinkMessage> Link::receive() {
    const std::scoped_lock lock{mutex_};
    if (inbox_.empty()) return std::nullopt;
    LinkMessage message = std::move(inbox_.front());
    inbox_.pop_front();
    return message;
}

std::optional<LinkMessage> Link::wait_for_message() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return !inbox_.empty() || status_.ended(); });
    lock.unlock();
    return receive();
}

void Link::wait_until_sent() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return unsent_.empty() || status_.ended(); });
}

Link::Status Link::status() const {
    const std::scoped_lock lock{mutex_};
    Status now = status_;
    if (now.state == State::open) now.silence = Clock::now() - last_heard_;
    return now;
}

void Link::set_patience(std::chrono::seconds patience) {
    const std::scoped_lock lock{mutex_};
    patience_ = patience;
}

void Link::move_bytes() {
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);

    std::unique_lock lock{mutex_};
    while (!status_.ended()) {
        const bool open = status_.state == State::open;
        if (open && unsent_.empty() && Clock::now() - last_spoken_ >= 1s) unsent_ = packer_.pack("");
        std::array<pollfd, 3> files{
            {{input_, POLLIN, 0}, {open && !unsent_.empty() ? output_ : -1, POLLOUT, 0}, {doorbell_, POLLIN, 0}}};
        lock.unlock();
        const int ready = poll(files.data(), files.size(), 500);
        eventfd_t rings = 0;
        eventfd_read(doorbell_, &rings);
        lock.lock();
        if (ready < 0 || status_.ended()) continue;

        const size_t messages = inbox_.size();
        if (files[1].revents != 0) write_some();
        if (files[0].revents != 0) read_some();
        if (status_.state == State::open && Clock::now() - last_heard_ > patience_) status_.state = State::silent;
        changed_.notify_all();
        if (inbox_.size() > messages || status_.ended()) on_news_(status_.ended());
    }
}

void Link::read_some() {
    std::array<char, 65536> block;
    const ssize_t size = read(input_, block.data(), block.size());
    if (size <= 0) {
        if (size == 0 || !may_work_later()) status_.state = State::closed;
        return;
    }
    last_heard_ = Clock::now();
    arrived_.append(block.data(), size);
    try {
        if (!status_.greeted) look_for_greeting();
        if (!status_.greeted) return;
        while (const std::optional<std::string> message = unpacker_.unpack(arrived_)) {
            if (!message->empty()) inbox_.push_back(decode(*message));
        }
    } catch (const std::exception& error) {
        status_.state = State::refused;
        status_.complaint = error.what();
    }
}

void Link::look_for_greeting() {
    const size_t start = arrived_.find(greeting);
    const size_t end = arrived_.find('\n', start);
    if (end == std::string::npos) {
        arrived_.erase(0, arrived_.size() - std::min(arrived_.size(), longest_preamble));
        status_.preamble = arrived_;
        return;
    }
    const std::string line = arrived_.substr(start + greeting.size(), end - start - greeting.size());
    if (!line.starts_with(std::to_string(link_protocol) + " ")) {
        throw Error{fmt::format(
            "its Lockstep {} cannot talk to this one, {} (protocols {} and {}); install the same version on both",
            line.substr(line.find(' ') + 1), LOCKSTEP_VERSION, line.substr(0, line.find(' ')), link_protocol)};
    }
    arrived_.erase(0, end + 1);
    status_ = {.state = State::open, .greeted = true};
}

// If no one reads any more, the input ends too, after what is still to be read.
void Link::write_some() {
    const ssize_t size = write(output_, unsent_.data(), unsent_.size());
    if (size >= 0 || !may_work_later()) unsent_.erase(0, size >= 0 ? size : unsent_.size());
    last_spoken_ = Clock::now();
}

}  // namespace lockstep::viewer
