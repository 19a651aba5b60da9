#pragma once

#include <string>

#include "viewer/state/run.hpp"

namespace lockstep::viewer {

// The narrowest rule that hides the finding: its kind, its line with the callers, and its innermost frame. The finding
// is one of this trace.
[[nodiscard]] std::string rule_against(const Trace& trace, const Finding& finding);

// Adds a rule to the end of a file of suppressions. Throws Error, and adds nothing, unless it hides that finding.
void suppress(const Excerpt& verdict, int32_t finding, const std::string& rule, const std::string& file);

}  // namespace lockstep::viewer
