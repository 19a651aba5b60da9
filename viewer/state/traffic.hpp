#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <vector>

#include "viewer/state/timing.hpp"

namespace lockstep::viewer {

struct TimeSpan {
    int64_t from_ns = std::numeric_limits<int64_t>::min();
    int64_t to_ns = std::numeric_limits<int64_t>::max();

    [[nodiscard]] double width() const { return static_cast<double>(to_ns) - static_cast<double>(from_ns); }
    [[nodiscard]] bool covers(const TimeSpan& other) const { return from_ns <= other.from_ns && other.to_ns <= to_ns; }
    bool operator==(const TimeSpan&) const = default;
};

// A wait for messages, or several short ones that have been merged.
struct Blocked {
    int64_t from_ns = 0;
    int64_t to_ns = 0;
    int64_t blocked_ns = 0;
    int64_t count = 1;
    std::shared_ptr<const CodePlace> place;  // these two are of the first
    Posted cause;
    // Of the process's waits up to this one: the sum of their blocked_ns, and their latest end.
    int64_t total_ns = 0;
    int64_t reach_ns = 0;
};

// The messages and blocked waits in a span of time, thinned out so that they fit a fixed amount of memory.
struct Traffic {
    struct OfProcess {
        std::vector<Exchange> exchanges, unmatched;  // by their own moments
        std::vector<Blocked> waits;                  // by their starts
        int64_t complete_from_ns = no_time;          // earlier messages are missing
    };

    TimeSpan span;
    // 0 if nothing is left out. Else each such time has one send and one receive of each process, and one short wait.
    int64_t grain_ns = 0;
    bool latest_only = false;  // of a running job
    std::vector<OfProcess> processes;
    HeatMap waiting;  // Timing's, with the waits for messages added
};

inline constexpr size_t most_traffic_items = 250'000;

// Reads through all messages of the run. Returns null as soon as `is_wanted` says no.
[[nodiscard]] std::shared_ptr<const Traffic> read_traffic(const Run& run, const CheckedRun& checked,
                                                          const Timing& timing, TimeSpan span,
                                                          const std::function<bool()>& is_wanted,
                                                          size_t most_items = most_traffic_items);

}  // namespace lockstep::viewer
