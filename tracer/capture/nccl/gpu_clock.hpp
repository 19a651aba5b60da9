#pragma once

#include <algorithm>
#include <cstdint>

namespace lockstep::nccl {

// Puts the readings of one GPU's timer on the host's monotonic clock. The host hears of each reading some time after it
// was taken, so the least difference between the two clocks so far is the closest to their offset.
class GpuClock {
public:
    // The reading was taken between the two host times, and the result lies between them too. 0 is no reading.
    [[nodiscard]] int64_t host_ns(uint64_t gpu_ns, int64_t earliest_ns, int64_t now_ns) {
        if (gpu_ns == 0) return now_ns;
        const int64_t delay_ns = now_ns - static_cast<int64_t>(offset_ns_ + gpu_ns);
        const int64_t drift_ns = (now_ns - fitted_at_ns_) / ns_per_ns_of_drift;
        const bool timer_was_set_back = now_ns - delay_ns + drift_ns < earliest_ns;
        if (fitted_at_ns_ == 0 || delay_ns <= drift_ns || timer_was_set_back) {
            offset_ns_ = static_cast<uint64_t>(now_ns) - gpu_ns;
            fitted_at_ns_ = now_ns;
            return now_ns;
        }
        return std::clamp(now_ns - delay_ns, earliest_ns, now_ns);
    }

private:
    // Two quartz clocks part by less than 100 parts in a million.
    static constexpr int64_t ns_per_ns_of_drift = 10'000;

    uint64_t offset_ns_ = 0;  // modulo 2^64
    int64_t fitted_at_ns_ = 0;
};

}  // namespace lockstep::nccl
