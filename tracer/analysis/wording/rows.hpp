#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/checks/case.hpp"

// The rows of a finding's table: one for each group of ranks that did the same.
namespace lockstep {

// What to say about a member beside its call, or in place of it. Members with other remarks form other groups.
using Remark = std::function<std::string(uint32_t member, CallRef call)>;

// Of the case's column, with the suspects last, or else of its suspects' calls. `remark` may be empty.
[[nodiscard]] std::vector<RankGroup> rows_of(const Evidence& evidence, const Case& found, const Remark& remark);
// How each process of the run ended, and where.
[[nodiscard]] std::vector<RankGroup> rows_of_endings(const Evidence& evidence);

}  // namespace lockstep
