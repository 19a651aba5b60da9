#pragma once

#include <string>

#include "model/finding.hpp"
#include "model/trace.hpp"

namespace lockstep {

// What to do about a finding, in one line.
[[nodiscard]] std::string help_for(const Trace& trace, const Finding& finding);

}  // namespace lockstep
