#pragma once

#include "analysis/checks/case.hpp"

namespace lockstep {

// Whether the case is an error in a call that the library or a binding failed on every rank that made it, and that all
// those ranks outlived. No rank then took a wrong result for a right one, and programs do that on purpose, to test
// their own error handling or to find out what the library can do.
[[nodiscard]] bool was_survived(const Evidence& evidence, const Case& found);

}  // namespace lockstep
