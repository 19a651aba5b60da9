#pragma once

#include <unistd.h>

#include <atomic>

#include "capture/front/kept_errno.hpp"

// A locked instruction waits for the library's last stores to reach the other ranks, which takes as long as a short
// message does. So what every message passes through is locked only where it must be, and with one such instruction.
namespace lockstep::capture {

// For work that is short. A std::mutex takes two locked instructions and two calls.
class LightMutex {
public:
    void lock() {
        if (taken_.exchange(true, std::memory_order_acquire)) wait();
    }
    void unlock() { taken_.store(false, std::memory_order_release); }

private:
    [[gnu::cold, gnu::noinline]] void wait() {
        constexpr int looks_before_sleeping = 2000;
        const KeptErrno kept;
        for (int looks = 1; taken_.load(std::memory_order_relaxed) || taken_.exchange(true, std::memory_order_acquire);
             looks = looks % looks_before_sleeping + 1) {
            if (looks == looks_before_sleeping) usleep(1);
        }
    }

    std::atomic<bool> taken_ = false;
};

class OptionalLock {
public:
    [[gnu::always_inline]] OptionalLock(LightMutex& mutex, bool needed) : mutex_{needed ? &mutex : nullptr} {
        if (mutex_ != nullptr) mutex_->lock();
    }
    [[gnu::always_inline]] ~OptionalLock() {
        if (mutex_ != nullptr) mutex_->unlock();
    }
    OptionalLock(const OptionalLock&) = delete;
    OptionalLock& operator=(const OptionalLock&) = delete;

private:
    LightMutex* mutex_;
};

}  // namespace lockstep::capture
