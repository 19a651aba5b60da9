#pragma once

#include "analysis/checks/case.hpp"

namespace lockstep {

// The cases' findings, with their titles, messages, groups, notes and help.
[[nodiscard]] std::vector<Finding> put_into_words(const Evidence& evidence, std::span<const Case> cases);

}  // namespace lockstep
