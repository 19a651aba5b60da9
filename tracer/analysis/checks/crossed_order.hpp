#pragma once

#include <cstdint>
#include <vector>

#include "analysis/checks/evidence.hpp"

namespace lockstep {

// What to assume of the calls that a process only queues.
enum class Queues : uint8_t { run_side_by_side, are_one_stream };

// Calls whose ranks would each wait for the next one's, if every call waited for all its members.
[[nodiscard]] std::vector<CallRef> crossed_calls(const Evidence& evidence, Queues queues);

}  // namespace lockstep
