#pragma once

#include <string>
#include <vector>

namespace lockstep {

// The user's own file of suppressions, whether or not it exists.
[[nodiscard]] std::string users_suppression_file();

// The files of suppressions that hold without being asked for: the installation's and the user's, where they exist, and
// those in LOCKSTEP_SUPPRESS.
[[nodiscard]] std::vector<std::string> standing_suppression_files();

}  // namespace lockstep
