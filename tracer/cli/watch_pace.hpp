#pragma once

#include <chrono>

#include "store/fold.hpp"

namespace lockstep::cli {

// Decides when a running job is folded and checked: seldom enough that the job does not notice, and often enough that
// an error shows within seconds and that the spool overwrites nothing unread.
class WatchPace {
public:
    using Clock = std::chrono::steady_clock;
    using Seconds = std::chrono::duration<double>;

    explicit WatchPace(double hang_after_seconds) : hang_after_{hang_after_seconds} {}

    // Call these two around each look, on one thread.
    void begin_look();
    [[nodiscard]] Seconds rest_after_look() const;
    void note(const SpoolState& spool, Clock::time_point now = Clock::now());

    // The first fold reads debug information. On a busy host it waits until the job is old enough not to notice.
    [[nodiscard]] bool may_fold() const;

private:
    const Seconds hang_after_;
    const Clock::time_point started_ = Clock::now();
    Seconds cpu_before_look_{};
    SpoolState spool_;
    Clock::time_point noted_at_ = started_;
    double laps_per_second_ = 0;  // of the process that fills its ring fastest
};

}  // namespace lockstep::cli
