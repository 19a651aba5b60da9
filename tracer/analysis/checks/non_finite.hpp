#pragma once

#include <functional>
#include <vector>

#include "analysis/checks/evidence.hpp"

namespace lockstep {

// The earlier calls by which check_non_finite tells a new NaN from an old one: for every call that it will look at
// again, and for those to come.
[[nodiscard]] std::vector<CallRef> non_finite_history(const Evidence& evidence,
                                                      const std::function<bool(CallRef)>& is_looked_at_again);

}  // namespace lockstep
