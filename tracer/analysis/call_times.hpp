#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "analysis/statistics.hpp"

// The time of single calls, and how it gets into the totals.
namespace lockstep {

inline constexpr int64_t long_ago = std::numeric_limits<int64_t>::min();

// The last two members to enter a column.
struct Arrivals {
    int64_t last_ns = long_ago;
    int64_t runner_up_ns = long_ago;
    uint32_t last_member = no_id;
    ProcessId last_process = no_id;

    // The order does not matter: of members that come at once, the lowest counts as the last.
    void add(const Arrivals& others) {
        const bool later = others.last_ns > last_ns || (others.last_ns == last_ns && others.last_member < last_member);
        const int64_t runner_up = std::max({runner_up_ns, others.runner_up_ns, std::min(last_ns, others.last_ns)});
        if (later) *this = others;
        runner_up_ns = runner_up;
    }
};

// What a column's members waited for. The times are on the corrected clock.
struct Latecomer {
    Arrivals arrivals;
    uint64_t clock = 0;  // these two are of the last process
    int64_t error_ns = 0;
};

struct CallTime {
    int64_t total_ns = 0;
    int64_t waiting_ns = 0;
    int64_t held_up_ns = 0;  // the part of that which was for the last rank alone
};

// Whether the call has failed or not finished. All its time is then waiting, whoever has arrived.
[[nodiscard]] bool came_to_nothing(const Trace& trace, CallRef call);
// `correction` is that of the call's process.
[[nodiscard]] CallTime time_of(const Trace& trace, CallRef call, ClockCorrection correction,
                               const Latecomer& latecomer);
// `held_up_ns` is the longest of the column's calls.
void blame_latecomer(std::vector<RankTime>& ranks, const Latecomer& latecomer, int64_t held_up_ns);

// Sums up calls by their contexts, which is quicker than by the rows of the totals.
class ContextTimes {
public:
    // With `name_longest`, each row says which of its calls took longest.
    ContextTimes(const Trace& trace, bool name_longest);

    void add(CallRef call, CallTime time) {
        TimeRow& row = rows_[call.process][trace_.processes[call.process].calls.context(call.index)];
        if (row.calls++ == 0 || time.total_ns > row.longest_ns) {
            row.longest_ns = time.total_ns;
            if (name_longest_) row.longest = call;
        }
        row.total_ns += time.total_ns;
        row.waiting_ns += time.waiting_ns;
    }
    // To all but Totals::ranks.
    void add_to(Totals& totals) &&;

private:
    const Trace& trace_;
    bool name_longest_;
    std::vector<std::vector<TimeRow>> rows_;  // by ProcessId and ContextId
};

void add_to(TimeRow& sum, const TimeRow& part);
void add_to(Totals& sum, const Totals& part);

}  // namespace lockstep
