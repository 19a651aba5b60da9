#pragma once

#include <string>

#include "replay/plan/plan.hpp"
#include "replay/replay.hpp"

namespace lockstep::replay {

// Adds the shape of a result, and the indexes in it of the elements that a rank has reported by position.
void add_indexes(const Plan& plan, Step step, CallResult& result);

// For a replay with right results: a verdict if the calls in question took in a NaN, or did so in the job. Else empty.
[[nodiscard]] std::string verdict_on_non_finite(const Plan& plan);

}  // namespace lockstep::replay
