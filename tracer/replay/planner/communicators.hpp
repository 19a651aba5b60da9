#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include "replay/planner/draft.hpp"

namespace lockstep::replay {

// Copies the ranks and communicators of one world from a trace into a plan.
class Communicators {
public:
    Communicators(const Trace& trace, int32_t world, Draft& draft);

    // Its id in the plan. A persistent request gets that of the communicator it was made on.
    uint32_t copy_of(CommId comm);
    // The id of the communicator that a constructor gave its caller, or no_id.
    uint32_t made_by(CallRef constructor);
    // Adds a communicator for a rank's call on MPI_COMM_NULL, where the trace does not say which one was meant.
    uint32_t null_communicator(int32_t rank, std::string name);

private:
    void place_members(const Comm& comm, PlannedComm& copy);

    const Trace& trace_;
    Draft& draft_;
    std::unordered_map<CommId, uint32_t> copies_;
    std::multimap<std::pair<CommId, int64_t>, CommId> children_;
    std::vector<int32_t> ranks_without_record_;
    // Members that are not ranks of their own in the trace, by their world rank and how often it came before.
    std::map<std::pair<int32_t, int32_t>, int32_t> added_ranks_;
    bool has_world_ = false;
};

}  // namespace lockstep::replay
