#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/analysis.hpp"

namespace lockstep {

// Sums over all ranks. Waiting is the time in a call before its last member arrived, less the clock error.
struct TimeRow {
    std::string name;
    int64_t calls = 0;
    int64_t bytes = 0;
    int64_t total_ns = 0;
    int64_t waiting_ns = 0;
    int64_t longest_ns = 0;
    CallRef longest;
};

struct RankTime {
    int64_t total_ns = 0;
    int64_t waiting_ns = 0;
    int64_t last_arrivals = 0;  // collectives in which the others waited for it
    int64_t caused_ns = 0;      // how long those were held up by it alone
};

struct Statistics {
    std::vector<TimeRow> by_op, by_comm, by_site;  // the most time first
    std::vector<RankTime> ranks;                   // by ProcessId
    // By CommId and column: when the last member entered, on the corrected clock.
    std::vector<std::vector<int64_t>> last_entry_ns;
    int64_t span_ns = 0;  // from the first call to the last
    int64_t clock_error_ns = 0;
};

[[nodiscard]] Statistics compute_statistics(const Trace& trace, const Analysis& analysis);
// Only Statistics::ranks, which needs no memory per call.
[[nodiscard]] std::vector<RankTime> compute_rank_times(const Trace& trace, const Analysis& analysis);

}  // namespace lockstep
