#include "spool/heartbeat.hpp"

#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <exception>

namespace lockstep::spool {

namespace {

constinit std::atomic<int> beating_threads = 0;

// The threads that still run once the main thread has left by pthread_exit, or else 0. This opens no file.
int threads_after_main() {
    char letter = 0;
    struct stat tasks {};
    if (readlink("/proc/self/cwd", &letter, 1) >= 0 || errno != ENOENT || stat("/proc/self/task", &tasks) != 0)
        return 0;
    constexpr int dots_and_main_thread = 3;
    return static_cast<int>(tasks.st_nlink) - dots_and_main_thread;
}

// Before Linux 5.9 this fails, and the thread goes on with the job's.
void take_own_descriptors() {
#ifdef SYS_close_range
    constexpr unsigned unshare_first = 2;
    syscall(SYS_close_range, 0, ~0U, unshare_first);
#endif
}

}  // namespace

Heartbeat::Heartbeat(std::function<void()> beat, Descriptors descriptors, Bell& bell) : bell_{bell} {
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    // A store to a truncated file raises it, and a blocked fault is always fatal.
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    try {
        thread_ = std::thread{
            [this, descriptors, beat = std::move(beat), heard = bell.rings()] { run(beat, descriptors, heard); }};
    } catch (const std::exception&) {
        // A process that may start no thread is still recorded; only other hosts cannot tell that it lives.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Heartbeat::run(const std::function<void()>& beat, Descriptors descriptors, uint32_t heard) {
    pthread_setname_np(pthread_self(), "lockstep");
    if (descriptors == Descriptors::own) take_own_descriptors();
    ++beating_threads;
    constexpr int64_t first_pause_ns = 4'000'000;
    constexpr int64_t longest_pause_ns = 250'000'000;
    for (int64_t pause_ns = first_pause_ns;; pause_ns = std::min(pause_ns * 4, longest_pause_ns)) {
        bell_.wait(heard, monotonic_ns() + pause_ns);
        heard = bell_.rings();
        if (stopping_) break;
        beat();
        // A process ends with its last thread. That one runs the exit handlers, so it must have the job's descriptors.
        if (threads_after_main() == (descriptors == Descriptors::own ? beating_threads.load() : 1)) break;
    }
    --beating_threads;
}

Heartbeat::~Heartbeat() {
    stopping_ = true;
    bell_.ring();
    // The last thread runs the exit handlers.
    if (thread_.get_id() == std::this_thread::get_id()) thread_.detach();
    if (thread_.joinable()) thread_.join();
}

}  // namespace lockstep::spool
