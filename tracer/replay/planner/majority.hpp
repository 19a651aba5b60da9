#pragma once

#include <span>
#include <vector>

#include "replay/plan/plan.hpp"

namespace lockstep::replay {

struct RightArguments {
    std::vector<Fingerprint> by_member;
    bool has_tied_amounts = false;
};

// Valid arguments for every member that agree with each other, and are the majority's wherever ranks differ. On an
// amount, a suspect's vote counts only where no other member has a say. On a tie, a sender prevails over a receiver,
// and a lower rank over a higher. `calls` is null where a member makes none; at least one must.
[[nodiscard]] RightArguments majority_arguments(const PlannedComm& comm, std::span<const Fingerprint* const> calls,
                                                const std::vector<bool>& is_suspect);

}  // namespace lockstep::replay
