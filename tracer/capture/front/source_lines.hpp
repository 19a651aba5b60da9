#pragma once

#include <vector>

#include "spool/call_site.hpp"

namespace lockstep::capture {

// The lines of a stack, inlined calls included, as far as there is debug information. This is slow.
[[nodiscard]] std::vector<Site> source_lines_of(const spool::CallSite& call_site);

}  // namespace lockstep::capture
