#pragma once

#include <vector>

#include "analysis/checks/case.hpp"

namespace lockstep {

// Puts cases in the report's order, numbers them, and tells consequences from faults of their own.
[[nodiscard]] std::vector<Case> order_by_cause(const Trace& trace, std::vector<Case> cases);

}  // namespace lockstep
