#pragma once

#include <mutex>

namespace lockstep::capture {

// A locked instruction waits for the library's last stores to reach the other ranks, which takes as long as a short
// message does. So what every message passes through is locked only where it must be.
class OptionalLock {
public:
    [[gnu::always_inline]] OptionalLock(std::mutex& mutex, bool needed) : mutex_{needed ? &mutex : nullptr} {
        if (mutex_ != nullptr) [[unlikely]]
            mutex_->lock();
    }
    [[gnu::always_inline]] ~OptionalLock() {
        if (mutex_ != nullptr) [[unlikely]]
            mutex_->unlock();
    }
    OptionalLock(const OptionalLock&) = delete;
    OptionalLock& operator=(const OptionalLock&) = delete;

private:
    std::mutex* mutex_;
};

}  // namespace lockstep::capture
