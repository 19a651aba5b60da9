#pragma once

#include <vector>

#include "analysis/checks/evidence.hpp"
#include "analysis/strict_run.hpp"

namespace lockstep {

// Calls whose ranks would each wait for the next one's, if every call waited for all its members.
[[nodiscard]] std::vector<CallRef> crossed_calls(const Evidence& evidence, Queues queues);

}  // namespace lockstep
