#pragma once

#include <cstdint>
#include <map>

#include "analysis/analysis.hpp"

namespace lockstep::replay {

// The intercommunicator that each Intercomm_create made, by the call's local communicator and sequence number. A trace
// tells that for one of the two groups. The other's call is found by its time, and where that leaves any doubt, neither
// is listed.
[[nodiscard]] std::map<std::pair<CommId, int64_t>, CommId> pair_intercomm_creations(const Trace& trace,
                                                                                    const Analysis& analysis);

}  // namespace lockstep::replay
