#pragma once

#include <cstdint>

namespace lockstep::spool {

[[nodiscard]] int64_t monotonic_ns() noexcept;
[[nodiscard]] int64_t unix_ns() noexcept;

// Whether the CPU has a counter that runs at one rate on all cores.
[[nodiscard]] bool has_steady_counter();

[[nodiscard]] inline uint64_t read_ticks(bool use_counter) noexcept {
#if defined(__x86_64__)
    if (use_counter) [[likely]] {
        return __builtin_ia32_rdtsc();
    }
#elif defined(__aarch64__)
    if (use_counter) [[likely]] {
        uint64_t ticks = 0;
        asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
        return ticks;
    }
#endif
    return static_cast<uint64_t>(monotonic_ns());
}

// The counter and the monotonic clock at one moment.
struct ClockPair {
    uint64_t ticks = 0;
    int64_t monotonic_ns = 0;
};
[[nodiscard]] ClockPair read_clock_pair(bool use_counter) noexcept;

// Equal in processes that share a kernel, and in those that share a monotonic clock.
[[nodiscard]] uint64_t boot_identity();
[[nodiscard]] uint64_t clock_identity();

}  // namespace lockstep::spool
