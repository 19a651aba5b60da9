#include "model/call_log.hpp"

#include <algorithm>

namespace lockstep {

void CallLog::set_exit(CallIndex call, int64_t exit_ns) {
    Row& row = rows_[call];
    const int64_t duration_ns = std::max<int64_t>(exit_ns - row.enter_ns, 0);
    row.duration_ns = static_cast<uint32_t>(std::min<int64_t>(duration_ns, too_long));
    if (row.duration_ns == too_long) late_exits_[call] = exit_ns;
}

std::vector<uint32_t> Lane::jumps() const {
    std::vector<uint32_t> positions;
    for (size_t run = 1; run < runs_.size(); ++run) positions.push_back(runs_[run].first_position);
    return positions;
}

int64_t Lane::seq_at(uint32_t position) const {
    const Run& run = *std::prev(std::ranges::upper_bound(runs_, position, {}, &Run::first_position));
    return run.first_seq + (position - run.first_position);
}

std::optional<uint32_t> Lane::position_of_call(CallIndex call) const {
    const auto found = std::ranges::lower_bound(calls_, call);
    if (found == calls_.end() || *found != call) return std::nullopt;
    return static_cast<uint32_t>(found - calls_.begin());
}

std::optional<uint32_t> Lane::position_of_seq(int64_t seq) const {
    // Numbers usually rise, and an excerpt has many runs.
    const auto after = rising_ ? std::ranges::upper_bound(runs_, seq, {}, &Run::first_seq) : runs_.begin();
    const size_t first = std::max<ptrdiff_t>(after - runs_.begin() - 1, 0);
    for (size_t index = first; index < (rising_ ? std::min(first + 1, runs_.size()) : runs_.size()); ++index) {
        const Run& run = runs_[index];
        const uint32_t end = index + 1 < runs_.size() ? runs_[index + 1].first_position : size();
        if (seq >= run.first_seq && seq - run.first_seq < end - run.first_position) {
            return static_cast<uint32_t>(run.first_position + (seq - run.first_seq));
        }
    }
    return std::nullopt;
}

}  // namespace lockstep
