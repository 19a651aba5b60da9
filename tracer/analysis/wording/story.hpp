#pragma once

#include <string>

#include "analysis/checks/case.hpp"

namespace lockstep {

// What came before and after an error in a column: "All ranks agreed up to #37. Rank 2 then aborted; ranks 0-1,3 were
// still waiting." Empty for other cases, and if there is nothing to tell.
[[nodiscard]] std::string story_of(const Evidence& evidence, const Case& found);

}  // namespace lockstep
