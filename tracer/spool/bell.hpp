#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>

#include "spool/clock.hpp"

namespace lockstep::spool {

// Lets one thread wake others, also those of a process that shares the memory. Unlike a condition variable, it is safe
// in a signal handler. It may change errno.
class Bell {
public:
    [[nodiscard]] uint32_t rings() const noexcept { return rings_; }
    void ring() noexcept {
        ++rings_;
        syscall(SYS_futex, &rings_, FUTEX_WAKE, INT_MAX);
    }
    // Returns true once rings() is no longer `heard`, or false at the deadline on the monotonic clock.
    bool wait(uint32_t heard, int64_t deadline_ns) noexcept {
        constexpr int64_t second_ns = 1'000'000'000;
        while (rings_ == heard) {
            const int64_t left_ns = deadline_ns - monotonic_ns();
            if (left_ns <= 0) return false;
            const timespec left{left_ns / second_ns, left_ns % second_ns};
            syscall(SYS_futex, &rings_, FUTEX_WAIT, heard, &left);
        }
        return true;
    }

private:
    std::atomic<uint32_t> rings_ = 0;
};

}  // namespace lockstep::spool
