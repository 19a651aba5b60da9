#include "spool/heartbeat.hpp"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "spool/file.hpp"

namespace lockstep::spool {

using namespace std::chrono_literals;

namespace {

// A program whose main thread leaves by pthread_exit ends with its last thread, so that must not be this one.
bool is_last_thread() {
    const std::string status = read_start("/proc/self/status", 8192);
    return status.find("\nState:\tZ") != status.npos && status.find("\nThreads:\t2\n") != status.npos;
}

}  // namespace

Heartbeat::Heartbeat(std::function<void()> beat) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
        thread_ = std::thread{[this, beat = std::move(beat)] {
            pthread_setname_np(pthread_self(), "lockstep");
            std::unique_lock lock{mutex_};
            for (auto pause = 4ms; !woken_.wait_for(lock, pause, [this] { return stopping_; });
                 pause = std::min(pause * 4, 250ms)) {
                beat();
                if (is_last_thread()) break;
            }
        }};
    } catch (const std::system_error&) {
        // A process that may start no thread is still recorded; only other hosts cannot tell that it lives.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Heartbeat::~Heartbeat() {
    {
        const std::lock_guard lock{mutex_};
        stopping_ = true;
    }
    woken_.notify_one();
    // The last thread runs the exit handlers.
    if (thread_.get_id() == std::this_thread::get_id()) thread_.detach();
    if (thread_.joinable()) thread_.join();
}

}  // namespace lockstep::spool
