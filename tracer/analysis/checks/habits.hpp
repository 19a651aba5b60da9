#pragma once

#include <span>

#include "analysis/checks/evidence.hpp"

namespace lockstep {

// The call that came next when the process was last at this point of its loop: after the longest run of the same paths
// that it has just been through. `earlier` are its calls so far, the oldest first. False if it has not been here
// before.
[[nodiscard]] CallRef usual_next_call(const Evidence& evidence, ProcessId process, std::span<const CallIndex> earlier);

}  // namespace lockstep
