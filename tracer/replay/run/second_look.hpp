#pragma once

#include <string>

#include "replay/replay.hpp"

namespace lockstep::replay {

// Takes the blame off the library unless the replay's own recorded calls check clean. A replay that was not recorded
// runs once more, into a trace in `folder`.
void confirm_blame(const Plan& plan, const RunOptions& options, const std::string& folder, Result& result);

}  // namespace lockstep::replay
