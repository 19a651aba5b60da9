#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "replay/plan/layout.hpp"

namespace lockstep::replay {

// The right result of a call at one rank, worked out without MPI from the majority's arguments.
struct Expected {
    int64_t elements = 0;  // of the whole result
    std::vector<ElementRun> runs;
    std::vector<std::byte> data;  // packed
    // By element: how far the order of a floating-point reduction may move it. Empty if it cannot.
    std::vector<double> tolerance;
    bool has_holes = false;  // room that nothing is sent to, which must stay untouched
};

// Nothing if the call has no defined result here. Only the first `most_elements` are worked out.
[[nodiscard]] std::optional<Expected> expected_result(const Plan& plan, Step step, int64_t most_elements);

}  // namespace lockstep::replay
