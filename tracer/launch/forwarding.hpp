#pragma once

#include <optional>
#include <string>

#include "launch/job.hpp"

namespace lockstep {

// Makes launchers carry the variables that `job.environment` sets to ranks on other hosts. That works through the
// environment, and so also for a launcher inside a script. Returns advice for the user where it cannot be done.
[[nodiscard]] std::optional<std::string> forward_to_remote_ranks(JobOptions& job);

}  // namespace lockstep
