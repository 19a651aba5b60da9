#pragma once

#include <cstdint>
#include <vector>

#include "model/trace.hpp"

// The ranks' calls of PyTorch's new_group, which match by their count and not by a communicator.
namespace lockstep {

// Processes that asked for the same members.
struct GroupRequest {
    std::vector<int32_t> members;  // ranks of the default group
    const Observation* example = nullptr;
    std::vector<ProcessId> callers;  // this and the rest are ascending
    std::vector<ProcessId> calling_members;
    std::vector<ProcessId> straying_members;  // asked for others
    std::vector<ProcessId> absent_members;    // have not got this far
    std::vector<ProcessId> waiting;           // are still in the call, or were when last seen
    std::vector<ProcessId> failed;            // were ended by an exception from the call
};

struct MadeGroup {
    int64_t number = 0;  // as in "pg_1"
    std::vector<GroupRequest> requests;
};

// Those that the ranks disagree on or that some have not returned from. There is one list for each default group, by
// ascending number.
[[nodiscard]] std::vector<std::vector<MadeGroup>> unsettled_groups(const Trace& trace);

// The process's call for the group that `example` is another's call for; null if it is not known.
[[nodiscard]] const Observation* call_for_same_group(const Process& process, const Observation& example);

}  // namespace lockstep
