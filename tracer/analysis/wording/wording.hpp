#pragma once

#include "analysis/checks/case.hpp"

namespace lockstep {

// The case's finding, with its title, message, groups, notes and help.
[[nodiscard]] Finding put_into_words(const Evidence& evidence, const Case& found);

}  // namespace lockstep
