#pragma once

#include <string_view>

#include "model/finding.hpp"
#include "model/trace.hpp"

namespace lockstep {

// What to do about a finding, in one line: the help of its kind, unless something fits its call better.
[[nodiscard]] std::string_view help_for(const Trace& trace, const Finding& finding);

}  // namespace lockstep
