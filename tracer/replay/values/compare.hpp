#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "replay/plan/layout.hpp"
#include "replay/replay.hpp"

namespace lockstep::replay {

// Compares a rank's packed result with the right one and the recorded one. The first elements are listed only if
// something differs or `list_values` asks for it.
[[nodiscard]] CallResult compare_result(const Plan& plan, Step step, const std::vector<ElementRun>& runs,
                                        std::span<const std::byte> replayed, bool list_values);

// The result for a call that left its output buffer untouched. It is clean only if the call has no output.
[[nodiscard]] CallResult untouched_result(const std::vector<ElementRun>& runs, std::span<const std::byte> output);

}  // namespace lockstep::replay
