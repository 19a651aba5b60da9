#pragma once

#include <string>
#include <vector>

namespace lockstep {

// The files of suppressions that hold without being asked for: the installation's and the user's, where they exist, and
// those in LOCKSTEP_SUPPRESS.
[[nodiscard]] std::vector<std::string> standing_suppression_files();

}  // namespace lockstep
