#pragma once

#include <cstdint>
#include <vector>

#include "replay/planner/draft.hpp"

namespace lockstep::replay {

// Lists each rank's calls and messages in the order in which it made them, and its waits where they completed.
void write_scripts(Draft& draft, const Trace& trace, const Scope& scope);

// One step that some ranks take together. Each end of a message has steps of its own.
struct SharedStep {
    uint32_t collective = 0;
    bool wait = false;
    std::vector<uint32_t> calls;
};

// All scripts as one, in which each rank keeps its own order. A step comes more than once only where orders conflict.
[[nodiscard]] std::vector<SharedStep> merge_scripts(const Plan& plan);

}  // namespace lockstep::replay
