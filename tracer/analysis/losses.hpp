#pragma once

#include <algorithm>

#include "analysis/alignment.hpp"

// What a trace cannot tell where some of a process's calls are missing.
namespace lockstep {

// Whether an unfinished call may have returned among the calls that were lost after it.
[[nodiscard]] inline bool return_may_be_lost(const Process& process, CallIndex call) {
    return !process.calls.finished(call) && !process.losses.empty() && process.losses.back() > call;
}

// For a column in which a member has no call.
[[nodiscard]] inline bool call_may_be_lost(const Trace& trace, const Comm& comm, const Alignment& alignment,
                                           uint32_t member, uint32_t column) {
    const std::vector<CallIndex>& losses = trace.processes[comm.members[member].process].losses;
    if (losses.empty()) return false;
    const std::span<const CallIndex> calls = comm.members[member].calls.calls();
    const CallRef next = alignment.call_from(trace, member, column);
    const auto later = next ? std::ranges::lower_bound(calls, next.index) : calls.end();
    const auto loss = later == calls.begin() ? losses.begin() : std::ranges::upper_bound(losses, *std::prev(later));
    return loss != losses.end() && (!next || *loss <= next.index);
}

}  // namespace lockstep
