#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "analysis/analysis.hpp"
#include "model/time_spent.hpp"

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

    // These are for the whole run, and so not in Totals.
    int64_t blocked_ns = 0;      // in sends, receives and the waits for them
    int64_t by_messages_ns = 0;  // the part of caused_ns for which others waited for its messages
    // The stretch of code in which it took most longer than the others, and by how much, if that explains its delay.
    std::optional<TimeSpent::InStretch> loss;
};

// For how many of the calls that ran on a GPU its start and finish are known. The others count no time.
enum class DeviceTimes : uint8_t { not_needed, none, some, all };

struct Statistics {
    DeviceTimes device_times = DeviceTimes::not_needed;
    std::vector<TimeRow> by_op, by_comm, by_site;  // the most time first
    std::vector<RankTime> ranks;                   // by ProcessId
    // By CommId and column: when the last member entered, on the corrected clock.
    std::vector<std::vector<int64_t>> last_entry_ns;
    int64_t span_ns = 0;  // from the first call to the last
    int64_t clock_error_ns = 0;
};

// The sums behind the statistics, for calls that are no longer in memory. No row has a `longest` call.
struct Totals {
    std::map<std::pair<Op, Form>, TimeRow> by_op;
    std::map<int64_t, TimeRow> by_comm;  // by Comm::number
    std::map<std::string, TimeRow> by_site;
    std::vector<RankTime> ranks;

    // `columns` goes by CommId.
    void add(const Trace& trace, const Analysis& analysis, std::span<const NumberSet> columns);
    // Makes one row of the least of these communicators, so that only `most_rows` have their own.
    void merge_comms(const NumberSet& comms, size_t most_rows);
};

[[nodiscard]] Statistics compute_statistics(const Trace& trace, const Analysis& analysis, const Totals& earlier = {});
// Only Statistics::ranks, which needs no memory per call.
[[nodiscard]] std::vector<RankTime> compute_rank_times(const Trace& trace, const Analysis& analysis,
                                                       const Totals& earlier);

}  // namespace lockstep
