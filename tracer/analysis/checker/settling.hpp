#pragma once

#include <vector>

#include "analysis/checker/state.hpp"
#include "model/trace.hpp"

namespace lockstep {

// Judges what can be judged of an excerpt, and forgets what no later verdict needs. `selected` is the state's kept
// calls and the unread ones up to some point, and `excerpt` holds those of them that exist. Returns the processes whose
// calls the others are far ahead of. `first_new` is CheckerState::read as the last round left it.
std::vector<ProcessId> settle(const Trace& excerpt, const CallSet& selected, const std::vector<CallNumber>& first_new,
                              CheckerState& state);

}  // namespace lockstep
