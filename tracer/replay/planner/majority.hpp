#pragma once

#include <span>
#include <vector>

#include "replay/plan/plan.hpp"

namespace lockstep::replay {

// Valid arguments for every member that agree with each other, and are the majority's wherever ranks differ. On a tie,
// a sender prevails over a receiver, and a lower rank over a higher. `calls` is null where a member makes none; at
// least one must.
[[nodiscard]] std::vector<Fingerprint> majority_arguments(const PlannedComm& comm,
                                                          std::span<const Fingerprint* const> calls);

}  // namespace lockstep::replay
