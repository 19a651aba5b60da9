#include "spool/clock.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#include <unistd.h>

#include <ctime>

#include "model/hash.hpp"
#include "spool/file.hpp"

namespace lockstep::spool {
namespace {

int64_t now_ns(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

int64_t monotonic_ns() noexcept { return now_ns(CLOCK_MONOTONIC); }
int64_t unix_ns() noexcept { return now_ns(CLOCK_REALTIME); }

bool has_steady_counter() {
#if defined(__x86_64__)
    // The kernel stops offering the counter once it finds that the cores disagree.
    const std::string sources = read_start("/sys/devices/system/clocksource/clocksource0/available_clocksource", 256);
    if (!sources.empty()) return (" " + sources).find(" tsc ") != std::string::npos;
    constexpr unsigned power_management_leaf = 0x80000007;
    constexpr unsigned invariant_counter = 1U << 8;
    unsigned unused = 0;
    unsigned features = 0;
    return __get_cpuid(power_management_leaf, &unused, &unused, &unused, &features) != 0 &&
           (features & invariant_counter) != 0;
#elif defined(__aarch64__)
    return true;
#else
    return false;
#endif
}

ClockPair read_clock_pair(bool use_counter) noexcept {
    if (!use_counter) {
        const int64_t now = monotonic_ns();
        return {static_cast<uint64_t>(now), now};
    }
    // The tightest of a few tries, since any one may be interrupted.
    ClockPair best;
    uint64_t best_spread = ~uint64_t{0};
    for (int attempt = 0; attempt < 3; ++attempt) {
        const uint64_t before = read_ticks(true);
        const int64_t now = monotonic_ns();
        const uint64_t spread = read_ticks(true) - before;
        if (spread > best_spread) continue;
        best_spread = spread;
        best = {before + spread / 2, now};
    }
    return best;
}

uint64_t boot_identity() {
    std::string name = read_start("/proc/sys/kernel/random/boot_id", 64);
    if (name.empty()) {
        name.resize(256);
        gethostname(name.data(), name.size());
    }
    return hash_text(name);
}

uint64_t clock_identity() { return hash_of(boot_identity(), hash_text(read_start("/proc/self/timens_offsets", 256))); }

}  // namespace lockstep::spool
