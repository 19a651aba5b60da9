#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "replay/plan/layout.hpp"
#include "replay/replay.hpp"

namespace lockstep::replay {

// Holds what a rank got, packed, against the right result and the recorded one. The first elements are listed only if
// something differs or `list_values` asks for it.
[[nodiscard]] CallResult compare_result(const Plan& plan, Step step, const std::vector<ElementRun>& runs,
                                        std::span<const std::byte> replayed, bool list_values);

// The result of a call that did nothing to its output. It is clean if there is none.
[[nodiscard]] CallResult untouched_result(const std::vector<ElementRun>& runs, std::span<const std::byte> output);

}  // namespace lockstep::replay
